#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "broker/queue/model/batch.h"
#include "broker/queue/shard/shard.h"

namespace quorate::queue {

// For tests: a shard with a disk that follows base/segment.h to the letter.
class TestReplica {
 public:
  explicit TestReplica(size_t segment_size) : segment_size_(segment_size) {}

  Shard& shard() { return shard_; }
  int stalls() const { return stalls_; }
  size_t segment_count() const { return segments_.size(); }
  std::vector<StateRecord> records() const {
    std::vector<StateRecord> all;
    all.reserve(records_.size());
    for (const auto& [key, value] : records_) all.push_back({key, value});
    return all;
  }

  // Calls `on_stall` before it provides each index that is needed.
  template <typename OnStall>
  absl::Status Apply(Index index, WallTime stamp, const SharedBytes& batch, OnStall on_stall) {
    ApplyResult result = shard_.Apply(index, stamp, batch);
    for (; result.needs; result = shard_.Resume()) {
      ++stalls_;
      if (Find(result.needs->lane, result.needs->from) == nullptr) {
        return absl::InternalError("the index that is needed is not on disk");
      }
      on_stall();
      Provide(*result.needs);
    }
    return result.status;
  }
  absl::Status Apply(Index index, WallTime stamp, const SharedBytes& batch) {
    return Apply(index, stamp, batch, [] {});
  }

  void Provide(const IndexWant& want) {
    std::vector<MessageMeta> index;
    if (const auto segment = SegmentFrom(want.lane, want.from); segment != segments_.end()) {
      for (const StoredMessage& message : segment->second) index.push_back(message.meta);
    }
    shard_.ProvideIndex(want.lane, index);
  }

  void Write(const ShardCheckpoint& checkpoint) {
    for (const StateRecord& record : checkpoint.records) {
      if (record.value) {
        records_[record.key] = *record.value;
      } else {
        records_.erase(record.key);
      }
    }
    for (const LaneMessages& added : checkpoint.segments.added) Store(added);
    for (const DeadRange& range : checkpoint.segments.dead) Erase(range);
    for (const QueueId queue : checkpoint.segments.deleted_queues) {
      std::erase_if(segments_, [&](const auto& each) { return each.first.first.queue == queue; });
    }
    shard_.OnCheckpointWritten();
  }
  void Checkpoint() { Write(shard_.Checkpoint()); }

  // From the last checkpoint that was written.
  void Restart() {
    absl::StatusOr<Shard> loaded = Shard::Load(records());
    ASSERT_TRUE(loaded.ok()) << loaded.status();
    shard_ = *std::move(loaded);
  }

  // `cached` if it is there, and otherwise what the disk has.
  std::string Body(LaneId lane, uint64_t id, const SharedBytes& cached) const {
    const StoredMessage* stored = cached.empty() ? Find(lane, id) : nullptr;
    if (cached.empty() && stored == nullptr) {
      ADD_FAILURE() << "message " << id << " is neither in memory nor on disk";
      return {};
    }
    ByteReader reader(stored == nullptr ? cached.view() : stored->record.view());
    return std::string(message::ReadRecord(reader).body);
  }

  // Right after a checkpoint, the disk has every live message and no segment without one.
  void ExpectDiskMatches() const {
    std::map<Key, int> live_in_segment;
    for (const LiveIds& live : shard_.AllLiveIds()) {
      for (const IdRange& range : live.ranges) {
        for (uint64_t id = range.begin; id < range.end; ++id) {
          ASSERT_NE(Find(live.lane, id), nullptr) << "message " << id << " is missing";
          ++live_in_segment[SegmentFrom(live.lane, id)->first];
        }
      }
    }
    ASSERT_EQ(live_in_segment.size(), segments_.size()) << "a dead segment is left";
  }

 private:
  // A lane, and the last id in the segment.
  using Key = std::pair<LaneId, uint64_t>;
  using Segments = std::map<Key, std::vector<StoredMessage>>;

  Segments::const_iterator SegmentFrom(LaneId lane, uint64_t id) const {
    const auto segment = segments_.lower_bound({lane, id});
    return segment != segments_.end() && segment->first.first == lane ? segment : segments_.end();
  }

  const StoredMessage* Find(LaneId lane, uint64_t id) const {
    const auto segment = SegmentFrom(lane, id);
    if (segment == segments_.end()) return nullptr;
    for (const StoredMessage& message : segment->second) {
      if (message.meta.id == id) return &message;
    }
    return nullptr;
  }

  void Store(const LaneMessages& added) {
    EXPECT_EQ(SegmentFrom(added.lane, added.messages.front().meta.id), segments_.end())
        << "a message is stored twice";
    std::vector<StoredMessage> segment;
    for (const StoredMessage& message : added.messages) {
      segment.push_back(message);
      if (segment.size() == segment_size_ || &message == &added.messages.back()) {
        segments_[{added.lane, message.meta.id}] = std::exchange(segment, {});
      }
    }
  }

  void Erase(const DeadRange& range) {
    auto it = segments_.lower_bound({range.lane, range.released.begin});
    while (it != segments_.end() && it->first.first == range.lane &&
           it->second.front().meta.id < range.released.end) {
      const bool dead =
          it->second.front().meta.id >= range.dead.begin && it->first.second < range.dead.end;
      it = dead ? segments_.erase(it) : std::next(it);
    }
  }

  size_t segment_size_;
  Shard shard_;
  std::map<std::string, std::string> records_;
  Segments segments_;
  int stalls_ = 0;
};

inline proto::BatchOrigin NextOrigin(const Shard& shard, SenderId sender, uint64_t seen) {
  proto::BatchOrigin origin;
  origin.set_incarnation(sender.incarnation.value());
  origin.set_loop(sender.loop);
  origin.set_sequence(shard.NextSequence(sender));
  origin.set_seen(seen);
  return origin;
}

}  // namespace quorate::queue
