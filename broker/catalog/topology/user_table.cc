#include "broker/catalog/topology/user_table.h"

#include <utility>

#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "broker/catalog/arguments/resource_limits.h"
#include "broker/catalog/topology/topology_records.h"

namespace quorate::catalog {
namespace {

absl::Status CompileInto(std::string_view right, std::string_view text, auth::Pattern& pattern) {
  absl::StatusOr<auth::Pattern> compiled = auth::Pattern::Compile(text);
  if (!compiled.ok()) {
    return absl::InvalidArgumentError(Text("'", right, "': ", compiled.status().message()));
  }
  pattern = *std::move(compiled);
  return absl::OkStatus();
}

absl::StatusOr<Permission> Compile(std::string_view configure, std::string_view write,
                                   std::string_view read) {
  Permission permission;
  absl::Status status = CompileInto("configure", configure, permission.configure);
  status.Update(CompileInto("write", write, permission.write));
  status.Update(CompileInto("read", read, permission.read));
  if (!status.ok()) return status;
  return permission;
}

void AppendRecordsOf(const User& user, std::vector<StateRecord>& records) {
  records.push_back(RecordOf(DefinitionOf(user)));
  for (const auto& [vhost, permission] : user.permissions) {
    records.push_back(RecordOf(user.name, vhost, permission));
  }
  for (const auto& [vhost, by_exchange] : user.topic_permissions) {
    for (const auto& [exchange, permission] : by_exchange) {
      records.push_back(RecordOf(user.name, vhost, exchange, permission));
    }
  }
}

}  // namespace

absl::StatusOr<Permission> Compile(const proto::PermissionDefinition& definition) {
  return Compile(definition.configure(), definition.write(), definition.read());
}

absl::StatusOr<TopicPermission> Compile(const proto::TopicPermissionDefinition& definition) {
  // Quoted, or the user "a.b" would have the keys of "axb" too.
  const auto expand = [&](const std::string& pattern) {
    return absl::StrReplaceAll(pattern, {{"{username}", auth::Pattern::Quote(definition.user())},
                                         {"{vhost}", auth::Pattern::Quote(definition.vhost())}});
  };
  absl::StatusOr<Permission> keys = Compile("", definition.write(), definition.read());
  if (keys.ok()) keys = Compile("", expand(definition.write()), expand(definition.read()));
  if (!keys.ok()) return keys.status();
  return TopicPermission{definition.write(), definition.read(), *std::move(keys)};
}

const User* UserTable::Find(std::string_view name) const {
  const auto found = users_.find(name);
  return found == users_.end() ? nullptr : &found->second;
}

void UserTable::Put(const proto::UserDefinition& definition) {
  const auto [entry, is_new] = users_.try_emplace(definition.name());
  User& user = entry->second;
  if (!is_new) tracker_.Remove(RecordOf(DefinitionOf(user)));
  user.name = definition.name();
  user.serial = definition.serial();
  user.password = {definition.hashing_algorithm(), definition.password_hash()};
  user.tags.assign(definition.tags().begin(), definition.tags().end());
  user.limits = ReadLimits(definition.limits());
  user.ended_sessions = definition.ended_sessions();
  tracker_.Add(RecordOf(DefinitionOf(user)));
}

void UserTable::Remove(const std::string& name) {
  std::vector<StateRecord> records;
  AppendRecordsOf(users_.extract(name).mapped(), records);
  for (const StateRecord& record : records) tracker_.Remove(record);
}

void UserTable::Put(const std::string& user, const std::string& vhost, Permission permission) {
  RemovePermission(user, vhost);
  tracker_.Add(RecordOf(user, vhost, permission));
  users_.at(user).permissions[vhost] = std::move(permission);
}

void UserTable::RemovePermission(const std::string& user, const std::string& vhost) {
  if (const auto removed = users_.at(user).permissions.extract(vhost)) {
    tracker_.Remove(RecordOf(user, vhost, removed.mapped()));
  }
}

void UserTable::Put(const std::string& user, const std::string& vhost, const std::string& exchange,
                    TopicPermission permission) {
  RemoveTopicPermission(user, vhost, exchange);
  tracker_.Add(RecordOf(user, vhost, exchange, permission));
  users_.at(user).topic_permissions[vhost][exchange] = std::move(permission);
}

void UserTable::RemoveTopicPermission(const std::string& user, const std::string& vhost,
                                      const std::string& exchange) {
  auto& by_vhost = users_.at(user).topic_permissions;
  if (const auto removed = by_vhost[vhost].extract(exchange)) {
    tracker_.Remove(RecordOf(user, vhost, exchange, removed.mapped()));
  }
  if (by_vhost[vhost].empty()) by_vhost.erase(vhost);
}

void UserTable::RemoveTopicPermissions(const std::string& user, const std::string& vhost) {
  const auto removed = users_.at(user).topic_permissions.extract(vhost);
  if (!removed) return;
  for (const auto& [exchange, permission] : removed.mapped()) {
    tracker_.Remove(RecordOf(user, vhost, exchange, permission));
  }
}

void UserTable::RemoveRightsIn(const std::string& vhost) {
  for (const auto& [name, user] : users_) {
    RemovePermission(name, vhost);
    RemoveTopicPermissions(name, vhost);
  }
}

void UserTable::AppendRecords(std::vector<StateRecord>& records) const {
  for (const auto& [name, user] : users_) AppendRecordsOf(user, records);
}

}  // namespace quorate::catalog
