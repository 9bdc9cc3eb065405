#include "broker/catalog/topology/topology_commands.h"

#include <optional>
#include <string>
#include <string_view>

#include "base/log.h"
#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/catalog/arguments/queue_arguments.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/administration.h"
#include "broker/catalog/topology/precondition.h"
#include "broker/catalog/topology/topology.h"
#include "broker/catalog/topology/topology_records.h"
#include "broker/fields/strings.h"

namespace quorate::catalog {
namespace {

using Command = proto::TopologyCommand;
using Result = proto::TopologyResult;

Result WithQueue(Result result, std::optional<QueueRef> queue) {
  if (queue) *result.mutable_queue() = ToProto(*queue);
  return result;
}

Result BadAddress(const Resource& resource) {
  return Refused({Error::Kind::kInternal,
                  Text("the storage given for ", resource.ToText(), " is in use or not valid")});
}

Result JudgeDeclare(const TopologyState& state, const proto::QueueDefinition& definition) {
  const VhostNode* host = state.FindVhost(definition.vhost());
  if (host == nullptr) return Refused(NoVhost(definition.vhost()));
  const Resource resource = Resource::OfQueue(definition.vhost(), definition.name());
  if (definition.is_registry()) {
    if (host->registry != nullptr) return WithQueue(Accepted(false), host->registry->ref);
    return definition.name().empty() && state.IsFreeAddress(definition.address())
               ? WithQueue(Created(), FromProto(definition.address()))
               : BadAddress(resource);
  }
  if (!IsName(definition.name())) return BadName(resource.kind);
  if (const Queue* taken = host->FindQueue(definition.name()))
    return WithQueue(Accepted(false), taken->ref);
  if (const Refusal refusal = ReadQueueSettings(definition).refusal) return Refused(*refusal);
  if (const auto max = host->limits.max_queues; max && host->queues.size() >= *max) {
    return Refused(PreconditionFailed(Text("cannot declare queue \"", definition.name(),
                                           "\": queue limit in vhost \"", host->name, "\" (", *max,
                                           ") is reached")));
  }
  if (!state.IsFreeAddress(definition.address())) return BadAddress(resource);
  return WithQueue(Created(), FromProto(definition.address()));
}

Result JudgeDeclare(const TopologyState& state, const proto::ExchangeDefinition& definition) {
  const VhostNode* host = state.FindVhost(definition.vhost());
  if (host == nullptr) return Refused(NoVhost(definition.vhost()));
  if (definition.name().empty()) return Refused(DefaultExchangeRefused());
  if (const Refusal refusal = ReadExchangeSettings(definition).refusal) return Refused(*refusal);
  if (const Exchange* current = host->FindExchange(definition.name())) {
    const Refusal refusal = CheckEquivalent(definition, *current);
    return refusal ? Refused(*refusal) : WithQueue(Accepted(false), current->delayed_queue);
  }
  const Resource resource = Resource::OfExchange(definition.vhost(), definition.name());
  if (!IsName(definition.name())) return BadName(resource.kind);
  if (IsReserved(definition.name())) return Refused(ReservedName(resource));
  if (definition.type() != kDelayedExchangeType) {
    return definition.has_delayed_queue() ? BadAddress(resource) : Created();
  }
  if (!state.IsFreeAddress(definition.delayed_queue())) return BadAddress(resource);
  return WithQueue(Created(), FromProto(definition.delayed_queue()));
}

Result JudgeDelete(const TopologyState& state, const Command::DeleteExchange& command) {
  const VhostNode* host = state.FindVhost(command.vhost());
  if (host == nullptr) return Refused(NoVhost(command.vhost()));
  if (command.name().empty()) return Refused(DefaultExchangeRefused());
  const Resource resource = Resource::OfExchange(command.vhost(), command.name());
  if (IsReserved(command.name())) {
    return Refused({Error::Kind::kAccessRefused,
                    Text("deletion of system ", resource.ToText(), " not allowed")});
  }
  const ExchangeNode* exchange = host->FindExchange(command.name());
  if (exchange != nullptr && command.if_unused() && !exchange->outgoing.empty()) {
    return Refused(PreconditionFailed(Text(resource.ToText(), " in use")));
  }
  return Accepted(exchange != nullptr);
}

std::string WithExpiry(const Queue& queue, const Command::SetQueueExpiry& command) {
  const auto expires = fields::FieldValue::Integer(static_cast<int64_t>(command.expires_ms()));
  return fields::Table(fields::TableView(queue.arguments())).Set("x-expires", expires).bytes();
}

Result JudgeExpiry(const TopologyState& state, const Command::SetQueueExpiry& command) {
  const VhostNode* host = state.FindVhost(command.vhost());
  const Queue* queue = host != nullptr ? host->FindQueue(command.name()) : nullptr;
  if (queue == nullptr) return Accepted(false);
  proto::QueueDefinition changed = DefinitionOf(*queue);
  changed.set_arguments(WithExpiry(*queue, command));
  const Refusal refusal = ReadQueueSettings(changed).refusal;
  return refusal ? Refused(*refusal) : Accepted(changed.arguments() != queue->arguments());
}

bool UsesDefaultExchange(const proto::BindingDefinition& definition) {
  return definition.source().empty() ||
         (definition.to_exchange() && definition.destination().empty());
}

Result JudgeBind(const TopologyState& state, const proto::BindingDefinition& definition) {
  if (UsesDefaultExchange(definition)) return Refused(DefaultExchangeRefused());
  if (definition.routing_key().size() > fields::kMaxShortString ||
      !fields::TableView(definition.arguments()).Validate().ok()) {
    return Refused(PreconditionFailed("malformed binding key or arguments"));
  }
  const BindingNode binding = state.Resolve(definition);
  if (binding.source == nullptr) {
    return Refused(NotFound(Resource::OfExchange(definition.vhost(), definition.source())));
  }
  if (binding.target == nullptr) {
    const auto of_kind = definition.to_exchange() ? Resource::OfExchange : Resource::OfQueue;
    return Refused(NotFound(of_kind(definition.vhost(), definition.destination())));
  }
  if (const auto fault = binding.source->router->FindFault(binding)) {
    return Refused(PreconditionFailed(*fault));
  }
  return binding.source->outgoing.contains(binding) ? Accepted(false) : Created();
}

Result JudgeUnbind(const TopologyState& state, const proto::BindingDefinition& definition) {
  if (UsesDefaultExchange(definition)) return Refused(DefaultExchangeRefused());
  const BindingNode binding = state.Resolve(definition);
  return Accepted(binding.source != nullptr && binding.target != nullptr &&
                  binding.source->outgoing.contains(binding));
}

template <typename Definition>
Definition WithPolicies(Definition definition, const TopologyState& state, const Command& command,
                        uint32_t version) {
  const PolicySet& policies = HostOf(state, command)->policies;
  *definition.mutable_policies() =
      ToProto(version >= kSlicedVersion ? policies.Apply(command.chosen_policies())
                                        : policies.ApplyAtAnyCost(ChoiceFor(state, command)));
  return definition;
}

void OnPolicyChanged(TopologyState& state, const proto::PolicyDefinition& changed,
                     uint32_t version) {
  version >= kSlicedVersion ? state.NotePolicyChange(changed) : state.Reapply(changed);
}

void DeclareExchange(TopologyState& state, const proto::ExchangeDefinition& definition) {
  if (definition.has_delayed_queue()) {
    proto::QueueDefinition hidden;
    hidden.set_vhost(definition.vhost());
    hidden.set_durable(true);
    *hidden.mutable_address() = definition.delayed_queue();
    state.AddQueue(hidden);
  }
  state.AddExchange(definition);
}

Result JudgeKind(const TopologyState& state, const Command& command) {
  switch (command.kind_case()) {
    case Command::kDeclareQueue:
      return JudgeDeclare(state, command.declare_queue());
    case Command::kRemoveQueue: {
      // Only the source knows whether it has let go of the queue, so it ends the move first.
      const QueueNode* queue = state.FindQueue(FromProto(command.remove_queue()));
      return Accepted(queue != nullptr && state.FindMovingTo(queue->ref) == nullptr);
    }
    case Command::kMoveQueue:
      return Accepted(state.IsNextStep(command.move_queue()));
    case Command::kSetQueueExpiry:
      return JudgeExpiry(state, command.set_queue_expiry());
    case Command::kDeclareExchange:
      return JudgeDeclare(state, command.declare_exchange());
    case Command::kDeleteExchange:
      return JudgeDelete(state, command.delete_exchange());
    case Command::kBind:
      return JudgeBind(state, command.bind());
    case Command::kUnbind:
      return JudgeUnbind(state, command.unbind());
    default:
      return JudgeAdministration(state, command);
  }
}

void ExecuteKind(TopologyState& state, const Command& command, uint32_t version) {
  switch (command.kind_case()) {
    case Command::kDeclareQueue:
      state.AddQueue(command.declare_queue().is_registry()
                         ? command.declare_queue()
                         : WithPolicies(command.declare_queue(), state, command, version));
      break;
    case Command::kSetQueueExpiry: {
      const Command::SetQueueExpiry& change = command.set_queue_expiry();
      QueueNode& queue = *state.FindVhost(change.vhost())->FindQueue(change.name());
      state.SetArguments(queue, WithExpiry(queue, change));
      break;
    }
    case Command::kRemoveQueue:
      state.RemoveQueue(*state.FindQueue(FromProto(command.remove_queue())));
      break;
    case Command::kMoveQueue:
      state.TakeStep(command.move_queue());
      break;
    case Command::kDeclareExchange:
      DeclareExchange(state, WithPolicies(command.declare_exchange(), state, command, version));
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
      state.RemoveBinding(**binding.source->outgoing.find(binding));
      break;
    }
    case Command::kPutPolicy:
      state.PutPolicy(command.put_policy());
      OnPolicyChanged(state, command.put_policy(), version);
      break;
    case Command::kDeletePolicy:
      state.RemovePolicy(command.delete_policy());
      OnPolicyChanged(state, command.delete_policy(), version);
      break;
    default:
      ExecuteAdministration(state, command);
  }
}

}  // namespace

