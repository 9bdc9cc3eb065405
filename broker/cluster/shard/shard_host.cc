#include "broker/cluster/shard/shard_host.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/replication/replica.h"
#include "storage/segments.h"

namespace quorate::cluster {

absl::StatusOr<std::unique_ptr<ShardHost>> ShardHost::Replicated(LoopContext& context,
                                                                 LoopGateway& gateway, GroupId id,
                                                                 StoredReplica stored) {
  absl::StatusOr<queue::Shard> shard = queue::Shard::Load(stored.group.records);
  if (!shard.ok()) return shard.status();
  std::unique_ptr<ShardHost> host(new ShardHost(context, gateway, id, *std::move(shard)));
  absl::StatusOr<std::unique_ptr<Replica>> replica =
      Replica::Create(context, id, *host, std::move(stored));
  if (!replica.ok()) return replica.status();
  host->group_ = *std::move(replica);
  return host;
}

std::unique_ptr<ShardHost> ShardHost::Local(LoopContext& context, LoopGateway& gateway,
                                            GroupId id) {
  std::unique_ptr<ShardHost> host(new ShardHost(context, gateway, id, queue::Shard()));
  StateMachine& machine = *host;
  host->group_ = std::make_unique<LocalGroup>(context, id, machine);
  host->forwarder_.Restart(/*leading=*/true);
  return host;
}

ShardHost::ShardHost(LoopContext& context, LoopGateway& gateway, GroupId id, queue::Shard shard)
    : context_(context),
      leaders_(gateway.leaders()),
      id_(id),
      shard_(std::move(shard)),
      bodies_(context, id),
      feeder_(context, id, shard_, bodies_),
      streams_(context, id, shard_),
      timekeeper_(context, gateway, shard_),
      maintenance_(context, gateway, shard_),
      configurer_(context, gateway, shard_),
      forwarder_(context, gateway, id, shard_),
      mover_(context, gateway, id, shard_),
      load_periods_(context.node.options.load_period) {}

void ShardHost::Tick() {
  group_->Tick();
  timekeeper_.Tick(*group_);
  maintenance_.Tick(*group_);
  configurer_.Tick(*group_);
  forwarder_.Tick();
  mover_.Tick();
  if (load_periods_.Beats(context_.loop.Now())) ReportLoad();
  feeder_.Tick();
  streams_.Tick();
  bodies_.Tick();
  if (trim_at_ && context_.loop.Now() >= *trim_at_) {
    trim_at_.reset();
    shard_.TrimCache();
  }
  const Index diverged_at = shard_.verification().diverged_at;
  if (diverged_at && !std::exchange(reported_divergence_, true)) LogDivergence(id_, diverged_at);
}

void ShardHost::ReportLoad() {
  constexpr size_t kMostNamedQueues = 16;
  const auto work = shard_.TakeWork();
  if (!group_->leading() || IsLocalShard(id_) ||
      context_.roster().version() < catalog::kMovesVersion)
    return;
  PeerMessage message;
  proto::ShardLoad& load = *message.envelope.mutable_shard_load();
  load.set_group(id_.value());
  std::vector<std::pair<uint64_t, QueueId>> queues;
  queues.reserve(work.size());
  for (const auto& [queue, its_work] : work) {
    load.set_work(load.work() + its_work);
    queues.emplace_back(its_work, queue);
  }
  const auto end =
      queues.begin() + static_cast<ptrdiff_t>(std::min(queues.size(), kMostNamedQueues));
  std::partial_sort(queues.begin(), end, queues.end(), std::greater());
  for (auto queue = queues.begin(); queue != end; ++queue) {
    load.add_queues(queue->second.value());
    load.add_queue_work(queue->first);
  }
  context_.messenger.Send(leaders_.Of(context_.roster(), kCatalogGroup), std::move(message));
}

absl::Status ShardHost::CheckVersion() const {
  const uint32_t supported = context_.node.options.supported_version;
  if (shard_.version() <= supported) return absl::OkStatus();
  return absl::FailedPreconditionError(catalog::TooOldText(shard_.version(), supported));
}

std::optional<ReplicaDigest> ShardHost::Digest() const {
  if (shard_.stalled()) return std::nullopt;
  return ReplicaDigest{id_, group_->applied(), shard_.Hash(), group_->leading(),
                       static_cast<bool>(shard_.verification().diverged_at)};
}

bool ShardHost::Apply(const raft::Entry& entry) {
  return Proceed(shard_.Apply(entry.index, entry.stamp, entry.data));
}

bool ShardHost::Proceed(const queue::ApplyResult& result) {
  group_->NoteCopies(shard_.TakeCopiedBytes());
  if (!result.status.ok()) {
    LogError("skipping an entry of ", catalog::NameOf(id_), ": ", result.status.message());
  }
  // The node ends when it hears from the catalog, which knows whether it is too old or was removed.
  if (!CheckVersion().ok()) {
    LogError(catalog::NameOf(id_), " has moved on to version ", shard_.version(),
             ", so this replica stops");
    return false;
  }
  if (result.needs) LoadIndex(*result.needs, /*is_awaited=*/true);
  return !result.needs;
}

void ShardHost::LoadIndex(const queue::IndexWant& want, bool is_awaited) {
  context_.Read(
      lifetime_,
      [id = id_, want](const storage::DiskView& view) {
        return storage::ReadIndex(view, id, want.lane, want.from, want.count);
      },
      [this, want, is_awaited](absl::StatusOr<std::vector<MessageMeta>> index) {
        if (is_awaited && index.ok() && (index->empty() || index->front().id != want.from)) {
          index = absl::DataLossError(
              Text("message ", want.from, " of queue ", want.lane.queue, " is missing"));
        }
        if (!index.ok()) {
          context_.FailStorage(id_, index.status());
          return;
        }
        shard_.ProvideIndex(want.lane, *index);
        if (is_awaited && Proceed(shard_.Resume())) group_->FinishStalledEntry();
      });
}

void ShardHost::OnApplied() {
  Replica* const leader = group_->leading() ? group_->replica() : nullptr;
  for (const SenderId sender : shard_.TakeSendersWithNewEvents()) {
    feeder_.SendNewEvents(sender);
    const proto::Member* member =
        leader != nullptr ? catalog::FindMember(context_.roster(), sender.incarnation) : nullptr;
    if (member != nullptr) leader->OnAwaitedAt(catalog::IdOf(*member));
  }
  for (const queue::IndexWant& want : shard_.TakeIndexWants()) {
    LoadIndex(want, /*is_awaited=*/false);
  }
  streams_.OnApplied();
  maintenance_.OnApplied(*group_);
  configurer_.OnApplied(*group_);
  forwarder_.OnApplied();
  mover_.OnApplied();
  const queue::ShardActivity activity = shard_.TakeActivity();
  if (group_->leading()) context_.activity += activity;
  // They take little log, and every write of the node would wait for one checkpoint of them all.
  constexpr uint64_t kMostUnsavedConsumers = 2048;
  if (shard_.unsaved_consumers() >= kMostUnsavedConsumers) group_->Checkpoint(nullptr);
}

void ShardHost::OnLeadershipChanged() {
  timekeeper_.OnLeadershipChanged();
  maintenance_.OnLeadershipChanged();
  configurer_.OnLeadershipChanged();
  forwarder_.Restart(group_->leading());
  mover_.Restart();
}

void ShardHost::Handle(PeerMessage& message) {
  if (message.envelope.has_subscribe()) feeder_.HandleSubscribe(message);
  if (message.envelope.has_stream_request()) streams_.Handle(message);
  mover_.Handle(message.envelope);
}

StateHash ShardHost::LastHash() const {
  return {shard_.verification().index, shard_.verification().hash};
}

// One consumer that leaves can requeue a million messages.
bool ShardHost::PrepareChanges() {
  constexpr uint64_t kPageBytes = 4096;
  constexpr uint64_t kMostPages = 256;
  const uint64_t pages = context_.node.options.checkpoint_bytes / kPageBytes;
  return !IsLocalShard(id_) && shard_.PrepareCheckpoint(std::clamp<uint64_t>(pages, 1, kMostPages));
}

StateMachine::Changes ShardHost::TakeChanges() {
  queue::ShardCheckpoint checkpoint =
      shard_.Checkpoint(IsLocalShard(id_) ? queue::CheckpointScope::kMessagesOnly
                                          : queue::CheckpointScope::kEverything);
  return {std::move(checkpoint.records), std::move(checkpoint.segments)};
}

void ShardHost::OnCheckpointWritten() {
  shard_.OnCheckpointWritten();
  trim_at_ = context_.loop.Now() + kIdleCheckpointDelay;
}

absl::StatusOr<std::vector<LiveIds>> ShardHost::Survey(std::span<const StateRecord> records) const {
  const absl::StatusOr<queue::Shard> shard = queue::Shard::Load(records);
  if (!shard.ok()) return shard.status();
  return shard->AllLiveIds();
}

void ShardHost::Install(std::vector<StateRecord> records) {
  lifetime_.Reset();
  bodies_.Clear();
  feeder_.Clear();
  streams_.Clear();
  shard_ = *queue::Shard::Load(records);
  if (const absl::Status fit = CheckVersion(); !fit.ok()) context_.node.on_exit(fit);
  forwarder_.Restart(group_->leading());
  mover_.Restart();
}

}  // namespace quorate::cluster
