#include "broker/session/look_ahead.h"

#include <string>
#include <utility>

#include "base/coding.h"
#include "broker/cluster/client/gateway.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::session {
namespace {

constexpr Duration kReserveTick{20};
// How many ticks a message may be kept, and how many while another consumer is idle. A reserve
// that returns reaches other consumers out of turn, so a hiccup must not be enough.
constexpr uint64_t kMostTicksKept = 25;
constexpr uint64_t kMostTicksKeptInAHurry = 3;

}  // namespace

LookAhead::LookAhead(cluster::Gateway& gateway, MemoryPool& memory, QueueRef queue,
                     ConsumerId consumer, Receiver receiver)
    : gateway_(gateway),
      memory_(memory),
      // It never queues for memory, and so is never woken.
      claim_(memory, nullptr),
      queue_(queue),
      consumer_(consumer),
      receiver_(std::move(receiver)) {}

void LookAhead::Want(uint32_t count) {
  if (state_ == State::kReturning) return;
  if (memory_.waiting() > 0) return End();
  if (state_ == State::kOff) {
    if (count == 0 || memory_.used() + queue::kMostReservedCost > memory_.size() / 4) return;
    claim_.Report({queue::kMostReservedCost});
    state_ = State::kOn;
    ScheduleTick();
  }
  used_at_tick_ = ticks_;
  // The shard may have been unable to heed the last request.
  const bool was_heeded = std::exchange(has_received_, false) || count == 0;
  if (std::exchange(wanted_, count) == count && was_heeded) return;
  proto::ShardCommand command;
  command.mutable_look_ahead()->set_consumer(consumer_.value());
  command.mutable_look_ahead()->set_count(count);
  gateway_.Call(queue_, std::move(command), nullptr);
}

void LookAhead::Keep(const cluster::Delivery& delivery) {
  std::string record;
  record.reserve(delivery.cost);
  message::AppendRecord(delivery.record, record);
  kept_.push_back({.number = delivery.number,
                   .cost = delivery.cost,
                   .arrived_at_tick = ticks_,
                   .delivery_count = delivery.delivery_count,
                   .redelivered = delivery.redelivered,
                   .record = SharedBytes(std::move(record))});
  has_received_ = true;
  is_hurried_ = false;
  used_at_tick_ = ticks_;
}

// Without a lease, the messages may have been given to others.
bool LookAhead::HandNext() {
  if (state_ != State::kOn || kept_.empty() || !gateway_.serving()) return false;
  HandFirst();
  return true;
}

void LookAhead::HandAll() {
  while (!kept_.empty()) HandFirst();
}

void LookAhead::HandFirst() {
  const Kept first = std::move(kept_.front());
  kept_.pop_front();
  handed_ = first.number;
  ByteReader reader(first.record.view());
  receiver_({.number = first.number,
             .redelivered = first.redelivered,
             .delivery_count = first.delivery_count,
             .cost = first.cost,
             .record = message::ReadRecord(reader)});
}

// So the shard hears when half of the reserve is used, and refills it while the rest lasts.
bool LookAhead::MayDelayAcknowledgement() {
  if (state_ == State::kOn && ++delayed_acknowledgements_ < kept_.size()) return true;
  delayed_acknowledgements_ = 0;
  return false;
}

void LookAhead::End() {
  if (state_ != State::kOn) return;
  state_ = State::kReturning;
  wanted_ = 0;
  lifetime_.Reset();
  proto::ShardCommand command;
  command.mutable_return_reserve()->set_consumer(consumer_.value());
  command.mutable_return_reserve()->set_handed(handed_);
  gateway_.Call(queue_, std::move(command), lifetime_.Guard([this](const proto::ShardReply& reply) {
    OnReturned(reply.returned_from());
  }));
}

void LookAhead::Abandon() {
  End();
  kept_.clear();
}

// The shard had seen room for the others, so they are the client's.
void LookAhead::OnReturned(uint64_t from) {
  while (!kept_.empty() && kept_.front().number < from) HandFirst();
  kept_.clear();
  claim_.Report({});
  state_ = State::kOff;
}

void LookAhead::ScheduleTick() {
  gateway_.loop().PostAfter(kReserveTick, lifetime_.Guard([this] { Tick(); }));
}

void LookAhead::Tick() {
  const uint64_t since = kept_.empty() ? used_at_tick_ : kept_.front().arrived_at_tick;
  const bool is_wanted_back = is_hurried_ && !kept_.empty();
  if (++ticks_ - since > (is_wanted_back ? kMostTicksKeptInAHurry : kMostTicksKept)) {
    End();
  } else {
    ScheduleTick();
  }
}

}  // namespace quorate::session
