#include "broker/cli/commands/inspection_commands.h"

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/time/time.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/values.h"

namespace quorate::cli {
namespace {

constexpr size_t kShownBodyBytes = 80;
constexpr uint64_t kLargestPage = 500;

// A heading, and the pointer to a member.
using Column = std::pair<const char*, const char*>;

std::string TableOf(const Json& objects, std::initializer_list<Column> columns) {
  std::vector<Row> rows(1);
  for (const auto& [heading, pointer] : columns) rows[0].emplace_back(heading);
  for (const Json& object : objects) {
    Row& row = rows.emplace_back();
    for (const auto& [heading, pointer] : columns) row.push_back(Cell(object, pointer));
  }
  return FormatTable(rows);
}

std::string Line(std::string_view text) { return Printable(text) + "\n"; }

std::string StartOfBody(const Json& message) {
  std::string body;
  absl::Base64Unescape(message.at("payload").get<std::string>(), &body);
  if (body.size() <= kShownBodyBytes) return body;
  size_t size = kShownBodyBytes;
  // Not within a UTF-8 character.
  while (size > kShownBodyBytes - 3 && (body[size] & 0xc0) == 0x80) --size;
  return body.substr(0, size) + "...";
}

std::string FormatMessages(Json messages, bool delayed) {
  for (Json& message : messages) {
    message["body"] = StartOfBody(message);
    if (!message.contains("due_at")) continue;
    message["due"] = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ",
                                      absl::FromUnixMillis(message["due_at"].get<int64_t>()),
                                      absl::UTCTimeZone());
  }
  const Column when = delayed ? Column("DUE", "/due") : Column("REDELIVERED", "/redelivered");
  return TableOf(messages, {{"ID", "/id"},
                            {"EXCHANGE", "/exchange"},
                            {"ROUTING KEY", "/routing_key"},
                            when,
                            {"BYTES", "/payload_bytes"},
                            {"BODY", "/body"}});
}

std::string FormatExplanation(const Json& explanation) {
  Json edges = explanation.at("bindings");
  for (Json& edge : edges) {
    const std::string kind = edge.at("kind");
    if (kind == "default") edge["source"] = "amq.default";
    edge["to"] = Text(Cell(edge, "/destination_type"), " ", Cell(edge, "/destination"));
    edge["by"] = kind == "alternate" ? "(alternate exchange)" : Cell(edge, "/routing_key");
    if (edge.at("arguments").empty()) edge.erase("arguments");
  }
  std::string text = Line(Text(Cell(explanation, "/outcome"), ": ", Cell(explanation, "/reason")));
  if (edges.empty()) return text;
  text += "\n" + TableOf(edges, {{"FROM", "/source"},
                                 {"KEY", "/by"},
                                 {"ARGUMENTS", "/arguments"},
                                 {"TO", "/to"},
                                 {"TAKEN", "/matched"}});
  const uint64_t omitted = explanation.at("bindings_omitted");
  return omitted == 0 ? text : Text(text, "and ", omitted, " more bindings\n");
}

std::string FormatCluster(const Json& cluster) {
  std::string text = Line(Text("Cluster: ", Cell(cluster, "/status")));
  for (const Json& problem : cluster.at("problems")) text += Line("  " + Cell(problem, "/text"));
  return Text(
      text, "\n",
      TableOf(cluster.at("nodes"), {{"NODE", "/name"},
                                    {"RUNNING", "/running"},
                                    {"READY", "/ready"},
                                    {"ALARM", "/alarm"},
                                    {"LEADS", "/leads"},
                                    {"SAFE TO STOP", "/safe_to_stop"},
                                    {"WHY", "/safe_to_stop_reason"}}),
      "\n",
      TableOf(cluster.at("groups"),
              {{"GROUP", "/name"}, {"STATUS", "/status"}, {"LEADER", "/leader"}, {"LAG", "/lag"}}),
      "\n");
}

std::string FormatTroubles(const Json& queues) {
  Json items = queues.at("items");
  if (items.empty()) return "No queue needs attention.\n";
  for (Json& item : items) {
    item["oldest"] =
        FormatDuration(std::chrono::seconds(item.value("oldest_message_age", int64_t{0})));
    if (item.contains("user_provided_name"))
      item["connection"] =
          Text(Cell(item, "/user_provided_name"), " (", Cell(item, "/connection"), ")");
  }
  const uint64_t more = queues.at("total").get<uint64_t>() - items.size();
  return TableOf(items, {{"VHOST", "/vhost"},
                         {"QUEUE", "/name"},
                         {"READY", "/messages_ready"},
                         {"UNACKED", "/messages_unacknowledged"},
                         {"OLDEST", "/oldest"},
                         {"CONNECTION", "/connection"},
                         {"PROBLEM", "/reason"}}) +
         (more > 0 ? Text("and ", more, " more queues\n") : "");
}

bool MayMonitor(const Json& user) {
  return std::ranges::any_of(
      user.at("tags").get<std::vector<std::string>>(),
      [](const std::string& tag) { return tag == "monitoring" || tag == "administrator"; });
}

}  // namespace

