#include "broker/catalog/topology_records.h"

#include <string>
#include <utility>

#include "base/coding.h"
#include "broker/amqp/strings.h"

namespace quorate::catalog {

StateRecord RecordOf(const Queue& queue) {
  std::string key(kQueueKeyPrefix);
  PutFixed(key, queue.ref.shard.value());
  PutFixed(key, queue.ref.id.value());

  proto::QueueDefinition definition;
  definition.set_vhost(std::string(queue.vhost));
  definition.set_name(queue.name);
  definition.set_durable(queue.durable);
  definition.set_auto_delete(queue.auto_delete);
  definition.set_arguments(queue.arguments);
  if (queue.owner) *definition.mutable_owner() = ToProto(*queue.owner);
  *definition.mutable_address() = ToProto(queue.ref);
  return {std::move(key), definition.SerializeAsString()};
}

StateRecord RecordOf(const Exchange& exchange) {
  std::string key(kExchangeKeyPrefix);
  amqp::PutShortString(key, exchange.vhost);
  amqp::PutShortString(key, exchange.name);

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
  return {std::move(key), definition.SerializeAsString()};
}

StateRecord RecordOf(const BindingNode& binding) {
  std::string key(kBindingKeyPrefix);
  amqp::PutShortString(key, binding.source->vhost);
  amqp::PutShortString(key, binding.source->name);
  key.push_back(binding.to_exchange ? 'e' : 'q');
  amqp::PutShortString(key, binding.destination);
  amqp::PutShortString(key, binding.key);
  key.append(binding.arguments);

  proto::BindingDefinition definition;
  definition.set_vhost(std::string(binding.source->vhost));
  definition.set_source(binding.source->name);
  definition.set_destination(std::string(binding.destination));
  definition.set_to_exchange(binding.to_exchange);
  definition.set_routing_key(binding.key);
  definition.set_arguments(binding.arguments);
  return {std::move(key), definition.SerializeAsString()};
}

}  // namespace quorate::catalog
