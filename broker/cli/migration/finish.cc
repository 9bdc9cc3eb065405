#include <iostream>
#include <set>

#include "broker/cli/commands/table.h"
#include "broker/cli/migration/steps.h"
#include "broker/links/settings/bridge_names.h"
#include "broker/management/json/cluster_report.h"

namespace quorate::cli::migration {

namespace {

using Bridges = std::map<std::string, Json>;

// A connection that has just closed may still be listed.
constexpr Duration kListingDelay = std::chrono::seconds(6);
constexpr Duration kLongestRemoval = std::chrono::minutes(1);

bool IsInPhase(const Json& bridge, std::initializer_list<std::string_view> phases) {
  return std::ranges::count(phases, Cell(bridge, "/phase")) > 0;
}

std::vector<std::string> VhostsInPhase(const Bridges& bridges,
                                       std::initializer_list<std::string_view> phases) {
  std::vector<std::string> vhosts;
  for (const auto& [vhost, bridge] : bridges) {
    if (IsInPhase(bridge, phases)) vhosts.push_back(vhost);
  }
  return vhosts;
}

void EnterPhase(Side& quorate, const std::string& vhost, const char* phase) {
  quorate.Ask("POST", Path("migrations", {vhost, "phase"}), {{"phase", phase}});
}

void RefuseIfClientsRemain(Side& side, const std::vector<std::string>& vhosts) {
  const auto deadline = std::chrono::steady_clock::now() + kListingDelay;
  Await([&]() -> std::string {
    const Json clients = side.Clients(vhosts);
    if (clients.empty()) return "";
    if (std::chrono::steady_clock::now() < deadline)
      return Text("waiting for ", side.name(), "'s clients to leave");
    std::cerr << FormatClients(clients);
    throw Halt("these clients are still on ", side.name(),
               ", and what they publish from now on would stay there. Move them, shovels too, or "
               "add --force");
  });
}

// Empty once the bridge has nothing left to move.
std::string FindUnsettled(const Json& bridge) {
  if (bridge.at("settled") == true && !IsInPhase(bridge, {"holding"})) return "";
  if (std::string trouble = TroubleOf(bridge); !trouble.empty()) return trouble;
  const std::string lag = Cell(bridge, "/lag");
  return Text("virtual host '", Cell(bridge, "/vhost"), "' is ", Cell(bridge, "/phase"),
              bridge.at("state") == "blocked" ? " and blocked" : "", ": ", Cell(bridge, "/moved"),
              " moved, ", lag.empty() ? "an unknown number" : lag, " left");
}

// The brokers' own counts have what the bridge cannot see: the messages that a consumer holds.
std::string FindHeld(Side& from, Side& to, const std::string& vhost) {
  std::set<std::string> twins;
  for (const Json& queue : to.Queues(vhost))
    twins.insert({Cell(queue, "/name"), Text(links::kBridgePrefix, Cell(queue, "/name"))});
  for (const Json& queue : from.Queues(vhost)) {
    const std::string name = queue.at("name");
    const std::string messages = Cell(queue, "/messages");
    if (messages == "0" || Cell(queue, "/type") == "stream" || !twins.contains(name)) continue;
    return Text(from.name(), " counts ", messages.empty() ? "an unknown number of" : messages,
                " messages in queue '", name, "' of virtual host '", vhost, "'");
  }
  return "";
}

// Returns the bridges as they were then.
Bridges AwaitEmptied(Migration& migration, Side& from, Side& to) {
  Bridges bridges;
  Await([&]() -> std::string {
    bridges = FindBridges(migration.quorate, migration.only_vhost);
    for (const auto& [vhost, bridge] : bridges) {
      if (IsInPhase(bridge, {"ended"})) continue;
      if (std::string unsettled = FindUnsettled(bridge); !unsettled.empty()) return unsettled;
      if (&from == &migration.rabbitmq && !migration.options.force && bridge.at("consumers") != 0)
        return Text("RabbitMQ still has consumers in virtual host '", vhost,
                    "', which may hold messages");
      if (std::string held = FindHeld(from, to, vhost); !held.empty()) return held;
    }
    return "";
  });
  return bridges;
}

// Quorate may give offsets only once it has all of RabbitMQ's, so publishers are held for the last
// copy.
void SwitchStreams(Migration& migration, const std::string& vhost) {
  constexpr uint64_t kLittleLeft = 2000;
  const auto is_stream = [](const Json& queue) { return Cell(queue, "/type") == "stream"; };
  const auto await = [&](const char* phase, absl::FunctionRef<bool(const Json&)> is_ready) {
    Await([&]() -> std::string {
      const Json bridge = FindBridges(migration.quorate, vhost).at(vhost);
      return IsInPhase(bridge, {"switched", "ended"}) ||
                     (IsInPhase(bridge, {phase, "holding"}) && is_ready(bridge))
                 ? ""
                 : FindUnsettled(bridge);
    });
  };
  if (std::ranges::none_of(migration.quorate.Queues(vhost), is_stream)) return;
  await("draining", [](const Json& bridge) {
    return IsInPhase(bridge, {"holding"}) ||
           (!Cell(bridge, "/lag").empty() && CountIn(bridge, "lag") <= kLittleLeft);
  });
  CopyStreams(migration, vhost);
  EnterPhase(migration.quorate, vhost, "holding");
  await("holding", [](const Json& bridge) { return bridge.at("settled") == true; });
  CopyStreams(migration, vhost);
  EnterPhase(migration.quorate, vhost, "switched");
}

void ShowMoved(const Bridges& bridges) {
  std::vector<Row> rows = {{"VHOST", "QUEUE", "FOUND", "MOVED", "LEFT"}};
  for (const auto& [vhost, bridge] : bridges) {
    for (const Json& queue : bridge.at("queues"))
      rows.push_back({vhost, Cell(queue, "/name"), Cell(queue, "/found"), Cell(queue, "/moved"),
                      Cell(queue, "/left")});
  }
  if (rows.size() > 1) std::cout << FormatTable(rows);
}

void WarnOfWhatStays(Side& side, const std::string& vhost) {
  for (const Json& queue : side.Queues(vhost)) {
    const std::string name = queue.at("name");
    if (CountIn(queue, "messages") == 0 || Cell(queue, "/type") == "stream" ||
        name.starts_with(links::kBridgePrefix))
      continue;
    Remark(Text("warning: ", Cell(queue, "/messages"), " messages stay in ", side.name(),
                "'s queue '", name, "' of virtual host '", vhost, "'"));
  }
}

// The record goes last, so that a later run knows of what is left to do.
void RemoveBridge(Side& quorate, const std::string& vhost, absl::FunctionRef<void()> once_stopped) {
  EnterPhase(quorate, vhost, "ended");
  Await(
      [&]() -> std::string {
        const Bridges bridges = FindBridges(quorate, vhost);
        return bridges.empty() || bridges.at(vhost).at("state") == "paused"
                   ? ""
                   : Text("the bridge of virtual host '", vhost, "' has not stopped");
      },
      kLongestRemoval);
  once_stopped();
  Await([&]() -> std::string {
    const management::HttpResponse response = quorate.Send("DELETE", Path("migrations", {vhost}));
    return response.status / 100 == 2 || response.status == 404
               ? ""
               : Text("the bridge of virtual host '", vhost,
                      "' is not removed yet: ", management::ReasonOf(response.body));
  });
}

void RemoveBridges(Migration& migration, const Bridges& bridges, Side& left) {
  for (const auto& entry : bridges) {
    const std::string& vhost = entry.first;
    RemoveBridge(migration.quorate, vhost, [&] { RemoveFromRabbitMq(migration.rabbitmq, vhost); });
    WarnOfWhatStays(left, vhost);
  }
}

}  // namespace

void Finish(Migration& migration) {
  Bridges bridges = FindBridges(migration.quorate, migration.only_vhost);
  if (bridges.empty()) {
    for (const std::string& vhost : migration.vhosts) {
      if (!FindHeld(migration.rabbitmq, migration.quorate, vhost).empty() ||
          !migration.quorate.Try("GET", Path("vhosts", {vhost})))
        throw Halt("virtual host '", vhost, "' has not moved, and has no bridge. Run bridge first");
    }
    CopyStreams(migration);
    return Say("There is no bridge, and nothing left to move.");
  }
  if (const auto undone = VhostsInPhase(bridges, {"undoing"}); !undone.empty())
    throw Halt("the migration of virtual host '", undone.front(),
               "' is being undone. Run undo again");
  const std::vector<std::string> waiting = VhostsInPhase(bridges, {"preparing", "bridging"});
  if (!migration.options.force) RefuseIfClientsRemain(migration.rabbitmq, waiting);
  WakeBridges(migration.quorate, bridges);
  migration.vhosts =
      VhostsInPhase(bridges, {"preparing", "bridging", "draining", "holding", "switched"});
  CopyLateTopology(migration);
  // What cannot be copied should show while it is still possible to go back.
  CopyStreams(migration);
  for (const std::string& vhost : waiting) EnterPhase(migration.quorate, vhost, "draining");
  for (const std::string& vhost : migration.vhosts) SwitchStreams(migration, vhost);
  do {
    bridges = AwaitEmptied(migration, migration.rabbitmq, migration.quorate);
  } while (CopyLateTopology(migration));
  CopyStreams(migration);
  ShowMoved(bridges);
  RemoveBridges(migration, bridges, migration.rabbitmq);
  Say("The migration is finished. Quorate no longer needs RabbitMQ.");
}

void Undo(Migration& migration) {
  const Bridges bridges = FindBridges(migration.quorate, migration.only_vhost);
  if (bridges.empty()) return Say("There is no bridge.");
  if (const auto switched = VhostsInPhase(bridges, {"switched"}); !switched.empty())
    throw Halt("Quorate has taken over virtual host '", switched.front(), "'. Run finish again");
  const std::vector<std::string> joined =
      VhostsInPhase(bridges, {"bridging", "draining", "holding"});
  if (!migration.options.force) RefuseIfClientsRemain(migration.quorate, joined);
  WakeBridges(migration.quorate, bridges);
  for (const std::string& vhost : joined) EnterPhase(migration.quorate, vhost, "undoing");
  // These have moved nothing, and may never reach RabbitMQ.
  for (const std::string& vhost : VhostsInPhase(bridges, {"preparing"}))
    EnterPhase(migration.quorate, vhost, "ended");
  RemoveBridges(migration, AwaitEmptied(migration, migration.quorate, migration.rabbitmq),
                migration.quorate);
  Say("The migration is undone. Quorate keeps the definitions that were copied.");
}

void AbandonBridges(Side& quorate, const std::optional<std::string>& only_vhost) {
  const Bridges bridges = FindBridges(quorate, only_vhost);
  // One that came with a backup must not wake to fetch from RabbitMQ.
  for (const auto& [vhost, bridge] : bridges) EnterPhase(quorate, vhost, "ended");
  WakeBridges(quorate, bridges);
  for (const auto& [vhost, bridge] : bridges) RemoveBridge(quorate, vhost, [] {});
  Say(bridges.empty() ? "There is no bridge."
                      : "Quorate routes by itself again. What RabbitMQ held stays there.");
}

}  // namespace quorate::cli::migration
