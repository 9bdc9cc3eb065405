// The members of Topology that serve management and access control, and its cursors.

#include "broker/catalog/topology/topology_listing.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/catalog/topology/topology_records.h"
#include "broker/catalog/topology/topology_restore.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {
namespace {

constexpr size_t kListedPerStep = 32;

template <typename T, typename Map>
std::vector<const T*> AddressesOf(const Map& map) {
  std::vector<const T*> addresses;
  addresses.reserve(map.size());
  for (const auto& [name, value] : map) addresses.push_back(&value);
  return addresses;
}

template <typename T, typename Set>
std::vector<const T*> SortedByName(const Set& pointers) {
  // Copies that lie together sort several times faster than names that are spread over the heap.
  std::string names;
  for (const auto& pointer : pointers) names += pointer->name;
  std::vector<std::pair<std::string_view, const T*>> keyed;
  keyed.reserve(pointers.size());
  std::string_view rest = names;
  for (const auto& pointer : pointers) {
    keyed.emplace_back(rest.substr(0, pointer->name.size()), std::to_address(pointer));
    rest.remove_prefix(pointer->name.size());
  }
  std::ranges::sort(keyed, {}, [](const auto& entry) { return entry.first; });
  std::vector<const T*> sorted;
  sorted.reserve(keyed.size());
  for (const auto& [name, pointer] : keyed) sorted.push_back(pointer);
  return sorted;
}

Binding ViewOf(const BindingNode& node) {
  return {node.source->vhost, node.source->name, node.destination,        node.to_exchange,
          node.key,           *node.arguments,   *node.declared_arguments};
}

void AppendBindingsFrom(const Exchange& source, std::vector<Binding>& bindings) {
  for (const auto& binding : static_cast<const ExchangeNode&>(source).outgoing) {
    bindings.push_back(ViewOf(*binding));
  }
}

std::vector<Binding> ViewsOf(const IncomingBindings& incoming) {
  std::vector<Binding> bindings;
  bindings.reserve(incoming.size());
  incoming.Visit([&](const BindingNode& binding) { bindings.push_back(ViewOf(binding)); });
  return bindings;
}

// With the first last.
std::vector<std::string> ExchangeNames(const Topology& topology, std::string_view vhost) {
  std::vector<std::string> names;
  for (const Exchange* exchange : topology.Exchanges(vhost)) names.push_back(exchange->name);
  std::ranges::reverse(names);
  return names;
}

}  // namespace

proto::BindingDefinition DefinitionOf(const Binding& binding) {
  proto::BindingDefinition definition;
  definition.set_vhost(std::string(binding.vhost));
  definition.set_source(std::string(binding.source));
  definition.set_destination(std::string(binding.destination));
  definition.set_to_exchange(binding.to_exchange);
  definition.set_routing_key(std::string(binding.routing_key));
  definition.set_arguments(std::string(binding.arguments));
  return definition;
}

const Vhost* Topology::FindVhost(std::string_view name) const { return state_->FindVhost(name); }
const User* Topology::FindUser(std::string_view name) const { return state_->users().Find(name); }

std::string_view Topology::session_key() const { return state_->header().session_key(); }

const Policy* Topology::FindPolicy(PolicyKind kind, std::string_view vhost,
                                   std::string_view name) const {
  const VhostNode* host = state_->FindVhost(vhost);
  return host == nullptr ? nullptr : host->policies.Find(kind, name);
}

std::optional<GlobalParameter> Topology::FindGlobalParameter(std::string_view name) const {
  const auto found = state_->parameters().find(name);
  if (found == state_->parameters().end()) return std::nullopt;
  return GlobalParameter{found->first, found->second};
}

std::vector<const Vhost*> Topology::Vhosts() const { return AddressesOf<Vhost>(state_->vhosts()); }
std::vector<const User*> Topology::Users() const {
  return AddressesOf<User>(state_->users().all());
}

std::vector<GlobalParameter> Topology::GlobalParameters() const {
  std::vector<GlobalParameter> parameters;
  for (const auto& [name, value] : state_->parameters()) parameters.push_back({name, value});
  return parameters;
}

