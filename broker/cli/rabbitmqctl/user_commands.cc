#include <array>
#include <iostream>

#include "absl/strings/str_join.h"
#include "broker/auth/password.h"
#include "broker/cli/rabbitmqctl/limits.h"
#include "broker/cli/rabbitmqctl/rows.h"
#include "broker/management/json/cluster_report.h"

namespace quorate::cli::rabbitmqctl {
namespace {

bool HasUser(Request& request, const std::string& name) {
  return request.Try("GET", Path("users", {name})).has_value();
}

// RabbitMQ words this in three ways, and scripts know each.
void NeedUser(Request& request, const std::string& name) {
  if (!HasUser(request, name)) Fail(kNoUser, "User ", Quoted(name), " does not exist");
}

void NeedUserAsTerm(Request& request, const std::string& name) {
  if (!HasUser(request, name)) Fail(kUnavailable, "{:no_such_user, ", Quoted(name), "}");
}

void NeedUserAndVhost(Request& request) {
  if (!HasUser(request, request.words[0]))
    Fail(kNoUser, "User ", request.words[0], " does not exist");
  if (!request.Try("GET", Path("vhost-limits", {request.vhost()})))
    Fail(kUnavailable, "Virtual host ", request.vhost(), " does not exist");
}

// The word at that position, or else a line of standard input.
std::string PasswordOf(const Request& request, size_t position) {
  if (request.words.size() > position) return request.words[position];
  request.Announce("Password: ");
  std::string line;
  if (!std::getline(std::cin, line))
    throw Failure(kBadData, "Error:\nPassword is not provided via argument or stdin");
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

void AddUser(Request& request) {
  const std::string& name = request.words[0];
  request.Announce("Adding user ", Quoted(name), " ...");
  const Json user = {
      {request.Has("pre-hashed-password") ? "password_hash" : "password", PasswordOf(request, 1)},
      {"tags", ""}};
  if (HasUser(request, name)) Fail(kFailed, "User ", Quoted(name), " already exists");
  request.Ask("PUT", Path("users", {name}) + "?if-revision=none", user);
  request.Announce(
      "Done. Don't forget to grant the user permissions to some virtual hosts! See 'rabbitmqctl "
      "help set_permissions' to learn more.");
}

void AuthenticateUser(Request& request) {
  const std::string& name = request.words[0];
  request.Announce("Authenticating user ", Quoted(name), " ...");
  const auto response =
      request.api().As(name, PasswordOf(request, 1)).Exchange("GET", Path("whoami"));
  if (!response.ok()) Fail(kUnavailable, response.status().message());
  const std::string reason = management::ReasonOf(response->body);
  // A user without a tag may log in, though not to the HTTP API.
  if (response->status == 200 || reason == "Not management user")
    return request.Conclude("Success");
  if (response->status != 401) Fail(kUnavailable, reason);
  Fail(kBadData, "Error: failed to authenticate user ", Quoted(name), "\nuser '", name,
       "' - invalid credentials");
}

void ChangePassword(Request& request) {
  request.Announce("Changing password for user ", Quoted(request.words[0]), " ...");
  const std::string password = PasswordOf(request, 1);
  NeedUser(request, request.words[0]);
  request.Ask("PUT", Path("users", {request.words[0]}), {{"password", password}});
}

void ClearPassword(Request& request) {
  request.Announce("Clearing password for user ", Quoted(request.words[0]), " ...");
  NeedUserAsTerm(request, request.words[0]);
  request.Ask("PUT", Path("users", {request.words[0]}), {{"password_hash", ""}});
}

void PrintHash(Request& request) {
  const std::string password = PasswordOf(request, 0);
  if (!request.words.empty()) request.Announce("Will hash password ", password);
  Request::Write(auth::HashPassword(password, auth::Hashing::kSha256).text);
}

void SetUserTags(Request& request) {
  const std::vector<std::string> tags(request.words.begin() + 1, request.words.end());
  request.Announce("Setting tags for user ", Quoted(request.words[0]), " to [",
                   absl::StrJoin(tags, ", "), "] ...");
  NeedUser(request, request.words[0]);
  request.Ask("PUT", Path("users", {request.words[0]}), {{"tags", tags}});
}

void DeleteUser(Request& request) {
  request.Announce("Deleting user ", Quoted(request.words[0]), " ...");
  request.Try("DELETE", Path("users", {request.words[0]}));
}

void ListUsers(Request& request) {
  request.Announce("Listing users ...");
  Json users = request.Get(Path("users"));
  for (Json& user : users) user["user"] = user.at("name");
  PrintRows(request, users, {"user", "tags"});
}

void Grant(Request& request, const std::string& vhost) {
  const std::vector<std::string>& words = request.words;
  request.Ask("PUT", Path("permissions", {vhost, words[0]}),
              {{"configure", words[1]}, {"write", words[2]}, {"read", words[3]}});
}

std::string UserInVhost(const Request& request) {
  return Text("for user ", Quoted(request.words[0]), " in vhost ", Quoted(request.vhost()), " ...");
}

void SetPermissions(Request& request) {
  request.Announce("Setting permissions ", UserInVhost(request));
  NeedUserAndVhost(request);
  Grant(request, request.vhost());
}

void SetPermissionsGlobally(Request& request) {
  request.Announce("Setting permissions for user ", Quoted(request.words[0]),
                   " in all virtual hosts ...");
  NeedUser(request, request.words[0]);
  for (const Json& vhost : request.Get(Path("vhosts?columns=name")))
    Grant(request, vhost.at("name"));
}

void ClearPermissions(Request& request) {
  request.Announce("Clearing permissions ", UserInVhost(request));
  request.Try("DELETE", Path("permissions", {request.vhost(), request.words[0]}));
}

void ListPermissions(Request& request) {
  request.Announce("Listing permissions for vhost ", Quoted(request.vhost()), " ...");
  PrintRows(request, request.Get(Path("vhosts", {request.vhost(), "permissions"})),
            {"user", "configure", "write", "read"});
}

void ListUserPermissions(Request& request) {
  request.Announce("Listing permissions for user ", Quoted(request.words[0]), " ...");
  NeedUserAsTerm(request, request.words[0]);
  PrintRows(request, request.Get(Path("users", {request.words[0], "permissions"})),
            {"vhost", "configure", "write", "read"});
}

void SetTopicPermissions(Request& request) {
  const std::vector<std::string>& words = request.words;
  request.Announce("Setting topic permissions on ", Quoted(words[1]), " ", UserInVhost(request));
  NeedUserAndVhost(request);
  request.Ask("PUT", Path("topic-permissions", {request.vhost(), words[0]}),
              {{"exchange", words[1]}, {"write", words[2]}, {"read", words[3]}});
}

void ClearTopicPermissions(Request& request) {
  const std::vector<std::string>& words = request.words;
  const bool has_exchange = words.size() > 1;
  request.Announce("Clearing topic permissions ",
                   has_exchange ? Text("on ", Quoted(words[1]), " ") : "", UserInVhost(request));
  request.Try("DELETE", has_exchange
                            ? Path("topic-permissions", {request.vhost(), words[0], words[1]})
                            : Path("topic-permissions", {request.vhost(), words[0]}));
}

void ListTopicPermissions(Request& request) {
  request.Announce("Listing topic permissions for vhost ", Quoted(request.vhost()), " ...");
  PrintRows(request, request.Get(Path("vhosts", {request.vhost(), "topic-permissions"})),
            {"user", "exchange", "write", "read"});
}

void ListUserTopicPermissions(Request& request) {
  request.Announce("Listing topic permissions for user ", Quoted(request.words[0]), " ...");
  NeedUserAsTerm(request, request.words[0]);
  PrintRows(request, request.Get(Path("users", {request.words[0], "topic-permissions"})),
            {"vhost", "exchange", "write", "read"}, {.has_header = false});
}

void SetUserLimits(Request& request) {
  const std::string& name = request.words[0];
  request.Announce("Setting user limits to ", Quoted(request.words[1]), " for user ", Quoted(name),
                   " ...");
  NeedUser(request, name);
  Json limits = LimitsOf(request, "user", name);
  limits.merge_patch(ParseArgument(request.words[1]));
  ReplaceLimits(request, "user", name, limits);
}

void ClearUserLimits(Request& request) {
  const std::string& name = request.words[0];
  const bool all = request.words[1] == "all";
  request.Announce("Clearing ", all ? "all limits" : Quoted(request.words[1]) + " limit",
                   " for user ", Quoted(name), " ...");
  NeedUser(request, name);
  if (all) return ReplaceLimits(request, "user", name, Json::object());
  request.Ask("DELETE", Path("user-limits", {name, request.words[1]}));
}

void ListUserLimits(Request& request) {
  if (request.Has("global")) return ListAllLimits(request, "user");
  const std::string name = request.Option("user", "guest");
  request.Announce("Listing limits for user ", Quoted(name), " ...");
  NeedUserAsTerm(request, name);
  PrintLimits(request, CompactText(LimitsOf(request, "user", name)));
}

constexpr auto kUserCommands = std::to_array<Command>({
    {"add_user", "USER [PASSWORD]", AddUser},
    {"authenticate_user", "USER [PASSWORD]", AuthenticateUser},
    {"change_password", "USER [PASSWORD]", ChangePassword},
    {"clear_password", "USER", ClearPassword},
    {"hash_password", "[PASSWORD]", PrintHash},
    {"set_user_tags", "USER [TAG...]", SetUserTags},
    {"delete_user", "USER", DeleteUser},
    {"list_users", "", ListUsers},
    {"set_permissions", "USER CONFIGURE WRITE READ", SetPermissions},
    {"set_permissions_globally", "USER CONFIGURE WRITE READ", SetPermissionsGlobally},
    {"clear_permissions", "USER", ClearPermissions},
    {"list_permissions", "", ListPermissions},
    {"list_user_permissions", "USER", ListUserPermissions},
    {"set_topic_permissions", "USER EXCHANGE WRITE READ", SetTopicPermissions},
    {"clear_topic_permissions", "USER [EXCHANGE]", ClearTopicPermissions},
    {"list_topic_permissions", "", ListTopicPermissions},
    {"list_user_topic_permissions", "USER", ListUserTopicPermissions},
    {"set_user_limits", "USER JSON", SetUserLimits},
    {"clear_user_limits", "USER LIMIT", ClearUserLimits},
    {"list_user_limits", "", ListUserLimits},
});

}  // namespace

std::span<const Command> UserCommands() { return kUserCommands; }

}  // namespace quorate::cli::rabbitmqctl
