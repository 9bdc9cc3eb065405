#include "broker/stream/subscription.h"

#include <deque>

#include "broker/message/conversion.h"
#include "broker/stream/codec/deliver.h"
#include "proto/clients.pb.h"

namespace quorate::stream {

namespace {

// Of one write.
constexpr size_t kMostChunks = 64;
constexpr size_t kMostWrittenBytes = 512 << 10;
// Records that one write may pass over or convert.
constexpr size_t kMostRecords = 1024;
// As in RabbitMQ.
constexpr Duration kLongestAnswer = std::chrono::seconds(60);

}  // namespace

std::optional<session::StreamStart> ReadStart(FrameReader& frame) {
  using Kind = session::StreamStart::Kind;
  switch (static_cast<OffsetKind>(frame.Fixed<uint16_t>())) {
    case OffsetKind::kUnchanged:
      return std::nullopt;
    case OffsetKind::kFirst:
      return {{Kind::kFirst}};
    case OffsetKind::kLast:
      return {{Kind::kLast}};
    case OffsetKind::kNext:
      return {{Kind::kNext}};
    case OffsetKind::kOffset:
      return {{Kind::kOffset, frame.Fixed<uint64_t>()}};
    case OffsetKind::kTime:
      return {{.kind = Kind::kTime,
               .time = WallTime(Duration(static_cast<int64_t>(frame.Fixed<uint64_t>())))}};
  }
  frame.Fail();
  return std::nullopt;
}

struct Subscription::Outgoing {
  struct Frame {
    // It ends there in `heads`.
    size_t head_end = 0;
    std::string_view data;
    IdRange offsets;
  };

  std::vector<Frame> frames;
  std::string heads;
  // The chunks made of messages that came through another protocol.
  std::deque<message::ChunkBuilder> converted;
  size_t bytes = 0;
  size_t records = 0;
  // The offset after those, and after what the filter has passed over.
  uint64_t next = 0;
};

Subscription::Subscription(Host& host, QueueRef stream, Terms terms, Task on_ready)
    : host_(host),
      terms_(std::move(terms)),
      on_ready_(std::move(on_ready)),
      member_(host.session(), stream, *this),
      cursor_(host.clients(), stream, [this] { on_ready_(); }),
      properties_size_(host.session().usage().consumer_arguments, terms_.properties.size()) {}

void Subscription::Join(absl::AnyInvocable<void(const Refusal&)> done) {
  is_joining_ = true;
  member_.Join(terms_.group,
               host_.Await(Host::Order::kStrict,
                           [this, done = std::move(done)](const Refusal& refusal,
                                                          const proto::ShardReply& reply) mutable {
                             is_joining_ = false;
                             if (!refusal && !terms_.group)
                               cursor_.Start(terms_.start, reply.bounds());
                             on_ready_();
                             done(refusal);
                           }));
}

void Subscription::Leave() {
  member_.Leave(host_.Await(Host::Order::kAny, [] {}));
}

void Subscription::AddCredit(uint16_t chunks) {
  credit_ += chunks;
  on_ready_();
}

bool Subscription::Deliver() {
  if (credit_ == 0 || awaits_memory_ || !cursor_.Peek()) {
    Rest();
    return false;
  }
  Outgoing outgoing{.next = cursor_.offset()};
  while (AddChunk(outgoing)) {
  }

  std::vector<std::string_view> parts;
  parts.reserve(2 * outgoing.frames.size());
  for (size_t head_begin = 0; const Outgoing::Frame& frame : outgoing.frames) {
    parts.push_back(
        std::string_view(outgoing.heads).substr(head_begin, frame.head_end - head_begin));
    parts.push_back(frame.data);
    head_begin = frame.head_end;
  }
  size_t taken = parts.empty() ? 0 : host_.WriteParts(parts);
  for (size_t i = 0; i < outgoing.frames.size(); ++i) {
    const IdRange offsets = outgoing.frames[i].offsets;
    --credit_;
    delivered_ += offsets.end - offsets.begin;
    host_.Count(&session::MessageTally::delivered_consume_auto_ack, offsets.end - offsets.begin);
    for (const std::string_view part : {parts[2 * i], parts[(2 * i) + 1]}) {
      host_.Keep(part.substr(std::min(taken, part.size())));
      taken -= std::min(taken, part.size());
    }
    if (host_.output_size().unwritten == 0) continue;
    outgoing.next = offsets.end;
    break;
  }
  cursor_.MoveTo(outgoing.next);
  return true;
}

bool Subscription::AddChunk(Outgoing& outgoing) {
  if (outgoing.frames.size() >= std::min<uint64_t>(credit_, kMostChunks) ||
      outgoing.bytes >= kMostWrittenBytes || ++outgoing.records > kMostRecords)
    return false;
  std::optional<session::StreamCursor::Item> item = cursor_.PeekAt(outgoing.next);
  if (!item) return false;
  if (!terms_.filter.Passes(item->record)) {
    outgoing.next = item->offsets.end;
    return true;
  }
  if (!HasRoomFor(item->record.body.size() + item->record.properties.size())) return false;

  DeliveredChunk delivered{.place = {item->offsets.begin, item->time}};
  if (const auto stored = message::Chunk::Of(item->record)) {
    delivered.chunk = *stored;
  } else {
    message::ChunkBuilder& builder = outgoing.converted.emplace_back();
    std::string encoded;
    for (uint64_t offset = delivered.place.offset;
         item && item->offsets.begin == offset && item->time == delivered.place.time;
         item = cursor_.PeekAt(++offset)) {
      if (item->record.format == message::Format::kChunk || !terms_.filter.Passes(item->record))
        break;
      // Only the first may be large.
      if (!builder.empty() && (item->record.body.size() > message::ChunkBuilder::kUsualBytes ||
                               ++outgoing.records > kMostRecords))
        break;
      encoded.assign(sizeof(uint32_t), '\0');
      message::AppendAsAmqp10(item->record, encoded);
      boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(encoded.data()),
                                   static_cast<uint32_t>(encoded.size() - sizeof(uint32_t)));
      const message::Entry entry{.encoded = encoded};
      if (!builder.HasRoomFor(entry)) break;
      builder.Add(entry);
    }
    delivered.chunk = builder.Finish();
  }
  outgoing.next = delivered.place.offset + delivered.chunk.messages;
  outgoing.bytes += delivered.chunk.data.size();
  AppendDeliverHead(outgoing.heads, terms_.id,
                    terms_.shows_last_chunk ? std::optional(cursor_.last_chunk()) : std::nullopt,
                    delivered);
  outgoing.frames.push_back(
      {outgoing.heads.size(), delivered.chunk.data, {delivered.place.offset, outgoing.next}});
  return true;
}

