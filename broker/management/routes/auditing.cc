#include "broker/management/routes/auditing.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "broker/management/json/cluster_report.h"
#include "broker/session/journal.h"

namespace quorate::management {
namespace {

// By the first segment of a path.
constexpr auto kNouns = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"all-configuration", "definitions"},
    {"backups", "backup"},
    {"bindings", "binding"},
    {"connections", "connection"},
    {"exchanges", "exchange"},
    {"feature-flags", "feature-flag"},
    {"global-parameters", "global-parameter"},
    {"federation-links", "federation-link"},
    {"links", "link"},
    {"migrations", "migration"},
    {"nodes", "node"},
    {"operator-policies", "operator-policy"},
    {"parameters", "parameter"},
    {"permissions", "permission"},
    {"policies", "policy"},
    {"queues", "queue"},
    {"shovels", "shovel"},
    {"topic-permissions", "topic-permission"},
    {"user-limits", "user-limit"},
    {"users", "user"},
    {"vhost-limits", "vhost-limit"},
    {"vhosts", "vhost"},
});

// For the rest, the last fixed segment or the method is the verb.
constexpr auto kActions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"queue.put", "queue.declare"},
    {"exchange.put", "exchange.declare"},
    {"binding.post", "binding.declare"},
    {"queue.contents", "queue.purge"},
    {"definitions.post", "definitions.import"},
    {"definitions.get", "definitions.export"},
    {"session.post", "login"},
    {"session.delete", "logout"},
    {"connection.delete", "connection.close"},
    {"connection.username", "connection.close"},
    {"user.bulk-delete", "user.delete"},
    {"cluster.members", "node.remove"},
    {"cluster.rebuild", "shard.rebuild"},
    {"rebalance.queues", "queues.rebalance"},
    {"backup.post", "backup.begin"},
    {"vhost.protection", "vhost.protect"},
    {"shovel.vhost", "shovel.delete"},
    {"stream.connections", "connection.close"},
});

constexpr std::array kUnnoted = {"exchange.publish", "exchange.explain", "policy.preview",
                                 "operator-policy.preview"};

// No parameter's value is among them, since that may hold a password.
constexpr std::array kShownMembers = {"tags",
                                      "users",
                                      "configure",
                                      "write",
                                      "read",
                                      "exchange",
                                      "pattern",
                                      "definition",
                                      "priority",
                                      "apply-to",
                                      "type",
                                      "routing_key",
                                      "tracing",
                                      "default_queue_type",
                                      "ackmode",
                                      "count",
                                      "to",
                                      "ids",
                                      "trust_headers",
                                      "phase"};

std::string Renamed(const auto& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, [](const auto& entry) { return entry.first; });
  return std::string(found != table.end() ? found->second : name);
}

std::string ActionOf(const Route& route) {
  const std::vector<std::string> segments = absl::StrSplit(ToAbsl(route.path), '/');
  std::string verb = absl::AsciiStrToLower(ToAbsl(route.method));
  for (const std::string& segment : std::span(segments).subspan(1)) {
    if (segment.size() > 1 && segment[0] != '{') verb = segment;
  }
  if (verb == "super-streams")
    return Text("super-stream.", route.method == "PUT" ? "declare" : "delete");
  if (segments.size() == 5 && segments[3] == "messages") return "messages." + verb;
  return Renamed(kActions, Text(Renamed(kNouns, segments.front()), ".", verb));
}

void AddDetail(proto::Act& act, std::string_view name, std::string_view value) {
  *act.mutable_detail() += Text(act.detail().empty() ? "" : " ", name, "=", value);
}

}  // namespace

std::optional<proto::Act> ActOf(const Call& call, const Route& route, const std::string& user) {
  if (route.role == Role::kAnyone || (route.has_dry_run && call.target().Flag("dry_run")))
    return std::nullopt;
  if (route.method == "GET" && route.line != Line::kCopies) return std::nullopt;
  proto::Act act;
  act.set_action(ActionOf(route));
  if (std::ranges::count(kUnnoted, act.action()) > 0) return std::nullopt;
  if (act.action() == "vhost.protect" && route.method == "DELETE")
    act.set_action("vhost.unprotect");
  act.set_user(user);
  act.set_via(call.request().from_local_socket ? "local" : "http");
  if (!call.request().from_local_socket) act.set_from(call.request().peer_host);
  for (const auto& [segment, value] : call.path()) {
    if (segment == "vhost" || segment == "in") {
      act.set_vhost(value);
    } else if (act.name().empty() && segment != "source" && segment != "component") {
      act.set_name(value);
    } else {
      AddDetail(act, segment, value);
    }
  }
  const std::string& action = act.action();
  act.set_is_routine(route.method == "GET" || action.ends_with(".declare") ||
                     action.starts_with("log") || action == "queue.get" ||
                     action.ends_with(".restore") || action == "messages.save");
  return act;
}

void DescribeBody(Call& call) {
  proto::Act* act = call.act();
  if (act == nullptr) return;
  for (const char* name : kShownMembers) {
    const std::optional<fields::FieldView> value = call.body().Find(name);
    if (!value) continue;
    JsonWriter out;
    out.Value(*value);
    AddDetail(*act, name, std::move(out).Finish());
  }
  if (act->action() == "user.put" &&
      (call.body().Find("password") || call.body().Find("password_hash")))
    AddDetail(*act, "password", "given");
  if (const auto limit = call.body().Find("value"); limit && act->action().ends_with("-limit.put"))
    AddDetail(*act, "value", limit->ToText());
}

void NoteOutcome(session::LoopClients& clients, proto::Act act, const HttpResponse& response,
                 bool is_unchanged, uint64_t messages) {
  using Weight = session::Journal::Weight;
  Weight weight = Weight::kChange;
  if (messages > 0) AddDetail(act, "messages", Text(messages));
  if (response.status >= 400) {
    // The cluster may still do what was asked.
    act.set_outcome(response.status >= 500 ? "unknown" : "refused");
    if (response.status < 500) weight = Weight::kAttempt;
    // The reason for refusing a document may quote from it.
    const bool may_quote = response.status == 400;
    AddDetail(act, "status", Text(response.status, may_quote ? "" : " " + ReasonOf(response.body)));
    if (response.body.find("nothing was changed") != std::string::npos) {
      act.set_outcome("refused");
      weight = Weight::kAttempt;
    }
  } else {
    act.set_outcome(is_unchanged ? "unchanged" : "done");
    if (is_unchanged) weight = Weight::kAttempt;
  }
  clients.loop().Post([&clients, act = std::move(act), weight]() mutable {
    clients.journal().Note(std::move(act), weight);
  });
}

}  // namespace quorate::management
