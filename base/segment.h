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

struct StoredMessage {
  MessageMeta meta;
  SharedBytes record;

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
  std::vector<LaneMessages> added;
  std::vector<DeadRange> dead;
  std::vector<QueueId> deleted_queues;
};

}  // namespace quorate