std::vector<const Policy*> Topology::Policies(PolicyKind kind, std::string_view vhost) const {
  const VhostNode* host = state_->FindVhost(vhost);
  if (host == nullptr) return {};
  return AddressesOf<Policy>(host->policies.of(kind));
}

std::vector<const Exchange*> Topology::Exchanges(std::string_view vhost) const {
  const VhostNode* host = state_->FindVhost(vhost);
  if (host == nullptr) return {};
  return SortedByName<Exchange>(host->exchanges);
}

std::vector<const Queue*> Topology::Queues(std::string_view vhost) const {
  const VhostNode* host = state_->FindVhost(vhost);
  if (host == nullptr) return {};
  return SortedByName<Queue>(host->queues);
}

size_t Topology::CountQueues(std::string_view vhost) const {
  const VhostNode* host = state_->FindVhost(vhost);
  return host == nullptr ? 0 : host->queues.size();
}

std::vector<Binding> Topology::Bindings(std::string_view vhost) const {
  std::vector<Binding> bindings;
  for (const Exchange* source : Exchanges(vhost)) AppendBindingsFrom(*source, bindings);
  return bindings;
}

std::vector<Binding> Topology::BindingsFrom(const Exchange& source) const {
  std::vector<Binding> bindings;
  AppendBindingsFrom(source, bindings);
  return bindings;
}

std::vector<Binding> Topology::BindingsTo(const Exchange& destination) const {
  return ViewsOf(static_cast<const ExchangeNode&>(destination).incoming);
}

std::vector<Binding> Topology::BindingsTo(const Queue& destination) const {
  return ViewsOf(static_cast<const QueueNode&>(destination).incoming);
}

size_t CountExchanges(const Vhost& vhost) {
  return static_cast<const VhostNode&>(vhost).exchanges.size();
}

size_t BytesOf(const Vhost& vhost) { return static_cast<const VhostNode&>(vhost).weight; }

std::vector<Binding> BindingsLike(const Exchange& source, const Binding& like) {
  const OutgoingBindings& outgoing = static_cast<const ExchangeNode&>(source).outgoing;
  const BindingNode first{{like.destination, std::string(like.routing_key), {}, like.to_exchange}};
  std::vector<Binding> bindings;
  for (auto next = outgoing.lower_bound(first);
       next != outgoing.end() && (*next)->to_exchange == first.to_exchange &&
       (*next)->destination == first.destination && (*next)->key == first.key;
       ++next) {
    bindings.push_back(ViewOf(**next));
  }
  return bindings;
}

BindingCursor::BindingCursor(const Topology& topology, std::string vhost,
                             std::optional<std::string> source)
    : vhost_(std::move(vhost)),
      sources_(source ? std::vector{*std::move(source)} : ExchangeNames(topology, vhost_)) {}

bool BindingCursor::Step(const Topology& topology, absl::FunctionRef<void(const Binding&)> visit) {
  if (sources_.empty()) return false;
  if (const Exchange* source = topology.FindExchange(vhost_, sources_.back())) {
    const OutgoingBindings& outgoing = static_cast<const ExchangeNode*>(source)->outgoing;
    auto next = outgoing.begin();
    if (visited_) {
      next =
          outgoing.upper_bound(BindingNode{{visited_->destination, visited_->key,
                                            Shared(visited_->arguments), visited_->to_exchange}});
    }
    for (size_t count = 0; next != outgoing.end() && count < kListedPerStep; ++count) {
      visit(ViewOf(**next++));
    }
    if (next != outgoing.end()) {
      const BindingNode& last = **std::prev(next);
      visited_ = {last.to_exchange, std::string(last.destination), last.key, *last.arguments};
      return true;
    }
  }
  sources_.pop_back();
  visited_.reset();
  return true;
}

