#pragma once

#include <array>
#include <vector>

#include "broker/message/record.h"
#include "broker/queue/messages/lane.h"
#include "broker/queue/streams/bookmarks.h"
#include "broker/queue/streams/groups.h"

namespace quorate::queue {

// A record's id in a stream's lane is the offset after its last message. So the first id above an
// offset names the record that holds it, which a segment's key finds at once.
constexpr uint64_t FirstIdAbove(uint64_t offset) { return offset + 1; }

// What makes a queue a stream: it gives offsets, drops duplicates, and forgets its oldest messages.
// Those lie in one lane, where none is ever ready. Readers are not its business.
class Stream {
 public:
  Stream(QueueId id, ChangeTracker& tracker, size_t& shard_bookmarks)
      : bookmarks_{Bookmarks(id, proto::Bookmark::OFFSET, tracker, shard_bookmarks),
                   Bookmarks(id, proto::Bookmark::SEQUENCE, tracker, shard_bookmarks)} {}

  const proto::StreamBounds& bounds() const { return bounds_; }
  uint64_t messages() const { return messages_; }
  uint64_t bytes() const { return bytes_; }
  StreamStats Stats() const { return {{bounds_.first(), bounds_.next()}, spans_.size()}; }

  struct Arrival {
    // The shard's time, and what users are shown.
    WallTime time;
    WallTime wall_time;
  };
  // Returns how many of its messages were no duplicates, or nothing if it refuses the record.
  std::optional<uint32_t> Append(const message::Record& record, EncodedRecord encoded,
                                 Arrival arrival, const proto::QueueConfig::Stream& config,
                                 Lane& lane);

  // Drops what is due by `now`, and returns when to call it next.
  WallTime Retain(WallTime now, const proto::QueueConfig::Stream& config, Lane& lane);
  // Drops all messages and bookmarks. The next offset is above every id of the lane.
  void Clear(Lane& lane);

  Bookmarks& bookmarks(proto::Bookmark::Kind kind) {
    return bookmarks_[kind == proto::Bookmark::SEQUENCE ? 1 : 0];
  }
  const Bookmarks& bookmarks(proto::Bookmark::Kind kind) const {
    return bookmarks_[kind == proto::Bookmark::SEQUENCE ? 1 : 0];
  }
  void SetBookmark(proto::Bookmark::Kind kind, std::string_view name, uint64_t value);
  ConsumerGroups& groups() { return groups_; }

  void Save(proto::SavedStream& saved) const;
  // Returns false if it does not fit the lane, which has just been restored.
  bool Restore(const proto::SavedStream& saved, Lane& lane);

 private:
  // See proto::SavedStream.
  struct Span {
    uint64_t end = 0;
    uint64_t messages = 0;
    uint64_t bytes = 0;
    WallTime time;
  };

  void ForgetBelow(uint64_t offset, Lane& lane);

  proto::StreamBounds bounds_;
  WallTime last_wall_time_;
  std::vector<Span> spans_;
  // Their sums.
  uint64_t messages_ = 0;
  uint64_t bytes_ = 0;
  std::array<Bookmarks, 2> bookmarks_;
  ConsumerGroups groups_;
};

}  // namespace quorate::queue
