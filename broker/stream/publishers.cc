#include "broker/stream/publishers.h"

#include "base/fifo.h"
#include "broker/fields/strings.h"
#include "broker/session/channel.h"
#include "proto/clients.pb.h"

namespace quorate::stream {

namespace {

using session::MessageTally;

struct PublishedEntry {
  static PublishedEntry Read(FrameReader& frame) {
    PublishedEntry read{.id = frame.Bytes(sizeof(uint64_t))};
    if (frame.version() == 2) read.filter_value = frame.OptionalString();
    read.entry = message::Entry::Read(frame);
    return read;
  }

  std::string_view id;
  std::optional<std::string_view> filter_value;
  message::Entry entry;
};

}  // namespace

class Publishers::Publisher final : private session::Channel::Observer {
 public:
  Publisher(Publishers& owner, proto::StreamPublisherReport report, QueueRef stream)
      : owner_(owner),
        report_(std::move(report)),
        stream_(stream),
        channel_(owner.host_.session(), id(), *this),
        of_vhost_(channel_.session().tally().publishers, 1),
        of_protocol_(channel_.session().tally().stream_publishers, 1) {
    channel_.StartConfirming();
  }

  uint8_t id() const { return static_cast<uint8_t>(report_.id()); }
  const proto::StreamPublisherReport& report() const { return report_; }
  QueueRef stream() const { return stream_; }
  bool is_ending() const { return on_ended_ != nullptr; }
  void Shrink() {
    if (unconfirmed_.empty()) unconfirmed_.clear();
    channel_.Shrink();
  }

  void Publish(const message::Chunk& chunk, std::string ids) {
    report_.set_published(report_.published() + chunk.messages);
    for (const auto counter :
         {&MessageTally::received, &MessageTally::received_confirm, &MessageTally::routed})
      owner_.host_.Count(counter, chunk.messages);
    unconfirmed_.push_back({std::move(ids), chunk.messages});
    std::string properties;
    channel_.Publish({.record = chunk.ToRecord(properties), .queues = {&stream_, 1}});
  }

  void End(Task done) {
    on_ended_ = std::move(done);
    channel_.AfterWaits([this] { channel_.Release(); });
    channel_.AfterWaits([this] {
      has_ended_ = true;
      OnWoken();
    });
  }

  // Returns what is to run once it has been destroyed, if it may be.
  Task Advance() {
    channel_.Advance();
    is_woken_ = false;
    return has_ended_ ? std::move(on_ended_) : nullptr;
  }

 private:
  struct Unconfirmed {
    std::string ids;
    uint32_t messages = 0;
  };

  void OnWoken() override {
    if (!std::exchange(is_woken_, true)) owner_.woken_.push_back(id());
    owner_.host_.RequestTurn();
  }

  void OnFailed(const Error& error, bool /*prompted*/) override {
    owner_.host_.Fail(CodeOf(error), error.text);
  }

  void OnConfirmed(uint64_t /*last*/, uint64_t count, bool refused) override {
    for (; count > 0; --count, unconfirmed_.pop_front()) {
      const auto [ids, messages] = std::move(unconfirmed_.front());
      if (refused) {
        report_.set_refused(report_.refused() + messages);
        owner_.SendErrors(id(), ids, Code::kStreamNotAvailable);
        continue;
      }
      report_.set_confirmed(report_.confirmed() + messages);
      // The channel has counted the chunk as one.
      --channel_.session().tally().messages.confirmed;
      owner_.host_.Count(&MessageTally::confirmed, messages);
      owner_.host_.Send(Key::kPublishConfirm)
          .Put(id())
          .PutCount(ids.size() / sizeof(uint64_t))
          .PutRaw(ids);
    }
  }

