#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/queue/shard/entry_runner.h"

// The commands that make, fill and remove queues. A transaction is judged as a whole, so that each
// queue takes all of its share or none.

namespace quorate::queue {
namespace {

// Counts off the messages that waiting consumers would take at once.
class Appetite {
 public:
  explicit Appetite(std::vector<const Consumer*> takers) : takers_(std::move(takers)) {}

  bool Take(size_t record_size) {
    if (next_ == takers_.size()) return false;
    const Consumer& taker = *takers_[next_];
    ++taken_;
    cost_ += DeliveryCost(record_size);
    if (taker.held.size() + taken_ == taker.prefetch ||
        taker.next_number + taken_ == taker.credit_end ||
        taker.window_used + cost_ >= kConsumerWindow) {
      ++next_;
      taken_ = cost_ = 0;
    }
    return true;
  }

 private:
  const std::vector<const Consumer*> takers_;
  size_t next_ = 0;
  // By that one.
  uint64_t taken_ = 0;
  uint64_t cost_ = 0;
};

}  // namespace

bool Queue::Fits(std::span<const std::string_view> records) {
  QueueLength length = LimitedLength();
  Appetite appetite(consumers_.Takers(records.size()));
  bool has_line = has_ready();
  absl::btree_set<std::string_view> ids;
  for (const std::string_view encoded : records) {
    ByteReader reader(encoded);
    const message::Record record = message::ReadRecord(reader);
    if (deduplicator_ != nullptr && record.deduplication_id &&
        (deduplicator_->HasSeen(*record.deduplication_id, context_.now) ||
         !ids.insert(*record.deduplication_id).second)) {
      continue;
    }
    if (MustRefuse(*config_, length, record.body.size())) return false;
    if (!has_line && appetite.Take(encoded.size())) continue;
    has_line = has_line || DeadlineOf(record, *config_, context_.now) > context_.now;
    if (!has_line && !config_->keeps_dead_letters()) continue;
    ++length.messages;
    length.body_bytes += record.body.size();
  }
  return true;
}

absl::btree_set<QueueId> EntryRunner::FindOverflowedQueues(size_t end) {
  absl::btree_map<QueueId, std::vector<std::string_view>> shares;
  for (size_t message = message_, target = target_; message < end; ++message) {
    for (; target < batch_.messages[message].targets_end; ++target) {
      const Queue* queue = state_.queues.Find(batch_.targets[target]);
      if (queue != nullptr && MayRefuse(queue->config())) {
        shares[queue->id()].push_back(batch_.messages[message].record);
      }
    }
  }
  absl::btree_set<QueueId> overflowed;
  for (const auto& [id, records] : shares) {
    if (!state_.queues.FindToChange(id)->Fits(records)) overflowed.insert(id);
  }
  return overflowed;
}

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

bool EntryRunner::GatherOrRefuse(const Command& command, Queue& queue) {
  if (queue.GatherReady()) return true;
  Reply(command, ShardReply::RECALLING);
  return false;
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
  const Command::CreateQueue& request = command.create_queue();
  Queue& queue =
      state_.queues.Add(std::make_unique<Queue>(id, request.config(), creator, context_));
  state_.queues.MarkChanged(queue);
  if (request.has_source_time_ms()) {
    constexpr auto kLatest = static_cast<int64_t>(kLongestMilliseconds);
    queue.EnterStage(proto::SavedTransit::INCOMING)
        .set_time_shift(ToMilliseconds(context_.now) -
                        std::clamp(request.source_time_ms(), -kLatest, kLatest));
  }
  state_.configured_queues.push_back(id);
  if (!request.config().holds_delayed() && !queue.transit()) ++context_.activity.queues_created;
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
  if (const Stream* stream = queue->stream())
    DescribeStream(*stream, command.inspect_queue(), reply);
  if (command.inspect_queue().count_arrivals() && context_.version >= kArrivalsVersion) {
    reply.set_arrivals(ArrivalsAt(*queue));
  }
}

void EntryRunner::PurgeQueue(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.purge_queue().queue());
  if (queue == nullptr || !GatherOrRefuse(command, *queue)) return;
  if (context_.version >= kArrivalsVersion && HasMoreToPurge(*queue, command.purge_queue())) {
    Reply(command, ShardReply::OUTDATED);
    return;
  }
  if (context_.version >= kBoundedVersion) queue->PurgeDeadLetters();
  Reply(command).set_messages(queue->Purge());
}

