#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/ids.h"
#include "base/segment.h"
#include "broker/queue/model/change_tracker.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// Gives ids to the records that go to several queues of a shard, so that each is stored once. It
// knows nothing of who still needs them: storage counts that, on disk.
//
// Records for the same queues get the same lane, so that those which share a segment are needed
// for equally long.
class SharedRecords {
 public:
  explicit SharedRecords(ChangeTracker& tracker) : tracker_(tracker) {}

  // Reading a shared record takes a lookup, which a few small copies are not worth.
  static bool IsWorthSharing(size_t record_size, size_t queues) {
    constexpr size_t kLeastSaving = 4096;
    return queues > 1 && record_size * (queues - 1) >= kLeastSaving;
  }

  SharedId NewId(std::span<const QueueId> queues);

  // Takes a checkpoint's messages, and puts before them the records that they share. A message that
  // is the last to need its record holds that itself.
  void Separate(std::vector<LaneMessages>& added);

  // Each lane, with every id that it has given.
  std::vector<LiveIds> Lanes() const;
  // The same as of the last Separate() or Restore(), with `tail` only.
  std::vector<LiveIds> StoredTails() const;

  void Save(uint64_t lane, proto::SavedSharedLane& saved) const;
  // Returns false if it is malformed.
  bool Restore(uint64_t lane, const proto::SavedSharedLane& saved);

 private:
  struct Tails {
    uint64_t next = 1;
    uint64_t stored = 1;
  };

  ChangeTracker& tracker_;
  absl::btree_map<uint32_t, Tails> lanes_;
};

}  // namespace quorate::queue
