#include "broker/queue/shard/queue.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/log.h"
#include "base/work.h"
#include "broker/queue/consumers/sender.h"

namespace quorate::queue {
namespace {

using Settlement = proto::ShardCommand::Settle;

// A due message costs more memory in the outbox than in the schedule, so it stays there until the
// forwarder is nearly ready for it. The trim that makes room advances the queue.
constexpr uint64_t kMostDueInOutbox = 16384;

// Nothing tells a queue that others have made room under kMostTracked, so it looks again.
constexpr Duration kCrowdedPause{1000};

constexpr std::chrono::nanoseconds kMoveTime{200};

void Increment(uint32_t& count) {
  if (count < std::numeric_limits<uint32_t>::max()) ++count;
}

void CountDeath(QueueContext& context, message::OutboxReason reason) {
  ++context.activity.dead_lettered[static_cast<size_t>(reason)];
}

template <typename Lanes>
auto LanePosition(Lanes& lanes, uint32_t number) {
  return std::partition_point(lanes.begin(), lanes.end(),
                              [number](const Lane& lane) { return lane.id().lane > number; });
}

template <typename Lanes>
auto* LaneIn(Lanes& lanes, uint32_t number) {
  const auto position = LanePosition(lanes, number);
  return position != lanes.end() && position->id().lane == number ? &*position : nullptr;
}

}  // namespace

proto::QueueConfig Reconfigured(const proto::QueueConfig& current, proto::QueueConfig wanted) {
  if (current.holds_delayed() || current.has_stream() != wanted.has_stream()) return current;
  wanted.set_auto_delete(current.auto_delete());
  wanted.set_single_active_consumer(current.single_active_consumer());
  wanted.set_holds_delayed(false);
  // What is in the outbox still needs somewhere to go.
  if (!wanted.dead_letters() && current.has_route()) *wanted.mutable_route() = current.route();
  return wanted;
}

proto::QueueConfig ForVersion(proto::QueueConfig config, uint32_t version) {
  if (version < kSafeMovesVersion) config.clear_keeps_dead_letters();
  return config;
}

WallTime DeadlineOf(const message::Record& record, const proto::QueueConfig& config, WallTime now) {
  WallTime deadline = config.has_message_ttl_ms() ? After(now, config.message_ttl_ms()) : kNever;
  if (record.ttl) deadline = std::min(deadline, After(now, record.ttl->count()));
  return deadline;
}

Queue::Queue(QueueId id, proto::QueueConfig config, Incarnation creator, QueueContext& context)
    : id_(id),
      creator_(creator),
      config_(context.ShareConfig(std::move(config))),
      context_(context),
      last_used_(context.served_time()),
      consumers_(config_->single_active_consumer()) {
  if (config_->has_stream()) {
    stream_ = std::make_unique<Stream>(id_, context_.tracker, context_.bookmarks);
    FindOrAddLane(0);
  }
  if (config_->is_registry() && config_->holds_delayed())
    registry_ = std::make_unique<Registry>(id_, context_.tracker, context_.registry_bytes);
  if (config_->deduplicate()) {
    deduplicator_ = std::make_unique<Deduplicator>(id_, context_.tracker, *config_);
  }
}

void Queue::Configure(const proto::QueueConfig& wanted) {
  // Idle time counts only from when the queue has this limit on it.
  if (wanted.expires_ms() != config_->expires_ms()) MarkUsed();
  config_ = context_.ShareConfig(Reconfigured(*config_, wanted));
  if (!ExceedsLimit(*config_, ready_)) overdue_ = 0;
  if (kept_.messages > 0) context_.changed_keepers.insert(id_);
  if (!config_->deduplicate()) {
    ForgetDeduplicationIds();
  } else if (deduplicator_ == nullptr) {
    deduplicator_ = std::make_unique<Deduplicator>(id_, context_.tracker, *config_);
  } else {
    deduplicator_->SetLimits(*config_);
  }
}

void Queue::ForgetDeduplicationIds() {
  deduplicator_.reset();
  context_.tracker.TouchAll(RecordKind::kDeduplication, id_.value());
}

QueueStats Queue::Stats() const {
  QueueStats stats{.id = id_, .counts = Counts(), .counters = counters_};
  stats.memory_bytes = sizeof(Queue) + (tracked_ * sizeof(TakenMessage));
  for (const Lane& lane : lanes_)
    stats.memory_bytes += sizeof(Lane) + lane.cache().unstored_bytes();
  if (annotations_) stats.memory_bytes += annotations_->bytes();
  if (registry_) stats.memory_bytes += registry_->bytes();
  stats.top_priority = consumers_.top_priority();
  if (stream_) stats.stream = stream_->Stats();
  if (const Consumer* active = consumers_.ActiveOrNext()) {
    stats.active_consumer = ConsumerRef{active->sender->id(), active->id};
  }
  return stats;
}

QueueCounts Queue::Counts() const {
  if (stream_)
    return {.ready = stream_->messages(),
            .ready_body_bytes = stream_->bytes(),
            .consumers = consumers_.subscriber_count()};
  const QueueLength ready = ReadyLength();
  return {.ready = ready.messages - overdue_,
          .ready_body_bytes = ready.body_bytes,
          .unacknowledged = held_.messages,
          .unacknowledged_body_bytes = held_.body_bytes,
          .delayed = overdue_ + (retries_ ? retries_->size() : 0) + (delays_ ? delays_->size() : 0),
          .outbox = outbox_size(),
          .consumers = registry_ ? 0 : consumers_.subscriber_count(),
          .kept = kept_.messages};
}

QueueLength Queue::ReadyLength() const {
  const QueueLength reserved = ReservedLength();
  return {ready_.messages + reserved.messages, ready_.body_bytes + reserved.body_bytes};
}

QueueLength Queue::LimitedLength() const {
  const QueueLength ready = ReadyLength();
  if (!config_->keeps_dead_letters()) return ready;
  return {ready.messages + kept_.messages + outbox_size(),
          ready.body_bytes + kept_.body_bytes + (outbox_ ? outbox_->body_bytes() : 0)};
}

bool Queue::IsFullFor(const message::Record& record, Source source) const {
  if (source == Source::kFittingCommit) return false;
  if (source == Source::kOverflowingCommit) return true;
  // Queues that dead-letter to each other must not each wait for the other's outbox to empty.
  return MustRefuse(*config_, source == Source::kClient ? LimitedLength() : ReadyLength(),
                    record.body.size());
}

Queue::Intake Queue::Enqueue(const message::Record& record, EncodedRecord encoded, Source source) {
  CHECK(!deleted_);
  ChargeWork(kMoveTime);
  work_ += kWorkPerMessage + encoded.bytes.size();
  if (stream_) return AppendToStream(record, std::move(encoded));
  if (record.format == message::Format::kChunk) return Intake::kRefused;
  const WallTime now = context_.now;
  const bool deduplicated = deduplicator_ != nullptr && record.deduplication_id;
  if (deduplicated && deduplicator_->HasSeen(*record.deduplication_id, now)) {
    return Intake::kAccepted;
  }
  if (IsFullFor(record, source)) {
    if (config_->overflow() == proto::QueueConfig::REJECT_PUBLISH_DLX && config_->dead_letters()) {
      CountDeath(context_, message::OutboxReason::kMaxLength);
      const uint64_t id = Park(kRefusedLane, record, std::move(encoded));
      AddToOutbox(kRefusedLane, {id, id + 1}, record.body.size(),
                  message::OutboxReason::kMaxLength);
      return Intake::kRefusedAndDeadLettered;
    }
    if (source == Source::kClient || source == Source::kOverflowingCommit) return Intake::kRefused;
    // The empty queue takes even what is too large for it, which would otherwise wait forever.
    if (has_ready()) {
      if (source == Source::kDeadLetters) return Intake::kRefused;
      ++overdue_;
    }
  }
  if (deduplicated) deduplicator_->Remember(*record.deduplication_id, now);
  ++counters_.published;

  if (config_->holds_delayed()) {
    CountSetAside(record.body.size());
    delays().Add(Park(0, record, std::move(encoded)),
                 After(now, record.delay.value_or(Duration(0)).count()));
  } else {
    Append(record, std::move(encoded));
  }
  return Intake::kAccepted;
}

void Queue::Append(const message::Record& record, EncodedRecord encoded) {
  CountArrival(record, encoded.bytes.size());
  FindOrAddLane(std::min<uint32_t>(record.priority, config_->max_priority()))
      .Append(record.body.size(), DeadlineOf(record, *config_, context_.now), std::move(encoded));
  ++ready_.messages;
  ready_.body_bytes += record.body.size();
}

Queue::Intake Queue::AppendToStream(const message::Record& record, EncodedRecord encoded) {
  // Its lane then belongs to the move.
  if (transit_) return Intake::kRefused;
  const std::optional<uint32_t> taken = stream_->Append(
      record, std::move(encoded), {context_.now, context_.now + context_.wall_offset},
      config_->stream(), lanes_.front());
  if (!taken) return Intake::kRefused;
  counters_.published += *taken;
  context_.grown_streams.insert(id_);
  return Intake::kAccepted;
}

bool Queue::Advance() {
  if (stream_) stream_->groups().AnnounceTurns();
  if (transit_) {
    Recount();
    wakeup_ = kNever;
    return true;
  }
  if (stream_) {
    wakeup_ = stream_->Retain(context_.now, config_->stream(), lanes_.front());
    return true;
  }
  if (!expiry_.is_under_way) {
    ReleaseDue();
    const WallTime abandoned_at = AbandonedAt();
    if (reserves_) FollowHandOvers();
    if (!Dispatch() || (reserves_ && !FillReserves())) return false;
    expiry_ = {.next = abandoned_at, .is_under_way = true};
  }
  if (!Expire()) return false;
  WallTime next = std::exchange(expiry_, {}).next;
  if (registry_) {
    next = std::min(next, registry_->Advance(context_.clock(), context_.budget));
    MoveWillsToOutbox();
  }
  if (retries_) next = std::min(next, retries_->NextDue());
  if (delays_ && outbox_size() < kMostDueInOutbox) next = std::min(next, delays_->NextDue());
  if (has_ready() && (consumers_.Next() != nullptr || MustDropHead(*config_, ready_))) {
    next = std::min(next, context_.now + (context_.budget > 0 ? kCrowdedPause : Duration(0)));
  }
  Recount();
  // Work that is left over takes its turn behind the timers of other queues.
  wakeup_ = std::max(next, context_.now);
  return true;
}

void Queue::ReleaseDue() {
  uint64_t& budget = context_.budget;
  for (; retries_ && budget > 0 && retries_->NextDue() <= context_.now; --budget) {
    MakeReady(retries_->TakeNext());
  }
  for (; delays_ && budget > 0 && delays_->NextDue() <= context_.now &&
         outbox_size() < kMostDueInOutbox;
       --budget) {
    const uint64_t id = delays_->TakeNext();
    AddToOutbox(0, {id, id + 1}, /*body_bytes=*/0, message::OutboxReason::kDue);
  }
}

bool Queue::Dispatch() {
  for (; has_ready() && context_.budget > 0; --context_.budget) {
    Consumer* consumer = consumers_.Next();
    if (consumer == nullptr && !MustDropHead(*config_, ready_)) break;
    Lane& lane = TopLane();
    if (lane.returned().empty()) {
      if (consumer != nullptr && !MayDeliverNew()) consumer = nullptr;
      if (consumer == nullptr && !(MustDropHead(*config_, ready_) && MayKillNew())) break;
    }
    const MessageMeta* front = lane.Front();
    if (front == nullptr) return Stall(lane);
    // At its very deadline a message can still be delivered, which is what a TTL of zero means.
    if (front->deadline < context_.now) {
      Kill(Take(lane), message::OutboxReason::kExpired);
    } else if (consumer == nullptr) {
      Kill(Take(lane), message::OutboxReason::kMaxLength);
    } else {
      CHECK(consumer->HasCredit());
      Deliver(lane, *consumer);
      consumers_.EndTurn(*consumer);
    }
  }
  return true;
}

bool Queue::Expire() {
  WallTime& next = expiry_.next;
  for (; expiry_.lane < lanes_.size(); ++expiry_.lane) {
    Lane& lane = lanes_[expiry_.lane];
    for (;; --context_.budget) {
      const std::optional<WallTime> deadline = lane.FrontDeadline();
      if (!deadline) return Stall(lane);
      if (*deadline > context_.now || context_.budget == 0) {
        next = std::min(next, *deadline);
        break;
      }
      if (lane.returned().empty() && !MayKillNew()) {
        next = std::min(next, context_.now + kCrowdedPause);
        break;
      }
      if (lane.Front() == nullptr) return Stall(lane);
      Kill(Take(lane), message::OutboxReason::kExpired);
    }
  }
  return true;
}

bool Queue::FindNext(bool& found) {
  found = false;
  if (!std::exchange(is_finding_next_, false) && !Advance()) return false;
  if (!has_ready()) return true;
  const Lane& lane = TopLane();
  if (lane.returned().empty() && !MayDeliverNew()) return true;
  const MessageMeta* front = lane.Front();
  is_finding_next_ = front == nullptr;
  if (front == nullptr) return Stall(lane);
  // It can have expired only if the budget has run out.
  found = front->deadline >= context_.now;
  return true;
}

void Queue::DeliverNext(Consumer& consumer) { Deliver(TopLane(), consumer); }

TakenMessage Queue::Assign(Lane& lane, Consumer& consumer) {
  CHECK(consumer.queue == this);
  const TakenMessage message = Take(lane);
  consumer.held.Add(consumer.next_number++, message);
  if (consumer.is_link) lane.IssueReceipt(message.meta.id, context_.era);
  consumer.window_used += DeliveryCost(message.meta.record_size);
  if (consumer.unannounced++ == 0) context_.delivered_to.push_back(&consumer);
  return message;
}

void Queue::Deliver(Lane& lane, Consumer& consumer) {
  if (consumer.loan > 0) --consumer.loan;
  CountDelivery(consumer, Assign(lane, consumer));
}

void Queue::CountDelivery(const Consumer& consumer, const TakenMessage& message) {
  ++held_.messages;
  held_.body_bytes += message.meta.body_size;
  ++(consumer.subscribed ? counters_.delivered : counters_.fetched);
  if (message.redelivered) ++counters_.redelivered;
}

void Queue::Settle(Consumer& consumer, IdRange numbers, Outcome outcome) {
  // A quick client settles some before the shard has seen that it had room for them.
  if (consumer.reserve.size > 0) HandOver(consumer, numbers.end);
  // Acknowledged messages with consecutive ids are released together.
  uint32_t run_lane = 0;
  IdRange run;
  const auto release_run = [&] {
    if (run.begin < run.end) Release(run_lane, run);
  };
  uint64_t page_end = 0;
  consumer.held.ForEach(numbers, [&](uint64_t number, const TakenMessage& message) {
    if (number >= page_end) {
      consumer.sender->Touch(consumer, {number, number + 1});
      page_end = PageRange(number / kPageSize).end;
    }
    CHECK(held_.messages > 0 && held_.body_bytes >= message.meta.body_size);
    --held_.messages;
    held_.body_bytes -= message.meta.body_size;
    if (outcome == Settlement::ACKNOWLEDGED) ++counters_.acknowledged;
    if (outcome == Settlement::REJECTED) {
      Kill(message, message::OutboxReason::kRejected);
    } else if (outcome != Settlement::ACKNOWLEDGED) {
      GiveBack(message, outcome);
    } else if (message.lane == run_lane && message.meta.id == run.end) {
      ++run.end;
    } else {
      release_run();
      run_lane = message.lane;
      run = message.ids();
    }
  });
  release_run();
  consumer.held.Remove(numbers);
  CHECK(consumer.held.size() <= held_.messages + consumer.reserve.size);
  CHECK(held_.messages > 0 || held_.body_bytes == 0);
}

void Queue::Annotate(const Consumer& consumer, IdRange numbers, std::string_view newer) {
  consumer.held.ForEach(numbers, [&](uint64_t /*number*/, const TakenMessage& message) {
    annotations().Merge(message.lane, message.meta.id, newer);
  });
}

void Queue::GiveBack(TakenMessage message, Outcome outcome) {
  message.redelivered = true;
  if (outcome == Settlement::PEEKED) {
    MakeReady(message);
    return;
  }
  const bool failed = outcome == Settlement::FAILED;
  Increment(message.returns);
  if (failed) Increment(message.failures);
  if (config_->has_delivery_limit() && message.failures > config_->delivery_limit()) {
    Kill(message, message::OutboxReason::kDeliveryLimit);
  } else if (const uint64_t delay = RetryDelayMilliseconds(*config_, failed, message.returns)) {
    CountSetAside(message.meta.body_size);
    retries().Add(message, After(context_.now, delay));
  } else {
    MakeReady(message);
  }
}

uint64_t Queue::Purge() {
  uint64_t count = std::exchange(ready_, {}).messages;
  overdue_ = requeued_ = 0;
  for (Lane& lane : lanes_) {
    if (has_annotations()) {
      for (const auto& [id, message] : lane.returned())
        annotations_->Erase(message.lane, message.ids());
    }
    lane.Purge();
  }
  for (; retries_ && retries_->size() > 0; ++count) {
    const TakenMessage message = retries_->TakeNext();
    Release(message.lane, message.ids());
  }
  return count;
}

void Queue::MarkDeleted() {
  deleted_ = true;
  if (registry_) registry_->Clear();
  if (stream_) stream_->Clear(lanes_.front());
  Purge();
  DropKept();
  ForgetDeduplicationIds();
}

std::vector<OutboxMessage> Queue::ReadOutbox(uint64_t from, size_t limit) const {
  if (outbox_ == nullptr) return {};
  std::vector<OutboxMessage> messages = outbox_->Read(from, limit);
  for (OutboxMessage& message : messages) {
    message.record = FindLane(message.lane.lane)->cache().Record(message.id);
    message.annotations = AnnotationsOf(message.lane.lane, message.id);
  }
  return messages;
}

std::vector<uint64_t> Queue::DueIds(uint64_t from, size_t limit) const {
  std::vector<uint64_t> ids;
  if (outbox_ == nullptr || delays_ == nullptr) return ids;
  for (const OutboxMessage& message : outbox_->Read(from, limit)) {
    if (message.lane.lane == 0) ids.push_back(message.id);
  }
  for (const auto& [due, id] : delays_->List(0, limit - ids.size())) {
    if (due > context_.now) break;
    ids.push_back(id);
  }
  return ids;
}

void Queue::TrimOutbox(uint64_t through) {
  if (outbox_ == nullptr) return;
  outbox_->Trim(through, [this](uint32_t lane, IdRange ids) { Release(lane, ids); });
}

Lane* Queue::FindLane(uint32_t number) { return LaneIn(lanes_, number); }

const Lane* Queue::FindLane(uint32_t number) const { return LaneIn(lanes_, number); }

Lane& Queue::FindOrAddLane(uint32_t number) {
  if (Lane* lane = FindLane(number)) return *lane;
  return *lanes_.emplace(LanePosition(lanes_, number), LaneId{id_, number}, context_.tracker);
}

Lane& Queue::TopLane() {
  const auto lane = std::ranges::find_if(lanes_, [](const Lane& each) { return each.ready() > 0; });
  CHECK(lane != lanes_.end());
  return *lane;
}

Outbox& Queue::outbox() {
  if (outbox_ == nullptr) outbox_ = std::make_unique<Outbox>(id_, context_.tracker, 1);
  return *outbox_;
}

RetrySchedule& Queue::retries() {
  if (retries_ == nullptr) retries_ = std::make_unique<RetrySchedule>(id_, context_.tracker);
  return *retries_;
}

DelaySchedule& Queue::delays() {
  if (delays_ == nullptr) delays_ = std::make_unique<DelaySchedule>(id_, context_.tracker);
  return *delays_;
}

AnnotationTable& Queue::annotations() {
  if (annotations_ == nullptr)
    annotations_ =
        std::make_unique<AnnotationTable>(id_, context_.tracker, context_.annotated_bytes);
  return *annotations_;
}

uint64_t Queue::Park(uint32_t lane, const message::Record& record, EncodedRecord encoded) {
  CountArrival(record, encoded.bytes.size());
  Lane& parking = FindOrAddLane(lane);
  parking.Append(record.body.size(), kNever, std::move(encoded));
  return parking.Take().meta.id;
}

TakenMessage Queue::Take(Lane& lane) {
  // The bytes go unchecked: their sum is loaded on trust, so a damaged record could make it wrong.
  CHECK(has_ready());
  ChargeWork(kMoveTime);
  if (!lane.returned().empty()) --requeued_;
  const TakenMessage message = lane.Take();
  --ready_.messages;
  ready_.body_bytes -= message.meta.body_size;
  if (overdue_ > 0) overdue_ = ExceedsLimit(*config_, ready_) ? overdue_ - 1 : 0;
  return message;
}

void Queue::MakeReady(const TakenMessage& message) {
  Lane* lane = FindLane(message.lane);
  CHECK(lane != nullptr && message.meta.id < lane->head());
  ChargeWork(kMoveTime);
  lane->GiveBack(message);
  ++requeued_;
  ++ready_.messages;
  ready_.body_bytes += message.meta.body_size;
}

void Queue::Release(uint32_t lane, IdRange ids) {
  Lane* found = FindLane(lane);
  CHECK(found != nullptr);
  if (annotations_) annotations_->Erase(lane, ids);
  const bool were_live = found->Release(ids);
  // The ids of kept letters are inferred from a count, which damaged records can put out of step.
  CHECK(lane == kKeptLane || (were_live && ids.end <= found->head()));
}

void Queue::Kill(const TakenMessage& message, message::OutboxReason reason) {
  CountDeath(context_, reason);
  if (config_->dead_letters()) {
    AddToOutbox(message.lane, message.ids(), message.meta.body_size, reason);
  } else {
    Release(message.lane, message.ids());
  }
}

void Queue::AddToOutbox(uint32_t lane, IdRange ids, uint64_t body_bytes,
                        message::OutboxReason reason, std::string_view destination) {
  if (reason != message::OutboxReason::kDue) CountSetAside(body_bytes, ids.end - ids.begin);
  outbox().Add(lane, ids, config_->keeps_dead_letters() ? body_bytes : 0, reason,
               context_.now + context_.wall_offset, destination);
  context_.grown_outboxes.insert(id_);
}

bool Queue::Stall(const Lane& lane) {
  // The host would find no index, and blame the disk. See Release() for the kept lane.
  CHECK(lane.id().lane == kKeptLane || lane.head() < lane.cache().stored_tail());
  context_.needs = IndexWant{lane.id(), lane.head(), lane.cache().reach()};
  return false;
}

WallTime Queue::AbandonedAt() const {
  if (!config_->has_expires_ms() || has_subscribers() || deleted_ || transit_) return kNever;
  return After(last_used_ + context_.paused, config_->expires_ms());
}

}  // namespace quorate::queue
