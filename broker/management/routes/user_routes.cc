#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <utility>

#include "base/log.h"
#include "broker/auth/gatekeeper.h"
#include "broker/catalog/topology/precondition.h"
#include "broker/catalog/topology/user_table.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/row_list.h"

namespace quorate::management {
namespace {

using catalog::User;
using proto::TopologyCommand;

Outcome ShowCaller(Call& call) {
  return call.Show([&](JsonWriter& out) {
    out.Member("name", call.caller().name());
    out.Member("tags", call.caller().tags());
    out.Member("is_internal_user", call.topology().FindUser(call.caller().name()) != nullptr);
  });
}

template <bool kOnlyWithoutPermissions>
Outcome ListUsers(Call& call) {
  RowList rows(call);
  for (const User* user : call.topology().Users()) {
    if (kOnlyWithoutPermissions && !user->permissions.empty()) continue;
    rows.Add(user->name, user->password.text.size(), [&] {
      User shown{user->name, user->serial, user->password, user->tags, user->limits};
      return Row{user->name,
                 [shown = std::move(shown)](JsonWriter& out) { WriteUser(out, shown); }};
    });
  }
  return std::move(rows).Answer();
}

TopologyCommand UserDeletion(std::string name) {
  TopologyCommand command;
  command.set_delete_user(std::move(name));
  command.mutable_precondition()->set_keeps_administrator(true);
  return command;
}

Outcome ShowUser(Call& call) {
  const User* user = call.topology().FindUser(call["user"]);
  if (user == nullptr) return NoSuchObject();
  call.ShowRevision(UserDeletion(user->name));
  return call.Show([&](JsonWriter& out) { WriteUser(out, *user); });
}

// A user, and then what belongs to that user.
struct UserChange {
  TopologyCommand put;
  std::vector<TopologyCommand> rest;
};

void ApplyChange(Call& call, UserChange change) {
  call.Send(std::move(change.put), [held = call.shared_from_this(), rest = std::move(change.rest)](
                                       const catalog::AdminResult& result) mutable {
    held->FinishPut(std::move(rest), result);
  });
}

void HashAndApply(Call& call, std::string password, UserChange change) {
  Loop& loop = call.broker().gateway.loop();
  call.broker().gatekeeper.passwords().Hash(
      std::move(password), [&loop, held = call.shared_from_this(), change = std::move(change)](
                               const std::optional<auth::PasswordHash>& hash) mutable {
        if (!hash) return held->Answer(Unavailable(auth::Explain(auth::Verdict::kBusy)));
        change.put.mutable_put_user()->set_password_hash(hash->text);
        change.put.mutable_put_user()->set_hashing_algorithm(hash->algorithm);
        loop.Post([held, change = std::move(change)]() mutable {
          ApplyChange(*held, std::move(change));
        });
      });
}

// RabbitMQ grants a new user the member `permissions`, which is by virtual host.
void ReadFirstPermissions(Call& call, std::vector<TopologyCommand>& commands) {
  constexpr size_t kMaxVhosts = 256;
  const auto grants = call.body().Find("permissions").value_or(fields::FieldView()).AsTable();
  size_t count = 0;
  for (const auto& [vhost, patterns] : grants.value_or(fields::TableView())) {
    if (++count > kMaxVhosts) {
      return call.body().Refuse("permissions", Text("has more than ", kMaxVhosts, " entries"));
    }
    JsonObject object(patterns.AsTable().value_or(fields::TableView()));
    auto& grant = *commands.emplace_back().mutable_put_permission() = ReadPermission(object);
    grant.set_user(call["user"]);
    grant.set_vhost(std::string(vhost));
    const absl::Status valid =
        object.status().ok() ? catalog::Compile(grant).status() : object.status();
    if (!valid.ok()) call.body().Refuse("permissions", Text("is invalid: ", valid.message()));
    if (!call.topology().HasVhost(vhost)) call.body().Refuse(vhost, "is not a virtual host");
  }
}

Outcome PutUser(Call& call) {
  UserSettings settings = ReadUser(call.body());
  proto::UserDefinition& user = settings.definition;
  user.set_name(call["user"]);
  const User* current = call.topology().FindUser(user.name());

  TopologyCommand::SetLimit subject;
  subject.set_user(user.name());
  UserChange change{.rest = ReadLimits(call.body(), "limits", subject)};
  if (current == nullptr) ReadFirstPermissions(call, change.rest);
  if (current == nullptr && !settings.password && !user.has_password_hash() && !settings.has_tags)
    call.body().Refuse("tags", "is required for a new user who has no password");
  call.AddPrecondition(change.put);
  change.put.mutable_precondition()->set_keeps_administrator(true);
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  if (current != nullptr && !settings.has_tags) {
    user.mutable_tags()->Assign(current->tags.begin(), current->tags.end());
  }
  *change.put.mutable_put_user() = std::move(user);
  if (settings.password) {
    HashAndApply(call, *std::move(settings.password), std::move(change));
  } else {
    ApplyChange(call, std::move(change));
  }
  return kLater;
}

Outcome DeleteUser(Call& call) {
  return call.Apply(UserDeletion(call["user"]), Call::Change::kDelete);
}

Outcome DeleteUsers(Call& call) {
  call.body().Require({"users"});
  auto names = call.body().Words("users").value_or(std::vector<std::string>());
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  std::erase_if(names, [&](const auto& name) { return call.topology().FindUser(name) == nullptr; });
  if (names.empty()) return Done();
  const std::set<std::string_view> going(names.begin(), names.end());
  if (!call.request().from_local_socket &&
      std::ranges::none_of(call.topology().Users(), [&](const User* user) {
        return catalog::CanAdminister(*user) && !going.contains(user->name);
      })) {
    return BadRequest("no administrator with a password would be left; add another first");
  }
  const auto left = std::make_shared<size_t>(going.size());
  for (const std::string_view name : going) {
    call.Send(UserDeletion(std::string(name)),
              [left, held = call.shared_from_this()](const catalog::AdminResult& result) {
                if (result.error) held->Answer(Refused(result));
                if (--*left == 0) held->Answer(Done());
              });
  }
  return kLater;
}

// Adds the rows of one user, for the virtual host in the path or for all. Says if there were any.
using AddRows = bool (*)(RowList& rows, const User& user, const std::string* only_vhost);

bool AddPermissions(RowList& rows, const User& user, const std::string* only_vhost) {
  bool has_any = false;
  for (const auto& entry : user.permissions) {
    if (only_vhost != nullptr && *only_vhost != entry.first) continue;
    has_any = true;
    const catalog::Permission& granted = entry.second;
    const size_t bytes =
        granted.configure.text().size() + granted.write.text().size() + granted.read.text().size();
    rows.Add(user.name, bytes, [&] {
      return Row{user.name, [name = user.name, entry](JsonWriter& out) {
                   WritePermission(out, name, entry.first, entry.second);
                 }};
    });
  }
  return has_any;
}

bool AddTopicPermissions(RowList& rows, const User& user, const std::string* only_vhost) {
  bool has_any = false;
  for (const auto& within : user.topic_permissions) {
    if (only_vhost != nullptr && *only_vhost != within.first) continue;
    for (const auto& entry : within.second) {
      has_any = true;
      rows.Add(user.name, entry.second.write.size() + entry.second.read.size(), [&] {
        return Row{user.name, [name = user.name, vhost = within.first, entry](JsonWriter& out) {
                     WriteTopicPermission(out, name, vhost, entry.first, entry.second);
                   }};
      });
    }
  }
  return has_any;
}

template <AddRows kAdd>
Outcome ListGrants(Call& call) {
  const std::string* vhost = call.Find("vhost");
  RowList rows(call);
  if (const std::string* name = call.Find("user")) {
    const User* user = call.topology().FindUser(*name);
    if (user == nullptr || (!kAdd(rows, *user, vhost) && vhost != nullptr)) return NoSuchObject();
  } else {
    for (const User* user : call.topology().Users()) kAdd(rows, *user, vhost);
  }
  return std::move(rows).Answer();
}

TopologyCommand PermissionDeletion(const Call& call) {
  TopologyCommand command;
  command.mutable_delete_permission()->set_user(call["user"]);
  command.mutable_delete_permission()->set_vhost(call.vhost());
  return command;
}

TopologyCommand TopicPermissionDeletion(const Call& call) {
  TopologyCommand command;
  proto::TopicPermissionDefinition& permission = *command.mutable_delete_topic_permission();
  permission.set_user(call["user"]);
  permission.set_vhost(call.vhost());
  if (const std::string* exchange = call.Find("exchange")) {
    // Nothing checks the name in a grant, so one may be for "amq.default" itself.
    const User* user = call.topology().FindUser(call["user"]);
    const bool literal =
        user != nullptr && user->FindTopicPermission(call.vhost(), *exchange) != nullptr;
    permission.set_exchange(literal ? *exchange : ExchangeName(*exchange));
  }
  return command;
}

Outcome ShowTopicPermission(Call& call) {
  const TopologyCommand deletion = TopicPermissionDeletion(call);
  const std::string& exchange = deletion.delete_topic_permission().exchange();
  const User* user = call.topology().FindUser(call["user"]);
  const catalog::TopicPermission* permission =
      user != nullptr ? user->FindTopicPermission(call.vhost(), exchange) : nullptr;
  if (permission == nullptr) return NoSuchObject();
  call.ShowRevision(deletion);
  return call.Show([&](JsonWriter& out) {
    WriteTopicPermission(out, user->name, call.vhost(), exchange, *permission);
  });
}

Outcome ShowPermission(Call& call) {
  const User* user = call.topology().FindUser(call["user"]);
  const catalog::Permission* permission =
      user != nullptr ? user->FindPermission(call.vhost()) : nullptr;
  if (permission == nullptr) return NoSuchObject();
  call.ShowRevision(PermissionDeletion(call));
  return call.Show(
      [&](JsonWriter& out) { WritePermission(out, user->name, call.vhost(), *permission); });
}

// Unlike other routes, a grant answers 400 for a name that is unknown.
template <typename Grant>
void Address(Call& call, Grant& grant) {
  grant.set_user(call["user"]);
  grant.set_vhost(call["in"]);
  if (call.topology().FindUser(grant.user()) == nullptr)
    call.body().Refuse(grant.user(), "is not a user");
  if (!call.topology().HasVhost(grant.vhost()))
    call.body().Refuse(grant.vhost(), "is not a virtual host");
}

Outcome PutPermission(Call& call) {
  TopologyCommand command;
  Address(call, *command.mutable_put_permission() = ReadPermission(call.body()));
  return call.Apply(std::move(command), Call::Change::kPut);
}

Outcome PutTopicPermission(Call& call) {
  TopologyCommand command;
  Address(call, *command.mutable_put_topic_permission() = ReadTopicPermission(call.body()));
  return call.Apply(std::move(command), Call::Change::kPut);
}

Outcome DeletePermission(Call& call) {
  return call.Apply(PermissionDeletion(call), Call::Change::kDelete);
}

Outcome DeleteTopicPermission(Call& call) {
  return call.Apply(TopicPermissionDeletion(call), Call::Change::kDelete);
}

constexpr Role kAdmin = Role::kAdministrator;

constexpr auto kUserRoutes = std::to_array<Route>({
    {"GET", "whoami", Role::kManagement, ShowCaller},
    Paged({"GET", "users", kAdmin, ListUsers<false>}),
    InTurn({"GET", "users/without-permissions", kAdmin, ListUsers<true>}),
    {"POST", "users/bulk-delete", kAdmin, DeleteUsers},
    {"GET", "users/{user}", kAdmin, ShowUser},
    {"PUT", "users/{user}", kAdmin, PutUser},
    {"DELETE", "users/{user}", kAdmin, DeleteUser},
    InTurn({"GET", "permissions", kAdmin, ListGrants<AddPermissions>}),
    InTurn({"GET", "users/{user}/permissions", kAdmin, ListGrants<AddPermissions>}),
    InTurn({"GET", "vhosts/{vhost}/permissions", kAdmin, ListGrants<AddPermissions>}),
    {"GET", "permissions/{vhost}/{user}", kAdmin, ShowPermission},
    {"PUT", "permissions/{in}/{user}", kAdmin, PutPermission},
    {"DELETE", "permissions/{vhost}/{user}", kAdmin, DeletePermission},
    InTurn({"GET", "topic-permissions", kAdmin, ListGrants<AddTopicPermissions>}),
    InTurn({"GET", "users/{user}/topic-permissions", kAdmin, ListGrants<AddTopicPermissions>}),
    InTurn({"GET", "vhosts/{vhost}/topic-permissions", kAdmin, ListGrants<AddTopicPermissions>}),
    InTurn({"GET", "topic-permissions/{vhost}/{user}", kAdmin, ListGrants<AddTopicPermissions>}),
    {"PUT", "topic-permissions/{in}/{user}", kAdmin, PutTopicPermission},
    {"DELETE", "topic-permissions/{vhost}/{user}", kAdmin, DeleteTopicPermission},
    {"GET", "topic-permissions/{vhost}/{user}/{exchange}", kAdmin, ShowTopicPermission},
    {"DELETE", "topic-permissions/{vhost}/{user}/{exchange}", kAdmin, DeleteTopicPermission},
});

}  // namespace

std::span<const Route> UserRoutes() { return kUserRoutes; }

}  // namespace quorate::management
