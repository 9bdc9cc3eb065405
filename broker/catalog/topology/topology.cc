#include "broker/catalog/topology/topology.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "base/work.h"
#include "broker/auth/crypto.h"
#include "broker/catalog/arguments/queue_arguments.h"
#include "broker/catalog/arguments/resource_limits.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/administration.h"
#include "broker/catalog/topology/policy_sweep.h"
#include "broker/catalog/topology/precondition.h"
#include "broker/catalog/topology/topology_commands.h"
#include "broker/catalog/topology/topology_records.h"
#include "broker/catalog/topology/topology_restore.h"
#include "broker/catalog/topology/topology_state.h"
#include "broker/message/mqtt_topics.h"
#include "broker/routing/federation.h"

namespace quorate::catalog {
namespace {

// What the command has that came after `version`. Empty if nothing.
std::string_view NoveltyOf(const proto::TopologyCommand& command, uint32_t version) {
  if (version < kMqttVersion &&
      (command.declare_queue().is_registry() || command.has_set_queue_expiry()))
    return "MQTT";
  if (version < kStreamsVersion &&
      (DeclaresStream(command.declare_queue()) || NeedsStreams(command.put_policy())))
    return "a stream";
  if (version < kLinksVersion &&
      (command.has_put_link() || FindFederation(command.put_policy().definition()) ||
       command.declare_exchange().type() == routing::kFederationUpstreamType)) {
    return "a shovel, federation or a migration";
  }
  if (version < kAuditVersion && command.has_trace_vhost()) return "the firehose";
  if (version < kAuditVersion && command.has_record_acts()) return "the audit trail";
  if (version < kAuditVersion && command.has_end_directory_session()) return "ending that session";
  if (version < kMovesVersion && command.has_move_queue()) return "moving a queue";
  if (version < kSlicedVersion && IsAboutMessages(command.set_limit())) return "that limit";
  if (version >= kDefinitionsVersion) return "";
  if (command.has_protect_vhost()) return "protection from deletion";
  if (command.put_policy().spares_other_types()) return "a policy that passes over a type of queue";
  const bool is_about_file =
      command.has_file_entries() || command.has_put_import_history() || command.has_finish_import();
  return is_about_file ? "a record of definitions" : "";
}

bool MayChangeAccess(const proto::TopologyCommand& command) {
  return command.kind_case() >= proto::TopologyCommand::kPutVhost && !command.has_put_policy() &&
         !command.has_delete_policy() && !command.has_move_queue() && !command.has_record_acts() &&
         !command.has_set_queue_expiry() && !command.change_link().has_claim();
}

bool IsDeclaration(const proto::TopologyCommand& command) {
  return command.has_declare_queue() || command.has_declare_exchange();
}

}  // namespace

// Takes a message through the graph of exchanges, visiting each at most once.
class RouteScratch::Walk {
 public:
  std::span<const QueueRef> Run(const ExchangeNode& start, const routing::Envelope& envelope,
                                uint64_t number) {
    routing::ParsedEnvelope message(envelope);
    number_ = number;
    queues_.clear();
    reached_default_ = false;
    Reach(&start);
    while (!pending_.empty()) {
      const ExchangeNode& exchange = *pending_.back();
      pending_.pop_back();
      if (message.Spend(1 + envelope.extra_keys.size())) Visit(exchange, message);
    }
    steps_ = message.steps();
    ChargeWork(std::chrono::nanoseconds(100 + (20 * steps_)));
    if (steps_ > routing::kMostSteps) {
      queues_.clear();
      reached_default_ = false;
    }
    if (queues_.size() > 1) {
      std::ranges::sort(queues_);
      queues_.erase(std::unique(queues_.begin(), queues_.end()), queues_.end());
    }
    return queues_;
  }

  bool reached_default() const { return reached_default_; }
  size_t steps() const { return steps_; }

 private:
  void Reach(const ExchangeNode* exchange) {
    if (exchange == nullptr || exchange->walk == number_) return;
    exchange->walk = number_;
    pending_.push_back(exchange);
  }

