#include "broker/catalog/topology/precondition.h"

#include <xxhash.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "base/log.h"
#include "base/state_record.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology_records.h"

namespace quorate::catalog {
namespace {

uint64_t DigestOf(const StateRecord& record) {
  const std::string value = record.value.value_or("");
  return XXH3_64bits(value.data(), value.size()) | 1U;
}

uint64_t VhostRevision(const TopologyState& state, std::string_view name) {
  const Vhost* vhost = state.FindVhost(name);
  return vhost == nullptr ? 0 : DigestOf(RecordOf(DefinitionOf(*vhost)));
}

uint64_t UserRevision(const TopologyState& state, std::string_view name) {
  const User* user = state.users().Find(name);
  if (user == nullptr) return 0;
  proto::UserDefinition definition = DefinitionOf(*user);
  definition.clear_ended_sessions();
  return DigestOf(RecordOf(definition));
}

uint64_t GrantRevision(const TopologyState& state, const proto::PermissionDefinition& names) {
  const User* user = state.users().Find(names.user());
  const Permission* found = user == nullptr ? nullptr : user->FindPermission(names.vhost());
  return found == nullptr ? 0 : DigestOf(RecordOf(names.user(), names.vhost(), *found));
}

uint64_t GrantRevision(const TopologyState& state, const proto::TopicPermissionDefinition& names) {
  const User* user = state.users().Find(names.user());
  const TopicPermission* found =
      user == nullptr ? nullptr : user->FindTopicPermission(names.vhost(), names.exchange());
  if (found == nullptr) return 0;
  return DigestOf(RecordOf(names.user(), names.vhost(), names.exchange(), *found));
}

uint64_t PolicyRevision(const TopologyState& state, const proto::PolicyDefinition& names) {
  const VhostNode* host = state.FindVhost(names.vhost());
  const Policy* policy =
      host == nullptr ? nullptr : host->policies.Find(KindOf(names), names.name());
  return policy == nullptr ? 0 : DigestOf(RecordOf(*policy));
}

// The user who can administer now, and could not after the command. Null if there is none.
const User* FindDeposed(const TopologyState& state, const proto::TopologyCommand& command) {
  const proto::UserDefinition& put = command.put_user();
  const User* user =
      state.users().Find(command.has_put_user() ? put.name() : command.delete_user());
  if (user == nullptr || !CanAdminister(*user)) return nullptr;
  const bool stays = std::ranges::find(put.tags(), kAdministratorTag) != put.tags().end() &&
                     (!put.has_password_hash() || !put.password_hash().empty());
  return stays ? nullptr : user;
}

}  // namespace

bool CanAdminister(const User& user) {
  return user.HasTag(kAdministratorTag) && !user.password.text.empty();
}

uint64_t RevisionOf(const TopologyState& state, const proto::TopologyCommand& command) {
  switch (command.kind_case()) {
    case proto::TopologyCommand::kPutVhost:
      return VhostRevision(state, command.put_vhost().name());
    case proto::TopologyCommand::kDeleteVhost:
      return VhostRevision(state, command.delete_vhost());
    case proto::TopologyCommand::kPutUser:
      return UserRevision(state, command.put_user().name());
    case proto::TopologyCommand::kDeleteUser:
      return UserRevision(state, command.delete_user());
    case proto::TopologyCommand::kPutPermission:
      return GrantRevision(state, command.put_permission());
    case proto::TopologyCommand::kDeletePermission:
      return GrantRevision(state, command.delete_permission());
    case proto::TopologyCommand::kPutTopicPermission:
      return GrantRevision(state, command.put_topic_permission());
    case proto::TopologyCommand::kDeleteTopicPermission:
      return GrantRevision(state, command.delete_topic_permission());
    case proto::TopologyCommand::kPutPolicy:
      return PolicyRevision(state, command.put_policy());
    case proto::TopologyCommand::kDeletePolicy:
      return PolicyRevision(state, command.delete_policy());
    default:
      return 0;
  }
}

std::optional<proto::TopologyResult> CheckPrecondition(const TopologyState& state,
                                                       const proto::TopologyCommand& command) {
  const proto::TopologyCommand::Precondition& precondition = command.precondition();
  if (precondition.has_revision()) {
    if (const uint64_t revision = RevisionOf(state, command); revision != precondition.revision()) {
      const std::string_view changed =
          revision == 0 ? "it has been deleted meanwhile" : "it has been changed meanwhile";
      proto::TopologyResult refusal =
          Refused(PreconditionFailed(precondition.revision() == 0 ? "it exists already" : changed));
      refusal.set_outdated(true);
      return refusal;
    }
  }
  const User* deposed = precondition.keeps_administrator() ? FindDeposed(state, command) : nullptr;
  const auto is_other_administrator = [deposed](const auto& entry) {
    return &entry.second != deposed && CanAdminister(entry.second);
  };
  if (deposed == nullptr || std::ranges::any_of(state.users().all(), is_other_administrator)) {
    return std::nullopt;
  }
  return Refused(PreconditionFailed(
      Text("'", deposed->name, "' is the last administrator with a password, and nobody could ",
           "manage the cluster afterwards; add another administrator first")));
}

}  // namespace quorate::catalog
