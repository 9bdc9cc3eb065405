#include "broker/cluster/client/shard_client.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::cluster {
namespace {

// Behind unanswered batches, publishes wait until they have this much for each of them, because a
// commit costs more than a few messages do. Acknowledgements alone go at once: consumers wait.
constexpr size_t kWorthPipeliningBytes = size_t{8} << 10;
// A batch with more has enough publishers to share its cost.
constexpr size_t kFewRuns = 16;
// Behind this many, it waits until it is full.
constexpr size_t kPipelineDepth = 4;
constexpr size_t kFullBatchBytes = size_t{512} << 10;
// A batch is applied in one step.
constexpr size_t kFullBatchCopies = 32768;
// No larger entry could be replicated. A full batch and the messages of the largest transaction
// stay below it.
constexpr size_t kLargestBatchBytes = size_t{72} << 20;
// What a message counts for each further queue. That takes a byte or two of the batch, but as long
// to apply as a small message.
constexpr size_t kCopyCost = 64;
// How long an acknowledgement may wait for company, and so how far a queue's counts may lag.
constexpr Duration kLongestLinger{10};
// Longer than a busy shard takes to answer.
constexpr Duration kStall{750};

bool NeedsReadyMessages(const proto::ShardCommand& command) {
  return command.has_get() || command.has_purge_queue() || command.has_replay();
}

}  // namespace

bool HasEndedShard(const proto::Roster& roster, GroupId shard) {
  return IsLocalShard(shard) ? catalog::HasEnded(roster, OwnerOf(shard).incarnation)
                             : catalog::IsRetired(roster, shard);
}

void SetQueue(proto::ShardCommand& command, QueueId queue) {
  if (command.has_inspect_queue()) command.mutable_inspect_queue()->set_queue(queue.value());
  if (command.has_purge_queue()) command.mutable_purge_queue()->set_queue(queue.value());
  if (command.has_delete_queue()) command.mutable_delete_queue()->set_queue(queue.value());
  if (command.has_consume()) command.mutable_consume()->set_queue(queue.value());
  if (command.has_get()) command.mutable_get()->set_queue(queue.value());
  if (command.has_retry_kept()) command.mutable_retry_kept()->set_queue(queue.value());
  if (command.has_replay()) command.mutable_replay()->set_queue(queue.value());
  if (command.has_set_bookmark()) command.mutable_set_bookmark()->set_queue(queue.value());
  if (command.has_registry()) command.mutable_registry()->set_queue(queue.value());
}

ShardClient::ShardClient(LoopContext& context, const Shared& shared, GroupId shard)
    : context_(context),
      shared_(shared),
      shard_(shard),
      batches_(context, shared.leaders, shard),
      subscriber_(context, shard),
      flush_(context.loop, [this] { Flush(); }) {}

void ShardClient::Call(proto::ShardCommand command, Gateway::ReplyCallback done) {
  command.set_request(done ? ++last_request_ : 0);
  if (done) {
    requests_[last_request_] = {
        std::move(done),
        NeedsReadyMessages(command) ? std::make_unique<proto::ShardCommand>(command) : nullptr};
  }
  BeforeAdding();
  open_needs_replies_ |= commit_ != 0 && command.request() != 0;
  open_.AddCommand(std::move(command));
  OnAdded();
}

void ShardClient::CancelAfterReplies(std::vector<ConsumerId> consumers) {
  std::ranges::sort(consumers);
  proto::ShardCommand barrier;
  barrier.mutable_barrier();
  Call(std::move(barrier), [this, ids = std::move(consumers)](const proto::ShardReply& /*reply*/) {
    for (const ConsumerId id : ids) {
      if (auto consumer = consumers_.extract(id)) consumer.mapped()->OnCancelled();
    }
  });
}

void ShardClient::Settle(ConsumerId consumer, IdRange numbers,
                         proto::ShardCommand::Settle::Outcome outcome) {
  BeforeAdding();
  open_.AddSettle(consumer, numbers.begin, outcome, numbers.end - numbers.begin);
  OnAdded();
}

void ShardClient::AcknowledgeSoon(ConsumerId consumer, uint64_t number) {
  BeforeAdding();
  if (open_.empty()) {
    may_linger_ = true;
    context_.loop.PostAfter(kLongestLinger,
                            lifetime_.Guard([this, sequence = batches_.NextOrigin().sequence()] {
                              if (batches_.NextOrigin().sequence() == sequence) OnAdded();
                            }));
  }
  open_.AddSettle(consumer, number, proto::ShardCommand::Settle::ACKNOWLEDGED);
}

