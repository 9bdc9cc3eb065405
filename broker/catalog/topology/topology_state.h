#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "base/shared.h"
#include "base/state_record.h"
#include "broker/catalog/arguments/policy_set.h"
#include "broker/catalog/model/change_tracker.h"
#include "broker/catalog/model/entities.h"
#include "broker/catalog/topology/audit_trail.h"
#include "broker/catalog/topology/directory_sessions.h"
#include "broker/catalog/topology/import_record.h"
#include "broker/catalog/topology/link_table.h"
#include "broker/catalog/topology/nodes.h"
#include "broker/catalog/topology/recent_changes.h"
#include "broker/catalog/topology/topology_observer.h"
#include "broker/catalog/topology/user_table.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// Those that come with each virtual host.
struct StandardExchange {
  const char* name;
  const char* type;
  bool internal = false;
};
inline constexpr auto kStandardExchanges = std::to_array<StandardExchange>({
    {"", "direct"},
    {"amq.direct", "direct"},
    {"amq.fanout", "fanout"},
    {"amq.topic", "topic"},
    {"amq.headers", "headers"},
    {"amq.match", "headers"},
    {"amq.rabbitmq.log", "topic", true},
    {"amq.rabbitmq.trace", "topic", true},
    // Only in the default virtual host, from kAuditVersion.
    {kEventExchange.data(), "topic", true},
});

// Keeps the graph, its indexes, its records and its hash in step. Whether a change is allowed is
// for the caller to check.
class TopologyState {
 public:
  using ShardQueues = absl::btree_map<QueueId, std::unique_ptr<QueueNode>>;
  using Vhosts = std::map<std::string, VhostNode, std::less<>>;
  using Parameters = std::map<std::string, std::string, std::less<>>;

  // Has nothing, not even a header.
  TopologyState() = default;
  TopologyState(const TopologyState&) = delete;
  TopologyState& operator=(const TopologyState&) = delete;

  const VhostNode* FindVhost(std::string_view name) const;
  QueueNode* FindQueue(QueueRef ref) const;
  bool IsFreeAddress(const proto::QueueAddress& address) const;
  // With null for each end that does not exist.
  BindingNode Resolve(const proto::BindingDefinition& definition) const;

  // Has no empty shard.
  const absl::btree_map<GroupId, ShardQueues>& shards() const { return shards_; }
  const absl::btree_set<const Queue*, ByOwner>& owned() const { return owned_; }
  // The queue that is moving to that address, where a hidden one awaits it. Null if there is none.
  const QueueNode* FindMovingTo(QueueRef destination) const;
  // The exchange whose hidden queue that is. Null for any other, or once it is doomed.
  ExchangeNode* FindDelayedExchange(const QueueNode& hidden) const;
  const absl::btree_set<QueueRef>& doomed() const { return doomed_; }
  // The queues that have a move, and those of them that are frozen.
  const absl::btree_set<QueueRef>& moving() const { return moving_; }
  const absl::btree_set<QueueRef>& frozen() const { return frozen_; }
  // How many queues wish to go to that shard, and have no destination there yet.
  size_t CountWishes(GroupId shard) const;
  const Vhosts& vhosts() const { return vhosts_; }
  const Parameters& parameters() const { return parameters_; }
  const proto::TopologyHeader& header() const { return header_; }
  const UserTable& users() const { return users_; }
  UserTable& users() { return users_; }
  const ImportRecord& imports() const { return imports_; }
  ImportRecord& imports() { return imports_; }
  const AuditTrail& audit_trail() const { return audit_trail_; }
  AuditTrail& audit_trail() { return audit_trail_; }
  const DirectorySessions& directory_sessions() const { return directory_sessions_; }
  DirectorySessions& directory_sessions() { return directory_sessions_; }
  const LinkTable& links() const { return links_; }
  const RecentChanges& recent_changes() const { return recent_changes_; }
  // It may be null.
  void set_observer(TopologyObserver* observer) { observer_ = observer; }
  ChangeTracker& tracker() { return tracker_; }
  // About what all of it takes in memory.
  size_t weight() const { return tracker_.weight() + unrecorded_weight_; }
  // Those whose policies have changed, and have yet to be tried on all that is in them.
  const absl::btree_set<std::string>& unsettled_vhosts() const { return unsettled_vhosts_; }
  // Rises whenever a policy may have changed a queue. It is not saved.
  uint64_t policy_changes() const { return policy_changes_; }
  uint64_t NextWalk() const { return ++walks_; }

  void SetHeader(const proto::TopologyHeader& header);
  // Higher than any that it has given.
  uint64_t TakeSerial();
  // Takes all of the definition. A new virtual host gets the standard exchanges.
  void PutVhost(const proto::VhostDefinition& definition);
  // One that is in use stays.
  void SetHasEventExchange(bool has);
  // Dooms its queues, and removes all else that is in it and the rights to it.
  void RemoveVhost(const std::string& name);
  // Nothing removes the parameter.
  void SetParameter(const std::string& name, std::optional<std::string> value);

  // Gives `change` the table, to alter that link.
  void ChangeLink(const LinkKey& key, absl::FunctionRef<void(LinkTable&)> change);
  void PauseLinks();

