#include "broker/catalog/topology/topology_state.h"

#include <algorithm>

#include "base/log.h"
#include "base/work.h"
#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/catalog/arguments/queue_arguments.h"
#include "broker/catalog/arguments/resource_limits.h"
#include "broker/catalog/topology/topology_records.h"
#include "broker/routing/subscriptions.h"

namespace quorate::catalog {
namespace {

// What a router may make of it: a node for each word of a topic, and an entry for each header.
size_t RouterWeightOf(const BindingNode& binding) {
  return (100 * std::ranges::count(binding.key, '.')) + (24 * binding.arguments->size());
}

}  // namespace

void TopologyState::SetHeader(const proto::TopologyHeader& header) {
  if (header_.last_serial() != 0) tracker_.Remove(RecordOf(header_));
  header_ = header;
  tracker_.Add(RecordOf(header_));
}

uint64_t TopologyState::TakeSerial() {
  proto::TopologyHeader header = header_;
  header.set_last_serial(header.last_serial() + 1);
  SetHeader(header);
  return header.last_serial();
}

void TopologyState::PutVhost(const proto::VhostDefinition& definition) {
  const auto [entry, is_new] = vhosts_.try_emplace(definition.name());
  VhostNode& host = entry->second;
  if (is_new) {
    host.name = definition.name();
  } else {
    tracker_.Remove(RecordOf(DefinitionOf(host)));
  }
  host.serial = definition.serial();
  host.description = definition.description();
  host.tags.assign(definition.tags().begin(), definition.tags().end());
  host.default_queue_type = definition.default_queue_type();
  host.limits = ReadLimits(definition.limits());
  host.protected_from_deletion = definition.protected_from_deletion();
  host.tracing = definition.tracing();
  tracker_.Add(RecordOf(DefinitionOf(host)));
  if (is_new) InsertStandardExchanges(host);
}

void TopologyState::SetHasEventExchange(bool has) {
  has_event_exchange_ = has;
  const VhostNode* host = FindVhost(kDefaultVhost);
  if (host == nullptr) return;
  if (has) return InsertStandardExchanges(*host);
  ExchangeNode* events = host->FindExchange(kEventExchange);
  if (events != nullptr && events->outgoing.empty() && events->incoming.empty() &&
      events->policies == AppliedPolicies()) {
    RemoveExchange(*events);
  }
}

void TopologyState::NoteChange(Touched::Kind kind, std::string_view vhost, std::string_view name) {
  if (!links_.all().empty() && !name.empty())
    recent_changes_.Add({kind, std::string(vhost), std::string(name)});
}

void TopologyState::ChangeLink(const LinkKey& key, absl::FunctionRef<void(LinkTable&)> change) {
  change(links_);
  recent_changes_.Add({Touched::Kind::kLink, key.vhost, key.name, key.component});
  const proto::LinkDefinition* bridge = links_.Find(LinkKey::OfBridge(key.vhost));
  vhosts_.at(key.vhost).bridge =
      bridge != nullptr && !bridge->paused() ? std::optional(bridge->phase()) : std::nullopt;
}

void TopologyState::PauseLinks() {
  links_.PauseAll();
  for (auto& [name, host] : vhosts_) host.bridge.reset();
}

void TopologyState::Announce(const BindingNode& binding, bool exists) {
  NoteChange(Touched::Kind::kExchange, binding.source->vhost, binding.source->name);
  NoteChange(binding.to_exchange ? Touched::Kind::kExchange : Touched::Kind::kQueue,
             binding.source->vhost, binding.destination);
  if (observer_ == nullptr) return;
  observer_->OnBinding({binding.source->vhost, binding.source->name, binding.destination,
                        binding.to_exchange, binding.key, *binding.arguments},
                       exists);
}

void TopologyState::InsertStandardExchanges(const VhostNode& host) {
  for (const StandardExchange& standard : kStandardExchanges) {
    if (host.FindExchange(standard.name) != nullptr) continue;
    if (standard.name == kEventExchange && !(has_event_exchange_ && host.name == kDefaultVhost))
      continue;
    proto::ExchangeDefinition exchange;
    exchange.set_vhost(host.name);
    exchange.set_name(standard.name);
    exchange.set_type(standard.type);
    exchange.set_durable(true);
    exchange.set_internal(standard.internal);
    InsertExchange(exchange);
  }
}

void TopologyState::RemoveVhost(const std::string& name) {
  VhostNode& host = vhosts_.at(name);
  Condemned condemned;
  for (const auto& exchange : host.exchanges) condemned.insert(exchange.get());
  RemoveExchanges(std::move(condemned));
  // The queues of delayed exchanges are doomed by now, and must let go of the name too.
  std::vector<QueueNode*> queues;
  for (const QueueRef ref : doomed_) {
    if (QueueNode* queue = FindQueue(ref); queue->vhost() == name) queues.push_back(queue);
  }
  for (QueueNode* queue : std::exchange(host.queues, {})) queues.push_back(queue);
  if (host.registry != nullptr) queues.push_back(host.registry);
  for (QueueNode* queue : queues) Doom(*queue);

  for (const PolicyKind kind : {PolicyKind::kUser, PolicyKind::kOperator}) {
    for (const auto& [key, policy] : host.policies.of(kind)) {
      Untrack(&host, RecordOf(policy), policy.pattern.bytes());
    }
  }
  SetPolicyProgress(host, {});
  for (auto link = links_.all().lower_bound({name});
       link != links_.all().end() && link->first.vhost == name; ++link) {
    recent_changes_.Add({Touched::Kind::kLink, name, link->first.name, link->first.component});
  }
  links_.RemoveAllIn(name);
  users_.RemoveRightsIn(name);
  tracker_.Remove(RecordOf(DefinitionOf(host)));
  vhosts_.erase(name);
}

void TopologyState::Doom(QueueNode& queue) {
  NoteChange(Touched::Kind::kQueue, queue.vhost(), queue.name);
  if (observer_ != nullptr) observer_->OnQueue(queue, false);
  if (queue.move()) SetMove(queue, std::nullopt);
  Untrack(queue.host_node(), RecordOf(queue));
  if (queue.owner()) owned_.erase(&queue);
  static_cast<Queue&>(queue) = {.ref = queue.ref};
  doomed_.insert(queue.ref);
  Track(queue.host_node(), RecordOf(queue));
}

void TopologyState::SetParameter(const std::string& name, std::optional<std::string> value) {
  if (const auto removed = parameters_.extract(name)) {
    tracker_.Remove(RecordOf(GlobalParameter{name, removed.mapped()}));
  }
  if (!value) return;
  tracker_.Add(RecordOf(GlobalParameter{name, *value}));
  parameters_[name] = *std::move(value);
}

void TopologyState::Track(VhostNode* host, StateRecord record, size_t more_weight) {
  ChargeWork(std::chrono::microseconds(2));
  unrecorded_weight_ += more_weight;
  if (host != nullptr) {
    ++host->objects;
    host->weight += ChangeTracker::WeightOf(record) + more_weight;
  }
  tracker_.Add(std::move(record));
}

void TopologyState::Untrack(VhostNode* host, const StateRecord& record, size_t more_weight) {
  ChargeWork(std::chrono::microseconds(2));
  unrecorded_weight_ -= more_weight;
  if (host != nullptr) {
    --host->objects;
    host->weight -= ChangeTracker::WeightOf(record) + more_weight;
  }
  tracker_.Remove(record);
}

void TopologyState::SetTraits(QueueNode& queue, QueueTraits traits) {
  if (traits.origin || traits.move) {
    queue.traits = Shared(std::move(traits));
    return;
  }
  const SenderId sender = traits.owners_sender.value_or(SenderId());
  const std::string content =
      Text(traits.host != nullptr ? traits.host->serial : 0, traits.arguments, traits.declared_by,
           traits.policies.policy, traits.policies.operator_policy, traits.policies.definition,
           traits.durable ? "d" : "", traits.auto_delete ? "a" : "", sender.incarnation, ".",
           sender.loop);
  queue.traits = queue_traits_.Share(content, std::move(traits));
}

void TopologyState::Reconfigure(QueueNode& queue, QueueTraits traits) {
  ChargeWork(std::chrono::microseconds(3));
  queue.traits = Shared(traits);
  const QueueSettings settings = ReadQueueSettings(DefinitionOf(queue));
  traits.type = settings.type;
  traits.replicas = settings.replicas;
  traits.consumer_timeout = settings.consumer_timeout;
  traits.delays_retries = settings.config.delayed_retry() != proto::QueueConfig::RETRY_DISABLED;
  traits.has_dead_letter_exchange = settings.config.has_route();
  traits.delivery_limit.reset();
  if (settings.config.has_delivery_limit())
    traits.delivery_limit = settings.config.delivery_limit();
  SetTraits(queue, std::move(traits));
}

const VhostNode* TopologyState::FindVhost(std::string_view name) const {
  const auto found = vhosts_.find(name);
  return found == vhosts_.end() ? nullptr : &found->second;
}

QueueNode* TopologyState::FindQueue(QueueRef ref) const {
  const auto shard = shards_.find(ref.shard);
  if (shard == shards_.end()) return nullptr;
  const auto queue = shard->second.find(ref.id);
  return queue == shard->second.end() ? nullptr : queue->second.get();
}

ExchangeNode* TopologyState::FindDelayedExchange(const QueueNode& hidden) const {
  const auto found = delayed_exchanges_.find(&hidden);
  return found == delayed_exchanges_.end() ? nullptr : found->second;
}

bool TopologyState::IsFreeAddress(const proto::QueueAddress& address) const {
  const QueueRef ref = FromProto(address);
  return ref.shard && ref.id && FindQueue(ref) == nullptr;
}

BindingNode TopologyState::Resolve(const proto::BindingDefinition& definition) const {
  BindingNode binding;
  binding.to_exchange = definition.to_exchange();
  binding.key = definition.routing_key();
  binding.arguments = Shared(fields::TableView(definition.arguments()).Canonical());
  routing::ReadSubscription(binding);
  if (definition.keeps_types() && definition.arguments() != *binding.arguments)
    binding.declared_arguments = Shared(definition.arguments());
  const VhostNode* host = FindVhost(definition.vhost());
  if (host == nullptr) return binding;
  binding.source = host->FindExchange(definition.source());
  const auto lead_to = [&](auto* target) {
    binding.target = target;
    if (target != nullptr) binding.destination = target->name;
  };
  definition.to_exchange() ? lead_to(host->FindExchange(definition.destination()))
                           : lead_to(host->FindQueue(definition.destination()));
  return binding;
}

void TopologyState::AddQueue(const proto::QueueDefinition& definition) {
  const QueueRef ref = FromProto(definition.address());
  QueueNode& queue = *(shards_[ref.shard][ref.id] = std::make_unique<QueueNode>());
  queue.ref = ref;
  queue.name = definition.name();
  QueueTraits traits{.arguments = definition.arguments(),
                     .declared_by = definition.declared_by(),
                     .durable = definition.durable(),
                     .auto_delete = definition.auto_delete(),
                     .policies = FromProto(definition.policies())};
  if (definition.has_origin()) traits.origin = FromProto(definition.origin());
  if (!definition.vhost().empty()) {
    VhostNode& host = vhosts_.at(definition.vhost());
    traits.host = &host;
    if (!queue.hidden()) host.queues.insert(&queue);
    traits.is_registry = definition.is_registry();
    if (traits.is_registry) host.registry = &queue;
  }
  if (definition.has_owner()) {
    const Owner owner = FromProto(definition.owner());
    traits.owners_sender = owner.sender;
    queue.owners_connection = owner.connection;
  }
  Reconfigure(queue, std::move(traits));
  if (definition.has_owner()) owned_.insert(&queue);
  if (queue.hidden() && !queue.is_registry()) doomed_.insert(ref);
  NoteChange(Touched::Kind::kQueue, queue.vhost(), queue.name);
  if (observer_ != nullptr) observer_->OnQueue(queue, true);
  Track(queue.host_node(), RecordOf(queue));
}

ExchangeNode& TopologyState::InsertExchange(const proto::ExchangeDefinition& definition) {
  VhostNode& host = vhosts_.at(definition.vhost());
  auto owner = std::make_unique<ExchangeNode>();
  ExchangeNode& exchange = *owner;
  exchange.host = &host;
  exchange.vhost = host.name;
  exchange.name = definition.name();
  exchange.type = definition.type();
  exchange.arguments = definition.arguments();
  exchange.durable = definition.durable();
  exchange.auto_delete = definition.auto_delete();
  exchange.internal = definition.internal();
  exchange.policies = FromProto(definition.policies());
  exchange.router = ReadExchangeSettings(definition).router;
  exchange.alternate = AlternateOf(exchange);
  NoteChange(Touched::Kind::kExchange, exchange.vhost, exchange.name);
  host.exchanges.insert(std::move(owner));
  return exchange;
}

void TopologyState::AddExchange(const proto::ExchangeDefinition& definition) {
  ExchangeNode& exchange = InsertExchange(definition);
  if (definition.has_delayed_queue()) {
    const QueueRef hidden = FromProto(definition.delayed_queue());
    exchange.delayed_queue = hidden;
    delayed_exchanges_[FindQueue(hidden)] = &exchange;
    doomed_.erase(hidden);
  }
  if (observer_ != nullptr) observer_->OnExchange(exchange, true);
  Track(exchange.host, RecordOf(exchange));
}

void TopologyState::AddBinding(BindingNode binding) {
  ExchangeNode& source = *binding.source;
  binding.arguments = binding_arguments_.Share(*binding.arguments, *binding.arguments);
  const BindingNode& added =
      **source.outgoing.insert(std::make_unique<const BindingNode>(std::move(binding))).first;
  source.router->Add(added);
  added.target->incoming.Add(added);
  Announce(added, true);
  Track(source.host, RecordOf(added), RouterWeightOf(added));
}

void TopologyState::SetArguments(QueueNode& queue, std::string arguments) {
  Untrack(queue.host_node(), RecordOf(queue));
  QueueTraits traits = *queue.traits;
  traits.arguments = std::move(arguments);
  Reconfigure(queue, std::move(traits));
  // Its shard's leader follows this as it does a policy.
  queue.changed_at = ++policy_changes_;
  NoteChange(Touched::Kind::kQueue, queue.vhost(), queue.name);

  Track(queue.host_node(), RecordOf(queue));
}

void TopologyState::RemoveQueue(QueueNode& queue) {
  NoteChange(Touched::Kind::kQueue, queue.vhost(), queue.name);
  if (queue.move()) SetMove(queue, std::nullopt);
  Condemned condemned;
  UnlinkAll(queue.incoming, condemned);
  // Left in place, it would confirm delayed messages and keep none.
  if (ExchangeNode* delayed = FindDelayedExchange(queue)) condemned.insert(delayed);
  RemoveExchanges(std::move(condemned));

  Untrack(queue.host_node(), RecordOf(queue));
  if (observer_ != nullptr) observer_->OnQueue(queue, false);
  const QueueRef ref = queue.ref;
  doomed_.erase(ref);
  if (queue.owner()) owned_.erase(&queue);
  if (!queue.hidden()) queue.host_node()->queues.erase(&queue);
  if (queue.is_registry()) queue.host_node()->registry = nullptr;
  ShardQueues& shard = shards_[ref.shard];
  shard.erase(ref.id);
  if (shard.empty()) shards_.erase(ref.shard);
}

void TopologyState::RemoveExchange(ExchangeNode& exchange) { RemoveExchanges({&exchange}); }

void TopologyState::RemoveBinding(const BindingNode& binding) {
  Condemned condemned;
  Unlink(binding, condemned);
  RemoveExchanges(std::move(condemned));
}

void TopologyState::Unlink(const BindingNode& binding, Condemned& condemned) {
  Announce(binding, false);
  Untrack(binding.source->host, RecordOf(binding), RouterWeightOf(binding));
  ExchangeNode& source = *binding.source;
  binding.target->incoming.Remove(binding);
  source.router->Remove(binding);
  source.outgoing.erase(source.outgoing.find(binding));
  if (source.auto_delete && source.outgoing.empty()) condemned.insert(&source);
}

void TopologyState::UnlinkAll(IncomingBindings& incoming, Condemned& condemned) {
  while (!incoming.empty()) Unlink(incoming.first(), condemned);
}

// A loop, because a client can make a chain of auto-delete exchanges as long as it likes.
void TopologyState::RemoveExchanges(Condemned condemned) {
  while (!condemned.empty()) {
    ExchangeNode& exchange = **condemned.begin();
    while (!exchange.outgoing.empty()) Unlink(**exchange.outgoing.begin(), condemned);
    UnlinkAll(exchange.incoming, condemned);
    condemned.erase(&exchange);
    NoteChange(Touched::Kind::kExchange, exchange.vhost, exchange.name);
    if (observer_ != nullptr) observer_->OnExchange(exchange, false);

    if (HasRecord(exchange)) Untrack(exchange.host, RecordOf(exchange));
    if (exchange.delayed_queue) {
      delayed_exchanges_.erase(FindQueue(*exchange.delayed_queue));
      doomed_.insert(*exchange.delayed_queue);
    }
    auto& exchanges = exchange.host->exchanges;
    exchanges.erase(exchanges.find(exchange.name));
  }
}

std::vector<StateRecord> TopologyState::Records() const {
  std::vector<StateRecord> records{RecordOf(header_)};
  users_.AppendRecords(records);
  imports_.AppendRecords(records);
  audit_trail_.AppendRecords(records);
  directory_sessions_.AppendRecords(records);
  links_.AppendRecords(records);
  for (const auto& [name, value] : parameters_) {
    records.push_back(RecordOf(GlobalParameter{name, value}));
  }
  for (const auto& [shard, queues] : shards_) {
    for (const auto& [id, queue] : queues) records.push_back(RecordOf(*queue));
  }
  for (const auto& [vhost, host] : vhosts_) {
    records.push_back(RecordOf(DefinitionOf(host)));
    if (host.policy_progress.revision() != 0) records.push_back(RecordOf(host.policy_progress));
    for (const PolicyKind kind : {PolicyKind::kUser, PolicyKind::kOperator}) {
      for (const auto& [name, policy] : host.policies.of(kind)) records.push_back(RecordOf(policy));
    }
    for (const auto& exchange : host.exchanges) {
      if (HasRecord(*exchange)) records.push_back(RecordOf(*exchange));
      for (const auto& binding : exchange->outgoing) records.push_back(RecordOf(*binding));
    }
  }
  std::ranges::sort(records, {}, &StateRecord::key);
  return records;
}

}  // namespace quorate::catalog