bool Subscription::HasRoomFor(size_t bytes) {
  if (bytes <= 2 * message::ChunkBuilder::kUsualBytes ||
      host_.memory().AdmitDelivery(bytes, /*unwritten=*/0))
    return true;
  awaits_memory_ = true;
  host_.memory().AwaitRoom(bytes, lifetime_, [this] {
    awaits_memory_ = false;
    on_ready_();
  });
  return false;
}

void Subscription::OnTurn(bool is_active) {
  has_turn_ = is_active;
  cursor_.Stop();
  // The id is in the correlation, so that the answer finds this.
  asked_ = (++updates_ << 8) | terms_.id;
  unanswered_for_ = Duration(0);
  host_.Send(Key::kConsumerUpdate).Put(*asked_).Put(terms_.id).Put(static_cast<uint8_t>(is_active));
}

void Subscription::OnAnswer(const std::optional<session::StreamStart>& start) {
  asked_.reset();
  if (!has_turn_) return member_.StepDown();
  auto begin = [this, start = start.value_or(terms_.start), update = updates_](
                   const Refusal& refusal, const proto::ShardReply& reply) {
    if (refusal || update != updates_) return;
    cursor_.Start(start, reply.bounds());
    on_ready_();
  };
  host_.streams().Inspect(stream(), {}, host_.Await(Host::Order::kAny, lifetime_.Guard(begin)));
}

void Subscription::CountSilence() {
  if (!asked_) return;
  unanswered_for_ += session::LoopClients::kTick;
  if (unanswered_for_ <= kLongestAnswer) return;
  host_.Fail(Code::kPreconditionFailed,
             Text("no answer to a consumer update of '", terms_.stream, "' within 60 s"));
}

void Subscription::Describe(proto::ConsumerReport& report) const {
  member_.Describe(report);
  report.set_tag(Text("stream.subid-", static_cast<int>(terms_.id)));
  report.set_queue(terms_.stream);
  report.set_arguments(terms_.properties);
  report.set_offset(cursor_.offset());
  report.set_consumed(delivered_);
  report.set_subscription(terms_.id);
  report.set_credit(credit_);
  report.set_has_group(terms_.group.has_value());
  report.set_is_waiting(terms_.group && !has_turn_);
  if (terms_.group && terms_.is_of_super_stream) report.set_partition(terms_.group->partition());
}

}  // namespace quorate::stream
