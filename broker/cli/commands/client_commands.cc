#include "broker/cli/commands/client_commands.h"

#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "broker/auth/pattern.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/configuration.h"
#include "broker/cli/settings/values.h"
#include "broker/session/limits.h"

namespace quorate::cli {
namespace {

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

absl::StatusOr<std::string> RequestFor(const Publication& publication) {
  absl::StatusOr<Json> properties = PropertiesOf(publication);
  if (!properties.ok()) return properties.status();
  properties->emplace("delivery_mode", 2);
  const absl::StatusOr<std::string> body =
      publication.body ? *publication.body
                       : ReadStandardInput(session::Options::kLargestMessageSize);
  if (!body.ok()) return body.status();
  return Encode({{"routing_key", publication.routing_key},
                 {"properties", *properties},
                 {"payload", absl::Base64Escape(*body)},
                 {"payload_encoding", "base64"}},
                "the routing key and the headers");
}

std::string FormatForecast(const Json& report) {
  std::vector<Row> counts = {{"WOULD BE", "KIND", "COUNT"}};
  for (const char* verb : {"created", "changed"}) {
    for (const auto& [kind, count] : report.at(verb).items()) {
      counts.push_back({verb, kind, count.dump()});
    }
  }
  std::vector<Row> queues = {{"VHOST", "QUEUE", "READY", "WOULD DROP", "TIGHTER LIMITS"}};
  for (const Json& queue : report.at("endangered_queues")) {
    queues.push_back({Cell(queue, "/vhost"), Cell(queue, "/name"), Cell(queue, "/messages"),
                      Cell(queue, "/dropped"), queue.at("limits").dump()});
  }
  if (counts.size() == 1) return "Nothing would change.\n";
  std::vector<Row> changes = {{"WOULD BE", "KIND", "VHOST", "NAME", "AS"}};
  for (const Json& change : report.value("changes", Json::array())) {
    changes.push_back({Cell(change, "/change"), Cell(change, "/kind"), Cell(change, "/vhost"),
                       Cell(change, "/name"), Cell(change, "/detail")});
  }
  return FormatTable(counts) + "\n" + FormatTable(changes) +
         (queues.size() == 1 ? "" : "\n" + FormatTable(queues));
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
    absl::Status printed = call.as_json ? PrintJson(outcome) : absl::OkStatus();
    if (routed) return printed;
    if (publication.exchange.empty()) return NoSuch(call, "queue", publication.routing_key);
    return Invalid("the message was dropped: no queue is bound to '", exchange, "' for '",
                   publication.routing_key, "'");
  });
}

absl::Status ExportDefinitions(const Invocation& call, const std::string& file) {
  return WithAnswer(call, call.api.Ask("GET", PathIn(call, "definitions")), [&](const Json& all) {
    if (!all.contains("queues")) return call.api.Unintelligible();
    Warn(all, "warnings", "warning");
    return file == "-" ? PrintJson(all) : WritePrivateFile(file, all.dump(2) + "\n");
  });
}

absl::Status ImportDefinitions(const Invocation& call, const std::string& file, bool dry_run) {
  absl::StatusOr<std::string> text = file == "-" ? ReadStandardInput(kLargestDefinitions)
                                                 : ReadTextFile(file, kLargestDefinitions);
  if (!text.ok()) return text.status();
  const std::string path = PathIn(call, "definitions") + (dry_run ? "?dry_run=true" : "");
  const auto answer = call.api.Ask("POST", path, *std::move(text));
  return WithAnswer(call, answer, [&](const Json& report) {
    if (call.as_json) return PrintJson(report);
    Warn(report, "skipped", "skipped");
    Warn(report, "warnings", "warning");
    Warn(report, "notes", "note");
    return dry_run ? Print(FormatForecast(report)) : absl::OkStatus();
  });
}

}  // namespace quorate::cli
