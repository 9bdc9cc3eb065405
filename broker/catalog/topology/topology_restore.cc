#include "broker/catalog/topology/topology_restore.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology.h"
#include "broker/catalog/topology/topology_commands.h"
#include "broker/catalog/topology/topology_records.h"

namespace quorate::catalog {
namespace {

bool Add(TopologyState& state, const proto::TopologyHeader& header) {
  state.SetHeader(header);
  return header.last_serial() != 0;
}

bool Add(TopologyState& state, const proto::VhostDefinition& definition) {
  if (!IsName(definition.name())) return false;
  state.PutVhost(definition);
  return true;
}

bool Add(TopologyState& state, const proto::UserDefinition& definition) {
  if (!IsName(definition.name())) return false;
  state.users().Put(definition);
  return true;
}

bool HasUserAndVhost(const TopologyState& state, const auto& definition) {
  return state.users().Find(definition.user()) != nullptr &&
         state.FindVhost(definition.vhost()) != nullptr;
}

bool Add(TopologyState& state, const proto::PermissionDefinition& definition) {
  absl::StatusOr<Permission> permission = Compile(definition);
  if (!permission.ok() || !HasUserAndVhost(state, definition)) return false;
  state.users().Put(definition.user(), definition.vhost(), *std::move(permission));
  return true;
}

bool Add(TopologyState& state, const proto::TopicPermissionDefinition& definition) {
  absl::StatusOr<TopicPermission> permission = Compile(definition);
  if (!permission.ok() || !HasUserAndVhost(state, definition)) return false;
  state.users().Put(definition.user(), definition.vhost(), definition.exchange(),
                    *std::move(permission));
  return true;
}

bool Add(TopologyState& state, const proto::GlobalParameter& parameter) {
  if (!IsName(parameter.name())) return false;
  state.SetParameter(parameter.name(), parameter.value());
  return true;
}

bool Add(TopologyState& state, const proto::PolicyProgress& progress) {
  const VhostNode* host = state.FindVhost(progress.vhost());
  if (host == nullptr || progress.revision() == 0) return false;
  for (const auto& standard : progress.standard_exchanges()) {
    if (host->FindExchange(standard.name()) == nullptr) return false;
  }
  state.AddPolicyProgress(progress);
  return true;
}

bool Add(TopologyState& state, const proto::PolicyDefinition& definition) {
  if (state.FindVhost(definition.vhost()) == nullptr || !IsName(definition.name()) ||
      !auth::Pattern::Compile(definition.pattern()).ok()) {
    return false;
  }
  state.AddPolicy(definition);
  return true;
}

bool Add(TopologyState& state, const proto::QueueDefinition& definition) {
  const VhostNode* host = state.FindVhost(definition.vhost());
  const bool has_place = host != nullptr ? host->FindQueue(definition.name()) == nullptr
                                         : definition.vhost().empty() && definition.name().empty();
  if (!has_place || !state.IsFreeAddress(definition.address())) return false;
  state.AddQueue(definition);
  return true;
}

bool Add(TopologyState& state, const proto::ExchangeDefinition& definition) {
  const VhostNode* host = state.FindVhost(definition.vhost());
  if (host == nullptr || host->FindExchange(definition.name()) != nullptr) return false;
  if (!ReadExchangeSettings(definition).router) return false;
  if (definition.has_delayed_queue() &&
      !state.doomed().contains(FromProto(definition.delayed_queue()))) {
    return false;
  }
  state.AddExchange(definition);
  return true;
}

bool Add(TopologyState& state, const proto::BindingDefinition& definition) {
  proto::TopologyCommand command;
  *command.mutable_bind() = definition;
  if (!Judge(state, command).changed()) return false;
  state.AddBinding(state.Resolve(definition));
  return true;
}

bool Add(TopologyState& state, const proto::ImportHistory& history) {
  state.imports().SetHistory(history);
  return history.revision() != 0;
}

bool Add(TopologyState& state, const proto::ImportedEntry& entry) {
  state.imports().Put(entry);
  return entry.digest() != 0;
}

bool Add(TopologyState& state, const proto::Act& act) {
  state.audit_trail().Put(act);
  return act.number() != 0;
}

bool Add(TopologyState& state, const proto::DirectorySessions& sessions) {
  state.directory_sessions().Put(sessions);
  return !sessions.ended().sessions().empty();
}

bool Add(TopologyState& state, const proto::LinkDefinition& link) {
  if (state.FindVhost(link.vhost()) == nullptr || !IsName(link.name()) ||
      !proto::LinkDefinition::Component_IsValid(link.component()))
    return false;
  state.ChangeLink(LinkKey::Of(link), [&](LinkTable& links) { links.Store(link); });
  return true;
}

template <typename Definition>
bool ParseAndAdd(TopologyState& state, const std::string& value) {
  Definition definition;
  return definition.ParseFromString(value) && Add(state, definition);
}

struct RecordKind {
  std::string_view prefix;
  bool (*restore)(TopologyState&, const std::string&);
};

// Each refers only to those before it.
constexpr auto kKinds = std::to_array<RecordKind>({
    {kHeaderKey, ParseAndAdd<proto::TopologyHeader>},
    {kVhostKeyPrefix, ParseAndAdd<proto::VhostDefinition>},
    {kUserKeyPrefix, ParseAndAdd<proto::UserDefinition>},
    {kPermissionKeyPrefix, ParseAndAdd<proto::PermissionDefinition>},
    {kTopicPermissionKeyPrefix, ParseAndAdd<proto::TopicPermissionDefinition>},
    {kParameterKeyPrefix, ParseAndAdd<proto::GlobalParameter>},
    {kPolicyProgressKeyPrefix, ParseAndAdd<proto::PolicyProgress>},
    {kPolicyKeyPrefix, ParseAndAdd<proto::PolicyDefinition>},
    {kQueueKeyPrefix, ParseAndAdd<proto::QueueDefinition>},
    {kExchangeKeyPrefix, ParseAndAdd<proto::ExchangeDefinition>},
    {kBindingKeyPrefix, ParseAndAdd<proto::BindingDefinition>},
    {kImportHistoryKey, ParseAndAdd<proto::ImportHistory>},
    {kImportedEntryKeyPrefix, ParseAndAdd<proto::ImportedEntry>},
    {kActKeyPrefix, ParseAndAdd<proto::Act>},
    {kDirectorySessionsKeyPrefix, ParseAndAdd<proto::DirectorySessions>},
    {kLinkKeyPrefix, ParseAndAdd<proto::LinkDefinition>},
});

absl::Status Damaged(const StateRecord& record) {
  return absl::DataLossError(
      Text("the topology record '", absl::CHexEscape(record.key), "' is damaged"));
}

}  // namespace

absl::Status Restore(TopologyState& state, std::span<const StateRecord> records) {
  for (const StateRecord& record : records) {
    const auto is_its = [&](const RecordKind& kind) { return record.key.starts_with(kind.prefix); };
    if (record.key.starts_with(Topology::kKeyPrefix) && std::ranges::none_of(kKinds, is_its)) {
      return Damaged(record);
    }
  }
  for (const auto& [prefix, restore] : kKinds) {
    for (const StateRecord& record : records) {
      if (!record.value || !record.key.starts_with(prefix)) continue;
      if (!restore(state, *record.value)) return Damaged(record);
    }
  }
  for (const StateRecord& record : records) {
    proto::QueueDefinition queue;
    if (record.value && record.key.starts_with(kQueueKeyPrefix) &&
        queue.ParseFromString(*record.value) && queue.has_move() && !state.AddMove(queue)) {
      return Damaged(record);
    }
  }
  return absl::OkStatus();
}

}  // namespace quorate::catalog
