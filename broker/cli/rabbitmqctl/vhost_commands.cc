#include <array>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "broker/cli/commands/client_commands.h"
#include "broker/cli/rabbitmqctl/limits.h"
#include "broker/cli/rabbitmqctl/rows.h"

namespace quorate::cli::rabbitmqctl {
namespace {

std::optional<Json> FindVhost(Request& request, const std::string& name) {
  return request.Try(
      "GET", Path("vhosts", {name}) +
                 "?columns=name,description,tags,default_queue_type,protected_from_deletion");
}

Json NeedVhost(Request& request, const std::string& name) {
  std::optional<Json> vhost = FindVhost(request, name);
  if (!vhost) throw Failure(kBadData, Text("Virtual host '", name, "' does not exist"));
  return *std::move(vhost);
}

// The options replace what `vhost` says.
void PutVhost(Request& request, const std::string& name, Json vhost) {
  for (const auto& [option, member] :
       {std::pair("description", "description"), std::pair("tags", "tags"),
        std::pair("default-queue-type", "default_queue_type")}) {
    if (request.Has(option)) vhost[member] = request.Option(option);
  }
  request.Ask("PUT", Path("vhosts", {name}) + "?no_permissions=true", vhost);
}

void ChangeVhost(Request& request, const std::string& name, const Json& change) {
  Json vhost = NeedVhost(request, name);
  vhost.update(change);
  PutVhost(request, name, vhost);
}

void AddVhost(Request& request) {
  request.Announce("Adding vhost ", Quoted(request.words[0]), " ...");
  PutVhost(request, request.words[0],
           FindVhost(request, request.words[0]).value_or(Json::object()));
}

void UpdateVhost(Request& request) {
  request.Announce("Updating metadata of vhost ", Quoted(request.words[0]), " ...");
  ChangeVhost(request, request.words[0], Json::object());
}

void SetVhostTags(Request& request) {
  const std::vector<std::string> tags(request.words.begin() + 1, request.words.end());
  request.Announce("Setting tags for virtual host ", Quoted(request.words[0]), " to [",
                   absl::StrJoin(tags, ", "), "] ...");
  ChangeVhost(request, request.words[0], {{"tags", tags}});
}

void DeleteVhost(Request& request) {
  request.Announce("Deleting vhost ", Quoted(request.words[0]), " ...");
  if (NeedVhost(request, request.words[0]).value("protected_from_deletion", false)) {
    Fail(kBadData,
         "Cannot delete this virtual host: it is protected from deletion. To lift the protection, "
         "inspect and update its metadata");
  }
  request.Try("DELETE", Path("vhosts", {request.words[0]}));
}

template <bool kIsOn>
void Protect(Request& request) {
  const std::string name = Quoted(request.words[0]);
  request.Announce(kIsOn ? Text("Protecting virtual host ", name, " from removal")
                         : Text("Removing deletion protection from virtual host ", name),
                   " by updating its metadata...");
  ChangeVhost(request, request.words[0], {{"protected_from_deletion", kIsOn}});
}

template <bool kIsOn>
void Trace(Request& request) {
  request.Announce(kIsOn ? "Starting" : "Stopping", " tracing for vhost ", Quoted(request.vhost()),
                   " ...");
  ChangeVhost(request, request.vhost(), {{"tracing", kIsOn}});
  request.Conclude(Text("Trace ", kIsOn ? "enabled" : "disabled", " for vhost ", request.vhost()));
}

void ListVhosts(Request& request) {
  const Columns columns = ChooseColumns(
      request, "name",
      "tracing description tags default_queue_type protected_from_deletion cluster_state");
  request.Announce("Listing vhosts ...");
  Json vhosts = request.Get(Path("vhosts?columns=" + absl::StrJoin(columns, ",")));
  for (Json& vhost : vhosts) vhost.emplace("protected_from_deletion", false);
  PrintRows(request, vhosts, columns);
}

void SetVhostLimits(Request& request) {
  request.Announce("Setting vhost limits to ", Quoted(request.words[0]), " for vhost ",
                   Quoted(request.vhost()), " ...");
  ReplaceLimits(request, "vhost", request.vhost(), ParseArgument(request.words[0]));
}

void ClearVhostLimits(Request& request) {
  request.Announce("Clearing vhost ", Quoted(request.vhost()), " limits ...");
  ReplaceLimits(request, "vhost", request.vhost(), Json::object());
}

void ListVhostLimits(Request& request) {
  if (request.Has("global")) return ListAllLimits(request, "vhost");
  request.Announce("Listing limits for vhost ", Quoted(request.vhost()), " ...");
  const Json limits = LimitsOf(request, "vhost", request.vhost());
  if (limits.empty()) return PrintRows(request, Json::array(), {});
  PrintLimits(request, CompactText(limits));
}

void ExportToFile(Request& request) {
  const std::string& file = request.words[0];
  if (file != "-")
    request.Announce("Exporting definitions in JSON to a file at ", Quoted(file), " ...");
  if (const absl::Status done = ExportDefinitions({request.api()}, file); !done.ok())
    Fail(kUnavailable, done.message());
}

void ImportFromFile(Request& request) {
  const std::string file = request.words.empty() ? "-" : request.words[0];
  if (std::error_code ignored; file != "-" && !std::filesystem::exists(file, ignored)) {
    throw Failure(kBadData, Text("Error (argument validation): Bad argument: File ", file,
                                 " does not exist"));
  }
  request.Announce("Importing definitions in JSON from ",
                   file == "-" ? "standard input" : "a file at " + Quoted(file), " ...");
  if (const absl::Status done = ImportDefinitions({request.api()}, file, /*dry_run=*/false);
      !done.ok())
    Fail(kBadData, done.message());
}

constexpr auto kVhostCommands = std::to_array<Command>({
    {"add_vhost", "VHOST", AddVhost},
    {"update_vhost_metadata", "VHOST", UpdateVhost},
    {"set_vhost_tags", "VHOST [TAG...]", SetVhostTags},
    {"delete_vhost", "VHOST", DeleteVhost},
    {"enable_vhost_deletion_protection", "VHOST", Protect<true>},
    {"disable_vhost_deletion_protection", "VHOST", Protect<false>},
    {"trace_on", "", Trace<true>},
    {"trace_off", "", Trace<false>},
    {"list_vhosts", "[COLUMN...]", ListVhosts},
    {"set_vhost_limits", "JSON", SetVhostLimits},
    {"clear_vhost_limits", "", ClearVhostLimits},
    {"list_vhost_limits", "", ListVhostLimits},
    {"export_definitions", "FILE", ExportToFile},
    {"import_definitions", "[FILE]", ImportFromFile},
});

}  // namespace

std::span<const Command> VhostCommands() { return kVhostCommands; }

}  // namespace quorate::cli::rabbitmqctl
