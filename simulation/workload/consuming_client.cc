#include "simulation/workload/consuming_client.h"

#include <utility>

#include "broker/catalog/topology.h"

namespace quorate::simulation {
namespace {

using proto::ShardCommand;
using proto::ShardReply;
using Settlement = ShardCommand::Settle;

constexpr uint64_t kDrainedStep = 20'000;

}  // namespace

ConsumingClient::ConsumingClient(Stage& stage, Frontend& frontend, const QueueSpec& spec,
                                 Manner manner)
    : Client(stage, frontend, manner == Manner::kResident ? Role::kResident : Role::kConsumer,
             stage.scenario.time_between_publishes),
      spec_(spec),
      manner_(manner),
      prefetch_(IsPrompt() ? 0 : world_.Pick({0, 1, 5, 30})),
      reader_{.presence = frontend.presence()} {}

void ConsumingClient::Step() {
  if (manner_ != Manner::kDraining && !Prepare(spec_)) return;
  if (!id_) return Subscribe();
  ReportDrained();
  if (IsPrompt()) return;
  SettleSome();
  if (manner_ == Manner::kPolling && held_.empty()) {
    Forget();
  } else if (world_.OneIn(8) && !settled_.empty()) {
    ShardCommand barrier;
    barrier.mutable_barrier();
    Send(reader_.queue.shard, std::move(barrier),
         Request("a barrier", [this](const ShardReply& /*reply*/) { OnSettlementsApplied(); }));
  } else if (world_.OneIn(40) && !cancelled_ && manner_ != Manner::kPolling) {
    Cancel(/*release=*/false);
  } else if (world_.OneIn(20) && prefetch_ != 0 && manner_ == Manner::kSubscribing) {
    RaisePrefetch();
  }
  if (world_.OneIn(cancelled_ ? 3 : 25)) RequestClose();
}

void ConsumingClient::Subscribe() {
  const auto found = frontend_.admin().FindQueue(kVhost, spec_.name(), number_);
  const auto* queue = std::get_if<const catalog::Queue*>(&found);
  if (queue == nullptr || (reader_.queue.id && reader_.queue != (*queue)->ref)) {
    return OnQueueGone();
  }
  reader_.queue = (*queue)->ref;
  id_ = gateway_.AddConsumer(reader_.queue.shard, this);
  last_delivery_ = 0;
  reader_.subscribed_at = world_.now();
  ShardCommand command;
  if (manner_ == Manner::kPolling) {
    command.mutable_get()->set_queue(reader_.queue.id.value());
    command.mutable_get()->set_consumer(id_.value());
  } else {
    ShardCommand::Consume& consume = *command.mutable_consume();
    consume.set_queue(reader_.queue.id.value());
    consume.set_consumer(id_.value());
    consume.mutable_limits()->set_prefetch(prefetch_);
    consume.mutable_limits()->set_needs_loans(manner_ == Manner::kBorrowing);
    if (world_.Below(4) == 0) consume.set_window_cut(queue::kConsumerWindow - 4 * kDrainedStep);
    if (!spec_.single_active) consume.set_priority(static_cast<int64_t>(world_.Below(2)));
  }
  LogDebug("client ", number_, " reads ", spec_.name(), " in group ", reader_.queue.shard);
  Send(reader_.queue.shard, std::move(command),
       Request("its consumer", [this](const ShardReply& reply) {
         if (reply.status() == ShardReply::NO_SUCH_QUEUE) {
           OnQueueGone();
         } else if (reply.status() == ShardReply::EMPTY) {
           Forget();
           if (world_.OneIn(10)) RequestClose();
         } else if (reply.status() != ShardReply::OK) {
           world_.Fail("client ", number_, " was refused by ", spec_.name());
         }
       }));
}

void ConsumingClient::OnDelivery(const cluster::Delivery& delivery) {
  if (!connected()) world_.Fail("a delivery came after its stream had ended");
  if (delivery.number <= last_delivery_ ||
      (spec_.lasting && delivery.number != last_delivery_ + 1)) {
    world_.Fail("client ", number_, " got delivery ", delivery.number, " after ", last_delivery_);
  }
  last_delivery_ = delivery.number;
  undrained_cost_ += delivery.cost;
  const Held held{delivery.number, stage_.ledger.OnDelivered(reader_, delivery)};
  LogDebug("client ", number_, " gets message ", held.id, delivery.redelivered ? " again" : "");
  if (spec_.single_active && !cancelled_) CheckIsOnlyActive();
  if (IsPrompt()) return Settle(held, Settlement::ACKNOWLEDGED);
  held_.push_back(held);
  if (prefetch_ != 0 && held_.size() > prefetch_) {
    world_.Fail("client ", number_, " holds more than its prefetch");
  }
}

// The queue moves on from a consumer only when that one is cancelled or evicted.
void ConsumingClient::CheckIsOnlyActive() {
  for (const Frontend* frontend : stage_.frontends()) {
    for (const auto& client : frontend->clients()) {
      const auto* other = dynamic_cast<const ConsumingClient*>(client.get());
      if (other != nullptr && other != this && other->reader_.queue == reader_.queue &&
          !other->cancelled_ && other->id_ && other->last_delivery_ != 0 &&
          !other->reader_.presence->MayBeEvicted()) {
        world_.Fail("clients ", number_, " and ", other->number_, " are both active consumers");
      }
    }
  }
  if (last_delivery_ == 1) world_.Count("single consumers activated");
}

void ConsumingClient::RaisePrefetch() {
  ShardCommand command;
  command.mutable_set_limits()->set_consumer(id_.value());
  command.mutable_set_limits()->mutable_limits()->set_prefetch(++prefetch_);
  Send(reader_.queue.shard, std::move(command), nullptr);
}

void ConsumingClient::SettleSome() {
  if (world_.OneIn(4)) return;
  const bool in_order = !world_.OneIn(4);
  for (const Held& held : std::exchange(held_, {})) {
    if (!in_order && world_.OneIn(2)) {
      held_.push_back(held);
    } else if (world_.OneIn(8)) {
      Settle(held, world_.Pick({Settlement::RETURNED, Settlement::FAILED}));
    } else if (world_.OneIn(spec_.has_laps ? 2 : 8) && !spec_.has_cycle) {
      // In a cycle, a rejected message would rightly go round.
      Settle(held, Settlement::REJECTED);
    } else {
      Settle(held, Settlement::ACKNOWLEDGED);
    }
  }
}

void ConsumingClient::Settle(const Held& held, Ledger::Outcome outcome) {
  LogDebug("client ", number_, " settles message ", held.id, " as ",
           Settlement::Outcome_Name(outcome));
  stage_.ledger.OnSettled(reader_, held.id, outcome);
  gateway_.Settle(reader_.queue.shard, id_, held.number, outcome);
  if (outcome == Settlement::ACKNOWLEDGED || (outcome == Settlement::REJECTED && !spec_.has_laps)) {
    settled_.push_back(held.id);
  }
}

void ConsumingClient::ReportDrained() {
  if (undrained_cost_ < kDrainedStep) return;
  ShardCommand command;
  command.mutable_drained()->set_consumer(id_.value());
  command.mutable_drained()->set_cost(std::exchange(undrained_cost_, 0));
  Send(reader_.queue.shard, std::move(command), nullptr);
}

void ConsumingClient::OnHungry() {
  if (!connected()) return;
  ShardCommand command;
  command.mutable_lend()->set_consumer(id_.value());
  command.mutable_lend()->set_credit(1 + world_.Below(10));
  gateway_.Call(reader_.queue.shard, std::move(command), nullptr);
}

void ConsumingClient::OnCancelled() {
  if (!connected()) return;
  held_.clear();
  OnQueueGone();
}

void ConsumingClient::OnQueueGone() {
  if (spec_.lasting) world_.Fail("the queue ", spec_.name(), " has vanished");
  Forget();
  RequestClose();
}

void ConsumingClient::Cancel(bool release) {
  cancelled_ = true;
  ShardCommand command;
  command.mutable_cancel()->set_consumer(id_.value());
  command.mutable_cancel()->set_release(release);
  Send(reader_.queue.shard, std::move(command), nullptr);
}

void ConsumingClient::Forget() {
  if (id_) gateway_.RemoveConsumer(std::exchange(id_, ConsumerId()));
}

void ConsumingClient::OnClosing() {
  if (!id_) return;
  for (const Held& held : held_) stage_.ledger.OnSettled(reader_, held.id, Settlement::FAILED);
  Cancel(/*release=*/true);
  Forget();
}

void ConsumingClient::OnSettlementsApplied() {
  for (const MessageId id : std::exchange(settled_, {})) {
    stage_.ledger.OnSettlementApplied(reader_, id);
  }
}

void ConsumingClient::OnDisconnected() {
  Client::OnDisconnected();
  Forget();
}

}  // namespace quorate::simulation
