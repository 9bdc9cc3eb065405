#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/status.h"
#include "base/ids.h"
#include "base/state_record.h"
#include "broker/catalog/topology/topology.h"
#include "proto/catalog.pb.h"
#include "proto/roster.pb.h"

namespace quorate::catalog {

// The catalog group's state machine: the roster, the topology, and each sender's last answer.
//
// The same entries give the same state on every replica. Not thread-safe: each loop has its own.
class Catalog {
 public:
  // The saved state of a catalog that has this roster and nothing else.
  static StateRecord RosterRecord(const proto::Roster& roster);

  // Replaces the state, unless the records are damaged.
  absl::Status Load(std::span<const StateRecord> records);

  // `entry` is a proto::CatalogEntry. One that is malformed changes nothing and is an error; one
  // that is out of sequence, or from an incarnation that has ended, is skipped.
  absl::Status Apply(Index index, std::string_view entry);

  // The records changed since the last call or Load().
  std::vector<StateRecord> TakeChanges();
  // For a copy that is never saved.
  void StopTrackingChanges();
  // It may be null.
  void set_observer(TopologyObserver* observer) { observer_ = observer; }

  const Topology& topology() const { return topology_; }
  void PauseLinks() { topology_.PauseLinks(); }
  // Its revision is zero until a cluster has been loaded.
  const proto::Roster& roster() const { return roster_; }
  // The entry that last changed the topology.
  Index last_change() const { return last_change_; }
  // Null if the sender has sent nothing, or has ended.
  const proto::CatalogAnswer* Answer(SenderId sender) const;

  uint64_t Hash() const;
  // The last Verify entry and the hash taken there, which the next one will carry.
  const proto::ShardCommand::Verify& verified() const { return verified_; }
  // The first index at which this replica's hash was found to differ from the leader's.
  Index diverged_at() const { return diverged_at_; }

 private:
  void ApplyBatch(Index index, const proto::CatalogEntry::Batch& batch);
  void ApplyRoster(Index index, proto::Roster roster);
  void ApplyVerify(Index index, const proto::ShardCommand::Verify& leaders);

  proto::Roster roster_;
  Topology topology_;
  TopologyObserver* observer_ = nullptr;
  Index last_change_;
  absl::btree_map<SenderId, proto::CatalogAnswer> answers_;

  bool tracks_changes_ = true;
  absl::btree_set<SenderId> changed_answers_;
  proto::ShardCommand::Verify verified_;
  Index diverged_at_;
};

}  // namespace quorate::catalog