  // These are in topology_policies.cc.
  // For a saved policy, whose effect on queues and exchanges is in their own records.
  void AddPolicy(const proto::PolicyDefinition& definition);
  // Comes before the virtual host's saved policies.
  void AddPolicyProgress(const proto::PolicyProgress& progress);
  // Neither changes a queue or an exchange, so one of the next two must follow.
  void PutPolicy(const proto::PolicyDefinition& definition);
  void RemovePolicy(const proto::PolicyDefinition& definition);
  // Leaves the change to Assign().
  void NotePolicyChange(const proto::PolicyDefinition& changed);
  // Tries it on everything at once, as entries from before version 3 do.
  void Reapply(const proto::PolicyDefinition& changed);
  // Returns false if they are out of date.
  bool Assign(const proto::PolicyAssignments& assignments);

  // These take `policies` from the definition. A nameless queue is doomed until an exchange claims
  // it, and needs no virtual host.
  void AddQueue(const proto::QueueDefinition& definition);
  // Its hidden queue, if it has one, has been added.
  void AddExchange(const proto::ExchangeDefinition& definition);
  void SetArguments(QueueNode& queue, std::string arguments);
  void AddBinding(BindingNode binding);

  // Each also removes the bindings that lose an end, and the auto-delete exchanges that lose their
  // last binding.
  void RemoveQueue(QueueNode& queue);
  void RemoveExchange(ExchangeNode& exchange);
  // `binding` is in its source's `outgoing`.
  void RemoveBinding(const BindingNode& binding);

  // In topology_removal.cc. Of what `command` would remove along with its object, removes up to
  // `allowance`, which it lowers by that. Returns true, having removed nothing, if the command can
  // do it all within that.
  bool PrepareRemoval(const proto::TopologyCommand& command, size_t& allowance);

  // These are in topology_moves.cc.
  bool IsNextStep(const proto::TopologyCommand::MoveQueue& command) const;
  void TakeStep(const proto::TopologyCommand::MoveQueue& command);
  // For a saved move, once all queues have been added. Returns false if it does not fit them.
  bool AddMove(const proto::QueueDefinition& definition);
  // Gives all the queues of a shard to its successor, under the same ids.
  void RenameShard(GroupId from, GroupId to);

  std::vector<StateRecord> Records() const;

 private:
  using Condemned = absl::btree_set<ExchangeNode*>;

  ExchangeNode& InsertExchange(const proto::ExchangeDefinition& definition);
  void InsertStandardExchanges(const VhostNode& host);
  void Announce(const BindingNode& binding, bool exists);
  void NoteChange(Touched::Kind kind, std::string_view vhost, std::string_view name);
  void Unlink(const BindingNode& binding, Condemned& condemned);
  void UnlinkAll(IncomingBindings& incoming, Condemned& condemned);
  void RemoveExchanges(Condemned condemned);
  void Doom(QueueNode& queue);
  // A destination that it no longer names is doomed.
  void SetMove(QueueNode& queue, std::optional<Move> move);
  void FinishMove(QueueNode& queue);
  void Dismantle(const VhostNode& host, size_t allowance);

  // For the record of something in `host`, which may be null. `more_weight` is what it takes in
  // memory beyond that.
  void Track(VhostNode* host, StateRecord record, size_t more_weight = 0);
  void Untrack(VhostNode* host, const StateRecord& record, size_t more_weight = 0);

  // The standard exchanges come with their virtual host, and have no records.
  static bool HasRecord(const Exchange& exchange) {
    return !exchange.name.empty() && !IsReserved(exchange.name);
  }
  // These leave its record to the caller. The second also reads what its arguments and policies
  // say.
  void SetTraits(QueueNode& queue, QueueTraits traits);
  void Reconfigure(QueueNode& queue, QueueTraits traits);
  // It keeps its origin.
  void SetAddress(QueueNode& queue, QueueRef ref);

  void SetPolicies(QueueNode& queue, AppliedPolicies policies);
  void SetPolicies(ExchangeNode& exchange, AppliedPolicies policies);
  void Reapply(ExchangeNode& exchange, const PolicySet::Changes& changes);
  void SetPolicyProgress(VhostNode& host, proto::PolicyProgress progress);

  ChangeTracker tracker_;
  proto::TopologyHeader header_;
  UserTable users_{tracker_};
  ImportRecord imports_{tracker_};
  AuditTrail audit_trail_{tracker_};
  DirectorySessions directory_sessions_{tracker_};
  LinkTable links_{tracker_};
  // Only while there are links.
  RecentChanges recent_changes_;
  TopologyObserver* observer_ = nullptr;
  bool has_event_exchange_ = false;
  Parameters parameters_;
  Vhosts vhosts_;
  absl::btree_map<GroupId, ShardQueues> shards_;
  absl::btree_set<const Queue*, ByOwner> owned_;
  absl::btree_set<QueueRef> doomed_;
  absl::btree_set<QueueRef> moving_;
  absl::btree_set<QueueRef> frozen_;
  absl::btree_map<QueueRef, const QueueNode*> moving_to_;
  absl::flat_hash_map<const QueueNode*, ExchangeNode*> delayed_exchanges_;
  absl::btree_map<GroupId, size_t> wishes_;
  absl::btree_set<std::string> unsettled_vhosts_;
  Sharer<QueueTraits> queue_traits_;
  Sharer<std::string> binding_arguments_;
  size_t unrecorded_weight_ = 0;
  uint64_t policy_changes_ = 0;
  mutable uint64_t walks_ = 0;
};

}  // namespace quorate::catalog