void EntryRunner::DeleteQueue(const Command& command) {
  const Command::DeleteQueue& request = command.delete_queue();
  Queue* queue = FindQueueOrRefuse(command, request.queue());
  if (queue == nullptr) return;
  const QueueCounts counts = queue->Counts();
  const bool is_answerable = context_.version >= kSafeMovesVersion && queue->IsAnswerable();
  const uint64_t held = request.counts_held() ? counts.unacknowledged : 0;
  if (request.if_empty() && (counts.ready + counts.delayed + held > 0 || is_answerable)) {
    Reply(command, ShardReply::NOT_EMPTY);
  } else if (request.if_unused() && counts.consumers > 0) {
    Reply(command, ShardReply::IN_USE);
  } else if (context_.version >= kArrivalsVersion && HasNewMessages(*queue, request)) {
    Reply(command, ShardReply::OUTDATED);
  } else {
    Delete(*queue);
    Reply(command).set_messages(counts.ready + counts.delayed);
  }
}

void EntryRunner::DropConsumersAndMarks(Queue& queue) {
  for (Consumer* consumer : queue.consumers().All()) {
    queue.Settle(*consumer, kAllNumbers, Command::Settle::ACKNOWLEDGED);
    queue.AbandonReserve(*consumer);
    if (Stream* stream = queue.stream()) stream->groups().Leave(*consumer);
    queue.consumers().Remove(*consumer);
    consumer->sender->RemoveConsumer(*consumer);
  }
  state_.forward_marks.ForgetTarget(queue.id());
}

void EntryRunner::Delete(Queue& queue) {
  for (const Consumer* consumer : queue.consumers().All()) {
    if (!consumer->subscribed) continue;
    consumer->sender->NewEvent().mutable_cancelled()->set_consumer(consumer->id.value());
  }
  DropConsumersAndMarks(queue);
  const QueueId id = queue.id();
  if (!queue.config().holds_delayed() && !queue.transit()) ++context_.activity.queues_deleted;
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
  CHECK(first_message_ <= message_ && end <= batch_.messages.size());
  if (command.publish().commit() && !overflowed_) overflowed_ = FindOverflowedQueues(end);
  const bool needs_targets = command.forward().needs_targets();
  for (; message_ < end; ++message_) {
    const DecodedBatch::BatchMessage& message = batch_.messages[message_];
    ByteReader reader(message.record);
    const message::Record record = message::ReadRecord(reader);
    while (true) {
      // What a waiting consumer takes at once does not count toward a limit.
      if (limited_queue_ != nullptr && !limited_queue_->Advance()) return false;
      limited_queue_ = nullptr;
      if (target_ == message.targets_end) break;
      if (target_ == (message_ == 0 ? 0 : batch_.messages[message_ - 1].targets_end)) {
        BeginMessage(message);
      }
      Queue* queue = state_.queues.FindToChange(batch_.targets[target_++]);
      const bool taken = queue != nullptr
                             ? Offer(command, *queue, record)
                             : !needs_targets && record.format != message::Format::kChunk;
      if (!taken && (refused_.empty() || refused_.back() != message_)) refused_.push_back(message_);
      if (queue != nullptr && HasLengthLimit(queue->config())) limited_queue_ = queue;
    }
  }
  first_message_ = end;
  overflowed_.reset();
  return true;
}

void EntryRunner::BeginMessage(const DecodedBatch::BatchMessage& message) {
  const auto targets = std::span(batch_.targets).subspan(target_, message.targets_end - target_);
  const bool shares = context_.version >= kBoundedVersion &&
                      SharedRecords::IsWorthSharing(message.record.size(), targets.size());
  shared_ = shares ? state_.shared_records.NewId(targets) : SharedId();
  state_.copied_bytes +=
      (targets.size() - 1) * ((shares ? 0 : message.record.size()) + sizeof(StoredMessage));
}

bool EntryRunner::Offer(const Command& command, Queue& queue, const message::Record& record) {
  using Source = Queue::Source;
  const auto encoded = [&] {
    return EncodedRecord{bytes_.Share(batch_.messages[message_].record), shared_};
  };
  const auto enqueue = [&](Source source) { return queue.Enqueue(record, encoded(), source); };
  if (overflowed_) {
    return enqueue(overflowed_->contains(queue.id())
                       ? Source::kOverflowingCommit
                       : Source::kFittingCommit) == Queue::Intake::kAccepted;
  }
  if (!command.has_forward()) return enqueue(Source::kClient) == Queue::Intake::kAccepted;

  const Command::Forward& forward = command.forward();
  const ForwardMark mark{
      .source = {GroupId(forward.source_shard()), QueueId(forward.source_queue())},
      .number = forward.numbers(static_cast<int>(message_ - first_message_)),
      .floor = forward.floor()};
  if (forward.returns()) {
    queue.TakeBack(mark.number, record, encoded());
    return true;
  }
  Source source = record.delay == Duration(0) ? Source::kDelayedExchange : Source::kDeadLetters;
  if (mark.source.id == kLinkSource) source = Source::kClient;
  // One that the target has dead-lettered in its turn must not be offered again.
  return state_.forward_marks.Offer(queue.id(), mark, sender_ ? sender_->id() : SenderId(),
                                    context_.served_time(),
                                    [&] { return enqueue(source) != Queue::Intake::kRefused; });
}

}  // namespace quorate::queue