absl::Status Peek(const Invocation& call, const PeekTerms& terms) {
  const std::string path =
      Text(PathOf(call, terms.in_exchange ? "exchanges" : "queues", terms.name), "/messages?",
           call.as_json ? Text("truncate=", INT64_MAX)
                        : Text("encoding=base64&truncate=", kShownBodyBytes + 1),
           terms.state.empty() ? "" : "&state=", terms.state);
  Json messages = Json::array();
  absl::Status status;
  for (bool more = true; more && status.ok();) {
    const uint64_t offset = terms.offset + messages.size();
    const auto answer = call.api.Ask(
        "GET", Text(path, "&offset=", offset,
                    "&count=", std::min<uint64_t>(terms.count - messages.size(), kLargestPage)));
    if (absl::IsNotFound(answer.status())) {
      return NoSuch(call, terms.in_exchange ? "exchange" : "queue", terms.name);
    }
    status = WithAnswer(call, answer, [&](const Json& page) {
      const Json& items = page.at("items");
      for (const Json& message : items) messages.push_back(message);
      more = !items.empty() && messages.size() < terms.count &&
             offset + items.size() < page.at("total").get<uint64_t>();
      if (more) return absl::OkStatus();
      if (call.as_json) return PrintJson(messages);
      return Print(FormatMessages(std::move(messages), page.at("state") == "delayed"));
    });
  }
  return status;
}

absl::Status Explain(const Invocation& call, const Publication& publication) {
  const absl::StatusOr<Json> properties = PropertiesOf(publication);
  if (!properties.ok()) return properties.status();
  const absl::StatusOr<std::string> request =
      Encode({{"routing_key", publication.routing_key}, {"properties", *properties}},
             "the routing key and the headers");
  if (!request.ok()) return request.status();
  const std::string exchange = publication.exchange.empty() ? "amq.default" : publication.exchange;
  const auto answer =
      call.api.Ask("POST", PathOf(call, "exchanges", exchange) + "/explain", *request);
  if (absl::IsNotFound(answer.status())) return NoSuch(call, "exchange", exchange);
  return WithAnswer(call, answer, [&](const Json& explanation) {
    return call.as_json ? PrintJson(explanation) : Print(FormatExplanation(explanation));
  });
}

absl::Status ShowHealth(const Invocation& call, Duration unacknowledged_age, Duration waiting_age) {
  const std::string queues_path = Text(
      PathIn(call, "health/queues"),
      "?unacknowledged_age=", std::chrono::ceil<std::chrono::seconds>(unacknowledged_age).count(),
      "&waiting_age=", std::chrono::ceil<std::chrono::seconds>(waiting_age).count());
  return WithAnswer(call, call.api.Ask("GET", "/api/whoami"), [&](const Json& user) {
    const absl::StatusOr<std::string> diagnosis =
        MayMonitor(user) ? call.api.Ask("GET", "/api/health/cluster") : "null";
    return WithAnswer(call, diagnosis, [&](const Json& cluster) {
      return WithAnswer(call, call.api.Ask("GET", queues_path), [&](const Json& queues) {
        if (call.as_json) return PrintJson({{"cluster", cluster}, {"queues", queues}});
        return Print((cluster.is_null() ? "" : FormatCluster(cluster)) + FormatTroubles(queues));
      });
    });
  });
}

}  // namespace quorate::cli
