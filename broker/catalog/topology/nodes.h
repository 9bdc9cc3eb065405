#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "base/by_name.h"
#include "base/shared.h"
#include "broker/catalog/arguments/policy_set.h"
#include "broker/catalog/model/entities.h"
#include "broker/routing/router.h"
#include "proto/topology.pb.h"

// The inside of Topology: a graph whose nodes stay at their addresses. Queues and bindings can be
// as many as clients, on every loop of every node, so their nodes are kept small.

namespace quorate::catalog {

struct Destination;
struct ExchangeNode;
struct QueueNode;
struct VhostNode;

struct BindingNode : routing::Binding {
  auto identity() const {
    return std::tuple<bool, std::string_view, std::string_view, std::string_view>(
        to_exchange, destination, key, *arguments);
  }
  bool operator<(const BindingNode& other) const { return identity() < other.identity(); }
  // Each is null unless that is its target.
  QueueNode* queue() const;
  ExchangeNode* exchange() const;

  ExchangeNode* source = nullptr;
  Destination* target = nullptr;
  // See catalog::Binding.
  Shared<std::string> declared_arguments;
};

// The bindings to one destination, by source. Most have one, and that allocates nothing.
class IncomingBindings {
 public:
  bool empty() const { return first_ == nullptr; }
  size_t size() const { return (empty() ? 0 : 1) + (rest_ ? rest_->size() : 0); }
  const BindingNode& first() const { return *first_; }
  void Visit(absl::FunctionRef<void(const BindingNode&)> visit) const;
  void Add(const BindingNode& binding);
  void Remove(const BindingNode& binding);

 private:
  struct BySource {
    bool operator()(const BindingNode* left, const BindingNode* right) const;
  };
  using Rest = absl::btree_set<const BindingNode*, BySource>;

  const BindingNode* first_ = nullptr;
  // Null rather than empty.
  std::unique_ptr<Rest> rest_;
};

// Takes bindings or their owners.
struct ByIdentity {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)

  static const BindingNode& Of(const BindingNode& binding) { return binding; }
  static const BindingNode& Of(const std::unique_ptr<const BindingNode>& owner) { return *owner; }
  bool operator()(const auto& left, const auto& right) const { return Of(left) < Of(right); }
};
using OutgoingBindings = absl::btree_set<std::unique_ptr<const BindingNode>, ByIdentity>;

// What a binding leads to.
struct Destination {
  IncomingBindings incoming;
};

struct QueueNode : Queue, Destination {
  // Null once the virtual host has been deleted.
  VhostNode* host_node() const;

  // TopologyState::policy_changes() when a policy last changed this queue.
  uint64_t changed_at = 0;
};

// Orders exclusive queues, and finds the first of an owner.
struct ByOwner {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  using Key = std::pair<std::optional<Owner>, QueueRef>;

  static Key KeyOf(const Queue* queue) { return {queue->owner(), queue->ref}; }
  static Key KeyOf(const Owner& owner) { return {owner, QueueRef()}; }
  bool operator()(const auto& left, const auto& right) const { return KeyOf(left) < KeyOf(right); }
};

struct ExchangeNode : Exchange, Destination {
  VhostNode* host = nullptr;
  std::optional<std::string> alternate;
  OutgoingBindings outgoing;
  std::unique_ptr<routing::Router> router;
  // The last routing walk that came here.
  mutable uint64_t walk = 0;
};

struct VhostNode : Vhost {
  QueueNode* FindQueue(std::string_view queue) const;
  ExchangeNode* FindExchange(std::string_view exchange) const;

  SetByName<QueueNode*> queues;
  SetByName<std::unique_ptr<ExchangeNode>> exchanges;
  // Null until a client of MQTT has come.
  QueueNode* registry = nullptr;
  PolicySet policies;
  proto::PolicyProgress policy_progress;
  // Its queues, exchanges, bindings and policies, and about what they take in memory.
  size_t objects = 0;
  size_t weight = 0;
};

inline QueueNode* BindingNode::queue() const {
  return to_exchange ? nullptr : static_cast<QueueNode*>(target);
}

inline ExchangeNode* BindingNode::exchange() const {
  return to_exchange ? static_cast<ExchangeNode*>(target) : nullptr;
}

inline VhostNode* QueueNode::host_node() const { return static_cast<VhostNode*>(traits->host); }

}  // namespace quorate::catalog