Result Judge(const TopologyState& state, const Command& command) {
  if (const std::optional<Result> refusal = CheckPrecondition(state, command)) return *refusal;
  if (!command.has_file_entries()) return JudgeKind(state, command);
  if (!state.imports().Awaits(command.file_entries())) return Accepted(false);
  if (command.kind_case() == Command::KIND_NOT_SET) return Accepted(true);
  Result result = JudgeKind(state, command);
  result.set_changed(result.code() == 0);
  return result;
}

void Execute(TopologyState& state, const Command& command, uint32_t version) {
  if (!command.has_file_entries() || JudgeKind(state, command).changed()) {
    ExecuteKind(state, command, version);
  }
  for (const proto::ImportedEntry& entry : command.file_entries().entries()) {
    state.imports().Put(entry);
  }
}

const VhostNode* HostOf(const TopologyState& state, const Command& command) {
  switch (command.kind_case()) {
    case Command::kDeclareQueue:
      return state.FindVhost(command.declare_queue().vhost());
    case Command::kDeclareExchange:
      return state.FindVhost(command.declare_exchange().vhost());
    case Command::kBind:
      return state.FindVhost(command.bind().vhost());
    case Command::kPutLink:
      return state.FindVhost(command.put_link().vhost());
    case Command::kPutPolicy:
      return state.FindVhost(command.put_policy().vhost());
    case Command::kDeletePolicy:
      return state.FindVhost(command.delete_policy().vhost());
    default:
      return nullptr;
  }
}

PolicyChoice ChoiceFor(const TopologyState& state, const Command& declaration) {
  const VhostNode* host = HostOf(state, declaration);
  if (host == nullptr) return {};
  if (declaration.has_declare_exchange()) {
    return host->policies.Choose({.name = declaration.declare_exchange().name()});
  }
  const proto::QueueDefinition& queue = declaration.declare_queue();
  return host->policies.Choose(PolicyTarget::OfQueue(queue.name(), ReadQueueSettings(queue).type));
}

}  // namespace quorate::catalog