bool TopologyCopier::Read(const Topology& original) {
  using enum Scope::Depth;
  switch (stage_) {
    case Stage::kFrame:
      ReadFrame(original);
      stage_ = scope_.depth == kNothing ? Stage::kDone : Stage::kQueues;
      break;
    case Stage::kQueues:
      if (ReadQueues(original)) break;
      stage_ = scope_.depth == kQueues ? Stage::kDone : Stage::kExchanges;
      break;
    case Stage::kExchanges:
      if (ReadExchanges(original)) break;
      stage_ = Stage::kBindings;
      next_vhost_ = 0;
      break;
    case Stage::kBindings:
      if (!ReadBindings(original)) stage_ = Stage::kDone;
      break;
    case Stage::kDone:
      break;
  }
  return stage_ != Stage::kDone;
}

// In one step, since rights and policies must agree with their users and virtual hosts.
void TopologyCopier::ReadFrame(const Topology& original) {
  const TopologyState& state = *original.state_;
  version_ = original.version();
  frame_.push_back(RecordOf(state.header()));
  state.users().AppendRecords(frame_);
  state.links().AppendRecords(frame_);
  for (const auto& [name, value] : state.parameters()) {
    frame_.push_back(RecordOf(GlobalParameter{name, value}));
  }
  for (const auto& [name, host] : state.vhosts()) {
    frame_.push_back(RecordOf(DefinitionOf(host)));
    if (scope_.depth == Scope::Depth::kNothing || scope_.vhost.value_or(name) != name) continue;
    vhosts_.push_back(name);
    for (const PolicyKind kind : {PolicyKind::kUser, PolicyKind::kOperator}) {
      for (const auto& entry : host.policies.of(kind)) frame_.push_back(RecordOf(entry.second));
    }
  }
}

bool TopologyCopier::ReadQueues(const Topology& original) {
  const auto& shards = original.state_->shards();
  const auto shard = shards.lower_bound(last_queue_.shard);
  if (shard == shards.end()) return false;
  const TopologyState::ShardQueues& queues = shard->second;
  auto next =
      shard->first == last_queue_.shard ? queues.upper_bound(last_queue_.id) : queues.begin();
  for (size_t count = 0; next != queues.end() && count < kListedPerStep; ++count, ++next) {
    const Queue& queue = *next->second;
    last_queue_ = queue.ref;
    if (!scope_.vhost || *scope_.vhost == queue.vhost()) contents_.push_back(RecordOf(queue));
  }
  if (next != queues.end()) return true;
  const auto later = std::next(shard);
  if (later == shards.end()) return false;
  last_queue_ = {later->first, QueueId()};
  return true;
}

bool TopologyCopier::ReadExchanges(const Topology& original) {
  if (exchanges_.empty()) {
    if (next_vhost_ == vhosts_.size()) return false;
    exchanges_ = ExchangeNames(original, vhosts_[next_vhost_++]);
    return true;
  }
  const Exchange* exchange = original.FindExchange(vhosts_[next_vhost_ - 1], exchanges_.back());
  if (exchange != nullptr && !exchange->name.empty() && !IsReserved(exchange->name)) {
    contents_.push_back(RecordOf(*exchange));
  }
  exchanges_.pop_back();
  return true;
}

bool TopologyCopier::ReadBindings(const Topology& original) {
  const auto add = [&](const Binding& binding) {
    // Loading reads no more of a key than its prefix.
    contents_.push_back(
        {std::string(kBindingKeyPrefix), DefinitionOf(binding).SerializeAsString()});
  };
  if (bindings_ && bindings_->Step(original, add)) return true;
  if (next_vhost_ == vhosts_.size()) return false;
  bindings_.emplace(original, vhosts_[next_vhost_++]);
  return true;
}

void TopologyCopier::Load() {
  if (!copy_) {
    copy_.emplace().StopTrackingChanges();
    CHECK(copy_->Load(std::exchange(frame_, {})).ok());
    copy_->set_version(version_);
  }
  for (const StateRecord& record : contents_) Restore(*copy_->state_, {&record, 1}).IgnoreError();
  contents_.clear();
}

}  // namespace quorate::catalog
