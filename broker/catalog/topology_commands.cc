#include "broker/catalog/topology_commands.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/amqp/strings.h"
#include "broker/catalog/exchange_arguments.h"
#include "broker/catalog/queue_arguments.h"
#include "broker/catalog/refusal.h"
#include "broker/catalog/topology.h"
#include "broker/catalog/topology_records.h"

namespace quorate::catalog {
namespace {

using Command = proto::TopologyCommand;
using Result = proto::TopologyResult;

Result Refused(const amqp::Error& error) {
  Result result;
  result.set_code(static_cast<uint32_t>(error.code));
  result.set_text(error.text);
  return result;
}

Result Accepted(bool changed, std::optional<QueueRef> queue = std::nullopt) {
  Result result;
  result.set_changed(changed);
  if (queue) *result.mutable_queue() = ToProto(*queue);
  return result;
}

Result NoVhost(std::string_view name) {
  return Refused({amqp::ReplyCode::kNotFound, Text("no vhost '", name, "'")});
}

bool IsName(std::string_view name) { return !name.empty() && name.size() <= amqp::kMaxShortString; }

Result BadName(const Resource& resource) {
  return Refused(PreconditionFailed(
      Text(resource.kind, " names must have 1 to ", amqp::kMaxShortString, " bytes")));
}

bool IsFreeAddress(const TopologyState& state, const proto::QueueAddress& address) {
  const QueueRef ref = FromProto(address);
  return ref.shard && ref.id && state.FindQueue(ref) == nullptr;
}

Result BadAddress(const Resource& resource) {
  return Refused({amqp::ReplyCode::kInternalError,
                  Text("the storage given for ", resource.ToText(), " is in use or not valid")});
}

Result JudgeDeclare(const TopologyState& state, const proto::QueueDefinition& definition) {
  const Vhost* host = state.FindVhost(definition.vhost());
  if (host == nullptr) return NoVhost(definition.vhost());
  const Resource resource = Resource::OfQueue(definition.vhost(), definition.name());
  if (!IsName(definition.name())) return BadName(resource);
  if (const Queue* taken = host->FindQueue(definition.name())) return Accepted(false, taken->ref);
  if (const Refusal refusal = ReadQueueSettings(definition).refusal) return Refused(*refusal);
  if (!IsFreeAddress(state, definition.address())) return BadAddress(resource);
  return Accepted(true, FromProto(definition.address()));
}

Result JudgeDeclare(const TopologyState& state, const proto::ExchangeDefinition& definition) {
  const Vhost* host = state.FindVhost(definition.vhost());
  if (host == nullptr) return NoVhost(definition.vhost());
  if (definition.name().empty()) return Refused(DefaultExchangeRefused());
  if (const Refusal refusal = ReadExchangeSettings(definition).refusal) return Refused(*refusal);
  if (const Exchange* current = host->FindExchange(definition.name())) {
    const Refusal refusal = CheckEquivalent(definition, *current);
    return refusal ? Refused(*refusal) : Accepted(false, current->delayed_queue);
  }
  const Resource resource = Resource::OfExchange(definition.vhost(), definition.name());
  if (!IsName(definition.name())) return BadName(resource);
  if (IsReserved(definition.name())) return Refused(ReservedName(resource));
  if (definition.type() != kDelayedExchangeType) {
    return definition.has_delayed_queue() ? BadAddress(resource) : Accepted(true);
  }
  if (!IsFreeAddress(state, definition.delayed_queue())) return BadAddress(resource);
  return Accepted(true, FromProto(definition.delayed_queue()));
}

Result JudgeDelete(const TopologyState& state, const Command::DeleteExchange& command) {
  const Vhost* host = state.FindVhost(command.vhost());
  if (host == nullptr) return NoVhost(command.vhost());
  if (command.name().empty()) return Refused(DefaultExchangeRefused());
  const Resource resource = Resource::OfExchange(command.vhost(), command.name());
  if (IsReserved(command.name())) {
    return Refused({amqp::ReplyCode::kAccessRefused,
                    Text("deletion of system ", resource.ToText(), " not allowed")});
  }
  const ExchangeNode* exchange = host->FindExchange(command.name());
  if (exchange != nullptr && command.if_unused() && !exchange->outgoing.empty()) {
    return Refused(PreconditionFailed(Text(resource.ToText(), " in use")));
  }
  return Accepted(exchange != nullptr);
}

bool UsesDefaultExchange(const proto::BindingDefinition& definition) {
  return definition.source().empty() ||
         (definition.to_exchange() && definition.destination().empty());
}

bool HasDestination(const BindingNode& binding) {
  return binding.queue != nullptr || binding.exchange != nullptr;
}

Result JudgeBind(const TopologyState& state, const proto::BindingDefinition& definition) {
  if (UsesDefaultExchange(definition)) return Refused(DefaultExchangeRefused());
  if (definition.routing_key().size() > amqp::kMaxShortString ||
      !amqp::TableView(definition.arguments()).Validate().ok()) {
    return Refused(PreconditionFailed("malformed binding key or arguments"));
  }
  const BindingNode binding = state.Resolve(definition);
  if (binding.source == nullptr) {
    return Refused(NotFound(Resource::OfExchange(definition.vhost(), definition.source())));
  }
  if (!HasDestination(binding)) {
    const auto of_kind = definition.to_exchange() ? Resource::OfExchange : Resource::OfQueue;
    return Refused(NotFound(of_kind(definition.vhost(), definition.destination())));
  }
  if (const auto fault = binding.source->router->FindFault(binding)) {
    return Refused(PreconditionFailed(*fault));
  }
  return Accepted(!binding.source->outgoing.contains(binding));
}

Result JudgeUnbind(const TopologyState& state, const proto::BindingDefinition& definition) {
  if (UsesDefaultExchange(definition)) return Refused(DefaultExchangeRefused());
  const BindingNode binding = state.Resolve(definition);
  return Accepted(binding.source != nullptr && HasDestination(binding) &&
                  binding.source->outgoing.contains(binding));
}

void AddExchangeWithQueue(TopologyState& state, const proto::ExchangeDefinition& definition) {
  if (definition.has_delayed_queue()) {
    proto::QueueDefinition hidden;
    hidden.set_vhost(definition.vhost());
    hidden.set_durable(true);
    *hidden.mutable_address() = definition.delayed_queue();
    state.AddQueue(hidden);
  }
  state.AddExchange(definition);
}

// Restoring checks that the graph holds together, but not the arguments: what an earlier version
// accepted must still load.

bool RestoreQueue(TopologyState& state, const std::string& value) {
  proto::QueueDefinition definition;
  if (!definition.ParseFromString(value)) return false;
  const Vhost* host = state.FindVhost(definition.vhost());
  if (host == nullptr || host->FindQueue(definition.name()) != nullptr) return false;
  if (!IsFreeAddress(state, definition.address())) return false;
  state.AddQueue(definition);
  return true;
}

bool RestoreExchange(TopologyState& state, const std::string& value) {
  proto::ExchangeDefinition definition;
  if (!definition.ParseFromString(value)) return false;
  const Vhost* host = state.FindVhost(definition.vhost());
  if (host == nullptr || host->FindExchange(definition.name()) != nullptr) return false;
  if (!ReadExchangeSettings(definition).router) return false;
  if (definition.has_delayed_queue() &&
      !state.doomed().contains(FromProto(definition.delayed_queue()))) {
    return false;
  }
  state.AddExchange(definition);
  return true;
}

bool RestoreBinding(TopologyState& state, const std::string& value) {
  proto::BindingDefinition definition;
  if (!definition.ParseFromString(value) || !JudgeBind(state, definition).changed()) return false;
  state.AddBinding(state.Resolve(definition));
  return true;
}

absl::Status Damaged(const StateRecord& record) {
  return absl::DataLossError(
      Text("the topology record '", absl::CHexEscape(record.key), "' is damaged"));
}

}  // namespace

Result Judge(const TopologyState& state, const Command& command) {
  switch (command.kind_case()) {
    case Command::kDeclareQueue:
      return JudgeDeclare(state, command.declare_queue());
    case Command::kRemoveQueue:
      return Accepted(state.FindQueue(FromProto(command.remove_queue())) != nullptr);
    case Command::kDeclareExchange:
      return JudgeDeclare(state, command.declare_exchange());
    case Command::kDeleteExchange:
      return JudgeDelete(state, command.delete_exchange());
    case Command::kBind:
      return JudgeBind(state, command.bind());
    case Command::kUnbind:
      return JudgeUnbind(state, command.unbind());
    case Command::KIND_NOT_SET:
      break;
  }
  return Refused({amqp::ReplyCode::kNotImplemented, "unknown topology command"});
}

void Execute(TopologyState& state, const Command& command) {
  switch (command.kind_case()) {
    case Command::kDeclareQueue:
      state.AddQueue(command.declare_queue());
      break;
    case Command::kRemoveQueue:
      state.RemoveQueue(*state.FindQueue(FromProto(command.remove_queue())));
      break;
    case Command::kDeclareExchange:
      AddExchangeWithQueue(state, command.declare_exchange());
      break;
    case Command::kDeleteExchange: {
      const Command::DeleteExchange& target = command.delete_exchange();
      state.RemoveExchange(*state.FindVhost(target.vhost())->FindExchange(target.name()));
      break;
    }
    case Command::kBind:
      state.AddBinding(state.Resolve(command.bind()));
      break;
    case Command::kUnbind: {
      const BindingNode binding = state.Resolve(command.unbind());
      state.RemoveBinding(*binding.source->outgoing.find(binding));
      break;
    }
    case Command::KIND_NOT_SET:
      break;
  }
}

absl::Status Restore(TopologyState& state, std::span<const StateRecord> records) {
  // Each kind refers only to those before it.
  const auto kinds = {std::pair(kQueueKeyPrefix, &RestoreQueue),
                      std::pair(kExchangeKeyPrefix, &RestoreExchange),
                      std::pair(kBindingKeyPrefix, &RestoreBinding)};
  for (const StateRecord& record : records) {
    const auto is_its_kind = [&](const auto& kind) { return record.key.starts_with(kind.first); };
    if (record.key.starts_with(Topology::kKeyPrefix) && std::ranges::none_of(kinds, is_its_kind)) {
      return Damaged(record);
    }
  }
  for (const auto& [prefix, restore] : kinds) {
    for (const StateRecord& record : records) {
      if (!record.value || !record.key.starts_with(prefix)) continue;
      if (!restore(state, *record.value)) return Damaged(record);
    }
  }
  return absl::OkStatus();
}

}  // namespace quorate::catalog