size_t ShardClient::Publish(std::span<const QueueId> queues, const message::Record& record,
                            const WeakRef<Publisher>& publisher, uint64_t tag,
                            const queue::ForwardMark* mark, std::optional<size_t> charged) {
  BeforeAdding();
  size_t encoded = 0;
  if (mark != nullptr) {
    encoded = open_.AddForwarded(queues, record, *mark);
  } else if (commit_ != 0 && context_.roster().version() >= queue::kSafeMovesVersion) {
    encoded = open_.AddCommitted(queues, record, commit_);
  } else {
    encoded = open_.AddMessage(queues, record);
  }
  const size_t bytes = charged.value_or(encoded + ((queues.size() - 1) * kCopyCost));
  open_copies_ += queues.size() - 1;
  if (open_runs_.empty() || open_runs_.back().publisher != publisher ||
      open_runs_.back().first_tag + open_runs_.back().count != tag) {
    open_runs_.push_back({publisher, tag});
  }
  ++open_runs_.back().count;
  open_runs_.back().bytes += bytes;
  OnAdded();
  return bytes;
}

// A transaction can leave the batch far beyond full, and the next must not be split because of it.
void ShardClient::BeforeAdding() {
  if (std::exchange(commit_, shared_.commit) != shared_.commit && IsFull()) Seal();
}

bool ShardClient::IsFull() const {
  return open_.size() >= kFullBatchBytes || open_copies_ >= kFullBatchCopies;
}

void ShardClient::OnAdded() {
  may_linger_ = false;
  if (commit_ != 0 ? open_.size() >= kLargestBatchBytes : IsFull()) Seal();
  flush_.Schedule();
}

void ShardClient::Flush() {
  if (HasShardEnded()) {
    AnswerForEndedShard();
    return;
  }
  const size_t ahead = batches_.unanswered();
  if (!open_.empty() && !may_linger_ && ahead < kPipelineDepth &&
      (open_runs_.empty() || open_.size() >= ahead * kWorthPipeliningBytes || HasNewPublisher())) {
    Seal();
  }
  FollowBestSource();
}

// One that has nothing on its way may be waiting for each confirm. Its message can still share the
// leader's next commit, where it would otherwise wait here for the one before to be answered.
bool ShardClient::HasNewPublisher() const {
  const WeakRef<Publisher>& newest = open_runs_.back().publisher;
  return std::ranges::none_of(sealed_, [&](const Sealed& batch) {
    return batch.runs.size() > kFewRuns ||
           std::ranges::count(batch.runs, newest, &Run::publisher) > 0;
  });
}

void ShardClient::Seal() {
  proto::BatchOrigin origin = batches_.NextOrigin();
  origin.set_seen(subscriber_.next_event() - 1);
  sealed_.push_back({std::exchange(open_runs_, {}), std::exchange(open_needs_replies_, false),
                     context_.loop.Now()});
  open_copies_ = 0;
  batches_.Send(open_.Finish(origin));
}

void ShardClient::Tick() {
  for (Request& request : std::exchange(recalling_, {})) {
    proto::ShardCommand& command = *request.command;
    const QueueId queue(
        std::max({command.get().queue(), command.purge_queue().queue(), command.replay().queue()}));
    shared_.gateway->Call({shard_, queue}, std::move(command), std::move(request.done));
  }
  if (!IsBusy()) return;
  const Instant now = context_.loop.Now();
  if (!sealed_.empty() && now - sealed_.front().time >= kStall) shared_.stalled_shards.Note(now);
  batches_.Tick();
  flush_.Schedule();
}

bool ShardClient::IsBusy() const {
  return !open_.empty() || !sealed_.empty() || !requests_.empty() || !recalling_.empty() ||
         !consumers_.empty();
}

// A replica on this node saves a hop and a copy of every body.
void ShardClient::FollowBestSource() {
  if (!shared_.serving) {
    subscriber_.Follow(MemberId());
  } else if (shared_.current_here.contains(shard_)) {
    subscriber_.Follow(context_.node.self);
  } else {
    subscriber_.Follow(shared_.leaders.Of(context_.roster(), shard_));
  }
}

void ShardClient::AnswerForEndedShard() {
  if (!open_.empty()) Seal();
  const Fifo<Sealed> batches = std::exchange(sealed_, {});
  auto requests = std::exchange(requests_, {});
  while (batches_.unanswered() > 0) batches_.Answered();
  // Whether or not their queues took them, the messages have gone with those.
  for (const Sealed& batch : batches) {
    for (const Run& run : batch.runs) {
      if (Publisher* publisher = run.publisher.get()) {
        IsLocalShard(shard_)
            ? publisher->OnQueuesEnded(run.first_tag, run.count, run.bytes)
            : publisher->OnApplied(run.first_tag, run.count, run.bytes, /*refused=*/true);
      }
    }
  }
  proto::ShardReply reply;
  reply.set_status(proto::ShardReply::NO_SUCH_QUEUE);
  for (auto& [number, request] : requests) request.done(reply);
  // A consumer that those callbacks added has a reply still to come, which must be first.
  while (requests_.empty() && !consumers_.empty()) {
    consumers_.extract(consumers_.begin()).mapped()->OnCancelled();
  }
}

