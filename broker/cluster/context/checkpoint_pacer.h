#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/container/btree_map.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::cluster {

// What some groups have applied since their last checkpoints.
struct Unsaved {
  uint64_t log_bytes = 0;
  queue::UnstoredBytes messages;

  Unsaved& operator+=(const Unsaved& other);
};

// Decides when all the groups of a node checkpoint. They do so together because they share one
// memtable, and an entry that is deleted before that is flushed is written only once. Thread-safe.
class CheckpointPacer {
 public:
  // `usual_bytes` is the least log that is worth a checkpoint.
  void Report(uint32_t loop, const Unsaved& unsaved, uint64_t usual_bytes);
  // Rises when the groups should checkpoint.
  uint64_t round() const { return round_; }

 private:
  std::mutex mutex_;
  absl::btree_map<uint32_t, Unsaved> by_loop_;
  std::atomic<uint64_t> round_ = 0;
};

}  // namespace quorate::cluster
