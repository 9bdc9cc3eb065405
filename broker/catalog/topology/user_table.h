#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/state_record.h"
#include "broker/catalog/access/user.h"
#include "broker/catalog/model/change_tracker.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// The error says which pattern is wrong.
absl::StatusOr<Permission> Compile(const proto::PermissionDefinition& definition);
absl::StatusOr<TopicPermission> Compile(const proto::TopicPermissionDefinition& definition);

// The users and their rights, in step with their records. Whether a change is allowed, and whether
// its user exists, is for the caller to check.
class UserTable {
 public:
  explicit UserTable(ChangeTracker& tracker) : tracker_(tracker) {}

  const User* Find(std::string_view name) const;
  const User::ByName<User>& all() const { return users_; }

  // Takes all of the definition, and keeps the user's rights.
  void Put(const proto::UserDefinition& definition);
  void Remove(const std::string& name);

  void Put(const std::string& user, const std::string& vhost, Permission permission);
  void RemovePermission(const std::string& user, const std::string& vhost);

  void Put(const std::string& user, const std::string& vhost, const std::string& exchange,
           TopicPermission permission);
  void RemoveTopicPermission(const std::string& user, const std::string& vhost,
                             const std::string& exchange);
  void RemoveTopicPermissions(const std::string& user, const std::string& vhost);

  // Everyone's, of both kinds.
  void RemoveRightsIn(const std::string& vhost);

  void AppendRecords(std::vector<StateRecord>& records) const;

 private:
  ChangeTracker& tracker_;
  User::ByName<User> users_;
};

}  // namespace quorate::catalog
