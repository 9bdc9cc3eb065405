#include "broker/cli/client_commands.h"

#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "broker/auth/pattern.h"
#include "broker/cli/configuration.h"
#include "broker/cli/table.h"
#include "broker/cli/values.h"
#include "broker/management/target.h"
#include "broker/server/options.h"

namespace quorate::cli {
namespace {

using Json = nlohmann::ordered_json;
using management::PercentEncode;

constexpr size_t kShownBodyBytes = 80;

// `collection`, narrowed to the virtual host if there is one.
std::string PathIn(const Invocation& call, std::string_view collection) {
  return Text("/api/", collection, call.vhost ? "/" + PercentEncode(*call.vhost) : "");
}

std::string PathOf(const Invocation& call, std::string_view collection, std::string_view name) {
  return Text("/api/", collection, "/", PercentEncode(call.vhost.value_or("/")), "/",
              PercentEncode(name));
}

absl::Status NoSuch(const Invocation& call, std::string_view kind, std::string_view name) {
  return absl::NotFoundError(
      Text("there is no ", kind, " '", name, "' in virtual host '", call.vhost.value_or("/"), "'"));
}

// Gives a successful answer to `use`. A member that it misses, or finds of another type, means that
// something else has answered.
absl::Status WithAnswer(const Invocation& call, const absl::StatusOr<std::string>& answer,
                        absl::FunctionRef<absl::Status(const Json&)> use) {
  if (absl::IsNotFound(answer.status()) && call.vhost) {
    return absl::NotFoundError(Text("there is no virtual host '", *call.vhost, "'"));
  }
  if (!answer.ok()) return answer.status();
  try {
    return use(answer->empty() ? Json::object() : Json::parse(*answer));
  } catch (const Json::exception&) {
    return call.api.Unintelligible();
  }
}

absl::Status Print(std::string_view text) {
  std::cout << text;
  return absl::OkStatus();
}

absl::Status PrintJson(const Json& json) { return Print(json.dump(2) + "\n"); }

// A cell for the member at `pointer`. It is empty for a figure that is absent because a node is
// down.
std::string Cell(const Json& object, const char* pointer) {
  const Json value = object.value(Json::json_pointer(pointer), Json());
  if (value.is_null()) return "";
  if (value.is_number_float()) return absl::StrFormat("%.1f", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Row NodeRow(const Json& node) {
  if (!node.value("running", false)) return {Cell(node, "/name"), "down", "", "", "", ""};
  const auto size = [&](const char* name) { return FormatSize(node.value(name, uint64_t{0})); };
  std::vector<std::string> alarms;
  if (node.value("mem_alarm", false)) alarms.emplace_back("memory");
  if (node.value("disk_free_alarm", false)) alarms.emplace_back("disk");
  const Duration uptime(node.value("uptime", int64_t{0}));
  return {Cell(node, "/name"),
          "running",
          FormatDuration(std::chrono::floor<std::chrono::seconds>(uptime)),
          Text(size("mem_used"), " of ", size("mem_limit")),
          size("disk_free"),
          absl::StrJoin(alarms, ", ")};
}

std::string FormatOverview(const Json& overview, const Json& nodes) {
  std::vector<Row> rows = {{"NODE", "STATE", "UPTIME", "MEMORY", "DISK FREE", "ALARMS"}};
  for (const Json& node : nodes) rows.push_back(NodeRow(node));
  const auto cell = [&](const char* pointer) { return Cell(overview, pointer); };
  const std::string totals = FormatTable(
      {{"QUEUES", "READY", "UNACKED", "CONNECTIONS", "CONSUMERS", "IN/S", "OUT/S"},
       {cell("/object_totals/queues"), cell("/queue_totals/messages_ready"),
        cell("/queue_totals/messages_unacknowledged"), cell("/object_totals/connections"),
        cell("/object_totals/consumers"), cell("/message_stats/publish_details/rate"),
        cell("/message_stats/deliver_get_details/rate")}});
  return Text("Cluster ", Printable(overview.at("cluster_name").get<std::string>()), ", ",
              Printable(Text(cell("/product_name"), " ", cell("/product_version"))), "\n\n", totals,
              nodes.empty() ? "" : "\n" + FormatTable(rows));
}

std::string FormatQueues(const Json& queues) {
  std::vector<Row> rows = {
      {"VHOST", "NAME", "READY", "UNACKED", "CONSUMERS", "IN/S", "OUT/S", "LEADER"}};
  for (const Json& queue : queues) {
    Row& row = rows.emplace_back();
    for (const char* pointer : {"/vhost", "/name", "/messages_ready", "/messages_unacknowledged",
                                "/consumers", "/message_stats/publish_details/rate",
                                "/message_stats/deliver_get_details/rate", "/node"}) {
      row.push_back(Cell(queue, pointer));
    }
  }
  return FormatTable(rows);
}

std::string StartOfBody(const Json& message) {
  std::string body;
  absl::Base64Unescape(message.at("payload").get<std::string>(), &body);
  if (body.size() <= kShownBodyBytes) return body;
  size_t size = kShownBodyBytes;
  // Not within a UTF-8 character.
  while (size > kShownBodyBytes - 3 && (body[size] & 0xc0) == 0x80) --size;
  return body.substr(0, size) + "...";
}

std::string FormatMessages(const Json& messages) {
  std::vector<Row> rows = {{"EXCHANGE", "ROUTING KEY", "REDELIVERED", "BYTES", "BODY"}};
  for (const Json& message : messages) {
    rows.push_back({Cell(message, "/exchange"), Cell(message, "/routing_key"),
                    message.at("redelivered").get<bool>() ? "yes" : "no",
                    Cell(message, "/payload_bytes"), StartOfBody(message)});
  }
  return FormatTable(rows);
}

absl::StatusOr<std::string> RequestFor(const Publication& publication) {
  Json properties = Json::parse(publication.properties, nullptr, /*allow_exceptions=*/false);
  if (!properties.is_object() || !properties.value("headers", Json::object()).is_object()) {
    return Invalid(R"(--properties is not a JSON object such as {"content_type": "text/plain"})");
  }
  properties.emplace("delivery_mode", 2);
  for (const std::string& header : publication.headers) {
    const size_t equals = header.find('=');
    if (equals == std::string::npos) return Invalid("--header: '", header, "' is not NAME=VALUE");
    properties["headers"][header.substr(0, equals)] = header.substr(equals + 1);
  }
  const absl::StatusOr<std::string> body =
      publication.body ? *publication.body
                       : ReadStandardInput(server::Options::kLargestMessageSize);
  if (!body.ok()) return body.status();
  try {
    return Json({{"routing_key", publication.routing_key},
                 {"properties", properties},
                 {"payload", absl::Base64Escape(*body)},
                 {"payload_encoding", "base64"}})
        .dump();
  } catch (const Json::type_error&) {
    return Invalid("the routing key and the headers must be UTF-8");
  }
}

void Warn(const Json& report, const char* list, std::string_view label) {
  for (const Json& entry : report.value(list, Json::array())) {
    std::cerr << "quorate: " << label << ": " << Printable(entry.get<std::string>()) << "\n";
  }
}

absl::Status WritePrivateFile(const std::string& path, std::string_view contents) {
  umask(S_IRWXG | S_IRWXO);
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, Text("cannot write ", path));
}

}  // namespace

absl::Status ShowStatus(const Invocation& call) {
  return WithAnswer(call, call.api.Ask("GET", "/api/overview"), [&](const Json& overview) {
    // Only a user who may monitor is told the node's name, or may list nodes.
    const absl::StatusOr<std::string> listed =
        overview.contains("node") ? call.api.Ask("GET", "/api/nodes") : "[]";
    return WithAnswer(call, listed, [&](const Json& nodes) {
      if (call.as_json) return PrintJson({{"overview", overview}, {"nodes", nodes}});
      return Print(FormatOverview(overview, nodes));
    });
  });
}

absl::Status ListQueues(const Invocation& call, const std::string& pattern) {
  const auto filter = auth::Pattern::Compile(pattern);
  if (!filter.ok()) return From("PATTERN", filter.status());
  return WithAnswer(call, call.api.Ask("GET", PathIn(call, "queues")), [&](const Json& all) {
    Json queues = Json::array();
    for (const Json& queue : all) {
      if (filter->Matches(queue.at("name").get<std::string>())) queues.push_back(queue);
    }
    return call.as_json ? PrintJson(queues) : Print(FormatQueues(queues));
  });
}

absl::Status Publish(const Invocation& call, const Publication& publication) {
  absl::StatusOr<std::string> request = RequestFor(publication);
  if (!request.ok()) return request.status();
  const std::string exchange = publication.exchange.empty() ? "amq.default" : publication.exchange;
  const auto answer =
      call.api.Ask("POST", PathOf(call, "exchanges", exchange) + "/publish", *std::move(request));
  if (absl::IsNotFound(answer.status())) return NoSuch(call, "exchange", exchange);
  return WithAnswer(call, answer, [&](const Json& outcome) {
    const bool routed = outcome.at("routed").get<bool>();
    const absl::Status printed = call.as_json ? PrintJson(outcome) : absl::OkStatus();
    if (routed) return printed;
    if (publication.exchange.empty()) return NoSuch(call, "queue", publication.routing_key);
    return Invalid("the message was dropped: no queue is bound to '", exchange, "' for '",
                   publication.routing_key, "'");
  });
}

absl::Status Peek(const Invocation& call, const std::string& queue, uint32_t count) {
  Json request = {{"count", count}, {"ackmode", "ack_requeue_true"}, {"encoding", "auto"}};
  if (!call.as_json) request.update({{"encoding", "base64"}, {"truncate", kShownBodyBytes + 1}});
  const auto answer = call.api.Ask("POST", PathOf(call, "queues", queue) + "/get", request.dump());
  if (absl::IsNotFound(answer.status())) return NoSuch(call, "queue", queue);
  return WithAnswer(call, answer, [&](const Json& messages) {
    return call.as_json ? PrintJson(messages) : Print(FormatMessages(messages));
  });
}

absl::Status ExportDefinitions(const Invocation& call, const std::string& file) {
  return WithAnswer(call, call.api.Ask("GET", PathIn(call, "definitions")), [&](const Json& all) {
    if (!all.contains("queues")) return call.api.Unintelligible();
    Warn(all, "warnings", "warning");
    return file == "-" ? PrintJson(all) : WritePrivateFile(file, all.dump(2) + "\n");
  });
}

absl::Status ImportDefinitions(const Invocation& call, const std::string& file) {
  absl::StatusOr<std::string> text = file == "-" ? ReadStandardInput(kLargestDefinitions)
                                                 : ReadTextFile(file, kLargestDefinitions);
  if (!text.ok()) return text.status();
  const auto answer = call.api.Ask("POST", PathIn(call, "definitions"), *std::move(text));
  return WithAnswer(call, answer, [&](const Json& report) {
    if (call.as_json) return PrintJson(report);
    Warn(report, "skipped", "skipped");
    Warn(report, "warnings", "warning");
    return absl::OkStatus();
  });
}

}  // namespace quorate::cli
