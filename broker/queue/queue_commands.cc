// The commands that make, fill and remove queues.

#include <memory>

#include "base/coding.h"
#include "broker/queue/entry_runner.h"

namespace quorate::queue {

using proto::ShardReply;

namespace {

// From which a shard tells how many messages a queue has taken, and heeds SeenContents.
constexpr uint32_t kArrivalsVersion = 2;

uint64_t ArrivalsAt(const Queue& queue) { return queue.Stats().counters.published; }

template <typename Request>
bool HasNewMessages(const Queue& queue, const Request& request) {
  return request.has_seen() && ArrivalsAt(queue) != request.seen().arrivals();
}

// A delete was agreed to with all that consumers hold, but a purge without.
bool HasMoreToPurge(const Queue& queue, const proto::ShardCommand::PurgeQueue& request) {
  const QueueCounts counts = queue.Counts();
  return HasNewMessages(queue, request) ||
         (request.has_seen() && counts.ready + counts.delayed > request.seen().waiting());
}

}  // namespace

Queue* EntryRunner::FindQueueOrRefuse(const Command& command, uint64_t id) {
  Queue* queue = state_.queues.FindToChange(QueueId(id));
  if (queue == nullptr) Reply(command, ShardReply::NO_SUCH_QUEUE);
  return queue;
}

void EntryRunner::CreateQueue(const Command& command) {
  // Leaves room, so that ids never wrap around.
  constexpr QueueId kHighestChosenId{uint64_t{1} << 62};
  const QueueId chosen(command.create_queue().queue());
  if (chosen && (chosen < state_.next_queue_id || chosen > kHighestChosenId)) {
    Reply(command, ShardReply::IN_USE);
    return;
  }
  const QueueId id = chosen ? chosen : state_.next_queue_id;
  state_.next_queue_id = id + 1;
  const Incarnation creator(batch_.header.origin().incarnation());
  state_.queues.MarkChanged(state_.queues.Add(
      std::make_unique<Queue>(id, command.create_queue().config(), creator, context_)));
  state_.configured_queues.push_back(id);
  if (!command.create_queue().config().holds_delayed()) ++context_.activity.queues_created;
  Reply(command).set_queue(id.value());
}

void EntryRunner::ConfigureQueue(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.configure_queue().queue());
  if (queue == nullptr) return;
  queue->Configure(command.configure_queue().config());
  state_.configured_queues.push_back(queue->id());
  Reply(command);
}

void EntryRunner::InspectQueue(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.inspect_queue().queue());
  if (queue == nullptr) return;
  if (command.inspect_queue().renew() && queue->config().has_expires_ms()) queue->MarkUsed();
  const QueueCounts counts = queue->Counts();
  ShardReply& reply = Reply(command);
  reply.set_queue(queue->id().value());
  reply.set_messages(counts.ready);
  reply.set_consumers(counts.consumers);
  if (command.inspect_queue().count_arrivals() && state_.version >= kArrivalsVersion) {
    reply.set_arrivals(ArrivalsAt(*queue));
  }
}

void EntryRunner::PurgeQueue(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.purge_queue().queue());
  if (queue == nullptr) return;
  if (state_.version >= kArrivalsVersion && HasMoreToPurge(*queue, command.purge_queue())) {
    Reply(command, ShardReply::OUTDATED);
  } else {
    Reply(command).set_messages(queue->Purge());
  }
}

void EntryRunner::DeleteQueue(const Command& command) {
  const Command::DeleteQueue& request = command.delete_queue();
  Queue* queue = FindQueueOrRefuse(command, request.queue());
  if (queue == nullptr) return;
  const QueueCounts counts = queue->Counts();
  const bool is_answerable = state_.version >= kSafeMovesVersion && queue->IsAnswerable();
  if (request.if_empty() && (counts.ready + counts.delayed > 0 || is_answerable)) {
    Reply(command, ShardReply::NOT_EMPTY);
  } else if (request.if_unused() && counts.consumers > 0) {
    Reply(command, ShardReply::IN_USE);
  } else if (state_.version >= kArrivalsVersion && HasNewMessages(*queue, request)) {
    Reply(command, ShardReply::OUTDATED);
  } else {
    Delete(*queue);
    Reply(command).set_messages(counts.ready + counts.delayed);
  }
}

