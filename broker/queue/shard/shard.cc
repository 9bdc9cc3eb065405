#include "broker/queue/shard/shard.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/log.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/shard/entry_runner.h"
#include "broker/queue/shard/parcel.h"
#include "broker/queue/shard/shard_state.h"

namespace quorate::queue {

struct Shard::Parts {
  ShardState state;
  // Set while an entry is partly applied.
  std::optional<EntryRunner> runner;
};

Shard::Shard() : parts_(std::make_unique<Parts>()) {}
Shard::Shard(Shard&&) noexcept = default;
Shard& Shard::operator=(Shard&&) noexcept = default;
Shard::~Shard() = default;

absl::StatusOr<Shard> Shard::Load(std::span<const StateRecord> records) {
  Shard shard;
  if (absl::Status status = shard.parts_->state.Load(records); !status.ok()) return status;
  return shard;
}

ApplyResult Shard::Apply(Index index, WallTime stamp, SharedBytes batch) {
  CHECK(!stalled());
  absl::StatusOr<DecodedBatch> decoded = DecodeBatch(batch.view());
  if (!decoded.ok()) return {.status = decoded.status()};

  ShardState& state = parts_->state;
  const proto::BatchOrigin& origin = decoded->header.origin();
  Sender* sender = nullptr;
  if (const SenderId id{Incarnation(origin.incarnation()), origin.loop()}; id.incarnation) {
    if (HasEnded(id.incarnation) || origin.sequence() != NextSequence(id)) return {};
    sender = &state.senders.FindOrAdd(id);
    sender->BeginBatch(origin.seen());
  }
  state.last_step = std::max(stamp - state.context.now, Duration::zero());
  state.context.now += state.last_step;
  parts_->runner.emplace(state, index, std::move(batch), *std::move(decoded), sender);
  return Resume();
}

ApplyResult Shard::Resume() {
  std::optional<EntryRunner>& runner = parts_->runner;
  if (runner && !runner->Run()) {
    // The host takes an entry without needs for finished.
    CHECK(parts_->state.context.needs.has_value());
    return {.needs = parts_->state.context.needs};
  }
  runner.reset();
  return {};
}

bool Shard::stalled() const { return parts_->runner.has_value(); }

void Shard::ProvideIndex(LaneId lane, const std::vector<MessageMeta>& index) {
  parts_->state.queues.ProvideIndex(lane, index);
}

std::vector<IndexWant> Shard::TakeIndexWants() { return parts_->state.queues.TakeIndexWants(); }

WallTime Shard::now() const { return parts_->state.context.now; }

Duration Shard::wall_offset() const { return parts_->state.context.wall_offset; }

std::optional<WallTime> Shard::NextWakeup() const {
  const std::optional<WallTime> wakeup = parts_->state.queues.NextWakeup();
  // Work that is left over must not wait for a clock that is behind an earlier leader's.
  if (wakeup && *wakeup <= parts_->state.context.now) return WallTime();
  return wakeup;
}

uint64_t Shard::NextSequence(SenderId sender) const {
  const Sender* found = parts_->state.senders.Find(sender);
  return found == nullptr ? 1 : found->next_sequence();
}

bool Shard::HasEnded(Incarnation incarnation) const {
  return parts_->state.senders.HasEnded(incarnation);
}

std::vector<SenderId> Shard::Senders() const { return parts_->state.senders.Ids(); }

uint64_t Shard::FirstEvent(SenderId sender) const {
  const Sender* found = parts_->state.senders.Find(sender);
  return found == nullptr ? 1 : found->first_event();
}

std::span<const proto::ShardEvent> Shard::Events(SenderId sender, uint64_t from) const {
  const Sender* found = parts_->state.senders.Find(sender);
  return found == nullptr ? std::span<const proto::ShardEvent>() : found->Events(from);
}

std::vector<SenderId> Shard::TakeSendersWithNewEvents() {
  return parts_->state.senders.TakeNotified();
}

void Shard::FindDeliveries(SenderId sender, ConsumerId consumer, uint64_t first, uint32_t count,
                           std::vector<HeldDelivery>& found) const {
  const Sender* owner = parts_->state.senders.Find(sender);
  const Consumer* holder = owner == nullptr ? nullptr : owner->FindConsumer(consumer);
  if (holder == nullptr) return;
  const Lane* lane = nullptr;
  holder->held.ForEach({first, first + count}, [&](uint64_t number, const TakenMessage& message) {
    if (lane == nullptr || lane->id().lane != message.lane) {
      lane = holder->queue->FindLane(message.lane);
    }
    found.push_back({.number = number,
                     .lane = lane->id(),
                     .id = message.meta.id,
                     .record_size = message.meta.record_size,
                     .redelivered = message.redelivered,
                     .delivery_count = message.returns,
                     .record = lane->cache().Record(message.meta.id)});
    if (holder->is_link) found.back().receipt = lane->ReceiptOf(message.meta.id);
    if (!message.redelivered) return;
    found.back().failures = message.failures;
    if (const std::string_view noted = holder->queue->AnnotationsOf(message.lane, message.meta.id);
        !noted.empty()) {
      found.back().annotations = SharedBytes(std::string(noted));
    }
  });
}

ShardCheckpoint Shard::Checkpoint(CheckpointScope scope) {
  parts_->state.unsaved_consumers = 0;
  CHECK(!stalled());
  ShardState& state = parts_->state;
  ShardCheckpoint checkpoint{.segments = state.queues.TakeSegmentChanges()};
  state.shared_records.Separate(checkpoint.segments.added);
  if (scope == CheckpointScope::kEverything) {
    checkpoint.records = state.RefreshTracker().TakeChanges();
  } else {
    state.context.tracker.ForgetTouches();
  }
  return checkpoint;
}

bool Shard::PrepareCheckpoint(size_t most_pages) {
  CHECK(!stalled());
  return parts_->state.RefreshSomePages(most_pages);
}

void Shard::OnCheckpointWritten() { parts_->state.queues.OnCheckpointWritten(); }

void Shard::TrimCache() { parts_->state.queues.TrimCache(); }

UnstoredBytes Shard::Unstored() const { return parts_->state.queues.Unstored(); }

uint64_t Shard::unsaved_consumers() const { return parts_->state.unsaved_consumers; }

uint64_t Shard::TakeCopiedBytes() { return std::exchange(parts_->state.copied_bytes, 0); }

std::vector<LiveIds> Shard::AllLiveIds() const {
  CHECK(!stalled());
  std::vector<LiveIds> all = parts_->state.shared_records.Lanes();
  for (const Queue* queue : parts_->state.queues.All()) {
    for (auto lane = queue->lanes().rbegin(); lane != queue->lanes().rend(); ++lane) {
      all.push_back(lane->Live());
    }
  }
  return all;
}

std::vector<LiveIds> Shard::StoredTails() const {
  std::vector<LiveIds> tails = parts_->state.queues.StoredTails();
  std::ranges::move(parts_->state.shared_records.StoredTails(), std::back_inserter(tails));
  return tails;
}

uint64_t Shard::Hash() const {
  CHECK(!stalled());
  return parts_->state.RefreshTracker().hash();
}

const Verification& Shard::verification() const { return parts_->state.verification; }

uint32_t Shard::version() const { return parts_->state.context.version; }

size_t Shard::queue_count() const { return parts_->state.queues.size(); }

QueueId Shard::next_queue_id() const { return parts_->state.next_queue_id; }

bool Shard::Contains(QueueId queue) const { return parts_->state.queues.Find(queue) != nullptr; }

std::vector<QueueOrigin> Shard::Queues() const {
  std::vector<QueueOrigin> origins;
  for (const Queue* queue : parts_->state.queues.All()) {
    if (!queue->deleted()) origins.push_back({queue->id(), queue->creator()});
  }
  return origins;
}

std::optional<QueueCounts> Shard::Counts(QueueId queue) const {
  const Queue* found = parts_->state.queues.Find(queue);
  if (found == nullptr) return std::nullopt;
  return found->Counts();
}

std::vector<QueueId> Shard::TakeDeletedQueues() { return parts_->state.queues.TakeDeleted(); }

std::vector<QueueId> Shard::TakeConfiguredQueues() {
  return std::exchange(parts_->state.configured_queues, {});
}

bool Shard::WouldReconfigure(QueueId queue, const proto::QueueConfig& config) const {
  const Queue* found = parts_->state.queues.Find(queue);
  return found != nullptr && Reconfigured(found->config(), config).SerializeAsString() !=
                                 found->config().SerializeAsString();
}

const Queue* Shard::FindQueue(QueueId queue) const { return parts_->state.queues.Find(queue); }

std::vector<QueueId> Shard::TakeGrownStreams() {
  const auto grown = std::exchange(parts_->state.context.grown_streams, {});
  return {grown.begin(), grown.end()};
}

std::optional<QueueStats> Shard::Stats(QueueId queue) const {
  const Queue* found = parts_->state.queues.Find(queue);
  if (found == nullptr) return std::nullopt;
  return found->Stats();
}

void Shard::VisitQueues(absl::FunctionRef<void(const QueueStats&)> visit) const {
  parts_->state.queues.Visit([visit](const Queue& queue) {
    if (!queue.deleted()) visit(queue.Stats());
  });
}

std::optional<RegistryStats> Shard::StatsOfRegistry(QueueId id) const {
  const Queue* queue = FindQueue(id);
  if (queue == nullptr || queue->registry() == nullptr) return std::nullopt;
  return queue->registry()->Stats();
}

void Shard::VisitStoredBytes(absl::FunctionRef<void(QueueId, uint64_t bytes)> visit) const {
  parts_->state.queues.Visit([visit](const Queue& queue) {
    if (const uint64_t bytes = queue.StoredBytes(); bytes > 0) visit(queue.id(), bytes);
  });
}

bool Shard::FitsParcel(QueueId queue) const {
  // Annotations are bounded by their bytes.
  return std::cmp_less_equal(std::ranges::count_if(ListParcel(parts_->state, *FindQueue(queue)),
                                                   [](const RecordKey& key) {
                                                     return key.kind != RecordKind::kAnnotations;
                                                   }),
                             kMostParcelRecords);
}

proto::QueueParcel Shard::Pack(QueueId queue) const {
  return PackParcel(parts_->state, *FindQueue(queue));
}

GroupId Shard::rebuilt_as() const { return parts_->state.rebuilt_as; }

absl::flat_hash_map<QueueId, uint64_t> Shard::TakeWork() { return parts_->state.queues.TakeWork(); }

ShardActivity Shard::TakeActivity() { return std::exchange(parts_->state.context.activity, {}); }

std::vector<QueueId> Shard::QueuesWithOutbox() const {
  std::vector<QueueId> ids;
  for (const Queue* queue : parts_->state.queues.All()) {
    if (queue->outbox_size() > 0) ids.push_back(queue->id());
  }
  return ids;
}

std::vector<QueueId> Shard::TakeGrownOutboxes() {
  const auto grown = std::exchange(parts_->state.context.grown_outboxes, {});
  return {grown.begin(), grown.end()};
}

std::vector<OutboxMessage> Shard::ReadOutbox(QueueId queue, uint64_t from, size_t limit) const {
  const Queue* found = parts_->state.queues.FindEvenIfDeleted(queue);
  return found == nullptr ? std::vector<OutboxMessage>() : found->ReadOutbox(from, limit);
}

std::vector<uint64_t> Shard::DueIds(QueueId queue, uint64_t from, size_t limit) const {
  const Queue* found = FindQueue(queue);
  return found == nullptr ? std::vector<uint64_t>() : found->DueIds(from, limit);
}

std::vector<QueueId> Shard::Keepers() const {
  std::vector<QueueId> ids;
  parts_->state.queues.Visit([&](const Queue& queue) {
    if (queue.Counts().kept > 0) ids.push_back(queue.id());
  });
  std::ranges::sort(ids);
  return ids;
}

std::vector<QueueId> Shard::TakeChangedKeepers() {
  const auto changed = std::exchange(parts_->state.context.changed_keepers, {});
  return {changed.begin(), changed.end()};
}

IdRange Shard::KeptIds(QueueId queue) const {
  const Queue* found = FindQueue(queue);
  return found == nullptr ? IdRange{} : found->kept_ids();
}

std::vector<OutboxMessage> Shard::ReadKept(QueueId queue, IdRange ids) const {
  const Queue* found = FindQueue(queue);
  return found == nullptr ? std::vector<OutboxMessage>() : found->ReadKept(ids);
}

const proto::QueueConfig* Shard::Config(QueueId queue) const {
  const Queue* found = parts_->state.queues.FindEvenIfDeleted(queue);
  return found == nullptr ? nullptr : &found->config();
}

}  // namespace quorate::queue
