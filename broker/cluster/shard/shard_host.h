#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/cluster/client/loop_gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/status.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/cluster/replication/group.h"
#include "broker/cluster/replication/state_machine.h"
#include "broker/cluster/shard/feeder.h"
#include "broker/cluster/shard/forwarder.h"
#include "broker/cluster/shard/leader_duties.h"
#include "broker/cluster/shard/mover.h"
#include "broker/cluster/shard/stream_server.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// One shard on this node, replicated or local: the queue state machine with its group, its reads
// from disk, its feeds and its leader's duties.
class ShardHost final : private StateMachine {
 public:
  static absl::StatusOr<std::unique_ptr<ShardHost>> Replicated(LoopContext& context,
                                                               LoopGateway& gateway, GroupId id,
                                                               StoredReplica stored);
  static std::unique_ptr<ShardHost> Local(LoopContext& context, LoopGateway& gateway, GroupId id);

  Group& group() { return *group_; }
  const queue::Shard& shard() const { return shard_; }
  void Tick();
  // Fails if the shard has moved on to a version that this release lacks. The catalog says so too,
  // but this node's copy of it may be behind.
  absl::Status CheckVersion() const;
  // Absent while an entry is half applied.
  std::optional<ReplicaDigest> Digest() const;

 private:
  ShardHost(LoopContext& context, LoopGateway& gateway, GroupId id, queue::Shard shard);

  bool Apply(const raft::Entry& entry) override;
  void OnApplied() override;
  void OnLeadershipChanged() override;
  void BeforeAdmission() override { configurer_.FollowPolicies(*group_); }
  void BeforeProposal() override { timekeeper_.BeforeProposal(*group_); }
  void Handle(PeerMessage& message) override;
  WallTime Time() const override { return shard_.now(); }
  StateHash LastHash() const override;
  queue::UnstoredBytes Unstored() const override { return shard_.Unstored(); }
  bool PrepareChanges() override;
  Changes TakeChanges() override;
  void OnCheckpointWritten() override;
  std::vector<LiveIds> StoredTails() const override { return shard_.StoredTails(); }
  absl::StatusOr<std::vector<LiveIds>> Survey(std::span<const StateRecord> records) const override;
  void Install(std::vector<StateRecord> records) override;

  void ReportLoad();
  bool Proceed(const queue::ApplyResult& result);
  void LoadIndex(const queue::IndexWant& want, bool is_awaited);

  LoopContext& context_;
  const Leaders& leaders_;
  const GroupId id_;
  queue::Shard shard_;
  BodyCache bodies_;
  Feeder feeder_;
  StreamServer streams_;
  Timekeeper timekeeper_;
  ShardMaintenance maintenance_;
  Configurer configurer_;
  Forwarder forwarder_;
  Mover mover_;
  Metronome load_periods_;
  std::unique_ptr<Group> group_;
  // When to let go of cached bodies, unless another checkpoint comes first.
  std::optional<Instant> trim_at_;
  bool reported_divergence_ = false;
  // Lasts until the shard is replaced.
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
