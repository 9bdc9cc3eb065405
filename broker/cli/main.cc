#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>

#include "base/ids.h"
#include "base/log.h"
#include "broker/cli/cluster_commands.h"
#include "broker/cli/configuration.h"
#include "broker/cli/recover.h"
#include "broker/cli/serve.h"

namespace quorate::cli {
namespace {

constexpr int kUsageError = 2;

int Fail(std::string_view message, int status) {
  std::cerr << "quorate: " << message << "\n";
  return status;
}

int Finish(const absl::Status& status) {
  if (status.ok()) return EXIT_SUCCESS;
  return Fail(FromAbsl(status.message()), EXIT_FAILURE);
}

template <typename Value>
CLI::Option* AddSize(CLI::App& command, const std::string& name, Value& value,
                     const std::string& help) {
  CLI::Validator size = CLI::AsSizeValue(/*kb_is_1000=*/true);
  // The library would read -1 as a huge number.
  CLI::Validator is_unsigned(
      [](const std::string& text) {
        return text.find('-') == std::string::npos ? "" : "a size cannot be negative";
      },
      "");
  return command.add_option(name, value, help)
      ->transform(size.description(""))
      ->transform(is_unsigned)
      ->type_name("SIZE");
}

CLI::App& AddServe(CLI::App& app, ServeFlags& flags, std::string& log_level) {
  CLI::App& serve = *app.add_subcommand("serve", "Run a node; with no flags, alone on loopback");
  const auto add = [&](const char* name, std::string& value, const char* type, const char* help) {
    return serve.add_option(name, value, help)->type_name(type)->capture_default_str();
  };
  add("--data-dir", flags.data_directory, "DIR", "Where the node keeps its data; made if missing");
  add("--node-name", flags.node_name, "NAME",
      "Unique in the cluster and fixed for the data's life (default: quorate)");
  add("--amqp-listen", flags.amqp_listen, "HOST:PORT", "For AMQP 0-9-1 clients");
  add("--http-listen", flags.http_listen, "HOST:PORT", "For /livez, /readyz and the HTTP API");
  add("--peers", flags.peers, "NAME=HOST:PORT,...",
      "The founding nodes' cluster addresses; a node not named joins through them");
  add("--cluster-listen", flags.cluster_listen, "HOST:PORT",
      "For other nodes (default: the advertised address)");
  add("--cluster-advertise", flags.cluster_advertise, "HOST:PORT",
      "What other nodes dial (default: its entry in --peers, or --cluster-listen)");
  add("--cluster-secret-file", flags.cluster_secret_file, "FILE",
      "Holds the secret that all nodes share");
  add("--zone", flags.zone, "NAME", "A queue's replicas are spread over zones");
  AddSize(serve, "--memory-limit", flags.memory_limit,
          "Block publishers above this, such as 2GiB (default: 60% of memory)");
  AddSize(serve, "--disk-free-limit", flags.disk_free_limit,
          "Block publishers below this (default: 10% of the disk, at most 1GiB)");
  AddSize(serve, "--retained-log", flags.retained_log,
          "Log kept per group for an absent replica (default: 256MiB)");
  serve
      .add_option("--loops", flags.loops,
                  "Threads for clients and queues (default: one per core, at most 8)")
      ->check(CLI::Range(1U, kMaxLoops).description(""))
      ->type_name("N");
  add("--log-level", log_level, "LEVEL", "debug, info, warning or error");
  return serve;
}

int RunServe(const ServeFlags& flags, const std::string& log_level) {
  const std::map<std::string, LogLevel> levels = {{"debug", LogLevel::kDebug},
                                                  {"info", LogLevel::kInfo},
                                                  {"warning", LogLevel::kWarning},
                                                  {"error", LogLevel::kError}};
  const auto level = levels.find(log_level);
  if (level == levels.end()) {
    return Fail(Text("--log-level: '", log_level, "' is not debug, info, warning or error"),
                kUsageError);
  }
  SetLogLevel(level->second);
  const absl::StatusOr<Configuration> configuration = Configure(flags);
  if (!configuration.ok()) return Fail(FromAbsl(configuration.status().message()), kUsageError);
  Serve(*configuration);
}

int Main(int argument_count, char** arguments) {
  CLI::App app("Quorate, a replicated AMQP 0-9-1 message broker.", "quorate");
  app.set_version_flag("--version", "quorate " QUORATE_VERSION);
  app.get_formatter()->column_width(36);
  app.require_subcommand(0, 1);

  ServeFlags flags;
  std::string log_level = "info";
  const CLI::App& serve = AddServe(app, flags, log_level);

  CLI::App& cluster = *app.add_subcommand("cluster", "Inspect or change a running cluster");
  cluster.require_subcommand(1);
  CLI::App& status = *cluster.add_subcommand("status", "Show members, groups, leaders and lag");
  CLI::App& remove = *cluster.add_subcommand("remove", "Drain a live member or replace a dead one");
  std::string http = kDefaultHttpAddress;
  for (CLI::App* command : {&status, &remove}) {
    command->add_option("--http", http, "The HTTP address of a node on this machine")
        ->type_name("HOST:PORT")
        ->capture_default_str();
  }
  const CLI::Option& json = *status.add_flag("--json")->description("Print JSON instead of tables");
  std::string member;
  remove.add_option("NAME", member, "The member's --node-name")->type_name("")->required();
  const CLI::Option& no_wait =
      *remove.add_flag("--no-wait")->description("Return before its replicas move");

  CLI::App& recover =
      *app.add_subcommand("recover", "Turn the last surviving node's data into a cluster of one");
  recover.add_option("--data-dir", flags.data_directory, "The stopped node's data")
      ->type_name("DIR")
      ->capture_default_str();
  const CLI::Option& yes = *recover.add_flag("--yes")->description("Do not ask before acting");

  try {
    app.parse(argument_count, arguments);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return Fail(Text(error.what(), ". See --help"), kUsageError);
  }

  if (serve) return RunServe(flags, log_level);
  if (status) return Finish(ShowClusterStatus(http, !json.empty(), std::cout));
  if (remove) return Finish(RemoveMember(http, member, no_wait.empty(), std::cout));
  if (recover) return Finish(Recover(flags.data_directory, !yes.empty(), std::cin, std::cout));
  std::cerr << app.help();
  return kUsageError;
}

}  // namespace
}  // namespace quorate::cli

int main(int argument_count, char** arguments) {
  return quorate::cli::Main(argument_count, arguments);
}
