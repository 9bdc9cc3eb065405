#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "broker/queue/model/change_tracker.h"
#include "broker/queue/shard/queue.h"
#include "broker/queue/shard/shard_state.h"
#include "proto/shard.pb.h"

// How all of a queue but its messages goes from one shard to another: as the records that a
// checkpoint would save of it.
namespace quorate::queue {

// In the order of loading.
std::vector<RecordKey> ListParcel(ShardState& state, const Queue& queue);
proto::QueueParcel PackParcel(ShardState& state, const Queue& queue);

// Whether the parcel is well formed, and `incoming` has been given the messages that it needs.
bool FitsCopies(const proto::QueueParcel& parcel, const Queue& incoming);
// Replaces `incoming` with the queue in its parcel, which must fit, and returns that.
Queue& UnpackParcel(ShardState& state, Queue& incoming);

// By the time of a shard that is `shift` ahead.
inline int64_t ShiftTime(int64_t milliseconds, int64_t shift) {
  constexpr auto kLatest = static_cast<int64_t>(4 * kLongestMilliseconds);
  if (milliseconds == ToMilliseconds(kNever)) return milliseconds;
  return std::clamp(milliseconds, -kLatest, kLatest) + shift;
}

}  // namespace quorate::queue
