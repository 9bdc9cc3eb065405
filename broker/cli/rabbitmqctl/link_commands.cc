#include <array>

#include "broker/cli/rabbitmqctl/rows.h"

namespace quorate::cli::rabbitmqctl {

namespace {

std::string EndOfShovel(const Json& shovel, std::string_view side) {
  for (const std::string_view kind : {"_address", "_queue"}) {
    if (std::string name = Cell(shovel, Text("/", side, kind).c_str()); !name.empty()) return name;
  }
  return Cell(shovel, Text("/", side, "_exchange").c_str());
}

void ShowShovels(Request& request) {
  request.Announce("Shovel status on node ", request.NodeName());
  Json shovels = request.Get(Path("shovels"));
  for (Json& shovel : shovels) {
    shovel.update(Json{{"source", EndOfShovel(shovel, "src")},
                       {"destination", EndOfShovel(shovel, "dest")},

                       {"last_changed", shovel.at("timestamp")},
                       {"termination_reason", Cell(shovel, "/reason")}});
  }
  PrintRows(request, shovels,
            {"name", "type", "state", "source", "destination", "vhost", "last_changed",
             "termination_reason"});
}

void DeleteOfShovel(Request& request, std::string_view suffix) {
  if (request.Try("DELETE",
                  Text(Path("shovels/vhost", {request.vhost(), request.words[0]}), suffix)))
    return;
  Fail(kUnavailable, "Shovel with the given name was not found on the target node '",
       request.NodeName(), "' and / or virtual host '", request.vhost(), "'");
}

void RestartShovel(Request& request) {
  request.Announce("Restarting dynamic Shovel ", request.words[0], " in virtual host ",
                   request.vhost(), " on node ", request.NodeName());
  DeleteOfShovel(request, "/restart");
}

void DeleteShovel(Request& request) {
  request.Announce("Deleting shovel ", request.words[0], " in vhost ", request.vhost());
  DeleteOfShovel(request, "");
}

void ShowFederation(Request& request) {
  request.Announce("Listing federation links on node ", request.NodeName(), "...");
  Json links = request.Get(
      Path(request.Has("only-down") ? "federation-links/state/down" : "federation-links"));
  for (Json& link : links) link["last_changed"] = Cell(link, "/timestamp");
  PrintRows(request, links,
            {"id", "vhost", "type", "exchange", "queue", "upstream", "upstream_exchange",
             "upstream_queue", "uri", "status", "last_changed", "error"});
}

void RestartFederationLink(Request& request) {
  const std::string& id = request.words[0];
  request.Announce("Restarting federation link ", id, " on node ", request.NodeName());
  for (const Json& link : request.Get(Path("federation-links"))) {
    if (link.at("id") == id &&
        request.Try("DELETE", Path("federation-links/vhost",
                                   {Cell(link, "/vhost"), id, Cell(link, "/node"), "restart"})))
      return;
  }
  Fail(kUnavailable, "Link with the given ID was not found");
}

constexpr auto kLinkCommands = std::to_array<Command>({
    {"shovel_status", "", ShowShovels},
    {"restart_shovel", "NAME", RestartShovel},
    {"delete_shovel", "NAME", DeleteShovel},
    {"federation_status", "", ShowFederation},
    {"restart_federation_link", "ID", RestartFederationLink},
});

}  // namespace

std::span<const Command> LinkCommands() { return kLinkCommands; }

}  // namespace quorate::cli::rabbitmqctl
