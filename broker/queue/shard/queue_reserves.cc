// A queue's side of look-ahead: what it reserves for quick consumers, and when it wants that back.
//
// A node may hand on a reserved message at any moment. So the message returns unmarked only by that
// node's word, and nothing is reserved that the queue might soon have to expire, drop or pass over.

#include <algorithm>
#include <memory>

#include "broker/queue/consumers/sender.h"
#include "broker/queue/shard/queue.h"

namespace quorate::queue {
namespace {

// A node returns what it has not handed on within a second, and one that is silent is given up on
// sooner than this.
constexpr Duration kLeastLifeToReserve{10'000};
// Far longer than a command takes to be sent again.
constexpr Duration kPauseToGather{1000};

}  // namespace

Reserves& Queue::reserves() {
  if (reserves_ == nullptr) reserves_ = std::make_unique<Reserves>();
  return *reserves_;
}

void Queue::LookAhead(Consumer& consumer, uint32_t count) {
  if (context_.version >= kLookAheadVersion && consumer.subscribed) {
    reserves().SetWanted(consumer, count);
  }
}

uint64_t Queue::ReturnReserve(Consumer& consumer, uint64_t handed) {
  HandOver(consumer, std::min(handed, consumer.next_number) + 1);
  const uint64_t first = consumer.reserve.size > 0 ? consumer.reserve.first : consumer.next_number;
  consumer.window_used -= std::min<uint64_t>(consumer.window_used, consumer.reserve.cost);
  reserves().Remove(consumer, kAllNumbers.end,
                    [this](const TakenMessage& message) { MakeReady(message); });
  consumer.held.Remove({first, kAllNumbers.end});
  consumer.sender->Touch(consumer, {first, consumer.next_number});
  reserves().Forget(consumer);
  return first;
}

void Queue::AbandonReserve(Consumer& consumer) {
  if (reserves_ == nullptr) return;
  if (consumer.reserve.size > 0) {
    Settle(consumer, {consumer.reserve.first, kAllNumbers.end},
           proto::ShardCommand::Settle::RETURNED);
  }
  reserves_->Forget(consumer);
}

bool Queue::GatherReady() {
  if (reserves_ == nullptr) return true;
  if (!reserves_->members().empty()) reserves_->PauseUntil(context_.now + kPauseToGather);
  return reserves_->length().messages == 0;
}

void Queue::HandOver(Consumer& consumer, uint64_t end) {
  reserves().Remove(consumer, end,
                    [&](const TakenMessage& message) { CountDelivery(consumer, message); });
}

void Queue::FollowHandOvers() {
  // From the back, since one whose reserve is used up may leave.
  for (size_t place = reserves_->members().size(); place-- > 0;) {
    Consumer& consumer = *reserves_->members()[place];
    const size_t delivered = consumer.held.size() - consumer.reserve.size;
    if (consumer.reserve.size == 0 || (consumer.prefetch != 0 && delivered >= consumer.prefetch)) {
      continue;
    }
    HandOver(consumer, consumer.prefetch == 0
                           ? kAllNumbers.end
                           : consumer.reserve.first + (consumer.prefetch - delivered));
    consumers_.Refresh(consumer);
  }
  if (reserves_->members().empty() && reserves_->resume_at() <= context_.now) reserves_.reset();
}

// A recall takes a moment, in which a message that should overtake the reserve does not. So that
// happens to a queue only once.
bool Queue::MayReserve() const {
  const bool mixes_priorities = lanes_.size() > 1 && lanes_.rbegin()[1].id().lane < kRefusedLane;
  return !mixes_priorities && !HasLengthLimit(*config_) && reserves_->resume_at() <= context_.now;
}

bool Queue::FillReserves() {
  if (!MayReserve()) return true;
  // The last few stay for whichever consumers have room first.
  for (; has_ready() && ready_.messages >= consumers_.rival_count() && context_.budget > 0;
       --context_.budget) {
    if (reserves_->Neediest(consumers_, /*cost=*/0) == nullptr) break;
    Lane& lane = TopLane();
    if (lane.returned().empty() && !MayDeliverNew()) break;
    const MessageMeta* front = lane.Front();
    if (front == nullptr) return Stall(lane);
    Consumer* consumer = reserves_->Neediest(consumers_, DeliveryCost(front->record_size));
    if (consumer == nullptr || front->deadline < context_.now + kLeastLifeToReserve ||
        IsOvertaken(*consumer)) {
      break;
    }
    reserves_->Add(*consumer, Assign(lane, *consumer));
  }
  return true;
}

bool Queue::IsOvertaken(const Consumer& consumer) const {
  if (consumers_.rival_count() > 1 || consumer.reserve.size == 0 || requeued_ == 0) return false;
  bool is_overtaken = false;
  consumer.held.ForEach({consumer.next_number - 1, consumer.next_number},
                        [&](uint64_t /*number*/, const TakenMessage& last) {
                          const auto& returned = FindLane(last.lane)->returned();
                          is_overtaken =
                              !returned.empty() && returned.begin()->first < last.meta.id;
                        });
  return is_overtaken;
}

void Queue::SendRecalls() {
  if (reserves_ == nullptr) return;
  for (Consumer* consumer : reserves_->members()) {
    if (consumer->reserve.size == 0) continue;
    if (!MayReserve() || !consumers_.IsFavoured(*consumer) || IsOvertaken(*consumer)) {
      Reserves::Recall(*consumer, proto::ShardEvent::Recall::AT_ONCE);
    } else if (consumers_.HasIdle() && !has_ready()) {
      // To take them from a consumer that is still quick would only change their order.
      Reserves::Recall(*consumer, proto::ShardEvent::Recall::UNLESS_HANDED_SOON);
    }
  }
}

}  // namespace quorate::queue
