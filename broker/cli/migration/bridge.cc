#include <boost/url.hpp>
#include <iostream>
#include <set>

#include "absl/strings/escaping.h"
#include "broker/auth/crypto.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/migration/steps.h"
#include "broker/links/settings/bridge_names.h"
#include "broker/management/http/target.h"

namespace quorate::cli::migration {

namespace {

namespace urls = boost::urls;

// Long enough to try an address that swallows packets.
constexpr Duration kLongestFailure = std::chrono::seconds(20);

std::string UserOfBridge(const std::string& vhost) { return Text(links::kBridgePrefix, vhost); }

// Returns its new password. A message may name any user, and it manages only its own virtual host.
std::string PutUser(Side& rabbitmq, const std::string& vhost) {
  const std::string user = UserOfBridge(vhost);
  std::string password = absl::BytesToHexString(auth::RandomBytes(24));
  rabbitmq.Ask("PUT", Path("users", {user}),
               {{"password", password}, {"tags", "impersonator,management"}});
  rabbitmq.Ask("PUT", Path("permissions", {vhost, user}),
               {{"configure", ".*"}, {"write", ".*"}, {"read", ".*"}});
  return password;
}

// One for each of RabbitMQ's nodes.
std::vector<std::string> ReportedUris(Migration& migration) {
  const Json overview = migration.rabbitmq.Ask("GET", "/api/overview");
  const Json& listeners = overview.at("listeners");
  const auto has = [&](const char* protocol) {
    return std::ranges::any_of(
        listeners, [&](const Json& listener) { return listener.at("protocol") == protocol; });
  };
  const bool is_secure =
      has("amqp/ssl") && (!has("amqp") || migration.options.rabbitmq.url.starts_with("https://"));
  std::set<std::string> uris;
  for (const Json& listener : listeners) {
    if (listener.at("protocol") != (is_secure ? "amqp/ssl" : "amqp")) continue;
    const std::string node = listener.at("node");
    urls::url uri(is_secure ? "amqps://" : "amqp://");
    uri.set_host_address(overview.at("node") == node ? migration.rabbitmq.host()
                                                     : node.substr(node.find('@') + 1));
    uri.set_port_number(listener.at("port").get<uint16_t>());
    uris.emplace(uri.buffer());
  }
  if (uris.empty()) throw Halt("RabbitMQ reports no AMQP listener. Name one with --amqp");
  return {uris.begin(), uris.end()};
}

std::vector<urls::url> ChooseUris(Migration& migration) {
  const std::vector<std::string>& given = migration.options.amqp_uris;
  std::vector<urls::url> uris;
  for (const std::string& text : given.empty() ? ReportedUris(migration) : given) {
    const auto uri = urls::parse_absolute_uri(text);
    if (!uri || !uri->scheme().starts_with("amqp") || uri->encoded_host().empty() ||
        uri->encoded_path().size() > 1)
      throw Halt(
          "--amqp is not like amqp://HOST:PORT or amqps://USER:PASSWORD@HOST:PORT, without a "
          "virtual host");
    uris.emplace_back(*uri);
  }
  return uris;
}

void RefuseSecondBridge(Side& rabbitmq, const std::string& vhost) {
  const Json connections = rabbitmq.Try("GET", Path("connections/username", {UserOfBridge(vhost)}))
                               .value_or(Json::array());
  if (!connections.empty())
    throw Halt("another cluster has a bridge to RabbitMQ's virtual host '", vhost,
               "'. Finish or undo that one first");
}

void PutBridge(Migration& migration, const std::string& vhost, std::vector<urls::url> uris) {
  std::string password;
  Json texts = Json::array();
  for (urls::url& uri : uris) {
    if (!uri.has_userinfo()) {
      if (password.empty()) password = PutUser(migration.rabbitmq, vhost);
      uri.set_user(UserOfBridge(vhost)).set_password(password);
    }
    texts.push_back(
        std::string(uri.set_encoded_path("/" + management::PercentEncode(vhost)).buffer()));
  }
  migration.quorate.Ask("PUT", Path("migrations", {vhost}), {{"uri", texts}});
}

void AwaitBridges(Migration& migration) {
  auto well_at = std::chrono::steady_clock::now();
  Await([&]() -> std::string {
    const auto now = std::chrono::steady_clock::now();
    for (const auto& [vhost, bridge] : FindBridges(migration.quorate, migration.only_vhost)) {
      if (bridge.at("phase") != "preparing" &&
          (bridge.at("state") == "running" || bridge.at("state") == "blocked"))
        continue;
      std::string trouble = TroubleOf(bridge);
      if (trouble.empty()) {
        well_at = now;
        return Text("virtual host '", vhost, "' is being bridged");
      }
      if (now - well_at < kLongestFailure) return trouble;
      throw Halt(
          "", trouble,
          ". It keeps trying. To give it another address or login, run this again with --amqp");
    }
    return "";
  });
}

}  // namespace

std::map<std::string, Json> FindBridges(Side& quorate,
                                        const std::optional<std::string>& only_vhost) {
  std::map<std::string, Json> bridges;
  for (const Json& link : quorate.Ask("GET", "/api/links")) {
    if (link.at("type") == "migration" && (!only_vhost || link.at("vhost") == *only_vhost))
      bridges[link.at("vhost")] = link;
  }
  return bridges;
}

void WakeBridges(Side& quorate, const std::map<std::string, Json>& bridges) {
  for (const auto& [vhost, bridge] : bridges) {
    if (bridge.at("state") == "paused")
      quorate.Try("POST", Path("links", {vhost, "migration", Cell(bridge, "/name"), "start"}));
  }
}

std::string TroubleOf(const Json& bridge) {
  if (bridge.at("state") != "failing") return "";
  return Text("the bridge of virtual host '", Cell(bridge, "/vhost"),
              "' is failing: ", Cell(bridge, "/error"));
}

void Bridge(Migration& migration) {
  const std::map<std::string, Json> bridges = FindBridges(migration.quorate, migration.only_vhost);
  const std::vector<urls::url> uris = ChooseUris(migration);
  for (const std::string& vhost : migration.vhosts) {
    const auto bridge = bridges.find(vhost);
    if (bridge == bridges.end()) {
      RefuseSecondBridge(migration.rabbitmq, vhost);
    } else if (const std::string phase = bridge->second.at("phase");
               phase != "preparing" && phase != "bridging" && migration.options.amqp_uris.empty()) {
      throw Halt("the migration of virtual host '", vhost, "' is ending (", phase,
                 "). Run finish or undo again");
    }
  }
  Copy(migration);
  for (const std::string& vhost : migration.vhosts) {
    const auto bridge = bridges.find(vhost);
    if (bridge == bridges.end() || !migration.options.amqp_uris.empty())
      PutBridge(migration, vhost, uris);
  }
  WakeBridges(migration.quorate, bridges);
  AwaitBridges(migration);
  Say("The bridge is up. Move the applications to Quorate, in any order, and then run finish.");
}

void ShowBridges(Migration& migration) {
  std::vector<Row> rows = {{"VHOST", "PHASE", "STATE", "NODE", "MOVED", "LAG", "LAST ERROR"}};
  for (const auto& [vhost, bridge] : FindBridges(migration.quorate, migration.only_vhost)) {
    Row& row = rows.emplace_back();
    for (const char* pointer : {"/vhost", "/phase", "/state", "/node", "/moved", "/lag", "/error"})
      row.push_back(Cell(bridge, pointer));
  }
  std::cout << (rows.size() == 1 ? "There is no bridge.\n" : FormatTable(rows));
  for (Side* side : {&migration.rabbitmq, &migration.quorate}) {
    const Json clients = side->Clients(migration.vhosts);
    std::cout << "\nClients of " << side->name() << "\n"
              << (clients.empty() ? "None\n" : FormatClients(clients));
  }
}

void RemoveFromRabbitMq(Side& rabbitmq, const std::string& vhost) {
  // An administrator needs rights in a virtual host to delete anything there.
  std::optional<Side> insider;
  const auto remove = [&](const std::string& path) {
    if (!insider && rabbitmq.Send("DELETE", path).status == 401)
      insider = rabbitmq.As(UserOfBridge(vhost), PutUser(rabbitmq, vhost));
    const int status = insider.value_or(rabbitmq).Send("DELETE", path).status;
    return status / 100 == 2 || status == 404;
  };
  for (const char* kind : {"queues", "exchanges"}) {
    for (const Json& object :
         rabbitmq.Try("GET", Path(kind, {vhost}) + "?columns=name,arguments&disable_stats=true")
             .value_or(Json::array())) {
      const std::string name = object.at("name");
      if (!name.starts_with(links::kBridgePrefix)) continue;
      // One that expires stands in for a queue that ends with its client.
      const bool may_be_needed =
          kind == std::string_view("queues") && Cell(object, "/arguments/x-expires").empty();
      if (!remove(Path(kind, {vhost, name}) + (may_be_needed ? "?if-empty=true" : "")))
        Remark(Text("warning: RabbitMQ keeps '", name, "' in virtual host '", vhost,
                    "', which may hold messages. Delete it once you have them"));
    }
  }
  rabbitmq.Try("DELETE", Path("users", {UserOfBridge(vhost)}));
}

}  // namespace quorate::cli::migration
