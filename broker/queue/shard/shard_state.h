#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/state_record.h"
#include "broker/queue/consumers/sender.h"
#include "broker/queue/forwarding/forward_marks.h"
#include "broker/queue/messages/shared_records.h"
#include "broker/queue/model/shard_types.h"
#include "broker/queue/shard/queue.h"
#include "broker/queue/shard/queue_table.h"

namespace quorate::queue {

// All that a shard knows between entries, and how that is saved. Its parts point at each other, so
// it never moves.
struct ShardState {
  ShardState() = default;
  ShardState(const ShardState&) = delete;
  ShardState& operator=(const ShardState&) = delete;

  // Call it on a new state only.
  absl::Status Load(std::span<const StateRecord> records);
  // Nothing if there should be no such record.
  std::optional<std::string> EncodeRecord(const RecordKey& key) const;
  // Records come in order. Returns false if this one is malformed, or does not fit the others.
  bool RestoreRecord(const RecordKey& key, std::string_view value);
  // Encodes the records that were touched, and returns the tracker.
  ChangeTracker& RefreshTracker();
  bool RefreshSomePages(size_t most);

  QueueContext context;
  QueueTable queues{context.tracker};
  SenderTable senders{context.tracker};
  ForwardMarks forward_marks{context.tracker};
  SharedRecords shared_records{context.tracker};
  QueueId next_queue_id{1};
  GroupId rebuilt_as;
  // Not replicated.
  // From the entry before to the one being applied.
  Duration last_step{};
  // See Shard::TakeCopiedBytes().
  uint64_t copied_bytes = 0;
  // See Shard::unsaved_consumers().
  uint64_t unsaved_consumers = 0;
  Verification verification;
  std::vector<QueueId> configured_queues;
};

}  // namespace quorate::queue
