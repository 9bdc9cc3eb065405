#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/fifo.h"
#include "base/time.h"
#include "broker/queue/model/change_tracker.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// The ids of the messages that a queue has accepted lately. It keeps a 128-bit hash of each, so
// that a long id costs no more than a short one.
class Deduplicator {
 public:
  // How many ids are kept when the queue does not say.
  static constexpr uint64_t kDefaultSize = 100'000;

  Deduplicator(QueueId queue, ChangeTracker& tracker, const proto::QueueConfig& config);

  // The oldest ids go if there are now too many.
  void SetLimits(const proto::QueueConfig& config);

  bool HasSeen(std::string_view id, WallTime now) const;
  void Remember(std::string_view id, WallTime now);

  void Save(uint64_t page, proto::SavedDeduplication& saved) const;
  // Pages come in order. Returns false if this one is malformed.
  bool Restore(const proto::SavedDeduplication& saved);

 private:
  using Digest = std::pair<uint64_t, uint64_t>;
  struct Entry {
    Digest digest;
    WallTime seen_at;
  };

  static Digest DigestOf(std::string_view id);
  bool IsFresh(const Entry& entry, WallTime now) const;
  void Append(const Entry& entry);
  void ForgetOldest();
  void Touch(uint64_t position);

  QueueId queue_;
  ChangeTracker& tracker_;
  uint64_t capacity_ = 0;
  uint64_t ttl_ms_ = 0;
  // The position of the oldest entry among all ids ever remembered.
  uint64_t first_ = 0;
  Fifo<Entry> entries_;
  // Of each digest's latest entry.
  absl::flat_hash_map<Digest, uint64_t> positions_;
};

}  // namespace quorate::queue
