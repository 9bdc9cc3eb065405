#include "broker/queue/streams/stream.h"

#include <algorithm>

#include "broker/message/chunk.h"

namespace quorate::queue {

namespace {

// A span is at least this part of its stream, so their number grows only by the logarithm.
constexpr uint64_t kSpansToShare = 64;
// Leaves room, so that offsets never wrap around.
constexpr uint64_t kHighestPlace = uint64_t{1} << 61;

}  // namespace

std::optional<uint32_t> Stream::Append(const message::Record& record, EncodedRecord encoded,
                                       Arrival arrival, const proto::QueueConfig::Stream& config,
                                       Lane& lane) {
  message::StreamPlace place =
      record.place.value_or(message::StreamPlace{bounds_.next(), arrival.wall_time});
  if (message::CountMessages(record) == 0 || place.offset > kHighestPlace) return std::nullopt;
  place.offset = std::max(place.offset, bounds_.next());

  message::Record kept = record;
  if (const auto chunk = message::Chunk::Of(record); chunk && !chunk->publisher.empty()) {
    const std::optional<uint64_t> highest =
        bookmarks(proto::Bookmark::SEQUENCE).Find(chunk->publisher);
    if (highest && ByteReader(chunk->id_steps).Varint() <= *highest) {
      if (chunk->last_id <= *highest) return 0;
      encoded = {SharedBytes(message::WithoutDuplicates(*chunk, *highest))};
      ByteReader reader(encoded.bytes.view());
      kept = message::ReadRecord(reader);
    }
    SetBookmark(proto::Bookmark::SEQUENCE, chunk->publisher, chunk->last_id);
  }

  const uint32_t count = message::CountMessages(kept);
  const auto size = static_cast<uint32_t>(encoded.bytes.size());
  last_wall_time_ = std::max(last_wall_time_, place.time);
  bounds_.set_last_chunk(place.offset);
  bounds_.set_next(place.offset + count);
  lane.CopyIn({bounds_.next(), static_cast<uint32_t>(kept.body.size()), size, last_wall_time_},
              std::move(encoded));

  if (spans_.empty()) ForgetBelow(place.offset, lane);
  if (spans_.empty() ||
      spans_.back().bytes >= std::max(config.span_bytes(), bytes_ / kSpansToShare))
    spans_.emplace_back();
  Span& span = spans_.back();
  span = {bounds_.next(), span.messages + count, span.bytes + size, arrival.time};
  messages_ += count;
  bytes_ += size;
  return count;
}

// As in RabbitMQ, the newest span stays. Unlike there, so does one that the size limit still needs.
WallTime Stream::Retain(WallTime now, const proto::QueueConfig::Stream& config, Lane& lane) {
  while (spans_.size() > 1) {
    const Span oldest = spans_.front();
    const WallTime due = config.has_max_age_ms() ? After(oldest.time, config.max_age_ms()) : kNever;
    if (due > now && !(config.has_max_bytes() && bytes_ - oldest.bytes >= config.max_bytes()))
      return due;
    spans_.erase(spans_.begin());
    messages_ -= oldest.messages;
    bytes_ -= oldest.bytes;
    ForgetBelow(oldest.end, lane);
  }
  return kNever;
}

void Stream::ForgetBelow(uint64_t offset, Lane& lane) {
  if (offset > bounds_.first()) lane.Release({FirstIdAbove(bounds_.first()), FirstIdAbove(offset)});
  bounds_.set_first(offset);
}

void Stream::Clear(Lane& lane) {
  ForgetBelow(bounds_.next(), lane);
  bounds_.set_first(lane.tail() - 1);
  bounds_.set_next(bounds_.first());
  bounds_.set_last_chunk(bounds_.first());
  spans_.clear();
  messages_ = bytes_ = 0;
  for (Bookmarks& each : bookmarks_) each.Clear();
}

void Stream::SetBookmark(proto::Bookmark::Kind kind, std::string_view name, uint64_t value) {
  Bookmarks& marks = bookmarks(kind);
  marks.Set(name, kind == proto::Bookmark::SEQUENCE ? std::max(value, marks.Find(name).value_or(0))
                                                    : value);
}

void Stream::Save(proto::SavedStream& saved) const {
  *saved.mutable_bounds() = bounds_;
  saved.set_last_wall_time(ToMilliseconds(last_wall_time_));
  for (const Span& span : spans_) {
    proto::SavedStream::Span& added = *saved.add_spans();
    added.set_end(span.end);
    added.set_messages(span.messages);
    added.set_bytes(span.bytes);
    added.set_time(ToMilliseconds(span.time));
  }
}

bool Stream::Restore(const proto::SavedStream& saved, Lane& lane) {
  bounds_ = saved.bounds();
  last_wall_time_ = FromMilliseconds(saved.last_wall_time());
  uint64_t end = bounds_.first();
  for (const proto::SavedStream::Span& span : saved.spans()) {
    if (std::exchange(end, span.end()) >= span.end()) return false;
    spans_.push_back({span.end(), span.messages(), span.bytes(), FromMilliseconds(span.time())});
    messages_ += span.messages();
    bytes_ += span.bytes();
  }
  return end == bounds_.next() && FirstIdAbove(end) == lane.tail() &&
         (spans_.empty() || lane.Revive({FirstIdAbove(bounds_.first()), lane.tail()}));
}

}  // namespace quorate::queue
