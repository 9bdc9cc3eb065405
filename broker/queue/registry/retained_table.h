#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/ids.h"
#include "broker/queue/model/change_tracker.h"
#include "broker/queue/model/shard_types.h"
#include "proto/registry.pb.h"

namespace quorate::queue {

// Whether a table of a registry may grow. Its shard's tables of that kind may have twice its limit,
// but a small one does not suffer for the others.
constexpr bool HasRoomToGrow(size_t own, size_t of_shard, size_t growth, uint64_t limit) {
  return own + growth <= ((of_shard + growth) / 2 <= limit ? limit : limit / 16);
}

// What the searches of one entry may cost together. Past it, each still gets a few steps.
struct SearchBudget {
  int64_t steps = 8192;
  int64_t bytes = 1 << 20;
};

// The retained messages of one virtual host, by topic.
class RetainedTable {
 public:
  // `shard_bytes` is the sum of bytes() over the shard, which this keeps up.
  RetainedTable(QueueId queue, ChangeTracker& tracker, size_t& shard_bytes)
      : queue_(queue), tracker_(tracker), shard_bytes_(shard_bytes) {}

  size_t size() const { return by_topic_.size(); }
  // About the memory that they take.
  size_t bytes() const { return bytes_; }

  // A message that is no larger than the one that it replaces always fits.
  bool Fits(std::string_view topic, std::string_view record, uint64_t limit) const;
  // An empty `record` only removes the last one.
  void Put(std::string_view topic, std::string_view record, uint64_t version, WallTime now);
  void Search(const proto::RegistryCommand::Search& search, WallTime now, SearchBudget& budget,
              proto::RegistryReply& reply) const;
  // Removes as many as `budget` allows, and returns when the next expires.
  WallTime Expire(WallTime now, uint64_t& budget);
  void Clear();

  std::optional<std::string> Save(uint64_t version) const;
  // Returns false if it cannot be true.
  bool Restore(uint64_t version, const proto::RetainedMessage& saved);

 private:
  struct Message {
    std::string record;
    uint64_t version = 0;
    WallTime deadline = kNever;
  };
  using ByTopic = std::map<std::string, Message, std::less<>>;

  void Add(std::string_view topic, Message message);
  void Remove(ByTopic::iterator place);

  const QueueId queue_;
  ChangeTracker& tracker_;
  size_t& shard_bytes_;
  size_t bytes_ = 0;
  ByTopic by_topic_;
  absl::btree_map<uint64_t, ByTopic::iterator> by_version_;
  absl::btree_set<std::pair<WallTime, uint64_t>> deadlines_;
};

}  // namespace quorate::queue
