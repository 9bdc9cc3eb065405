#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/str_join.h"
#include "broker/auth/pattern.h"
#include "broker/cli/rabbitmqctl/request.h"

namespace quorate::cli::rabbitmqctl {
namespace {

// What these plugins do is part of the binary. None of the commands needs a node to run, since
// images are built with them.
constexpr std::array kBuiltIn = {"rabbitmq_amqp1_0",
                                 "rabbitmq_auth_backend_cache",
                                 "rabbitmq_auth_backend_ldap",
                                 "rabbitmq_auth_backend_oauth2",
                                 "rabbitmq_auth_mechanism_ssl",
                                 "rabbitmq_consistent_hash_exchange",
                                 "rabbitmq_delayed_message_exchange",
                                 "rabbitmq_event_exchange",
                                 "rabbitmq_exchange_federation",
                                 "rabbitmq_federation",
                                 "rabbitmq_federation_common",
                                 "rabbitmq_federation_management",
                                 "rabbitmq_federation_prometheus",
                                 "rabbitmq_management",
                                 "rabbitmq_management_agent",
                                 "rabbitmq_message_deduplication",
                                 "rabbitmq_mqtt",
                                 "rabbitmq_prometheus",
                                 "rabbitmq_queue_federation",
                                 "rabbitmq_shovel",
                                 "rabbitmq_shovel_management",
                                 "rabbitmq_shovel_prometheus",
                                 "rabbitmq_stomp",
                                 "rabbitmq_stream",
                                 "rabbitmq_stream_management",
                                 "rabbitmq_web_dispatch",
                                 "rabbitmq_web_mqtt",
                                 "rabbitmq_web_stomp"};

// In RabbitMQ, enabling one of these opens a port.
constexpr auto kListeningPlugins = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"rabbitmq_mqtt", "mqtt-listen"},
    {"rabbitmq_stomp", "stomp-listen"},
    {"rabbitmq_web_mqtt", "web-mqtt-listen"},
    {"rabbitmq_web_stomp", "web-stomp-listen"},
});

std::string NodeIfRunning(Request& request) {
  try {
    return request.NodeName();
  } catch (const Failure&) {
    return request.Option("node", "rabbit");
  }
}

void NeedBuiltIn(const Request& request, Status status) {
  std::vector<std::string> missing = request.words;
  std::erase_if(missing,
                [](const std::string& name) { return std::ranges::count(kBuiltIn, name) > 0; });
  if (!missing.empty())
    Fail(status, "Quorate has no plugins, and lacks what these do: ", absl::StrJoin(missing, ", "),
         ". 'rabbitmq-plugins list' shows what is built in");
}

void ListPlugins(Request& request) {
  const absl::StatusOr<auth::Pattern> pattern =
      auth::Pattern::Compile(request.words.empty() ? ".*" : request.words[0]);
  if (!pattern.ok()) Fail(kUsage, pattern.status().message());
  request.Announce("Listing plugins with pattern ", Quoted(pattern->text()), " ...");
  Json plugins = Json::array();
  for (const char* name : kBuiltIn) {
    if (!pattern->Matches(name)) continue;
    plugins.push_back({{"name", name}, {"enabled", "enabled"}, {"running", true}});
    if (!request.as_json()) Request::Write(request.Has("minimal") ? name : Text("[E*] ", name));
  }
  if (request.as_json()) request.Conclude("", {{"status", "running"}, {"plugins", plugins}});
}

void TellEnabled(Request& request) {
  const std::string node = NodeIfRunning(request);
  const std::string names = absl::StrJoin(request.words, ", ");
  request.Announce("Asking node ", node, " if plugin ", names, " is enabled...");
  NeedBuiltIn(request, kUnavailable);
  request.Conclude(Text("Plugin ", names, " is enabled on node ", node));
}

void EnablePlugins(Request& request) {
  request.Announce("Enabling plugins on node ", NodeIfRunning(request), ":");
  NeedBuiltIn(request, kFailed);
  for (const auto& [plugin, setting] : kListeningPlugins) {
    if (std::ranges::count(request.words, plugin) > 0)
      std::cerr << plugin << " is built in. Its port is open only if " << setting << " is set.\n";
  }
  request.Announce("Plugin configuration unchanged.");
}

void DisablePlugins(Request& request) {
  request.Announce("Disabling plugins on node ", NodeIfRunning(request), ":");
  for (const std::string& name : request.words) {
    if (std::ranges::count(kBuiltIn, name) == 0) continue;
    std::cerr << name
              << " is built in, and stays. To close a port, set its listener, such as http-listen, "
                 "to off.\n";
  }
  request.Announce("Plugin configuration unchanged.");
}

constexpr auto kPluginCommands = std::to_array<Command>({
    {"list", "[PATTERN]", ListPlugins},
    {"is_enabled", "PLUGIN...", TellEnabled},
    {"enable", "PLUGIN...", EnablePlugins},
    {"set", "[PLUGIN...]", EnablePlugins},
    {"disable", "PLUGIN...", DisablePlugins},
});

}  // namespace

std::span<const Command> PluginCommands() { return kPluginCommands; }

}  // namespace quorate::cli::rabbitmqctl