  void Visit(const ExchangeNode& exchange, routing::ParsedEnvelope& message) {
    if (exchange.name.empty()) {
      reached_default_ = true;
      message.envelope().ForEachKey([&](std::string_view key) {
        // What the bridge takes from its queue would come back there for ever.
        if (key == kBridgeQueue) return;
        if (const Queue* queue = exchange.host->FindQueue(key)) queues_.push_back(queue->ref);
      });
    } else if (exchange.delayed_queue && message.envelope().delayed) {
      queues_.push_back(*exchange.delayed_queue);
    } else {
      FollowBindings(exchange, message);
    }
  }

  void FollowBindings(const ExchangeNode& exchange, routing::ParsedEnvelope& message) {
    matches_.clear();
    exchange.router->Match(message, matches_);
    if (!message.Spend(matches_.size())) return;
    for (const routing::Binding* match : matches_) {
      const auto& binding = static_cast<const BindingNode&>(*match);
      binding.to_exchange ? Reach(binding.exchange()) : queues_.push_back(binding.queue()->ref);
    }
    if (matches_.empty() && exchange.alternate) {
      Reach(exchange.host->FindExchange(*exchange.alternate));
    }
  }

  uint64_t number_ = 0;
  bool reached_default_ = false;
  size_t steps_ = 0;
  std::vector<const ExchangeNode*> pending_;
  routing::Matches matches_;
  std::vector<QueueRef> queues_;
};

RouteScratch::RouteScratch() : walk_(std::make_unique<Walk>()) {}
RouteScratch::~RouteScratch() = default;

bool RouteScratch::reached_default_exchange() const { return walk_->reached_default(); }

size_t RouteScratch::steps() const { return walk_->steps(); }

Topology::Topology() : state_(std::make_unique<TopologyState>()) { AddDefaults(*state_); }
Topology::Topology(Topology&& other) noexcept = default;
Topology& Topology::operator=(Topology&& other) noexcept = default;
Topology::~Topology() = default;

Topology Topology::Copy() const {
  Topology copy;
  copy.StopTrackingChanges();
  CHECK(copy.Load(Records()).ok());
  copy.set_version(version_);
  return copy;
}

void Topology::set_version(uint32_t version) {
  version_ = version;
  state_->SetHasEventExchange(version >= kAuditVersion);
}

proto::TopologyResult Topology::Apply(const proto::TopologyCommand& command, size_t& removals_left,
                                      TopologyObserver* observer) {
  proto::TopologyResult result = Preview(command);
  if (!result.changed()) return result;
  const bool is_sliced = version_ >= kSlicedVersion;
  if (is_sliced && result.created() && IsDeclaration(command) &&
      (!command.has_policy_revision() ||
       command.policy_revision() != HostOf(*state_, command)->policy_progress.revision())) {
    result = Refused(PreconditionFailed("the policies have changed meanwhile"));
    result.set_outdated(true);
    return result;
  }
  if (observer != nullptr) observer->OnCommand(command, result.created());
  state_->set_observer(observer);
  if (is_sliced) result.set_unfinished(!state_->PrepareRemoval(command, removals_left));
  if (!result.unfinished()) Execute(*state_, command, version_);
  state_->set_observer(nullptr);
  if (!result.unfinished() && MayChangeAccess(command)) ++access_revision_;
  return result;
}

proto::TopologyResult Topology::Apply(proto::TopologyCommand command) {
  if (IsDeclaration(command)) {
    PolicyChoice choice = ChoosePolicies(command);
    while (!choice.finished()) choice.Step();
    *command.mutable_chosen_policies() = choice.chosen();
  }
  size_t removals_left = SIZE_MAX;
  proto::TopologyResult result = Apply(command, removals_left);
  for (const std::string& vhost : UnsettledVhosts()) {
    for (PolicySweep sweep(*this, vhost); !sweep.IsFinished();) {
      if (const auto assignments = sweep.Step()) Assign(*assignments);
    }
  }
  return result;
}

proto::TopologyResult Topology::Preview(const proto::TopologyCommand& command) const {
  proto::TopologyResult result = Judge(*state_, command);
  const std::string_view novelty = NoveltyOf(command, version_);
  if (!result.changed() || novelty.empty()) return result;
  return Refused(PreconditionFailed(
      Text(novelty, " needs every node to run this release; finish the upgrade first")));
}

size_t Topology::bytes() const { return state_->weight(); }

uint64_t Topology::RevisionOf(const proto::TopologyCommand& command) const {
  return catalog::RevisionOf(*state_, command);
}

void Topology::RemoveLocalQueues(Incarnation incarnation) {
  const GroupId first = LocalShardOf({incarnation, 0});
  const GroupId last = LocalShardOf({incarnation, kMaxLoops - 1});
  const auto& shards = state_->shards();
  for (auto shard = shards.lower_bound(first); shard != shards.end() && shard->first <= last;
       shard = shards.lower_bound(first)) {
    state_->RemoveQueue(*shard->second.begin()->second);
  }
}

void Topology::RenameShard(GroupId from, GroupId to) { state_->RenameShard(from, to); }

void Topology::PauseLinks() { state_->PauseLinks(); }

const Links& Topology::links() const { return state_->links().all(); }

const proto::LinkDefinition* Topology::FindLink(const LinkKey& key) const {
  return state_->links().Find(key);
}

bool Topology::VisitChanges(ChangeCursor& cursor,
                            absl::FunctionRef<void(const Touched&)> visit) const {
  if (cursor.load == loaded_at_) return state_->recent_changes().Visit(cursor.next, visit);
  cursor = {loaded_at_, state_->recent_changes().end()};
  return false;
}

std::string SiteName(const Topology& topology) {
  if (topology.FindGlobalParameter("cluster_name")) return std::string(ClusterName(topology));
  // That key is random, and lasts through a recovery. So little of its digest gives nothing away.
  return "quorate-" +
         absl::BytesToHexString(auth::HmacSha256(topology.session_key(), "site name").substr(0, 4));
}

void Topology::InheritImports(std::span<const std::string> nodes) {
  state_->imports().Inherit(nodes);
}

const ImportRecord& Topology::imports() const { return state_->imports(); }
std::vector<proto::Act> Topology::Acts() const { return state_->audit_trail().Acts(); }

bool Topology::HasEndedDirectorySession(const proto::TopologyCommand::EndSession& session) const {
  return state_->directory_sessions().HasEnded(session);
}

bool Topology::HasBindingsFrom(const Exchange& source) {
  return !static_cast<const ExchangeNode&>(source).outgoing.empty();
}

bool Topology::users_changed() const { return state_->header().users_changed(); }

std::vector<StateRecord> Topology::TakeChanges() { return state_->tracker().TakeChanges(); }
void Topology::StopTrackingChanges() { state_->tracker().set_tracks_changes(false); }
std::vector<StateRecord> Topology::Records() const { return state_->Records(); }
uint64_t Topology::Hash() const { return state_->tracker().hash(); }

absl::Status Topology::Load(std::span<const StateRecord> records) {
  auto loaded = std::make_unique<TopologyState>();
  const bool tracks_changes = state_->tracker().tracks_changes();
  const bool is_new = std::ranges::none_of(
      records, [](const StateRecord& record) { return record.key == kHeaderKey && record.value; });
  // The defaults count as changes, so that they are saved together with whatever alters them.
  loaded->tracker().set_tracks_changes(is_new && tracks_changes);
  // The version is not known yet, and the records may refer to it.
  loaded->SetHasEventExchange(true);
  if (is_new) AddDefaults(*loaded);
  // This is one step of any length, but a node takes it only before it can serve.
  const std::chrono::nanoseconds charged = charged_work;
  absl::Status restored = Restore(*loaded, records);
  charged_work = charged;
  if (!restored.ok()) return restored;
  if (!is_new) loaded->tracker().set_tracks_changes(tracks_changes);
  loaded_at_ = policy_revision() + 1;
  state_ = std::move(loaded);
  set_version(version_);
  ++access_revision_;
  return absl::OkStatus();
}

bool Topology::HasVhost(std::string_view vhost) const {
  return state_->FindVhost(vhost) != nullptr;
}

const Exchange* Topology::FindExchange(std::string_view vhost, std::string_view name) const {
  const VhostNode* host = state_->FindVhost(vhost);
  return host == nullptr ? nullptr : host->FindExchange(name);
}

const Queue* Topology::FindQueue(std::string_view vhost, std::string_view name) const {
  const VhostNode* host = state_->FindVhost(vhost);
  return host == nullptr ? nullptr : host->FindQueue(name);
}

const Queue* Topology::FindQueue(QueueRef ref) const { return state_->FindQueue(ref); }

const Exchange* Topology::FindDelayedExchange(QueueRef hidden) const {
  const QueueNode* queue = state_->FindQueue(hidden);
  if (queue == nullptr) return nullptr;
  return queue->is_registry() ? queue->host_node()->FindExchange(message::kMqttExchange)
                              : state_->FindDelayedExchange(*queue);
}

const Queue* Topology::FindRegistry(std::string_view vhost) const {
  const VhostNode* host = state_->FindVhost(vhost);
  return host == nullptr ? nullptr : host->registry;
}

size_t Topology::CountQueues() const {
  size_t count = 0;
  for (const auto& [shard, queues] : state_->shards()) count += queues.size();
  return count;
}

size_t Topology::CountQueues(GroupId shard) const {
  const auto found = state_->shards().find(shard);
  return found == state_->shards().end() ? 0 : found->second.size();
}

std::vector<QueueRef> Topology::QueuesOf(GroupId shard) const {
  std::vector<QueueRef> queues;
  if (const auto found = state_->shards().find(shard); found != state_->shards().end()) {
    for (const auto& [id, queue] : found->second) queues.push_back(queue->ref);
  }
  return queues;
}

std::vector<QueueRef> Topology::QueuesOf(const Owner& owner) const {
  std::vector<QueueRef> queues;
  const auto& owned = state_->owned();
  for (auto next = owned.lower_bound(owner); next != owned.end() && (*next)->owner() == owner;
       ++next)
    queues.push_back((*next)->ref);
  return queues;
}

std::vector<const Queue*> Topology::QueuesAfter(QueueRef after, size_t limit) const {
  std::vector<const Queue*> queues;
  const auto& shards = state_->shards();
  for (auto shard = shards.lower_bound(after.shard); shard != shards.end(); ++shard) {
    for (auto queue = shard->second.upper_bound(shard->first == after.shard ? after.id : QueueId());
         queue != shard->second.end(); ++queue) {
      if (queues.size() == limit) return queues;
      queues.push_back(queue->second.get());
    }
  }
  return queues;
}

const absl::btree_set<QueueRef>& Topology::MovingQueues() const { return state_->moving(); }

const absl::btree_set<QueueRef>& Topology::FrozenQueues() const { return state_->frozen(); }

size_t Topology::CountExpectedQueues(GroupId shard) const {
  return CountQueues(shard) + state_->CountWishes(shard);
}

bool Topology::IsDestination(QueueRef ref) const { return state_->FindMovingTo(ref) != nullptr; }

std::vector<QueueRef> Topology::DoomedQueues(GroupId shard, size_t limit) const {
  std::vector<QueueRef> queues;
  for (auto queue = state_->doomed().lower_bound({shard, QueueId()});
       queue != state_->doomed().end() && queue->shard == shard && queues.size() < limit; ++queue) {
    queues.push_back(*queue);
  }
  return queues;
}

proto::QueueConfig Topology::ConfigOf(const Queue& queue) const {
  if (!queue.hidden()) return ReadQueueSettings(DefinitionOf(queue)).config;
  if (queue.is_registry()) return RegistryConfig(queue.vhost());
  if (const Queue* moving = state_->FindMovingTo(queue.ref)) return ConfigOf(*moving);
  const Exchange* exchange = FindDelayedExchange(queue.ref);
  return DelayedQueueConfig(queue.vhost(), exchange != nullptr ? exchange->name : "");
}

proto::QueueDefinition Topology::WithChosenPolicies(
    const proto::TopologyCommand& declaration) const {
  proto::QueueDefinition covered = declaration.declare_queue();
  if (const VhostNode* host = HostOf(*state_, declaration)) {
    *covered.mutable_policies() = ToProto(host->policies.Apply(declaration.chosen_policies()));
  }
  return covered;
}

proto::QueueConfig Topology::ConfigOf(const proto::TopologyCommand& declaration) const {
  if (declaration.declare_queue().is_registry())
    return RegistryConfig(declaration.declare_queue().vhost());
  return ReadQueueSettings(WithChosenPolicies(declaration)).config;
}

uint32_t Topology::DefaultReplicas() const {
  const auto parameter = FindGlobalParameter(kDefaultReplicasParameter);
  if (!parameter) return kUsualReplicas;
  ByteReader reader(parameter->value);
  return RoundReplicas(fields::FieldView::Read(reader).AsInteger().value_or(0));
}

uint32_t Topology::ReplicasOf(const Queue& queue) const {
  return queue.replicas() != 0 ? queue.replicas() : DefaultReplicas();
}

uint32_t Topology::ReplicasOf(const proto::TopologyCommand& declaration) const {
  const uint32_t asked = declaration.has_declare_queue()
                             ? ReadQueueSettings(WithChosenPolicies(declaration)).replicas
                             : 0;
  return asked != 0 ? asked : DefaultReplicas();
}

PolicyChoice Topology::ChoosePolicies(proto::TopologyCommand& declaration) const {
  const VhostNode* host = HostOf(*state_, declaration);
  declaration.set_policy_revision(host == nullptr ? 0 : host->policy_progress.revision());
  return ChoiceFor(*state_, declaration);
}

uint64_t Topology::PolicyRevisionOf(std::string_view vhost) const {
  const VhostNode* host = state_->FindVhost(vhost);
  return host == nullptr ? 0 : host->policy_progress.revision();
}

bool Topology::HasSettledPolicies(std::string_view vhost, uint64_t revision) const {
  const VhostNode* host = state_->FindVhost(vhost);
  return host == nullptr || host->policy_progress.changes().empty() ||
         host->policy_progress.changes(0).revision() > revision;
}

std::vector<std::string> Topology::UnsettledVhosts() const {
  return {state_->unsettled_vhosts().begin(), state_->unsettled_vhosts().end()};
}

bool Topology::Assign(const proto::PolicyAssignments& assignments) {
  return state_->Assign(assignments);
}

uint64_t Topology::policy_revision() const { return loaded_at_ + state_->policy_changes(); }

std::vector<QueueId> Topology::QueuesChangedSince(uint64_t revision, GroupId shard) const {
  std::vector<QueueId> changed;
  const auto found = state_->shards().find(shard);
  if (found == state_->shards().end()) return changed;
  for (const auto& [id, queue] : found->second) {
    if (loaded_at_ + queue->changed_at > revision) changed.push_back(id);
  }
  return changed;
}

std::span<const QueueRef> Topology::Route(const Exchange& exchange,
                                          const routing::Envelope& envelope,
                                          RouteScratch& scratch) const {
  return scratch.walk_->Run(static_cast<const ExchangeNode&>(exchange), envelope,
                            state_->NextWalk());
}

std::span<const QueueRef> Topology::RouteDue(QueueRef hidden, const routing::Envelope& envelope,
                                             RouteScratch& scratch) const {
  const Exchange* exchange = FindDelayedExchange(hidden);
  if (exchange == nullptr) return {};
  routing::Envelope due = envelope;
  due.delayed = false;
  return Route(*exchange, due, scratch);
}

}  // namespace quorate::catalog
