#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/segment.h"
#include "base/state_record.h"
#include "base/time.h"

// What a Shard tells its host.

namespace quorate::queue {

// From this version on, a commit is all or nothing in each queue, and a message that leaves an
// outbox and finds no target can come back to its queue.
inline constexpr uint32_t kSafeMovesVersion = 2;

// Asks for a lane's index from message `from` on. That message is live and has been written.
struct IndexWant {
  LaneId lane;
  uint64_t from = 0;
  // About how many entries are worth reading.
  size_t count = 0;

  bool operator==(const IndexWant&) const = default;
};

struct ApplyResult {
  // Not OK if the batch was malformed, and so changed nothing. A batch that is out of sequence, or
  // from an incarnation that has ended, is skipped without an error.
  absl::Status status;
  // Set while the entry is only partly applied.
  std::optional<IndexWant> needs;
};

struct HeldDelivery {
  uint64_t number = 0;
  LaneId lane;
  uint64_t id = 0;
  uint32_t record_size = 0;
  bool redelivered = false;
  // How often it was given back before.
  uint32_t delivery_count = 0;
  // Empty if it has to be read from a segment.
  SharedBytes record;
};

enum class CheckpointScope {
  kEverything,
  // For a shard that is never loaded: no StateRecords.
  kMessagesOnly,
};

struct ShardCheckpoint {
  // A key occurs at most once.
  std::vector<StateRecord> records;
  SegmentChanges segments;
};

// The memory of the live messages that no checkpoint has stored.
struct UnstoredBytes {
  // In queues that have consumers.
  uint64_t awaited = 0;
  uint64_t backlog = 0;
};

struct Verification {
  // The last Verify entry, and the hash taken there.
  Index index;
  uint64_t hash = 0;
  // The first index at which this replica's hash was found to differ from the leader's.
  Index diverged_at;
};

struct QueueOrigin {
  QueueId id;
  // Zero if it was created outside any stream.
  Incarnation creator;

  bool operator==(const QueueOrigin&) const = default;
};

struct QueueCounts {
  uint64_t ready = 0;
  uint64_t ready_body_bytes = 0;
  uint64_t unacknowledged = 0;
  uint64_t unacknowledged_body_bytes = 0;
  // Waiting until they are due, or for a retry.
  uint64_t delayed = 0;
  uint64_t outbox = 0;
  uint64_t consumers = 0;
  // Dead letters that wait for a route. They are not in the outbox meanwhile.
  uint64_t kept = 0;

  bool operator==(const QueueCounts&) const = default;
};

// Since the queue was made. They are replicated, so every replica has the same.
struct QueueCounters {
  // Accepted from publishers and from other queues.
  uint64_t published = 0;
  // To consumers, and by Get.
  uint64_t delivered = 0;
  uint64_t fetched = 0;
  // Among both of those.
  uint64_t redelivered = 0;
  uint64_t acknowledged = 0;

  bool operator==(const QueueCounters&) const = default;
};

struct ConsumerRef {
  StreamId stream;
  ConsumerId id;

  bool operator==(const ConsumerRef&) const = default;
};

struct QueueStats {
  QueueId id;
  QueueCounts counts;
  QueueCounters counters;
  // Only for a queue with a single active consumer, while it has one.
  std::optional<ConsumerRef> active_consumer;
};

// Why a message is in an outbox. The numbers are saved.
enum class OutboxReason : uint8_t {
  kRejected = 0,
  kExpired = 1,
  kMaxLength = 2,
  kDeliveryLimit = 3,
  kDue = 4,
  kReplayed = 5,
  // It has been kept for want of a route. Its record has the first reason.
  kKept = 6,
};

// What has happened on one replica over some time.
struct ShardActivity {
  uint64_t queues_created = 0;
  uint64_t queues_deleted = 0;
  // By OutboxReason, with those dropped for want of a dead-letter exchange.
  std::array<uint64_t, static_cast<size_t>(OutboxReason::kDue)> dead_lettered{};

  ShardActivity& operator+=(const ShardActivity& more) {
    queues_created += more.queues_created;
    queues_deleted += more.queues_deleted;
    for (size_t i = 0; i < dead_lettered.size(); ++i) dead_lettered[i] += more.dead_lettered[i];
    return *this;
  }
};

struct OutboxMessage {
  // Dense per queue, from 1.
  uint64_t number = 0;
  OutboxReason reason = OutboxReason::kRejected;
  // When it entered the outbox, in whole seconds.
  WallTime time;
  LaneId lane;
  uint64_t id = 0;
  // Empty if it has to be read from a segment.
  SharedBytes record;
};

}  // namespace quorate::queue
