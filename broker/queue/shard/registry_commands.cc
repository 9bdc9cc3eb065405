// Joins a registry to its queue: connections are its consumers, and wills leave by its outbox.
#include "base/coding.h"
#include "broker/queue/shard/entry_runner.h"

namespace quorate::queue {

IdRange Queue::MoveWillsToOutbox() {
  for (std::string& will : registry_->TakeWills()) {
    const SharedBytes encoded(std::move(will));
    ByteReader reader(encoded.view());
    const message::Record record = message::ReadRecord(reader);
    CountSetAside(record.body.size());
    const uint64_t id = Park(0, record, {encoded});
    AddToOutbox(0, {id, id + 1}, /*body_bytes=*/0, message::OutboxReason::kDue);
  }
  const uint64_t end = outbox_ ? outbox_->next_number() : 0;
  return {end - outbox_size(), end};
}

void EntryRunner::UseRegistry(const Command& command) {
  const proto::RegistryCommand& request = command.registry();
  Queue* queue = state_.queues.FindToChange(QueueId(request.queue()));
  if (queue == nullptr || queue->registry() == nullptr || sender_ == nullptr) {
    Reply(command, proto::ShardReply::NO_SUCH_QUEUE);
    return;
  }
  Registry& registry = *queue->registry();
  const Holder holder{KeyOwner(sender_->id()), request.consumer()};
  proto::RegistryReply reply;
  Status status = proto::ShardReply::OK;
  if (request.has_claim()) {
    status = Claim(request, *queue, reply);
  } else if (request.has_amend()) {
    status = registry.Amend(request, holder, reply);
  } else if (request.has_admit()) {
    status = registry.Admit(request, holder, context_.clock(), reply);
  } else {
    registry.retained().Search(request.search(), context_.now, search_budget_, reply);
  }
  const IdRange wills = queue->MoveWillsToOutbox();
  reply.set_wills_begin(wills.begin);
  reply.set_wills_end(wills.end);
  *Reply(command, status).mutable_registry() = std::move(reply);
}

EntryRunner::Status EntryRunner::Claim(const proto::RegistryCommand& command, Queue& queue,
                                       proto::RegistryReply& reply) {
  Registry& registry = *queue.registry();
  const ConsumerId id(command.consumer());
  const std::optional<Holder> rival = registry.HolderOf(command.claim().client());
  if (!id || sender_->FindConsumer(id) != nullptr || (rival && command.claim().is_patient()))
    return proto::ShardReply::IN_USE;
  if (!registry.HasRoomFor(command)) return proto::ShardReply::FULL;

  Consumer& consumer = sender_->AddConsumer(id, queue);
  consumer.subscribed = true;
  queue.consumers().Add(consumer);
  ++state_.unsaved_consumers;
  if (rival) {
    const Sender* sender = state_.senders.Find(SenderOf({.owner = rival->sender}));
    Consumer* found =
        sender != nullptr ? sender->FindConsumer(ConsumerId(rival->consumer)) : nullptr;
    if (found != nullptr && found != &consumer && found->queue == &queue) Displace(*found);
    registry.Release(*rival, context_.clock());
  }
  // Only a damaged record can have this consumer hold another session.
  const Holder holder{KeyOwner(sender_->id()), id.value()};
  registry.Release(holder, context_.clock());
  registry.Claim(command.claim(), holder, context_.clock(), reply);
  return proto::ShardReply::OK;
}

}  // namespace quorate::queue