void ShardClient::HandleFeed(const PeerMessage& feed) {
  if (HasShardEnded() || !subscriber_.Accept(feed)) return;
  std::span<const SharedBytes> payloads = feed.payloads;
  for (const proto::ShardEvent& event : feed.envelope.feed().events()) {
    if (!event.has_deliveries()) {
      HandleEvent(event);
    } else if (!payloads.empty()) {
      Deliver(event.deliveries(), DeliveryReader(payloads, DeliveryExtras::Of(event.deliveries())));
    }
  }
  for (const proto::ShardEvent::Applied& preview : feed.envelope.feed().previews()) {
    if (!sealed_.empty() && !sealed_.front().needs_replies) HandleApplied(preview);
  }
  if (!open_.empty()) flush_.Schedule();
}

void ShardClient::HandleApplied(const proto::ShardEvent::Applied& applied) {
  if (sealed_.empty() || applied.sequence() != batches_.first_unanswered()) return;
  const std::vector<Run> runs = std::move(sealed_.front().runs);
  sealed_.pop_front();
  batches_.Answered();
  Report(runs, {applied.refused().data(), static_cast<size_t>(applied.refused().size())});
}

void ShardClient::HandleEvent(const proto::ShardEvent& event) {
  if (event.has_applied()) {
    HandleApplied(event.applied());
  } else if (event.has_reply()) {
    HandleReply(event.reply());
  } else if (event.has_cancelled()) {
    if (auto consumer = consumers_.extract(ConsumerId(event.cancelled().consumer()))) {
      consumer.mapped()->OnCancelled();
    }
  } else if (event.has_hungry()) {
    if (Consumer* consumer = FindConsumer(event.hungry().consumer())) consumer->OnHungry();
  } else if (event.has_turn()) {
    if (Consumer* consumer = FindConsumer(event.turn().consumer()))
      consumer->OnTurn(event.turn().is_active());
  } else if (event.has_recall()) {
    if (Consumer* consumer = FindConsumer(event.recall().consumer())) {
      consumer->OnRecall(event.recall().urgency());
    }
  } else if (Consumer* consumer = FindConsumer(event.loan_used().consumer())) {
    consumer->OnLoanUsed(event.loan_used().lent(), event.loan_used().used());
  }
}

void ShardClient::HandleReply(const proto::ShardReply& reply) {
  auto request = requests_.extract(reply.request());
  if (!request) return;
  if (reply.status() == proto::ShardReply::RECALLING && request.mapped().command != nullptr) {
    recalling_.push_back(std::move(request.mapped()));
  } else {
    request.mapped().done(reply);
  }
}

void ShardClient::Deliver(const proto::ShardEvent::Deliveries& event, DeliveryReader deliveries) {
  const uint64_t first_reserved = event.first() + event.count() - event.reserved();
  while (!deliveries.done()) {
    Consumer* consumer = FindConsumer(event.consumer());
    if (consumer == nullptr) return;
    std::optional<Delivery> delivery = deliveries.Next();
    if (!delivery) {
      LogError("a malformed delivery came from ", catalog::NameOf(shard_),
               "; it stays unacknowledged until its consumer closes");
      return;
    }
    delivery->reserved = delivery->number >= first_reserved;
    // A cluster that was recovered from a backup delivers anew, as in Forwarder::Send().
    if (delivery->receipt) delivery->receipt.series ^= context_.node.cluster;
    consumer->OnDelivery(*delivery);
  }
}

Consumer* ShardClient::FindConsumer(uint64_t id) const {
  const auto found = consumers_.find(ConsumerId(id));
  return found == consumers_.end() ? nullptr : found->second;
}

// `refused` holds rising positions among the messages of all the runs.
void ShardClient::Report(const std::vector<Run>& runs, std::span<const uint32_t> refused) {
  uint32_t start = 0;
  for (const Run& run : runs) {
    size_t bytes = run.bytes;
    const uint32_t end = start + run.count;
    const auto report = [&](uint32_t from, uint32_t to, bool is_refused) {
      Publisher* publisher = run.publisher.get();
      if (from == to || publisher == nullptr) return;
      publisher->OnApplied(run.first_tag + (from - start), to - from, std::exchange(bytes, 0),
                           is_refused);
    };
    uint32_t position = start;
    for (; !refused.empty() && refused.front() < end; refused = refused.subspan(1)) {
      if (refused.front() < position) continue;
      report(position, refused.front(), false);
      position = refused.front() + 1;
      report(position - 1, position, true);
    }
    report(position, end, false);
    start = end;
  }
}

}  // namespace quorate::cluster
