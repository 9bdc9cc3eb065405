#include "broker/cluster/timekeeper.h"

#include <chrono>
#include <utility>

#include "broker/cluster/timing.h"
#include "broker/queue/batch.h"

namespace quorate::cluster {
namespace {

// How far the times that users see may be from the wall clocks.
constexpr Duration kWallTolerance{250};

}  // namespace

void Timekeeper::Tick(Group& group) {
  NoticeFreeze();
  if (!group.leading()) return;
  const bool is_serving = gateway_.serving();
  if (!is_serving) has_paused_ = true;
  has_wall_moved_ =
      std::chrono::abs(context_.site.WallNow() - group.Now() - wall_offset_) > kWallTolerance;
  // A pause is excused back to the last entry, so that must be recent while timers wait.
  if (is_serving && shard_.NextWakeup() && group.keeps_own_time() &&
      (has_paused_ || has_wall_moved_ || ran_at_ - stamped_at_ >= kStampPeriod)) {
    SetClock(group);
  }
}

void Timekeeper::BeforeProposal(Group& group) {
  if (is_proposing_) return;
  NoticeFreeze();
  stamped_at_ = ran_at_;
  if (!group.keeps_own_time()) {
    if (has_paused_ && group.HasAppliedOwnTerm()) RenewQueues(group);
  } else if (has_paused_ || has_wall_moved_) {
    SetClock(group);
  }
}

void Timekeeper::NoticeFreeze() {
  const Instant now = context_.loop.Now();
  if (now - std::exchange(ran_at_, now) > kSilence) has_paused_ = true;
}

void Timekeeper::SetClock(Group& group) {
  const Duration wall_offset = context_.site.WallNow() - group.Now();
  proto::ShardCommand command;
  command.mutable_set_clock()->set_ends_pause(has_paused_);
  command.mutable_set_clock()->set_wall_offset_ms(wall_offset.count());
  is_proposing_ = true;
  if (group.Propose(queue::BatchOf(std::move(command)))) {
    has_paused_ = has_wall_moved_ = false;
    wall_offset_ = wall_offset;
    stamped_at_ = ran_at_;
  }
  is_proposing_ = false;
}

// Version 1 knows no pauses. An upgrade that stops every node must still cost no queue.
void Timekeeper::RenewQueues(Group& group) {
  queue::BatchBuilder batch;
  for (const queue::QueueOrigin& queue : shard_.Queues()) {
    if (!shard_.Config(queue.id)->has_expires_ms()) continue;
    proto::ShardCommand command;
    command.mutable_inspect_queue()->set_queue(queue.id.value());
    command.mutable_inspect_queue()->set_renew(true);
    batch.AddCommand(std::move(command));
  }
  is_proposing_ = true;
  has_paused_ = !batch.empty() && !group.Propose(batch.Finish({}));
  is_proposing_ = false;
}

}  // namespace quorate::cluster