  Publishers& owner_;
  proto::StreamPublisherReport report_;
  const QueueRef stream_;
  session::Channel channel_;
  session::Share of_vhost_;
  session::Share of_protocol_;
  Fifo<Unconfirmed> unconfirmed_;
  bool is_woken_ = false;
  bool has_ended_ = false;
  Task on_ended_;
};

Publishers::Publishers(Host& host) : host_(host) {}

Publishers::~Publishers() = default;

void Publishers::Declare(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const auto id = frame.Fixed<uint8_t>();
  proto::StreamPublisherReport report;
  report.set_id(id);
  report.set_name(std::string(frame.String()));
  report.set_stream(std::string(frame.String()));
  if (!host_.IsWhole(frame)) return;

  const session::Streams::Found found = host_.streams().FindToWrite(report.stream());
  const bool is_taken = std::ranges::any_of(publishers_, [&](const auto& entry) {
    const proto::StreamPublisherReport& other = entry.second->report();
    return entry.first == id || (!report.name().empty() && other.name() == report.name() &&
                                 other.stream() == report.stream());
  });
  Refusal refusal = host_.session().CheckRoomToGrow();
  if (is_taken)
    refusal =
        PreconditionFailed("the connection has a publisher with that id, or that name and stream");
  if (report.name().size() > fields::kMaxShortString)
    refusal = PreconditionFailed("a publisher's name may have up to 255 bytes");
  if (const auto* error = std::get_if<Error>(&found)) refusal = *error;
  if (!refusal)
    publishers_[id] =
        std::make_unique<Publisher>(*this, std::move(report), std::get<QueueRef>(found));
  host_.Respond(Key::kDeclarePublisher, correlation, refusal);
}

void Publishers::Delete(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const auto found = publishers_.find(frame.Fixed<uint8_t>());
  if (!host_.IsWhole(frame)) return;
  if (found == publishers_.end()) {
    host_.Respond(Key::kDeletePublisher, correlation, Code::kNoPublisher);
    return;
  }
  End(*found->second,
      [this, correlation] { host_.Respond(Key::kDeletePublisher, correlation, Code::kOk); });
}

void Publishers::End(Publisher& publisher, Task done) {
  Seal();
  if (!publisher.is_ending()) publisher.End(host_.Await(Host::Order::kStrict, std::move(done)));
}

void Publishers::Publish(FrameReader& frame) {
  const auto id = frame.Fixed<uint8_t>();
  const auto count = frame.Fixed<uint32_t>();
  // Nothing of a malformed frame is stored.
  FrameReader trial = frame;
  for (uint32_t left = count; left > 0 && trial.ok(); --left) PublishedEntry::Read(trial);
  if (!host_.IsWhole(trial)) return;

  const auto found = publishers_.find(id);
  Publisher* publisher =
      found == publishers_.end() || host_.streams().IsBridged() ? nullptr : found->second.get();
  if (publisher != filling_) Seal();
  const bool deduplicates = publisher != nullptr && !publisher->report().name().empty();
  const size_t largest = host_.clients().options().max_message_size;
  std::string refused;
  for (uint32_t left = count; left > 0; --left) {
    const auto [encoded_id, filter_value, entry] = PublishedEntry::Read(frame);
    if (publisher == nullptr || entry.messages == 0 || entry.payload.size() > largest) {
      refused.append(encoded_id);
      continue;
    }
    if (!chunk_.HasRoomFor(entry) || ids_.size() >= message::ChunkBuilder::kUsualBytes) Seal();
    filling_ = publisher;
    ids_.append(encoded_id);
    if (deduplicates) {
      const auto number = ByteReader(encoded_id).Fixed<uint64_t>();
      // The stream will have had a higher one by then.
      if (chunk_.last_id() >= number) continue;
      chunk_.NoteId(number);
    }
    chunk_.Add(entry);
    if (filter_value) chunk_.NoteFilterValue(*filter_value);
  }
  SendErrors(id, refused,
             found == publishers_.end() ? Code::kNoPublisher : Code::kPreconditionFailed);
}

void Publishers::Seal() {
  Publisher* publisher = std::exchange(filling_, nullptr);
  if (publisher == nullptr) return;
  publisher->Publish(chunk_.Finish(publisher->report().name()), ids_);
  chunk_.Clear();
  ids_.clear();
}

void Publishers::SendErrors(uint8_t publisher, std::string_view ids, Code code) {
  for (ByteReader reader(ids); !reader.empty();) {
    const size_t count = std::min<size_t>(reader.rest().size() / sizeof(uint64_t),
                                          message::ChunkBuilder::kMostEntries);
    FrameWriter errors = host_.Send(Key::kPublishError);
    errors.Put(publisher).PutCount(count);
    for (size_t i = 0; i < count; ++i) errors.Put(reader.Fixed<uint64_t>()).Put(code);
  }
}

void Publishers::Advance() {
  for (const uint8_t id : std::exchange(woken_, {})) {
    if (Task done = publishers_.at(id)->Advance()) {
      publishers_.erase(id);
      done();
    }
  }
}

void Publishers::Review(absl::btree_set<std::string>& gone) {
  for (const auto& [id, publisher] : publishers_) {
    if (publisher->is_ending()) continue;
    const std::string& stream = publisher->report().stream();
    if (!host_.streams().Exists(publisher->stream())) {
      gone.insert(stream);
      End(*publisher, [] {});
    } else if (const Refusal refusal = host_.session().rights().CheckWrite(
                   catalog::Resource::OfQueue(host_.session().vhost(), stream))) {
      return host_.Fail(CodeOf(*refusal), refusal->text);
    }
  }
}

void Publishers::EndAll() {
  for (const auto& [id, publisher] : publishers_) End(*publisher, [] {});
}

void Publishers::Shrink() {
  chunk_.Shrink();
  ids_.shrink_to_fit();
  for (const auto& [id, publisher] : publishers_) publisher->Shrink();
}

void Publishers::Describe(proto::ConnectionReport& report) const {
  for (const auto& [id, publisher] : publishers_) *report.add_publishers() = publisher->report();
}

}  // namespace quorate::stream
