#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/status/status.h"
#include "base/error.h"
#include "base/ids.h"
#include "base/state_record.h"
#include "broker/catalog/access/user.h"
#include "broker/catalog/arguments/policy_set.h"
#include "broker/catalog/model/entities.h"
#include "broker/catalog/topology/link_table.h"
#include "broker/catalog/topology/recent_changes.h"
#include "broker/fields/field_table.h"
#include "broker/routing/envelope.h"
#include "broker/routing/router.h"
#include "proto/shard.pb.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

class ImportRecord;
class TopologyObserver;
class TopologyState;

// The version of the roster from which the catalog records definitions files, protects virtual
// hosts, and has policies that spare a type of queue.
inline constexpr uint32_t kDefinitionsVersion = 2;
// From this one, no entry's cost grows with the topology: policies are matched before the log, and
// a removal may take several entries. Tenants have limits on their messages.
inline constexpr uint32_t kSlicedVersion = 3;

// How many bindings, exchanges and queues one entry may remove along with what its commands name.
inline constexpr size_t kRemovalsPerEntry = 2048;

// Working memory for routing. Reuse one, and routing allocates nothing.
class RouteScratch {
 public:
  RouteScratch();
  ~RouteScratch();

  // Whether the last message that was routed came to the default exchange, where a key may be a
  // direct reply address.
  bool reached_default_exchange() const;
  // What that message cost. Past routing::kMostSteps it was given no queues, wherever it belongs.
  size_t steps() const;
  bool was_too_costly() const { return steps() > routing::kMostSteps; }

 private:
  friend class Topology;
  class Walk;
  std::unique_ptr<Walk> walk_;
};

// The virtual hosts with their exchanges, queues, bindings and policies, the routing that follows,
// and the users with their rights.
//
// The same commands give the same state and results on every replica. Pointers that it returns
// last until the next change. Not thread-safe: each loop has its own.
class Topology {
 public:
  // The key of each of its records starts with this.
  static constexpr char kKeyPrefix = 't';

  // Has the virtual host "/", and the administrator "guest" with every right in it. So has one that
  // is loaded from no records.
  Topology();
  Topology(Topology&& other) noexcept;
  Topology& operator=(Topology&& other) noexcept;
  ~Topology();

  // One that tracks no changes.
  Topology Copy() const;

  // The roster's, which is not saved here. A command that needs a later one is refused.
  uint32_t version() const { return version_; }
  void set_version(uint32_t version);

  // Any command is safe: a bad one is refused, and changes nothing.
  proto::TopologyResult Apply(const proto::TopologyCommand& command, size_t& removals_left,
                              TopologyObserver* observer = nullptr);
  // Does at once, however long it takes, all that a cluster would do for the command over several
  // entries. For a copy that no loop uses.
  proto::TopologyResult Apply(proto::TopologyCommand command);
  // What that would return now.
  proto::TopologyResult Preview(const proto::TopologyCommand& command) const;
  // In admission.cc. Why the command must be kept from the log, if it must: it would be too dear,
  // or have the topology take more than `most_bytes` of memory.
  Refusal CheckAdmission(const proto::TopologyCommand& command, size_t most_bytes) const;
  // About how much memory it takes.
  size_t bytes() const;
  // For a precondition: that of the object which the command would put or delete.
  uint64_t RevisionOf(const proto::TopologyCommand& command) const;
  // Forgets the queues of the incarnation's local shards.
  void RemoveLocalQueues(Incarnation incarnation);
  // Gives the queues of a shard that was lost to its successor.
  void RenameShard(GroupId from, GroupId to);
  // For a cluster that is recovered from a backup.
  void PauseLinks();
  // For the members that the cluster has as it reaches kDefinitionsVersion.
  void InheritImports(std::span<const std::string> nodes);

  // The records changed since the last call or Load(), by key. They are remembered until then, so
  // a copy that is never saved should call StopTrackingChanges().
  std::vector<StateRecord> TakeChanges();
  // Lasts through Load().
  void StopTrackingChanges();
  // Every record, by key.
  std::vector<StateRecord> Records() const;
  // Replaces the state, unless the records are damaged. They may come in any order; those with
  // another prefix or no value are skipped.
  absl::Status Load(std::span<const StateRecord> records);
  // Equal for equal states, however they were reached. Takes constant time.
  uint64_t Hash() const;

  // Each Find returns null if there is none.
  bool HasVhost(std::string_view vhost) const;
  const Vhost* FindVhost(std::string_view name) const;
  const User* FindUser(std::string_view name) const;
  const Policy* FindPolicy(PolicyKind kind, std::string_view vhost, std::string_view name) const;
  std::optional<GlobalParameter> FindGlobalParameter(std::string_view name) const;
  const Exchange* FindExchange(std::string_view vhost, std::string_view name) const;
  const Queue* FindQueue(std::string_view vhost, std::string_view name) const;
  // Finds hidden queues too, doomed or not.
  const Queue* FindQueue(QueueRef ref) const;
  // Null until it has been declared.
  const Queue* FindRegistry(std::string_view vhost) const;
  // The exchange whose hidden queue this is, or that a registry's wills go to.
  const Exchange* FindDelayedExchange(QueueRef hidden) const;

  // Changes whenever a user, a right, a limit or a virtual host may have. It is never zero, and
  // means nothing to another copy.
  uint64_t access_revision() const { return access_revision_; }