void EntryRunner::Delete(Queue& queue) {
  for (Consumer* consumer : queue.consumers().All()) {
    Stream& stream = *consumer->stream;
    if (consumer->subscribed) {
      stream.NewEvent().mutable_cancelled()->set_consumer(consumer->id.value());
    }
    queue.Settle(*consumer, kAllNumbers, Command::Settle::ACKNOWLEDGED);
    queue.consumers().Remove(*consumer);
    stream.RemoveConsumer(*consumer);
  }
  const QueueId id = queue.id();
  if (!queue.config().holds_delayed()) ++context_.activity.queues_deleted;
  state_.forward_marks.ForgetTarget(id);
  state_.queues.Delete(queue);
  if (state_.queues.FindEvenIfDeleted(id) == nullptr) context_.grown_outboxes.erase(id);
}

void EntryRunner::TrimOutbox(const Command::TrimOutbox& trim) {
  Queue* queue = state_.queues.FindEvenIfDeleted(QueueId(trim.queue()));
  if (queue == nullptr) return;
  state_.queues.MarkChanged(*queue);
  queue->TrimOutbox(trim.through());
  if (queue->outbox_size() == 0) context_.grown_outboxes.erase(queue->id());
  state_.queues.RemoveIfDrained(*queue);
}

void EntryRunner::RetryKept(const Command::RetryKept& retry) {
  if (Queue* queue = state_.queues.FindToChange(QueueId(retry.queue()))) queue->RetryKept();
}

bool EntryRunner::Publish(const Command& command) {
  const size_t end = first_message_ + command.publish().count() + command.forward().numbers_size();
  if (command.publish().commit() && !overflowed_) overflowed_ = FindOverflowedQueues(end);
  const bool needs_targets = command.forward().needs_targets();
  for (; message_ < end; ++message_) {
    const DecodedBatch::Message& message = batch_.messages[message_];
    ByteReader reader(message.record);
    const Record record = ReadRecord(reader);
    while (true) {
      // What a waiting consumer takes at once does not count toward a limit.
      if (limited_queue_ != nullptr && !limited_queue_->Advance()) return false;
      limited_queue_ = nullptr;
      if (target_ == message.targets_end) break;
      Queue* queue = state_.queues.FindToChange(batch_.targets[target_++]);
      const bool taken = queue != nullptr ? Offer(command, *queue, record) : !needs_targets;
      if (!taken && (refused_.empty() || refused_.back() != message_)) refused_.push_back(message_);
      if (queue != nullptr && HasLengthLimit(queue->config())) limited_queue_ = queue;
    }
  }
  first_message_ = end;
  overflowed_.reset();
  return true;
}

bool EntryRunner::Offer(const Command& command, Queue& queue, const Record& record) {
  using Sender = Queue::Sender;
  const auto enqueue = [&](Sender sender) {
    return queue.Enqueue(record, bytes_.Share(batch_.messages[message_].record), sender);
  };
  if (overflowed_) {
    return enqueue(overflowed_->contains(queue.id())
                       ? Sender::kOverflowingCommit
                       : Sender::kFittingCommit) == Queue::Admission::kAccepted;
  }
  if (!command.has_forward()) return enqueue(Sender::kClient) == Queue::Admission::kAccepted;

  const Sender sender =
      record.delay == Duration(0) ? Sender::kDelayedExchange : Sender::kDeadLetters;
  const Command::Forward& forward = command.forward();
  const ForwardMark mark{
      .source = {GroupId(forward.source_shard()), QueueId(forward.source_queue())},
      .number = forward.numbers(static_cast<int>(message_ - first_message_)),
      .floor = forward.floor()};
  if (forward.returns()) {
    queue.TakeBack(mark.number, record, bytes_.Share(batch_.messages[message_].record));
    return true;
  }
  // One that the target has dead-lettered in its turn must not be offered again.
  return state_.forward_marks.Offer(queue.id(), mark, stream_ ? stream_->id() : StreamId(),
                                    context_.served_time(),
                                    [&] { return enqueue(sender) != Queue::Admission::kRefused; });
}

}  // namespace quorate::queue
