// How a TopologyState takes a large object apart over several entries. Every replica must take the
// same parts, so nothing here follows the order of a hash map.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {
namespace {

// The names of the first `count` of `objects` that are `wanted`.
template <typename Objects, typename Wanted>
std::vector<std::string> FirstNames(const Objects& objects, size_t count, Wanted wanted) {
  std::vector<std::string_view> names;
  for (const auto& object : objects) {
    if (wanted(*object)) names.push_back(object->name);
  }
  const auto end = names.begin() + static_cast<ptrdiff_t>(std::min(count, names.size()));
  std::partial_sort(names.begin(), end, names.end());
  return {names.begin(), end};
}

}  // namespace

bool TopologyState::PrepareRemoval(const proto::TopologyCommand& command, size_t& allowance) {
  const VhostNode* host = command.has_delete_vhost() ? FindVhost(command.delete_vhost())
                                                     : FindVhost(command.delete_exchange().vhost());
  // Removing a binding can take an auto-delete exchange with it, so it is found anew each time.
  const auto find_exchange = [&] {
    return command.has_delete_exchange() ? host->FindExchange(command.delete_exchange().name())
                                         : nullptr;
  };
  const QueueNode* queue =
      command.has_remove_queue() ? FindQueue(FromProto(command.remove_queue())) : nullptr;
  const auto count_parts = [&]() -> size_t {
    if (command.has_delete_vhost()) {
      return host->objects - host->policies.of(PolicyKind::kUser).size() -
             host->policies.of(PolicyKind::kOperator).size();
    }
    if (queue != nullptr) return queue->incoming.size();
    const ExchangeNode* exchange = find_exchange();
    return exchange == nullptr ? 0 : exchange->incoming.size() + exchange->outgoing.size();
  };

  if (const size_t parts = count_parts(); parts <= allowance) {
    allowance -= parts;
    return true;
  }
  if (command.has_delete_vhost()) Dismantle(*host, std::exchange(allowance, 0));
  for (; allowance > 0 && count_parts() > 1; --allowance) {
    const ExchangeNode* exchange = find_exchange();
    const IncomingBindings& incoming = exchange != nullptr ? exchange->incoming : queue->incoming;
    RemoveBinding(incoming.empty() ? **exchange->outgoing.begin() : incoming.first());
  }
  return false;
}

// Bindings go first, then exchanges, and then queues.
void TopologyState::Dismantle(const VhostNode& host, size_t allowance) {
  const auto has_bindings = [](const ExchangeNode& exchange) { return !exchange.outgoing.empty(); };
  for (const std::string& name : FirstNames(host.exchanges, allowance, has_bindings)) {
    for (; allowance > 0; --allowance) {
      const ExchangeNode* exchange = host.FindExchange(name);
      if (exchange == nullptr || exchange->outgoing.empty()) break;
      RemoveBinding(**exchange->outgoing.begin());
    }
  }
  // An auto-delete exchange that went with another has used up a name, and no allowance.
  if (!FirstNames(host.exchanges, 1, has_bindings).empty()) return;
  for (const std::string& name : FirstNames(host.exchanges, allowance, HasRecord)) {
    RemoveExchange(*host.FindExchange(name));
    --allowance;
  }
  for (const std::string& name :
       FirstNames(host.queues, allowance, [](const QueueNode& /*queue*/) { return true; })) {
    QueueNode& queue = *host.FindQueue(name);
    queue.host_node()->queues.erase(name);
    Doom(queue);
  }
}

}  // namespace quorate::catalog
