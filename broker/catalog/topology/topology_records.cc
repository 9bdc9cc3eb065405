#include "broker/catalog/topology/topology_records.h"

#include <initializer_list>
#include <string>
#include <utility>

#include "base/coding.h"
#include "broker/fields/strings.h"

namespace quorate::catalog {
namespace {

std::string KeyOf(std::string_view prefix, std::initializer_list<std::string_view> names) {
  std::string key(prefix);
  for (const std::string_view name : names) fields::PutShortString(key, name);
  return key;
}

template <typename Definition>
void SetPolicies(const AppliedPolicies& policies, Definition& definition) {
  if (policies != AppliedPolicies()) *definition.mutable_policies() = ToProto(policies);
}

}  // namespace

proto::QueueDefinition DefinitionOf(const Queue& queue) {
  proto::QueueDefinition definition;
  definition.set_vhost(std::string(queue.vhost()));
  definition.set_name(queue.name);
  definition.set_durable(queue.durable());
  definition.set_auto_delete(queue.auto_delete());
  definition.set_arguments(queue.arguments());
  definition.set_declared_by(queue.declared_by());
  definition.set_is_registry(queue.is_registry());
  if (queue.owner()) *definition.mutable_owner() = ToProto(*queue.owner());
  *definition.mutable_address() = ToProto(queue.ref);
  SetPolicies(queue.policies(), definition);
  if (!queue.hidden() && queue.origin() != queue.ref)
    *definition.mutable_origin() = ToProto(queue.origin());
  if (queue.move()) {
    *definition.mutable_move()->mutable_to() = ToProto(queue.move()->to);
    definition.mutable_move()->set_frozen(queue.move()->frozen);
    definition.mutable_move()->set_freezes(queue.move()->freezes);
  }
  return definition;
}

proto::VhostDefinition DefinitionOf(const Vhost& vhost) {
  proto::VhostDefinition definition;
  definition.set_name(vhost.name);
  definition.set_description(vhost.description);
  definition.mutable_tags()->Add(vhost.tags.begin(), vhost.tags.end());
  definition.set_default_queue_type(vhost.default_queue_type);
  definition.set_limits(vhost.limits.table);
  definition.set_serial(vhost.serial);
  definition.set_protected_from_deletion(vhost.protected_from_deletion);
  definition.set_tracing(vhost.tracing);
  return definition;
}

proto::UserDefinition DefinitionOf(const User& user) {
  proto::UserDefinition definition;
  definition.set_name(user.name);
  definition.set_password_hash(user.password.text);
  definition.set_hashing_algorithm(user.password.algorithm);
  definition.mutable_tags()->Add(user.tags.begin(), user.tags.end());
  definition.set_limits(user.limits.table);
  definition.set_serial(user.serial);
  if (!user.ended_sessions.sessions().empty()) {
    *definition.mutable_ended_sessions() = user.ended_sessions;
  }
  return definition;
}

StateRecord RecordOf(const proto::TopologyHeader& header) {
  return {std::string(kHeaderKey), header.SerializeAsString()};
}

StateRecord RecordOf(const proto::VhostDefinition& vhost) {
  return {KeyOf(kVhostKeyPrefix, {vhost.name()}), vhost.SerializeAsString()};
}

StateRecord RecordOf(const proto::UserDefinition& user) {
  return {KeyOf(kUserKeyPrefix, {user.name()}), user.SerializeAsString()};
}

StateRecord RecordOf(std::string_view user, std::string_view vhost, const Permission& permission) {
  proto::PermissionDefinition definition;
  definition.set_user(std::string(user));
  definition.set_vhost(std::string(vhost));
  definition.set_configure(permission.configure.text());
  definition.set_write(permission.write.text());
  definition.set_read(permission.read.text());
  return {KeyOf(kPermissionKeyPrefix, {user, vhost}), definition.SerializeAsString()};
}

StateRecord RecordOf(std::string_view user, std::string_view vhost, std::string_view exchange,
                     const TopicPermission& permission) {
  proto::TopicPermissionDefinition definition;
  definition.set_user(std::string(user));
  definition.set_vhost(std::string(vhost));
  definition.set_exchange(std::string(exchange));
  definition.set_write(permission.write);
  definition.set_read(permission.read);
  return {KeyOf(kTopicPermissionKeyPrefix, {user, vhost, exchange}),
          definition.SerializeAsString()};
}

StateRecord RecordOf(const Policy& policy) {
  proto::PolicyDefinition definition;
  definition.set_vhost(std::string(policy.vhost));
  definition.set_name(policy.name);
  definition.set_is_operator(policy.kind == PolicyKind::kOperator);
  definition.set_pattern(policy.pattern.text());
  definition.set_apply_to(policy.apply_to);
  definition.set_priority(policy.priority);
  definition.set_definition(policy.definition);
  definition.set_spares_other_types(policy.spares_other_types);

  std::string key = KeyOf(kPolicyKeyPrefix, {policy.vhost});
  key.push_back(definition.is_operator() ? 'o' : 'p');
  fields::PutShortString(key, policy.name);
  return {std::move(key), definition.SerializeAsString()};
}

StateRecord RecordOf(const proto::PolicyProgress& progress) {
  return {KeyOf(kPolicyProgressKeyPrefix, {progress.vhost()}), progress.SerializeAsString()};
}

StateRecord RecordOf(const GlobalParameter& parameter) {
  proto::GlobalParameter definition;
  definition.set_name(std::string(parameter.name));
  definition.set_value(std::string(parameter.value));
  return {KeyOf(kParameterKeyPrefix, {parameter.name}), definition.SerializeAsString()};
}

StateRecord RecordOf(const Queue& queue) {
  std::string key(kQueueKeyPrefix);
  PutFixed(key, queue.ref.shard.value());
  PutFixed(key, queue.ref.id.value());
  return {std::move(key), DefinitionOf(queue).SerializeAsString()};
}

StateRecord RecordOf(const Exchange& exchange) {
  proto::ExchangeDefinition definition;
  definition.set_vhost(std::string(exchange.vhost));
  definition.set_name(exchange.name);
  definition.set_type(exchange.type);
  definition.set_durable(exchange.durable);
  definition.set_auto_delete(exchange.auto_delete);
  definition.set_internal(exchange.internal);
  definition.set_arguments(exchange.arguments);
  if (exchange.delayed_queue) {
    *definition.mutable_delayed_queue() = ToProto(*exchange.delayed_queue);
  }
  SetPolicies(exchange.policies, definition);
  return {KeyOf(kExchangeKeyPrefix, {exchange.vhost, exchange.name}),
          definition.SerializeAsString()};
}

StateRecord RecordOf(const BindingNode& binding) {
  std::string key = KeyOf(kBindingKeyPrefix, {binding.source->vhost, binding.source->name});
  key.push_back(binding.to_exchange ? 'e' : 'q');
  fields::PutShortString(key, binding.destination);
  fields::PutShortString(key, binding.key);
  key.append(*binding.arguments);

  proto::BindingDefinition definition;
  definition.set_vhost(std::string(binding.source->vhost));
  definition.set_source(binding.source->name);
  definition.set_destination(std::string(binding.destination));
  definition.set_to_exchange(binding.to_exchange);
  definition.set_routing_key(binding.key);
  definition.set_keeps_types(!binding.declared_arguments->empty());
  definition.set_arguments(definition.keeps_types() ? *binding.declared_arguments
                                                    : *binding.arguments);
  return {std::move(key), definition.SerializeAsString()};
}

}  // namespace quorate::catalog
