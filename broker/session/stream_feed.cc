#include "broker/session/stream_feed.h"

#include "broker/catalog/arguments/stream_arguments.h"
#include "broker/message/properties.h"
#include "broker/session/clients.h"
#include "broker/session/stream_unpacker.h"

namespace quorate::session {

namespace {

constexpr std::string_view kOffsetArgument = "x-stream-offset";

std::optional<StreamStart> ReadStart(fields::FieldView value, WallTime now) {
  using Kind = StreamStart::Kind;
  if (const auto seconds = value.AsTimestamp()) {
    return StreamStart{
        .kind = Kind::kTime,
        .time = WallTime(std::chrono::seconds(std::min<uint64_t>(*seconds, INT64_MAX / 1000)))};
  }
  if (const auto offset = value.AsInteger())
    return StreamStart{Kind::kExactOffset, static_cast<uint64_t>(std::max<int64_t>(*offset, 0))};
  const std::string_view text = value.AsString().value_or("");
  if (text == "first") return StreamStart{Kind::kFirst};
  if (text == "last") return StreamStart{Kind::kLast};
  if (text == "next") return StreamStart{Kind::kNext};
  const std::optional<Duration> age = catalog::ParseAge(text);
  return age ? std::optional(StreamStart{.kind = Kind::kTime, .time = now - *age}) : std::nullopt;
}

// Returns false if it is no string, and no array of them.
bool ReadFilter(fields::FieldView value, message::StreamFilter& filter) {
  const auto want = [&](fields::FieldView each) {
    const auto text = each.AsString();
    if (text) filter.Want(*text);
    return text && filter.size() <= kMaxFilterValues;
  };
  const auto values = value.AsArray();
  if (!values) return want(value);
  for (const fields::FieldView each : *values) {
    if (!want(each)) return false;
  }
  return true;
}

}  // namespace

Refusal StreamWish::Read(const catalog::Resource& stream, fields::TableView arguments, WallTime now,
                         StreamWish& wish) {
  for (const auto& [name, value] : arguments) {
    if (name == kOffsetArgument) {
      const std::optional<StreamStart> start = ReadStart(value, now);
      if (!start)
        return catalog::InvalidArgument(
            stream, name,
            "expected first, last, next, an offset, a timestamp or an age such as 7D");
      wish.start = *start;
    } else if (name == "x-stream-filter" && !ReadFilter(value, wish.filter)) {
      return catalog::InvalidArgument(
          stream, name, Text("expected a string, or an array of up to ", kMaxFilterValues));
    } else if (name == "x-stream-match-unfiltered") {
      if (!value.AsBool()) return catalog::InvalidArgument(stream, name, "expected a boolean");
      wish.filter.WantUnfiltered(value.AsBool() == true);
    }
  }
  return std::nullopt;
}

StreamFeed::StreamFeed(LoopClients& clients, QueueRef stream, std::string_view name,
                       StreamWish wish, Taker& taker)
    : clients_(clients),
      stream_(stream),
      name_(name),
      wish_(std::move(wish)),
      taker_(taker),
      cursor_(clients, stream, [this] { Wake(); }) {}

void StreamFeed::Start(const proto::StreamBounds& bounds) {
  cursor_.Start(wish_.start, bounds);
  Wake();
}

void StreamFeed::Wake() {
  if (!std::exchange(is_in_line_, true)) clients_.stream_feeds().Add(lifetime_.Refer(*this));
}

bool StreamFeed::Feed() {
  // Records passed over, and messages given.
  constexpr int kMostSteps = 1024;
  bool is_full = !taker_.HasRoomForMessage();
  const Instant end = clients_.loop().Now() + kSlice;
  // A few compressed bytes can take long to unpack and convert, and a filter to decide.
  int steps = 0;
  const auto step = [&](bool is_costly) {
    if (is_costly && clients_.loop().Now() >= end) steps = kMostSteps;
    return ++steps < kMostSteps;
  };
  std::optional<StreamCursor::Item> item = is_full ? std::nullopt : cursor_.Peek();
  const bool had_any = item.has_value();
  for (; item && !is_full && ++steps < kMostSteps; item = cursor_.PeekAt(cursor_.offset())) {
    if (!wish_.filter.Passes(item->record)) {
      cursor_.MoveTo(item->offsets.end);
      continue;
    }
    std::optional<uint64_t> refused;
    const uint64_t next = clients_.stream_unpacker().Visit(
        stream_, name_, *item, cursor_.offset(),
        [&](uint64_t offset, const message::Record& record) {
          if (!Give(offset, record)) refused = offset;
          is_full = refused || !taker_.HasRoomForMessage();
          return !is_full &&
                 step(item->record.format == message::Format::kChunk || taker_.takes_amqp10());
        },
        taker_.takes_amqp10());
    cursor_.MoveTo(refused.value_or(next));
  }
  // It keeps its page while it is in line, or the others could push that out of the cache.
  if (is_full || !item) cursor_.Rest();
  return had_any && !is_full;
}

bool StreamFeed::Give(uint64_t offset, message::Record record) {
  if (!taker_.Wants(record)) return true;
  if (!taker_.AdmitsMessage(record.properties.size() + record.body.size())) return false;
  message::Properties properties =
      message::Properties::Parse(record.properties).value_or(message::Properties());
  fields::Table headers(properties.headers.value_or(fields::TableView()));
  properties.headers =
      headers.Set(kOffsetArgument, fields::FieldValue::Integer(static_cast<int64_t>(offset)))
          .view();
  const std::string encoded = properties.Encode();
  record.properties = encoded;
  taker_.TakeMessage(record);
  ++given_;
  return true;
}

StreamFeeds::StreamFeeds(LoopClients& clients)
    : clients_(clients), run_(clients.loop(), [this] { Run(); }) {}

void StreamFeeds::Add(WeakRef<StreamFeed> feed) {
  line_.push_back(std::move(feed));
  run_.Schedule();
}

void StreamFeeds::Run() {
  if (!clients_.serving()) return;
  const Instant end = clients_.loop().Now() + kSlice;
  // What they have been given is written before any has another turn.
  for (size_t left = line_.size(); left > 0 && clients_.loop().Now() < end; --left) {
    StreamFeed* feed = line_.front().get();
    line_.pop_front();
    if (feed == nullptr) continue;
    feed->is_in_line_ = false;
    if (feed->Feed()) feed->Wake();
    feed->taker_.OnFed();
  }
  if (!line_.empty()) run_.Schedule();
}

}  // namespace quorate::session
