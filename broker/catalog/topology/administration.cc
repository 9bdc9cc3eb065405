#include "broker/catalog/topology/administration.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/log.h"
#include "broker/auth/password.h"
#include "broker/catalog/access/ended_sessions.h"
#include "broker/catalog/arguments/resource_limits.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology_records.h"
#include "broker/fields/field_table.h"

namespace quorate::catalog {
namespace {

using Command = proto::TopologyCommand;
using Result = proto::TopologyResult;
using Tags = google::protobuf::RepeatedPtrField<std::string>;

constexpr const char* kDefaultUser = "guest";
// Of the password "guest". Every replica needs the same salt.
constexpr const char* kDefaultPasswordHash = "YGmdE6eQvZAMo85L0h+UFvBgCqLbUTfOBR011bXG4tXq/R6V";

// Every loop of every node has a copy of these.
constexpr size_t kMaxTextSize = 64 << 10;
constexpr int kMaxTags = 64;

Result Invalid(std::string_view reason) { return Refused(PreconditionFailed(reason)); }

Result NoUser(std::string_view name) {
  return Refused({Error::Kind::kNotFound, Text("no user '", name, "'")});
}

Result Updated(const StateRecord& before, const StateRecord& after) {
  return Accepted(before.value != after.value);
}

bool AreTags(const Tags& tags) {
  return tags.size() <= kMaxTags && std::ranges::all_of(tags, IsName);
}

Result BadTags() {
  return Invalid(Text("at most ", kMaxTags, " tags are allowed, each of 1 to ",
                      fields::kMaxShortString, " bytes"));
}

void NoteUsersChanged(TopologyState& state) {
  proto::TopologyHeader header = state.header();
  header.set_users_changed(true);
  state.SetHeader(header);
}

// Each Completed() adds to a command's definition what it leaves alone in `current`, which may be
// null.

proto::VhostDefinition Completed(proto::VhostDefinition definition, const Vhost* current) {
  if (definition.default_queue_type() != "quorum") definition.set_default_queue_type("classic");
  definition.set_limits(current != nullptr ? current->limits.table : "");
  definition.set_serial(current != nullptr ? current->serial : 0);
  definition.set_protected_from_deletion(current != nullptr && current->protected_from_deletion);
  definition.set_tracing(current != nullptr && current->tracing);
  return definition;
}

proto::UserDefinition Completed(proto::UserDefinition definition, const User* current) {
  if (!definition.has_password_hash()) {
    definition.set_password_hash(current != nullptr ? current->password.text : "");
    definition.set_hashing_algorithm(current != nullptr ? current->password.algorithm : "");
  }
  if (definition.hashing_algorithm().empty()) {
    definition.set_hashing_algorithm(std::string(auth::kRabbitMqSha256));
  }
  definition.clear_ended_sessions();
  if (current != nullptr && !current->ended_sessions.sessions().empty()) {
    *definition.mutable_ended_sessions() = current->ended_sessions;
  }
  definition.set_limits(current != nullptr ? current->limits.table : "");
  definition.set_serial(current != nullptr ? current->serial : 0);
  return definition;
}

Result JudgePut(const TopologyState& state, const proto::VhostDefinition& definition) {
  if (!IsName(definition.name())) return BadName("vhost");
  if (!AreTags(definition.tags())) return BadTags();
  if (definition.description().size() > kMaxTextSize) {
    return Invalid(Text("the description is longer than ", kMaxTextSize, " bytes"));
  }
  // Some versions of RabbitMQ export "undefined".
  const std::string& type = definition.default_queue_type();
  if (!type.empty() && type != "classic" && type != "quorum" && type != "undefined") {
    return Invalid(Text("unsupported default queue type '", type, "', expected classic or quorum"));
  }
  const Vhost* current = state.FindVhost(definition.name());
  if (current == nullptr) return Created();
  return Updated(RecordOf(DefinitionOf(*current)), RecordOf(Completed(definition, current)));
}

void Put(TopologyState& state, const proto::VhostDefinition& definition) {
  proto::VhostDefinition completed = Completed(definition, state.FindVhost(definition.name()));
  if (completed.serial() == 0) completed.set_serial(state.TakeSerial());
  state.PutVhost(completed);
}

Result JudgePut(const TopologyState& state, const Command::ProtectVhost& command) {
  const Vhost* host = state.FindVhost(command.vhost());
  if (host == nullptr) return Refused(NoVhost(command.vhost()));
  return Accepted(host->protected_from_deletion != command.from_deletion());
}

void Put(TopologyState& state, const Command::ProtectVhost& command) {
  proto::VhostDefinition definition = DefinitionOf(*state.FindVhost(command.vhost()));
  definition.set_protected_from_deletion(command.from_deletion());
  state.PutVhost(definition);
}

Result JudgePut(const TopologyState& state, const Command::TraceVhost& command) {
  const Vhost* host = state.FindVhost(command.vhost());
  if (host == nullptr) return Refused(NoVhost(command.vhost()));
  return Accepted(host->tracing != command.tracing());
}

void Put(TopologyState& state, const Command::TraceVhost& command) {
  proto::VhostDefinition definition = DefinitionOf(*state.FindVhost(command.vhost()));
  definition.set_tracing(command.tracing());
  state.PutVhost(definition);
}

Result JudgeActs(const Command::Acts& command) {
  const auto fits = [](const proto::Act& act) {
    return act.ByteSizeLong() <= AuditTrail::kLargestAct;
  };
  return std::ranges::all_of(command.acts(), fits) ? Accepted(!command.acts().empty())
                                                   : Invalid("an act is too large");
}

Result JudgeVhostDeletion(const Vhost* host) {
  if (host == nullptr || !host->protected_from_deletion) return Accepted(host != nullptr);
  return Invalid(Text("Refusing to delete virtual host '", host->name,
                      "' because it is protected from deletion"));
}

Result JudgePut(const TopologyState& state, const proto::UserDefinition& definition) {
  if (!IsName(definition.name())) return BadName("user");
  if (!AreTags(definition.tags())) return BadTags();
  const User* current = state.users().Find(definition.name());
  const proto::UserDefinition completed = Completed(definition, current);
  const absl::Status valid =
      auth::Validate({completed.hashing_algorithm(), completed.password_hash()});
  if (!valid.ok()) return Invalid(FromAbsl(valid.message()));
  if (current == nullptr) return Created();
  return Updated(RecordOf(DefinitionOf(*current)), RecordOf(completed));
}

void Put(TopologyState& state, const proto::UserDefinition& definition) {
  proto::UserDefinition completed = Completed(definition, state.users().Find(definition.name()));
  if (completed.serial() == 0) completed.set_serial(state.TakeSerial());
  state.users().Put(completed);
}

Result JudgePut(const TopologyState& state, const proto::PermissionDefinition& definition) {
  const User* user = state.users().Find(definition.user());
  if (user == nullptr) return NoUser(definition.user());
  const std::string& vhost = definition.vhost();
  if (state.FindVhost(vhost) == nullptr) return Refused(NoVhost(vhost));
  const absl::StatusOr<Permission> permission = Compile(definition);
  if (!permission.ok()) return Invalid(FromAbsl(permission.status().message()));
  const Permission* current = user->FindPermission(vhost);
  if (current == nullptr) return Created();
  return Updated(RecordOf(user->name, vhost, *current), RecordOf(user->name, vhost, *permission));
}

void Put(TopologyState& state, const proto::PermissionDefinition& definition) {
  state.users().Put(definition.user(), definition.vhost(), *Compile(definition));
}

Result JudgeDelete(const TopologyState& state, const proto::PermissionDefinition& definition) {
  const User* user = state.users().Find(definition.user());
  return Accepted(user != nullptr && user->FindPermission(definition.vhost()) != nullptr);
}

Result JudgePut(const TopologyState& state, const proto::TopicPermissionDefinition& definition) {
  const User* user = state.users().Find(definition.user());
  if (user == nullptr) return NoUser(definition.user());
  if (state.FindVhost(definition.vhost()) == nullptr) return Refused(NoVhost(definition.vhost()));
  if (definition.exchange().size() > fields::kMaxShortString) return BadName("exchange");
  if (const auto permission = Compile(definition); !permission.ok()) {
    return Invalid(FromAbsl(permission.status().message()));
  }
  const auto* current = user->FindTopicPermission(definition.vhost(), definition.exchange());
  if (current == nullptr) return Created();
  return Accepted(current->write != definition.write() || current->read != definition.read());
}

Result JudgeDelete(const TopologyState& state, const proto::TopicPermissionDefinition& definition) {
  const User* user = state.users().Find(definition.user());
  if (user == nullptr) return Accepted(false);
  if (!definition.has_exchange()) {
    return Accepted(user->topic_permissions.contains(definition.vhost()));
  }
  return Accepted(user->FindTopicPermission(definition.vhost(), definition.exchange()) != nullptr);
}

void Delete(TopologyState& state, const proto::TopicPermissionDefinition& definition) {
  if (definition.has_exchange()) {
    state.users().RemoveTopicPermission(definition.user(), definition.vhost(),
                                        definition.exchange());
  } else {
    state.users().RemoveTopicPermissions(definition.user(), definition.vhost());
  }
}

const Policy* FindPolicy(const TopologyState& state, const proto::PolicyDefinition& definition) {
  const VhostNode* host = state.FindVhost(definition.vhost());
  return host == nullptr ? nullptr : host->policies.Find(KindOf(definition), definition.name());
}

Result JudgePut(const TopologyState& state, const proto::PolicyDefinition& definition) {
  if (state.FindVhost(definition.vhost()) == nullptr) return Refused(NoVhost(definition.vhost()));
  if (!IsName(definition.name())) return BadName("policy");
  if (const Refusal refusal = CheckPolicy(definition)) return Refused(*refusal);
  const Policy* current = FindPolicy(state, definition);
  if (current == nullptr) return Created();
  return Updated(RecordOf(*current), RecordOf(PolicyOf(definition)));
}

Result JudgePut(const TopologyState& state, const Command::SetLimit& command) {
  const User* user = command.has_user() ? state.users().Find(command.user()) : nullptr;
  const Vhost* host = state.FindVhost(command.vhost());
  if (user == nullptr && host == nullptr) {
    return command.has_user() ? NoUser(command.user()) : Refused(NoVhost(command.vhost()));
  }
  if (const Refusal refusal = CheckLimitName(command)) return Refused(*refusal);
  const Limits& current = user != nullptr ? user->limits : host->limits;
  return Accepted(WithLimit(current, command).table != current.table);
}

template <typename Subject>
auto DefinitionWithLimit(const Subject& subject, const Command::SetLimit& command) {
  auto definition = DefinitionOf(subject);
  definition.set_limits(WithLimit(subject.limits, command).table);
  return definition;
}

void Put(TopologyState& state, const Command::SetLimit& command) {
  if (command.has_user()) {
    state.users().Put(DefinitionWithLimit(*state.users().Find(command.user()), command));
  } else {
    state.PutVhost(DefinitionWithLimit(*state.FindVhost(command.vhost()), command));
  }
}

Result JudgePut(const TopologyState& state, const proto::GlobalParameter& parameter) {
  if (!IsName(parameter.name())) return BadName("parameter");
  // Behind an empty name, a value is a table.
  if (parameter.value().size() > kMaxTextSize ||
      !fields::TableView('\0' + parameter.value()).Validate().ok()) {
    return Invalid(Text("the value is malformed or larger than ", kMaxTextSize, " bytes"));
  }
  const auto current = state.parameters().find(parameter.name());
  if (current == state.parameters().end()) return Created();
  return Accepted(current->second != parameter.value());
}

proto::VhostDefinition VhostOf(const Command::SetFirstAdministrator& command) {
  proto::VhostDefinition vhost;
  vhost.set_name(command.vhost().empty() ? std::string(kDefaultVhost) : command.vhost());
  return vhost;
}

Result JudgePut(const TopologyState& state, const Command::SetFirstAdministrator& command) {
  for (const Result& part : {JudgePut(state, command.user()), JudgePut(state, VhostOf(command))}) {
    if (part.code() != 0) return part;
  }
  return Accepted(!state.header().users_changed());
}

void AddAdministrator(TopologyState& state, proto::UserDefinition user, const std::string& vhost) {
  user.clear_tags();
  user.add_tags(std::string(kAdministratorTag));
  Put(state, user);
  proto::PermissionDefinition permission;
  permission.set_user(user.name());
  permission.set_vhost(vhost);
  permission.set_configure(".*");
  permission.set_write(".*");
  permission.set_read(".*");
  Put(state, permission);
}

void Put(TopologyState& state, const Command::SetFirstAdministrator& command) {
  state.users().Remove(kDefaultUser);
  const proto::VhostDefinition vhost = VhostOf(command);
  if (state.FindVhost(vhost.name()) == nullptr) Put(state, vhost);
  AddAdministrator(state, command.user(), vhost.name());
  NoteUsersChanged(state);
}

void SetSessionKey(TopologyState& state, const std::string& key) {
  proto::TopologyHeader header = state.header();
  header.set_session_key(key);
  state.SetHeader(header);
}

Result JudgePut(const TopologyState& state, const Command::EndSession& command) {
  const User* user = state.users().Find(command.user());
  return Accepted(user != nullptr && !HasEnded(user->ended_sessions, command.session()));
}

void Put(TopologyState& state, const Command::EndSession& command) {
  proto::UserDefinition user = DefinitionOf(*state.users().Find(command.user()));
  End(command.session(), *user.mutable_ended_sessions());
  state.users().Put(user);
}

Result JudgePut(const TopologyState& state, const Command::PutImportHistory& command) {
  if (command.history().revision() == state.imports().history().revision() + 1) {
    return Accepted(true);
  }
  return Invalid("another node was reading its definitions at the same time");
}

void Put(TopologyState& state, const Command::PutImportHistory& command) {
  state.imports().SetHistory(command.history());
  if (!command.replaces_guest() || state.header().users_changed()) return;
  state.users().Remove(kDefaultUser);
  NoteUsersChanged(state);
}

}  // namespace

void AddDefaults(TopologyState& state) {
  proto::VhostDefinition vhost;
  vhost.set_name(std::string(kDefaultVhost));
  vhost.set_description("Default virtual host");
  Put(state, vhost);
  proto::UserDefinition guest;
  guest.set_name(kDefaultUser);
  guest.set_password_hash(kDefaultPasswordHash);
  AddAdministrator(state, guest, vhost.name());
}

Result JudgeAdministration(const TopologyState& state, const Command& command) {
  switch (command.kind_case()) {
    case Command::kPutVhost:
      return JudgePut(state, command.put_vhost());
    case Command::kDeleteVhost:
      return JudgeVhostDeletion(state.FindVhost(command.delete_vhost()));
    case Command::kProtectVhost:
      return JudgePut(state, command.protect_vhost());
    case Command::kPutUser:
      return JudgePut(state, command.put_user());
    case Command::kDeleteUser:
      return Accepted(state.users().Find(command.delete_user()) != nullptr);
    case Command::kPutPermission:
      return JudgePut(state, command.put_permission());
    case Command::kDeletePermission:
      return JudgeDelete(state, command.delete_permission());
    case Command::kPutTopicPermission:
      return JudgePut(state, command.put_topic_permission());
    case Command::kDeleteTopicPermission:
      return JudgeDelete(state, command.delete_topic_permission());
    case Command::kPutPolicy:
      return JudgePut(state, command.put_policy());
    case Command::kDeletePolicy:
      return Accepted(FindPolicy(state, command.delete_policy()) != nullptr);
    case Command::kSetLimit:
      return JudgePut(state, command.set_limit());
    case Command::kPutGlobalParameter:
      return JudgePut(state, command.put_global_parameter());
    case Command::kDeleteGlobalParameter:
      return Accepted(state.parameters().contains(command.delete_global_parameter()));
    case Command::kSetFirstAdministrator:
      return JudgePut(state, command.set_first_administrator());
    case Command::kSetSessionKey:
      return Accepted(state.header().session_key().empty() && !command.set_session_key().empty());
    case Command::kEndSession:
      return JudgePut(state, command.end_session());
    case Command::kPutImportHistory:
      return JudgePut(state, command.put_import_history());
    case Command::kFinishImport:
      return Accepted(state.imports().IsUnderWay(command.finish_import()));
    case Command::kTraceVhost:
      return JudgePut(state, command.trace_vhost());
    case Command::kRecordActs:
      return JudgeActs(command.record_acts());
    case Command::kEndDirectorySession:
      return Accepted(!state.directory_sessions().HasEnded(command.end_directory_session()));
    case Command::kPutLink:
      if (state.FindVhost(command.put_link().vhost()) == nullptr)
        return Refused(NoVhost(command.put_link().vhost()));
      return state.links().Judge(command.put_link());
    case Command::kChangeLink:
      return state.links().Judge(command.change_link());
    default:
      return Refused({Error::Kind::kNotImplemented, "unknown topology command"});
  }
}

void ExecuteAdministration(TopologyState& state, const Command& command) {
  switch (command.kind_case()) {
    case Command::kPutVhost:
      Put(state, command.put_vhost());
      break;
    case Command::kDeleteVhost:
      state.RemoveVhost(command.delete_vhost());
      break;
    case Command::kPutUser:
      Put(state, command.put_user());
      NoteUsersChanged(state);
      break;
    case Command::kDeleteUser:
      state.users().Remove(command.delete_user());
      NoteUsersChanged(state);
      break;
    case Command::kPutPermission:
      Put(state, command.put_permission());
      break;
    case Command::kDeletePermission:
      state.users().RemovePermission(command.delete_permission().user(),
                                     command.delete_permission().vhost());
      break;
    case Command::kPutTopicPermission: {
      const proto::TopicPermissionDefinition& definition = command.put_topic_permission();
      state.users().Put(definition.user(), definition.vhost(), definition.exchange(),
                        *Compile(definition));
      break;
    }
    case Command::kDeleteTopicPermission:
      Delete(state, command.delete_topic_permission());
      break;
    case Command::kSetLimit:
      Put(state, command.set_limit());
      break;
    case Command::kPutGlobalParameter:
      state.SetParameter(command.put_global_parameter().name(),
                         command.put_global_parameter().value());
      break;
    case Command::kDeleteGlobalParameter:
      state.SetParameter(command.delete_global_parameter(), std::nullopt);
      break;
    case Command::kSetFirstAdministrator:
      Put(state, command.set_first_administrator());
      break;
    case Command::kSetSessionKey:
      SetSessionKey(state, command.set_session_key());
      break;
    case Command::kEndSession:
      Put(state, command.end_session());
      break;
    case Command::kProtectVhost:
      Put(state, command.protect_vhost());
      break;
    case Command::kPutImportHistory:
      Put(state, command.put_import_history());
      break;
    case Command::kFinishImport:
      state.imports().Finish();
      break;
    case Command::kTraceVhost:
      Put(state, command.trace_vhost());
      break;
    case Command::kRecordActs:
      for (const proto::Act& act : command.record_acts().acts()) state.audit_trail().Add(act);
      break;
    case Command::kEndDirectorySession:
      state.directory_sessions().End(command.end_directory_session());
      break;
    case Command::kPutLink:
      state.ChangeLink(LinkKey::Of(command.put_link()), [&](LinkTable& links) {
        links.Put(command.put_link(), state.TakeSerial());
      });
      break;
    case Command::kChangeLink:
      state.ChangeLink(LinkKey::Of(command.change_link()), [&](LinkTable& links) {
        links.Change(command.change_link(), state.TakeSerial());
      });
      break;
    default:
      break;
  }
}

}  // namespace quorate::catalog
