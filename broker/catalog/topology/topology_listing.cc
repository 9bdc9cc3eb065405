// The members of Topology that serve management and access control.

#include <algorithm>
#include <tuple>
#include <vector>

#include "broker/catalog/topology/topology.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {
namespace {

template <typename T, typename Map>
std::vector<const T*> AddressesOf(const Map& map) {
  std::vector<const T*> addresses;
  addresses.reserve(map.size());
  for (const auto& [name, value] : map) addresses.push_back(&value);
  return addresses;
}

template <typename T, typename Map>
std::vector<const T*> SortedByName(const Map& pointers) {
  std::vector<const T*> sorted;
  sorted.reserve(pointers.size());
  for (const auto& [name, pointer] : pointers) sorted.push_back(std::to_address(pointer));
  std::ranges::sort(sorted, {}, &T::name);
  return sorted;
}

Binding ViewOf(const BindingNode& node) {
  return {node.source->vhost, node.source->name, node.destination,
          node.to_exchange,   node.key,          node.arguments};
}

void AppendBindingsFrom(const Exchange& source, std::vector<Binding>& bindings) {
  for (const BindingNode& binding : static_cast<const ExchangeNode&>(source).outgoing) {
    bindings.push_back(ViewOf(binding));
  }
}

std::vector<Binding> SortedViewsOf(const IncomingBindings& incoming) {
  std::vector<Binding> bindings;
  for (const BindingNode* binding : incoming) bindings.push_back(ViewOf(*binding));
  std::ranges::sort(bindings, {}, [](const Binding& binding) {
    return std::tuple(binding.source, binding.routing_key, binding.arguments);
  });
  return bindings;
}

}  // namespace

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
  return SortedViewsOf(static_cast<const ExchangeNode&>(destination).incoming);
}

std::vector<Binding> Topology::BindingsTo(const Queue& destination) const {
  return SortedViewsOf(static_cast<const QueueNode&>(destination).incoming);
}

}  // namespace quorate::catalog