  // Empty until it has been set.
  std::string_view session_key() const;
  // Whether a user has ever been added, changed or deleted.
  bool users_changed() const;
  const ImportRecord& imports() const;
  // The last changes that users have made, the newest first.
  std::vector<proto::Act> Acts() const;
  bool HasEndedDirectorySession(const proto::TopologyCommand::EndSession& session) const;

  const Links& links() const;
  const proto::LinkDefinition* FindLink(const LinkKey& key) const;
  // Visits what has changed since the last call with that cursor, as long as there are links.
  // Returns false instead if anything may have.
  bool VisitChanges(ChangeCursor& cursor, absl::FunctionRef<void(const Touched&)> visit) const;

  // These are by name, leave out hidden queues, and are empty for an unknown virtual host.
  std::vector<const Vhost*> Vhosts() const;
  std::vector<const User*> Users() const;
  std::vector<GlobalParameter> GlobalParameters() const;
  std::vector<const Policy*> Policies(PolicyKind kind, std::string_view vhost) const;
  std::vector<const Exchange*> Exchanges(std::string_view vhost) const;
  std::vector<const Queue*> Queues(std::string_view vhost) const;
  size_t CountQueues(std::string_view vhost) const;

  // By source, and then by destination. The default exchange's implicit bindings are not listed.
  std::vector<Binding> Bindings(std::string_view vhost) const;
  std::vector<Binding> BindingsFrom(const Exchange& source) const;
  static bool HasBindingsFrom(const Exchange& source);
  std::vector<Binding> BindingsTo(const Exchange& destination) const;
  std::vector<Binding> BindingsTo(const Queue& destination) const;

  // What a queue's arguments and policies ask of its shard.
  proto::QueueConfig ConfigOf(const Queue& queue) const;
  // The same for a valid declaration, with the policies that it has chosen.
  proto::QueueConfig ConfigOf(const proto::TopologyCommand& declaration) const;

  // How many replicas a durable queue or a delayed exchange should have, members permitting.
  uint32_t DefaultReplicas() const;
  uint32_t ReplicasOf(const Queue& queue) const;
  uint32_t ReplicasOf(const proto::TopologyCommand& declaration) const;
  // Begins the search for the policies of a queue or an exchange that is to be declared, and notes
  // in the command which revision of them that rests on. Give it the outcome too.
  PolicyChoice ChoosePolicies(proto::TopologyCommand& declaration) const;
  // Zero for an unknown virtual host.
  uint64_t PolicyRevisionOf(std::string_view vhost) const;
  // Whether the changes up to that revision have reached every queue and exchange.
  bool HasSettledPolicies(std::string_view vhost, uint64_t revision) const;
  // Those where some have not. A PolicySweep finds out what is to be done.
  std::vector<std::string> UnsettledVhosts() const;
  // Returns false if they are out of date.
  bool Assign(const proto::PolicyAssignments& assignments);
  // Rises whenever a policy may have changed. It means nothing to another copy.
  uint64_t policy_revision() const;
  // Those that a policy may have changed since then, in order.
  std::vector<QueueId> QueuesChangedSince(uint64_t revision, GroupId shard) const;

  // These include hidden queues. Lists are in order.
  size_t CountQueues() const;
  size_t CountQueues(GroupId shard) const;
  std::vector<QueueRef> QueuesOf(GroupId shard) const;
  std::vector<QueueRef> QueuesOf(const Owner& owner) const;
  // The first `limit` queues after that one.
  std::vector<const Queue*> QueuesAfter(QueueRef after, size_t limit) const;
  // Those that have a move, and those of them that are frozen.
  const absl::btree_set<QueueRef>& MovingQueues() const;
  const absl::btree_set<QueueRef>& FrozenQueues() const;
  // How many queues the shard has, with those that wish to come.
  size_t CountExpectedQueues(GroupId shard) const;
  // Whether a queue is moving to that address.
  bool IsDestination(QueueRef ref) const;
  // The first `limit` of the shard's hidden queues whose exchange, virtual host or move is gone.
  // The shard's leader deletes each there, and then sends remove_queue.
  std::vector<QueueRef> DoomedQueues(GroupId shard, size_t limit) const;

  // The queues that get a message published to `exchange`, which FindExchange() gave: in order,
  // each once, and valid until `scratch` is used again. Whether the exchange is internal is for the
  // caller to check.
  std::span<const QueueRef> Route(const Exchange& exchange, const routing::Envelope& envelope,
                                  RouteScratch& scratch) const;
  // The same for a message that has waited in `hidden`, and is delayed no further. It goes nowhere
  // if the exchange is gone.
  std::span<const QueueRef> RouteDue(QueueRef hidden, const routing::Envelope& envelope,
                                     RouteScratch& scratch) const;

 private:
  friend class PolicySweep;
  friend class TopologyCopier;

  proto::QueueDefinition WithChosenPolicies(const proto::TopologyCommand& declaration) const;

  std::unique_ptr<TopologyState> state_;
  uint32_t version_ = kSlicedVersion;
  uint64_t access_revision_ = 1;
  // The policy revision at which the state was loaded.
  uint64_t loaded_at_ = 1;
};

// It lasts as long as a pointer into `topology` does.
inline std::string_view ClusterName(const Topology& topology) {
  const auto parameter = topology.FindGlobalParameter("cluster_name");
  ByteReader reader(parameter ? parameter->value : "");
  return fields::FieldView::Read(reader).AsString().value_or("quorate");
}

// The name by which other brokers know the cluster. Federation needs one that no other has, so a
// cluster that was given none has a random one.
std::string SiteName(const Topology& topology);

}  // namespace quorate::catalog
