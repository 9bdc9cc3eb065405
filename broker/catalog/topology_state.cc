#include "broker/catalog/topology_state.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "broker/catalog/exchange_arguments.h"
#include "broker/catalog/queue_arguments.h"
#include "broker/catalog/topology_records.h"

namespace quorate::catalog {
namespace {

struct StandardExchange {
  const char* name;
  const char* type;
  bool internal = false;
};

constexpr auto kStandardExchanges = std::to_array<StandardExchange>({
    {"", "direct"},
    {"amq.direct", "direct"},
    {"amq.fanout", "fanout"},
    {"amq.topic", "topic"},
    {"amq.headers", "headers"},
    {"amq.match", "headers"},
    {"amq.rabbitmq.log", "topic", true},
    {"amq.rabbitmq.trace", "topic", true},
});

uint64_t HashOf(const StateRecord& record) {
  CHECK(record.value.has_value());
  return XXH3_64bits_withSeed(record.value->data(), record.value->size(),
                              XXH3_64bits(record.key.data(), record.key.size()));
}

IncomingBindings& IncomingOf(const BindingNode& binding) {
  return binding.queue != nullptr ? binding.queue->incoming : binding.exchange->incoming;
}

}  // namespace

QueueNode* Vhost::FindQueue(std::string_view queue) const {
  const auto found = queues.find(ToAbsl(queue));
  return found == queues.end() ? nullptr : found->second;
}

ExchangeNode* Vhost::FindExchange(std::string_view exchange) const {
  const auto found = exchanges.find(ToAbsl(exchange));
  return found == exchanges.end() ? nullptr : found->second.get();
}

TopologyState::TopologyState() {
  auto& [name, host] = *vhosts_.try_emplace(std::string(kDefaultVhost)).first;
  host.name = name;
  for (const StandardExchange& standard : kStandardExchanges) {
    proto::ExchangeDefinition definition;
    definition.set_vhost(name);
    definition.set_name(standard.name);
    definition.set_type(standard.type);
    definition.set_durable(true);
    definition.set_internal(standard.internal);
    InsertExchange(definition);
  }
}

const Vhost* TopologyState::FindVhost(std::string_view name) const {
  const auto found = vhosts_.find(name);
  return found == vhosts_.end() ? nullptr : &found->second;
}

QueueNode* TopologyState::FindQueue(QueueRef ref) const {
  const auto shard = shards_.find(ref.shard);
  if (shard == shards_.end()) return nullptr;
  const auto queue = shard->second.find(ref.id);
  return queue == shard->second.end() ? nullptr : queue->second.get();
}

BindingNode TopologyState::Resolve(const proto::BindingDefinition& definition) const {
  BindingNode binding;
  binding.to_exchange = definition.to_exchange();
  binding.key = definition.routing_key();
  binding.arguments = amqp::TableView(definition.arguments()).Canonical();
  const Vhost* host = FindVhost(definition.vhost());
  if (host == nullptr) return binding;
  binding.source = host->FindExchange(definition.source());
  if (definition.to_exchange()) {
    binding.exchange = host->FindExchange(definition.destination());
    if (binding.exchange != nullptr) binding.destination = binding.exchange->name;
  } else {
    binding.queue = host->FindQueue(definition.destination());
    if (binding.queue != nullptr) binding.destination = binding.queue->name;
  }
  return binding;
}

void TopologyState::AddQueue(const proto::QueueDefinition& definition) {
  Vhost& host = vhosts_.at(definition.vhost());
  const QueueRef ref = FromProto(definition.address());
  QueueNode& queue = *(shards_[ref.shard][ref.id] = std::make_unique<QueueNode>());
  queue.ref = ref;
  queue.vhost = host.name;
  queue.name = definition.name();
  queue.arguments = definition.arguments();
  queue.durable = definition.durable();
  queue.auto_delete = definition.auto_delete();
  const QueueSettings settings = ReadQueueSettings(definition);
  queue.quorum = settings.quorum;
  queue.consumer_timeout = settings.consumer_timeout;
  if (definition.has_owner()) {
    queue.owner = FromProto(definition.owner());
    owned_.emplace(*queue.owner, ref);
  }
  if (queue.hidden()) {
    doomed_.insert(ref);
  } else {
    host.queues[queue.name] = &queue;
  }
  NoteAdded(RecordOf(queue));
}

ExchangeNode& TopologyState::InsertExchange(const proto::ExchangeDefinition& definition) {
  Vhost& host = vhosts_.at(definition.vhost());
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
  ExchangeSettings settings = ReadExchangeSettings(definition);
  exchange.router = std::move(settings.router);
  exchange.alternate = std::move(settings.alternate);
  host.exchanges[exchange.name] = std::move(owner);
  return exchange;
}

void TopologyState::AddExchange(const proto::ExchangeDefinition& definition) {
  ExchangeNode& exchange = InsertExchange(definition);
  if (definition.has_delayed_queue()) {
    const QueueRef hidden = FromProto(definition.delayed_queue());
    exchange.delayed_queue = hidden;
    FindQueue(hidden)->delays_for = &exchange;
    doomed_.erase(hidden);
  }
  NoteAdded(RecordOf(exchange));
}

void TopologyState::AddBinding(BindingNode binding) {
  ExchangeNode& source = *binding.source;
  const BindingNode& added = *source.outgoing.insert(std::move(binding)).first;
  source.router->Add(added);
  IncomingOf(added).insert(&added);
  NoteAdded(RecordOf(added));
}

void TopologyState::RemoveQueue(QueueNode& queue) {
  Condemned condemned;
  UnlinkAll(queue.incoming, condemned);
  // Left in place, it would confirm delayed messages and keep none.
  if (queue.delays_for != nullptr) condemned.insert(queue.delays_for);
  RemoveExchanges(std::move(condemned));

  NoteRemoved(RecordOf(queue));
  const QueueRef ref = queue.ref;
  doomed_.erase(ref);
  if (queue.owner) owned_.erase({*queue.owner, ref});
  vhosts_.find(queue.vhost)->second.queues.erase(queue.name);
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
  NoteRemoved(RecordOf(binding));
  ExchangeNode& source = *binding.source;
  IncomingOf(binding).erase(&binding);
  source.router->Remove(binding);
  source.outgoing.erase(source.outgoing.find(binding));
  if (source.auto_delete && source.outgoing.empty()) condemned.insert(&source);
}

void TopologyState::UnlinkAll(IncomingBindings& incoming, Condemned& condemned) {
  while (!incoming.empty()) Unlink(**incoming.begin(), condemned);
}

// A loop, because a client can make a chain of auto-delete exchanges as long as it likes.
void TopologyState::RemoveExchanges(Condemned condemned) {
  while (!condemned.empty()) {
    ExchangeNode& exchange = **condemned.begin();
    while (!exchange.outgoing.empty()) Unlink(*exchange.outgoing.begin(), condemned);
    UnlinkAll(exchange.incoming, condemned);
    condemned.erase(&exchange);

    NoteRemoved(RecordOf(exchange));
    if (exchange.delayed_queue) {
      FindQueue(*exchange.delayed_queue)->delays_for = nullptr;
      doomed_.insert(*exchange.delayed_queue);
    }
    auto& exchanges = exchange.host->exchanges;
    exchanges.erase(exchanges.find(exchange.name));
  }
}

void TopologyState::NoteAdded(StateRecord record) {
  hash_ += HashOf(record);
  if (tracks_changes_) changes_[std::move(record.key)] = std::move(record.value);
}

void TopologyState::NoteRemoved(const StateRecord& record) {
  hash_ -= HashOf(record);
  if (tracks_changes_) changes_[record.key] = std::nullopt;
}

void TopologyState::set_tracks_changes(bool tracks) {
  tracks_changes_ = tracks;
  changes_.clear();
}

std::vector<StateRecord> TopologyState::TakeChanges() {
  std::vector<StateRecord> records;
  records.reserve(changes_.size());
  for (auto& [key, value] : changes_) records.push_back({key, std::move(value)});
  changes_.clear();
  return records;
}

std::vector<StateRecord> TopologyState::Records() const {
  std::vector<StateRecord> records;
  for (const auto& [shard, queues] : shards_) {
    for (const auto& [id, queue] : queues) records.push_back(RecordOf(*queue));
  }
  for (const auto& [vhost, host] : vhosts_) {
    for (const auto& [name, exchange] : host.exchanges) {
      if (!name.empty() && !IsReserved(exchange->name)) records.push_back(RecordOf(*exchange));
      for (const BindingNode& binding : exchange->outgoing) records.push_back(RecordOf(binding));
    }
  }
  std::ranges::sort(records, {}, &StateRecord::key);
  return records;
}

}  // namespace quorate::catalog
