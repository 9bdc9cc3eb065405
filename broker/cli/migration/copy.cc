#include <algorithm>
#include <array>
#include <set>

#include "broker/cli/migration/steps.h"
#include "broker/links/settings/bridge_names.h"

namespace quorate::cli::migration {

namespace {

// A virtual host and a name in it.
using Names = std::set<std::pair<std::string, std::string>>;

Json Section(const Json& definitions, const char* name,
             absl::FunctionRef<bool(const Json&)> keeps) {
  Json kept = Json::array();
  if (!definitions.contains(name)) return kept;
  for (const Json& entry : definitions.at(name)) {
    if (keeps(entry)) kept.push_back(entry);
  }
  return kept;
}

bool IsOfBridge(const Json& entry) {
  return std::ranges::any_of(
      std::array{"/name", "/user", "/source", "/destination"},
      [&](const char* member) { return Cell(entry, member).starts_with(links::kBridgePrefix); });
}

// An auto-delete queue belongs to a running client, which declares it again when it moves. A copy
// that nobody has consumed from would never go, and would fill up.
Json Topology(const Json& all, const std::vector<std::string>& vhosts, const Names& wanted_anyway) {
  const auto belongs = [&](const Json& entry) {
    return std::ranges::count(vhosts, Cell(entry, "/vhost")) > 0 && !IsOfBridge(entry);
  };
  Names left_out;
  Json topology = {{"exchanges", Section(all, "exchanges", belongs)}};
  topology["queues"] = Section(all, "queues", [&](const Json& queue) {
    const std::pair name(Cell(queue, "/vhost"), Cell(queue, "/name"));
    if (!IsSet(queue, "/auto_delete") || wanted_anyway.contains(name)) return belongs(queue);
    left_out.insert(name);
    return false;
  });
  topology["bindings"] = Section(all, "bindings", [&](const Json& binding) {
    return belongs(binding) &&
           (binding.at("destination_type") != "queue" ||
            !left_out.contains({Cell(binding, "/vhost"), Cell(binding, "/destination")}));
  });
  return topology;
}

void RemarkOn(const Json& report, const char* list, std::string_view label) {
  for (const Json& entry : report.value(list, Json::array()))
    Remark(Text(label, ": ", entry.get<std::string>()));
}

}  // namespace

Json DefinitionsToCopy(Migration& migration) {
  const Json all = migration.rabbitmq.Ask("GET", "/api/definitions");
  const auto is_chosen = [&](const std::string& vhost) {
    return std::ranges::count(migration.vhosts, vhost) > 0;
  };
  Json definitions = Topology(all, migration.vhosts, {});
  definitions["vhosts"] =
      Section(all, "vhosts", [&](const Json& vhost) { return is_chosen(vhost.at("name")); });
  for (const char* name : {"permissions", "topic_permissions", "parameters", "policies"}) {
    definitions[name] = Section(all, name, [&](const Json& entry) {
      return is_chosen(entry.at("vhost")) && !IsOfBridge(entry);
    });
  }
  // Federation tells sites apart by their names.
  definitions["global_parameters"] = Section(all, "global_parameters", [&](const Json& parameter) {
    return !migration.only_vhost && parameter.at("name") != "cluster_name";
  });
  std::set<std::string> members;
  for (const char* name : {"permissions", "topic_permissions"}) {
    for (const Json& permission : definitions[name])
      members.insert(permission.at("user").get<std::string>());
  }
  Json warnings = Json::array();
  definitions["users"] = Section(all, "users", [&](const Json& user) {
    const std::string name = user.at("name");
    if (IsOfBridge(user) || (migration.only_vhost && !members.contains(name))) return false;
    if (name != migration.quorate.user() || !migration.quorate.Try("GET", Path("users", {name})))
      return true;
    warnings.push_back(
        Text("user '", name,
             "' keeps its password and tags in Quorate, since this command logs in with them"));
    return false;
  });
  definitions["warnings"] = std::move(warnings);
  return definitions;
}

Json Import(Side& quorate, const Json& definitions, bool dry_run) {
  return quorate.Ask("POST", Text("/api/definitions?paused=true", dry_run ? "&dry_run=true" : ""),
                     definitions);
}

void Copy(Migration& migration) {
  const Json definitions = DefinitionsToCopy(migration);
  const Json report = Import(migration.quorate, definitions, /*dry_run=*/false);
  RemarkOn(report, "skipped", "skipped");
  RemarkOn(definitions, "warnings", "warning");
  RemarkOn(report, "warnings", "warning");
  RemarkOn(report, "notes", "note");
  Say("The definitions are copied.");
}

bool CopyLateTopology(Migration& migration) {
  Names have_messages;
  for (const std::string& vhost : migration.vhosts) {
    for (const Json& queue : migration.rabbitmq.Queues(vhost)) {
      if (CountIn(queue, "messages") > 0) have_messages.emplace(vhost, queue.at("name"));
    }
  }
  const Json topology =
      Topology(migration.rabbitmq.Ask("GET", "/api/definitions"), migration.vhosts, have_messages);
  const Json created = Import(migration.quorate, topology, /*dry_run=*/true).at("created");
  if (!created.empty()) Import(migration.quorate, topology, /*dry_run=*/false);
  return created.contains("queues");
}

}  // namespace quorate::cli::migration
