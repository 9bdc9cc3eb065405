#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/segment.h"
#include "base/state_record.h"
#include "base/time.h"
#include "broker/message/receipt.h"
#include "broker/message/record.h"
#include "proto/shard.pb.h"

namespace quorate::queue {

inline constexpr WallTime kNever = WallTime::max();

// About half a million years. Longer waits are cut to it, so that no sum of times overflows.
inline constexpr uint64_t kLongestMilliseconds = uint64_t{1} << 54;

constexpr WallTime After(WallTime start, uint64_t milliseconds) {
  return start + Duration(static_cast<int64_t>(std::min(milliseconds, kLongestMilliseconds)));
}

constexpr int64_t ToMilliseconds(WallTime time) { return time.time_since_epoch().count(); }
constexpr WallTime FromMilliseconds(int64_t count) { return WallTime(Duration(count)); }

// x-max-length and x-max-length-bytes, which count only the bodies of messages.

struct QueueLength {
  uint64_t messages = 0;
  uint64_t body_bytes = 0;
};

inline bool HasLengthLimit(const proto::QueueConfig& config) {
  return config.has_max_length() || config.has_max_length_bytes();
}

inline bool ExceedsLimit(const proto::QueueConfig& config, QueueLength length) {
  return (config.has_max_length() && length.messages > config.max_length()) ||
         (config.has_max_length_bytes() && length.body_bytes > config.max_length_bytes());
}

inline bool MustDropHead(const proto::QueueConfig& config, QueueLength length) {
  return config.overflow() == proto::QueueConfig::DROP_HEAD && ExceedsLimit(config, length);
}

inline bool MayRefuse(const proto::QueueConfig& config) {
  return config.overflow() != proto::QueueConfig::DROP_HEAD && HasLengthLimit(config);
}

inline bool MustRefuse(const proto::QueueConfig& config, QueueLength length, uint64_t body_size) {
  return config.overflow() != proto::QueueConfig::DROP_HEAD &&
         ExceedsLimit(config, {length.messages + 1, length.body_bytes + body_size});
}

// What a Shard tells its host.

// From this version on, a commit is all or nothing in each queue, and a message that leaves an
// outbox and finds no target can come back to its queue.
inline constexpr uint32_t kSafeMovesVersion = 2;

// From this version on, a record is stored once for all its queues, what a shard tracks in memory
// has a bound, and a purge takes the dead letters that have had to wait.
inline constexpr uint32_t kBoundedVersion = 3;

// From this version on, messages can be reserved for a consumer beyond its prefetch.
inline constexpr uint32_t kLookAheadVersion = 4;

// From this version on, a purge leaves the messages that have been replayed or moved.
inline constexpr uint32_t kSparingPurgeVersion = 6;

// A message costs a node about as much as this many bytes do.
inline constexpr uint64_t kWorkPerMessage = 1024;

// A queue is not moved while its parcel would have more records than this. One holds a consumer, a
// forward mark, or up to 128 messages that are not plain backlog, or as many deduplication ids.
inline constexpr size_t kMostParcelRecords = 4096;

// The bounds of one consumer's reserve: in messages, and in DeliveryCost().
inline constexpr uint32_t kMostReservedMessages = 128;
inline constexpr uint64_t kMostReservedCost = 256 << 10;

// How far the deliveries assigned to a consumer may run ahead of its socket, in DeliveryCost(),
// unless it asks for less.
inline constexpr uint64_t kConsumerWindow = 4 << 20;

constexpr uint64_t DeliveryCost(size_t record_size) { return record_size + 128; }

// A lane's backlog can be taken only from its head, so each message that a replay passes over costs
// memory from then on. A replay that would pass over more than this many is refused.
inline constexpr uint64_t kMostPassedOver = 100'000;

// A message that is unacknowledged, requeued or waiting for a retry is tracked in memory, and so is
// each run of dead letters. While a shard tracks this many, a queue with more than a few of them
// takes no more from its backlog.
inline constexpr uint64_t kMostTracked = 1'000'000;
inline constexpr uint64_t kFewTracked = 10'000;

// A purge leaves the dead letters that are younger than this. They are only on their way, and
// whoever has just rejected a message counts on it to arrive.
inline constexpr Duration kDeadLetterGrace = std::chrono::seconds(5);

// A stream keeps this many bookmarks of each kind, and then forgets the one that has gone unchanged
// longest. While its shard has kMostBookmarksOfShard, it keeps no more than a few.
inline constexpr size_t kMostBookmarks = 20'000;
inline constexpr size_t kFewBookmarks = 256;
inline constexpr size_t kMostBookmarksOfShard = 100'000;

// Consumers' annotations stay in memory until their messages leave the queue. Past either of these,
// a message is given back or rejected without its new ones.
inline constexpr size_t kMostAnnotatedBytes = size_t{8} << 20;
inline constexpr size_t kMostAnnotatedBytesOfShard = size_t{32} << 20;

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
  // Only for a link.
  message::Receipt receipt;
  // How many of those returns count toward the delivery limit.
  uint32_t failures = 0;
  // Empty unless a consumer has annotated it.
  SharedBytes annotations;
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
  // Zero if it was created outside any sender.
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
  SenderId sender;
  ConsumerId id;

  bool operator==(const ConsumerRef&) const = default;
};

struct StreamStats {
  IdRange offsets;
  size_t spans = 0;
};

// The MQTT sessions and retained messages of a virtual host.
struct RegistryStats {
  size_t sessions = 0;
  size_t session_bytes = 0;
  size_t retained = 0;
  size_t retained_bytes = 0;
};

struct QueueStats {
  QueueId id;
  QueueCounts counts;
  QueueCounters counters;
  // Only for a queue with a single active consumer, while it has one.
  std::optional<ConsumerRef> active_consumer;
  // An estimate, of what this replica holds for it.
  uint64_t memory_bytes = 0;
  // The highest of its consumers, if it has any.
  std::optional<int64_t> top_priority;
  std::optional<StreamStats> stream;
};

// What has happened on one replica over some time.
struct ShardActivity {
  uint64_t queues_created = 0;
  uint64_t queues_deleted = 0;
  // By OutboxReason, with those dropped for want of a dead-letter exchange.
  std::array<uint64_t, static_cast<size_t>(message::OutboxReason::kDue)> dead_lettered{};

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
  message::OutboxReason reason = message::OutboxReason::kRejected;
  // When it entered the outbox, in whole seconds.
  WallTime time;
  LaneId lane;
  uint64_t id = 0;
  // Empty if it has to be read from a segment.
  SharedBytes record;
  // The name of the queue that it is moved to. Otherwise null.
  std::shared_ptr<const std::string> destination;
  // What consumers have noted on it in this queue.
  std::string annotations;
};

}  // namespace quorate::queue
