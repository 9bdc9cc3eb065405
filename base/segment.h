#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/time.h"

// What the queue state machine and storage say to each other about messages.

namespace quorate {

// One sequence of messages with dense, rising ids: a priority of a queue, for example.
struct LaneId {
  QueueId queue;
  uint32_t lane = 0;

  auto operator<=>(const LaneId&) const = default;
};

// The message ids [begin, end).
struct IdRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool operator==(const IdRange&) const = default;
};

// All that a queue's decisions may depend on. A segment's index holds one per message.
struct MessageMeta {
  uint64_t id = 0;
  uint32_t body_size = 0;
  uint32_t record_size = 0;
  WallTime deadline = WallTime::max();

  bool operator==(const MessageMeta&) const = default;
};

// A record that goes to several queues of a shard is stored once, in a lane of no queue. Their
// segments refer to it by this, which is the same on every replica.
class SharedId {
 public:
  static constexpr uint32_t kLanes = 4096;

  // Refers to nothing.
  SharedId() = default;
  explicit SharedId(uint64_t value) : value_(value) {}
  // Ids start at 1.
  SharedId(uint32_t lane, uint64_t id) : value_((uint64_t{lane} << kIdBits) | id) {}

  uint64_t value() const { return value_; }
  LaneId lane() const { return {QueueId(), static_cast<uint32_t>(value_ >> kIdBits)}; }
  uint64_t id() const { return value_ & ((uint64_t{1} << kIdBits) - 1); }

  explicit operator bool() const { return value_ != 0; }
  auto operator<=>(const SharedId&) const = default;

 private:
  static constexpr int kIdBits = 52;

  uint64_t value_ = 0;
};

constexpr bool IsSharedLane(LaneId lane) { return lane.queue == QueueId(); }

struct StoredMessage {
  MessageMeta meta;
  SharedBytes record;
  // With this, its segment holds no record, and one that is given is not written.
  SharedId shared;

  bool operator==(const StoredMessage&) const = default;
};

// Messages to write as segments, by rising id, possibly with gaps.
struct LaneMessages {
  LaneId lane;
  std::vector<StoredMessage> messages;
};

// Says which segments may go: those that overlap `released` and lie wholly within `dead`.
struct DeadRange {
  LaneId lane;
  // Ids that died since the last checkpoint. It keeps the search short.
  IdRange released;
  // The widest range around them with no live message.
  IdRange dead;
};

// The ids of a lane that are still needed, as rising ranges, and the next id that it will give.
struct LiveIds {
  LaneId lane;
  std::vector<IdRange> ranges;
  uint64_t tail = 0;
};

// What a checkpoint changes among a shard's segments.
struct SegmentChanges {
  // A shared record comes before the messages that refer to it.
  std::vector<LaneMessages> added;
  // Those of one lane stand together, and rise.
  std::vector<DeadRange> dead;
  std::vector<QueueId> deleted_queues;
};

}  // namespace quorate
