// The commands that concern one consumer of the batch's sender.

#include <algorithm>

#include "base/log.h"
#include "broker/queue/shard/entry_runner.h"

namespace quorate::queue {

using proto::ShardReply;

Consumer* EntryRunner::FindConsumerToChange(uint64_t id) {
  Consumer* consumer = sender_ == nullptr ? nullptr : sender_->FindConsumer(ConsumerId(id));
  if (consumer == nullptr) return nullptr;
  sender_->Touch(*consumer);
  state_.queues.MarkChanged(*consumer->queue);
  return consumer;
}

Queue* EntryRunner::FindQueueForNewConsumer(const Command& command, uint64_t queue,
                                            uint64_t consumer) {
  if (sender_ == nullptr || sender_->FindConsumer(ConsumerId(consumer)) != nullptr) {
    Reply(command, ShardReply::IN_USE);
    return nullptr;
  }
  return FindQueueOrRefuse(command, queue);
}

void EntryRunner::Consume(const Command& command) {
  const Command::Consume& consume = command.consume();
  Queue* queue = FindQueueForNewConsumer(command, consume.queue(), consume.consumer());
  if (queue == nullptr) return;
  std::vector<Consumer*> rivals;
  if (consume.displaces()) rivals = queue->consumers().All();
  std::erase_if(rivals, [](const Consumer* rival) { return !rival->subscribed; });
  const auto outranks = [&](const Consumer* rival) {
    return rival->exclusive && rival->priority > consume.priority();
  };
  if (consume.displaces() ? std::ranges::any_of(rivals, outranks)
                          : !queue->consumers().Admits(consume.exclusive())) {
    Reply(command, ShardReply::EXCLUSIVE_USE);
    return;
  }
  Consumer& consumer = sender_->AddConsumer(ConsumerId(consume.consumer()), *queue);
  consumer.priority = consume.priority();
  consumer.prefetch = consume.limits().prefetch();
  consumer.needs_loans = consume.limits().needs_loans();
  consumer.credit_end = consume.limits().credit_end();
  consumer.exclusive = consume.exclusive();
  consumer.is_link = consume.is_link();
  consumer.subscribed = true;
  consumer.window_used = std::min(consume.window_cut(), kConsumerWindow - 1);
  queue->consumers().Add(consumer);
  ++state_.unsaved_consumers;
  // Only now, so that a queue which goes with its last consumer stays.
  for (Consumer* rival : rivals) Displace(*rival);
  ShardReply& reply = Reply(command);
  if (Stream* stream = queue->stream()) {
    if (consume.has_group())
      consumer.member = std::make_unique<GroupMember>(GroupMember{consume.group()});
    stream->groups().Join(consumer);
    *reply.mutable_bounds() = stream->bounds();
  }
}

bool EntryRunner::Get(const Command& command) {
  Queue* queue = FindQueueForNewConsumer(command, command.get().queue(), command.get().consumer());
  if (queue == nullptr) return true;
  queue->MarkUsed();
  if (!GatherOrRefuse(command, *queue)) return true;
  bool found = false;
  if (!queue->FindNext(found)) return false;
  if (found) {
    Consumer& consumer = sender_->AddConsumer(ConsumerId(command.get().consumer()), *queue);
    queue->consumers().Add(consumer);
    queue->DeliverNext(consumer);
  }
  AnnounceDeliveries();
  Reply(command, found ? ShardReply::OK : ShardReply::EMPTY).set_messages(queue->Counts().ready);
  return true;
}

void EntryRunner::Cancel(const Command& command) {
  Consumer* consumer = FindConsumerToChange(command.cancel().consumer());
  const QueueId queue = consumer == nullptr ? QueueId() : consumer->queue->id();
  const bool deleted = consumer != nullptr && Unsubscribe(*consumer, command.cancel().release());
  ShardReply& reply = Reply(command);
  reply.set_queue(queue.value());
  reply.set_queue_deleted(deleted);
}

bool EntryRunner::Unsubscribe(Consumer& consumer, bool release) {
  Queue& queue = *consumer.queue;
  const bool was_subscribed = consumer.subscribed;
  ++state_.unsaved_consumers;
  queue.AbandonReserve(consumer);
  if (Stream* stream = queue.stream()) stream->groups().Leave(consumer);
  if (Registry* registry = queue.registry())
    registry->Release({KeyOwner(consumer.sender->id()), consumer.id.value()}, context_.clock());
  queue.consumers().Unsubscribe(consumer);
  if (release)
    queue.Settle(consumer, kAllNumbers,
                 consumer.is_link ? Command::Settle::PEEKED : Command::Settle::FAILED);
  RefreshOrForget(consumer);
  if (!was_subscribed || queue.has_subscribers()) return false;
  queue.MarkUsed();
  if (!queue.config().auto_delete()) return false;
  Delete(queue);
  return true;
}

void EntryRunner::Displace(Consumer& consumer) {
  consumer.sender->NewEvent().mutable_cancelled()->set_consumer(consumer.id.value());
  consumer.sender->Touch(consumer);
  Unsubscribe(consumer, /*release=*/true);
}

void EntryRunner::Settle(const Command::Settle& settle) {
  Consumer* consumer = FindConsumerToChange(settle.consumer());
  if (consumer == nullptr) return;
  for (int i = 0; i < settle.ranges_size(); i += 2) {
    const uint64_t first = settle.ranges(i);
    const uint64_t count = std::min(settle.ranges(i + 1), kAllNumbers.end - first);
    if (!settle.annotations().empty())
      consumer->queue->Annotate(*consumer, {first, first + count}, settle.annotations());
    consumer->queue->Settle(*consumer, {first, first + count}, settle.outcome());
  }
  RefreshOrForget(*consumer);
}

void EntryRunner::RefreshOrForget(Consumer& consumer) {
  if (consumer.subscribed || !consumer.held.empty()) {
    consumer.queue->consumers().Refresh(consumer);
    return;
  }
  consumer.queue->consumers().Remove(consumer);
  consumer.sender->RemoveConsumer(consumer);
}

void EntryRunner::Drained(const Command::Drained& drained) {
  Consumer* consumer = FindConsumerToChange(drained.consumer());
  if (consumer == nullptr) return;
  consumer->window_used -= std::min(consumer->window_used, drained.cost());
  RefreshOrForget(*consumer);
}

void EntryRunner::SetLimits(const Command::SetLimits& command) {
  Consumer* consumer = FindConsumerToChange(command.consumer());
  if (consumer == nullptr) return;
  consumer->prefetch = command.limits().prefetch();
  consumer->needs_loans = command.limits().needs_loans();
  consumer->credit_end = command.limits().credit_end();
  if (!consumer->needs_loans) consumer->hungry = false;
  RefreshOrForget(*consumer);
}

// The queue has been advanced since the command before, as far as the budget went.
void EntryRunner::QueryCredit(const Command& command) {
  Consumer* consumer = FindConsumerToChange(command.query_credit().consumer());
  if (consumer == nullptr) {
    Reply(command, ShardReply::NO_SUCH_QUEUE);
    return;
  }
  const Queue& queue = *consumer->queue;
  const Consumer* active = queue.consumers().ActiveOrNext();
  const bool drains =
      command.query_credit().drains() && consumer->next_number < consumer->credit_end;
  const bool is_held_up = drains && consumer->subscribed && queue.has_ready() &&
                          (active == nullptr || active == consumer) &&
                          (consumer->window_used >= kConsumerWindow || context_.budget == 0);
  Reply(command, is_held_up ? ShardReply::NOT_EMPTY : ShardReply::OK)
      .set_messages(queue.Counts().ready);
  if (drains && !is_held_up) consumer->credit_end = consumer->next_number;
  RefreshOrForget(*consumer);
}

void EntryRunner::LookAhead(const Command::LookAhead& command) {
  Consumer* consumer = FindConsumerToChange(command.consumer());
  if (consumer != nullptr) consumer->queue->LookAhead(*consumer, command.count());
}

void EntryRunner::ReturnReserve(const Command& command) {
  uint64_t returned_from = 0;
  if (Consumer* consumer = FindConsumerToChange(command.return_reserve().consumer())) {
    returned_from = consumer->queue->ReturnReserve(*consumer, command.return_reserve().handed());
    RefreshOrForget(*consumer);
  }
  Reply(command).set_returned_from(returned_from);
}

void EntryRunner::OpenLoan(const Command::Lend& lend) {
  Consumer* consumer = FindConsumerToChange(lend.consumer());
  if (consumer == nullptr) return;
  CHECK(!loan_open_ && consumer->loan == 0);
  loan_open_ = true;
  consumer->loan = lend.credit();
  // It hears of waiting messages only after it has heard how the loan was used.
  consumer->hungry = true;
  RefreshOrForget(*consumer);
}

void EntryRunner::CloseLoan(const Command::Lend& lend) {
  loan_open_ = false;
  // A cancelled consumer can have gone meanwhile, with its abandoned queue.
  Consumer* consumer = FindConsumerToChange(lend.consumer());
  proto::ShardEvent::LoanUsed& event = *sender_->NewEvent().mutable_loan_used();
  event.set_consumer(lend.consumer());
  event.set_lent(lend.credit());
  if (consumer == nullptr) return;
  CHECK(consumer->loan <= lend.credit());
  event.set_used(lend.credit() - consumer->loan);
  consumer->loan = 0;
  consumer->hungry = false;
  RefreshOrForget(*consumer);
}

}  // namespace quorate::queue
