#include <CLI/CLI.hpp>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <memory>
#include <string>

#include "base/log.h"
#include "broker/cli/cluster_commands.h"
#include "broker/cli/configuration.h"
#include "broker/cli/recover.h"
#include "broker/cli/serve_command.h"
#include "broker/cli/table.h"

namespace quorate::cli {
namespace {

constexpr int kUsageError = 2;

// What the command that was named does. It returns the exit status.
using Action = std::function<int()>;

// The action runs only once the whole line has been parsed.
void OnCommand(CLI::App& command, Action& chosen, Action action) {
  command.callback([&chosen, action = std::move(action)] { chosen = action; });
}

int Fail(std::string_view message, int status) {
  std::cerr << "quorate: " << Printable(message) << "\n";
  return status;
}

int Finish(const absl::Status& status) {
  if (status.ok()) return EXIT_SUCCESS;
  return Fail(FromAbsl(status.message()), EXIT_FAILURE);
}

void AddServe(CLI::App& app, ServeCommand& command, Action& action) {
  struct Given {
    Strings flags;
    std::string file;
    bool only_check = false;
  };
  const auto given = std::make_shared<Given>();
  CLI::App& serve = *app.add_subcommand("serve", "Run a node; with no flags, alone on loopback");
  serve.add_option("--config", given->file, "Settings in TOML")
      ->type_name("FILE")
      ->envname(kConfigVariable);
  serve.add_flag("--check", given->only_check, "Only check the settings, and show those given");
  for (const Setting& setting : command.settings()) {
    const auto store = [given, name = std::string(setting.name)](const std::string& value) {
      given->flags[name] = value;
    };
    serve.add_option_function<std::string>(setting.Flag(), store, setting.help)
        ->type_name(setting.value_name)
        ->group(std::string(setting.group));
  }
  serve.footer(
      "A setting such as --data-dir is also the variable QUORATE_DATA_DIR and the key data-dir.\n"
      "A flag wins over a variable, and a variable over the file.");
  OnCommand(serve, action, [given, &command] {
    const absl::Status status = command.Run(given->flags, given->file, given->only_check);
    if (status.ok()) return EXIT_SUCCESS;
    if (command.log_format() == LogFormat::kText)
      return Fail(FromAbsl(status.message()), kUsageError);
    LogError(status.message());
    return kUsageError;
  });
}

void AddRecover(CLI::App& app, Action& action) {
  CLI::App& recover =
      *app.add_subcommand("recover", "Turn the last surviving node's data into a cluster of one");
  const auto directory = std::make_shared<std::string>(kDefaultDataDirectory);
  recover.add_option("--data-dir", *directory, "The stopped node's data")
      ->type_name("DIR")
      ->envname("QUORATE_DATA_DIR")
      ->capture_default_str();
  const CLI::Option& yes = *recover.add_flag("--yes")->description("Do not ask before acting");
  OnCommand(recover, action, [directory, &yes] {
    return Finish(Recover(*directory, !yes.empty(), std::cin, std::cout));
  });
}

// Names no word after an unknown flag, which may be a password.
std::string ComplainOfExtras(const CLI::App& app, const ServeCommand& serve) {
  const std::vector<std::string> extras = app.remaining(/*recurse=*/true);
  const auto flag =
      std::ranges::find_if(extras, [](const std::string& word) { return word.starts_with("--"); });
  if (flag == extras.end()) {
    if (app.get_subcommands().empty())
      return Text("there is no command '", extras.at(0), "'. See --help");
    return "there are more words than this command takes. Put a value with spaces in quotes, and "
           "see --help";
  }
  const std::string name = flag->substr(0, flag->find('='));
  const Setting* similar =
      app.got_subcommand("serve") ? FindSimilar(name.substr(2), serve.settings()) : nullptr;
  return Text("there is no flag ", name, ". ",
              similar != nullptr ? Text("Did you mean ", similar->Flag(), "?") : "See --help");
}

int Main(int argument_count, char** arguments) {
  CLI::App app("Quorate, a replicated AMQP 0-9-1 message broker.", "quorate");
  app.set_version_flag("--version", "quorate " QUORATE_VERSION);
  app.get_formatter()->column_width(36);
  app.require_subcommand(0, 1);

  Action action;
  ServeCommand serve;
  AddServe(app, serve, action);

  CLI::App& cluster = *app.add_subcommand("cluster", "Inspect or change a running cluster");
  cluster.require_subcommand(1);
  CLI::App& status = *cluster.add_subcommand("status", "Show members, groups, leaders and lag");
  CLI::App& remove = *cluster.add_subcommand("remove", "Drain a live member or replace a dead one");
  std::string http = "127.0.0.1:15672";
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

  AddRecover(app, action);

  try {
    app.parse(argument_count, arguments);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ExtrasError&) {
    return Fail(ComplainOfExtras(app, serve), kUsageError);
  } catch (const CLI::ParseError& error) {
    return Fail(Text(error.what(), ". See --help"), kUsageError);
  }

  if (action) return action();
  if (status) return Finish(ShowClusterStatus(http, !json.empty(), std::cout));
  if (remove) return Finish(RemoveMember(http, member, no_wait.empty(), std::cout));
  std::cerr << app.help();
  return kUsageError;
}

}  // namespace
}  // namespace quorate::cli

int main(int argument_count, char** arguments) {
  return quorate::cli::Main(argument_count, arguments);
}
