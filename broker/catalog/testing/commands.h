#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "broker/catalog/topology/topology.h"
#include "broker/fields/field_table.h"

// Commands and a fixture for the tests of Topology.

namespace quorate::catalog::test {

using fields::FieldValue;
using fields::Table;
using Command = proto::TopologyCommand;
using Names = std::vector<std::string>;

inline constexpr GroupId kShard{2};

inline QueueRef Ref(uint64_t id) { return {kShard, QueueId(id)}; }

inline Table One(std::string_view name, std::string_view value) {
  return Table().Set(name, FieldValue::String(value));
}

inline Table One(std::string_view name, int64_t value) {
  return Table().Set(name, FieldValue::Integer(value));
}

inline Command DeclareQueue(const std::string& name, QueueRef ref, const Table& arguments = {}) {
  Command command;
  proto::QueueDefinition& queue = *command.mutable_declare_queue();
  queue.set_vhost("/");
  queue.set_name(name);
  queue.set_durable(true);
  queue.set_arguments(arguments.bytes());
  *queue.mutable_address() = ToProto(ref);
  return command;
}

inline Command Exclusive(Command command, const Owner& owner) {
  *command.mutable_declare_queue()->mutable_owner() = ToProto(owner);
  return command;
}

inline Command RemoveQueue(QueueRef ref) {
  Command command;
  *command.mutable_remove_queue() = ToProto(ref);
  return command;
}

inline Command DeclareExchange(const std::string& name, const std::string& type = "direct",
                               const Table& arguments = {}) {
  Command command;
  proto::ExchangeDefinition& exchange = *command.mutable_declare_exchange();
  exchange.set_vhost("/");
  exchange.set_name(name);
  exchange.set_type(type);
  exchange.set_arguments(arguments.bytes());
  return command;
}

inline Command DeclareDelayed(const std::string& name, QueueRef hidden) {
  Command command = DeclareExchange(name, "x-delayed-message", One("x-delayed-type", "direct"));
  *command.mutable_declare_exchange()->mutable_delayed_queue() = ToProto(hidden);
  return command;
}

inline Command AutoDelete(Command command) {
  command.mutable_declare_exchange()->set_auto_delete(true);
  return command;
}

inline Command DeleteExchange(const std::string& name, bool if_unused = false) {
  Command command;
  command.mutable_delete_exchange()->set_vhost("/");
  command.mutable_delete_exchange()->set_name(name);
  command.mutable_delete_exchange()->set_if_unused(if_unused);
  return command;
}

inline Command Bind(const std::string& source, const std::string& queue,
                    const std::string& key = "", const Table& arguments = {}) {
  Command command;
  proto::BindingDefinition& binding = *command.mutable_bind();
  binding.set_vhost("/");
  binding.set_source(source);
  binding.set_destination(queue);
  binding.set_routing_key(key);
  binding.set_arguments(arguments.bytes());
  return command;
}

inline Command BindExchange(const std::string& source, const std::string& destination,
                            const std::string& key = "") {
  Command command = Bind(source, destination, key);
  command.mutable_bind()->set_to_exchange(true);
  return command;
}

// The opposite of a bind, a grant or a policy.
inline Command Undo(const Command& done) {
  Command command;
  if (done.has_bind()) *command.mutable_unbind() = done.bind();
  if (done.has_put_permission()) *command.mutable_delete_permission() = done.put_permission();
  if (done.has_put_topic_permission()) {
    *command.mutable_delete_topic_permission() = done.put_topic_permission();
  }
  if (done.has_put_policy()) *command.mutable_delete_policy() = done.put_policy();
  return command;
}

inline Command PutVhost(const std::string& name) {
  Command command;
  command.mutable_put_vhost()->set_name(name);
  return command;
}

inline Command DeleteVhost(const std::string& name) {
  Command command;
  command.set_delete_vhost(name);
  return command;
}

inline Command PutUser(const std::string& name) {
  Command command;
  command.mutable_put_user()->set_name(name);
  return command;
}

inline Command DeleteUser(const std::string& name) {
  Command command;
  command.set_delete_user(name);
  return command;
}

// For reading in "/".
inline Command Grant(const std::string& user, const std::string& pattern) {
  Command command;
  command.mutable_put_permission()->set_user(user);
  command.mutable_put_permission()->set_vhost("/");
  command.mutable_put_permission()->set_read(pattern);
  return command;
}

inline Command GrantTopic(const std::string& user, const std::string& exchange,
                          const std::string& pattern) {
  Command command;
  proto::TopicPermissionDefinition& permission = *command.mutable_put_topic_permission();
  permission.set_user(user);
  permission.set_vhost("/");
  permission.set_exchange(exchange);
  permission.set_read(pattern);
  return command;
}

inline Command LimitVhost(const std::string& name, int64_t value) {
  Command command;
  command.mutable_set_limit()->set_vhost("/");
  command.mutable_set_limit()->set_name(name);
  command.mutable_set_limit()->set_value(value);
  return command;
}

inline Command PutPolicy(const std::string& name, const std::string& pattern,
                         const Table& definition, int64_t priority = 0) {
  Command command;
  proto::PolicyDefinition& policy = *command.mutable_put_policy();
  policy.set_vhost("/");
  policy.set_name(name);
  policy.set_pattern(pattern);
  policy.set_definition(definition.bytes());
  policy.set_priority(priority);
  return command;
}

inline Command AsOperator(Command command) {
  command.mutable_put_policy()->set_is_operator(true);
  return command;
}

// A hidden queue shows as "".
// As a node would propose it now.
inline Command WithPolicies(const Topology& topology, Command declaration) {
  PolicyChoice choice = topology.ChoosePolicies(declaration);
  while (!choice.finished()) choice.Step();
  *declaration.mutable_chosen_policies() = choice.chosen();
  return declaration;
}

inline Names NamesOf(const Topology& topology, std::span<const QueueRef> queues) {
  Names names;
  for (const QueueRef ref : queues) names.push_back(topology.FindQueue(ref)->name);
  return names;
}

inline Names RouteIn(const Topology& topology, const std::string& exchange,
                     const routing::Envelope& envelope) {
  RouteScratch scratch;
  return NamesOf(topology,
                 topology.Route(*topology.FindExchange("/", exchange), envelope, scratch));
}

class TopologyTest : public ::testing::Test {
 protected:
  void Change(const Command& command) {
    const proto::TopologyResult result = topology_.Apply(command);
    ASSERT_EQ(result.text(), "");
    ASSERT_TRUE(result.changed());
  }

  // Applies a command that must leave the state alone.
  proto::TopologyResult NoChange(const Command& command) {
    const std::vector<StateRecord> before = topology_.Records();
    proto::TopologyResult result = topology_.Apply(command);
    EXPECT_FALSE(result.changed());
    EXPECT_EQ(topology_.Records(), before);
    return result;
  }

  // Their ids count from 1.
  void Queues(const Names& names) {
    for (size_t i = 0; i < names.size(); ++i) Change(DeclareQueue(names[i], Ref(i + 1)));
  }

  bool HasExchange(const std::string& name) { return topology_.FindExchange("/", name) != nullptr; }

  Names Route(const std::string& exchange, const std::string& key = "") {
    return RouteIn(topology_, exchange, {.routing_key = key});
  }

  Names RouteDue(QueueRef hidden, const std::string& key) {
    RouteScratch scratch;
    return NamesOf(topology_,
                   topology_.RouteDue(hidden, {.routing_key = key, .delayed = true}, scratch));
  }

  Topology topology_;
};

}  // namespace quorate::catalog::test
