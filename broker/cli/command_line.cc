#include "broker/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <memory>
#include <string>

#include "base/files.h"
#include "base/log.h"
#include "broker/cli/client_command.h"
#include "broker/cli/commands/backup.h"
#include "broker/cli/commands/client_commands.h"
#include "broker/cli/commands/cluster_commands.h"
#include "broker/cli/commands/inspection_commands.h"
#include "broker/cli/commands/message_commands.h"
#include "broker/cli/commands/placement_commands.h"
#include "broker/cli/commands/recover.h"
#include "broker/cli/commands/restore.h"
#include "broker/cli/commands/serve_command.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/link_options.h"
#include "broker/cli/rabbitmqctl/tools.h"
#include "broker/cli/settings/configuration.h"
#include "broker/cli/settings/rabbitmq_conf.h"
#include "broker/cli/settings/values.h"

namespace quorate::cli {
namespace {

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
    if (command.log_format() == LogFormat::kText) {
      return Fail(FromAbsl(status.message()), kUsageError);
    }
    LogError(status.message());
    return kUsageError;
  });
}

absl::Status Convert(const std::string& file) {
  const absl::StatusOr<std::string> text = ReadTextFile(file, 1 << 20);
  if (!text.ok()) return text.status();
  const absl::StatusOr<Conversion> conversion = ConvertRabbitMqConf(*text);
  if (!conversion.ok()) return From(file, conversion.status());
  std::cout << conversion->toml;
  for (const std::string& problem : conversion->problems)
    std::cerr << "quorate: " << Printable(problem) << "\n";
  return absl::OkStatus();
}

void AddConvert(CLI::App& app, Action& action) {
  CLI::App& convert =
      *app.add_subcommand("convert", "Print a rabbitmq.conf as settings for --config");
  const auto file = std::make_shared<std::string>();
  convert.add_option("FILE", *file, "RabbitMQ's settings")->type_name("")->required();
  OnCommand(convert, action, [file] { return Finish(Convert(*file)); });
}

// Adds what routes a message, and returns what reads it once the line has been parsed.
std::function<Publication()> AddRoutingOptions(ClientCommand& command) {
  const auto message = std::make_shared<Publication>();
  command->add_option("KEY", message->routing_key, "The routing key; with no --exchange, a queue")
      ->type_name("")
      ->required();
  command->add_option("-e,--exchange", message->exchange, "(default: the default exchange)")
      ->type_name("NAME");
  const CLI::Option* headers = command->add_option("-H,--header")
                                   ->description("A header with a text value; may be repeated")
                                   ->type_name("NAME=VALUE")
                                   ->take_all();
  command->add_option("--properties", message->properties, R"(Such as {"priority": 3})")
      ->type_name("JSON");
  return [=] {
    message->headers = headers->results();
    return *message;
  };
}

void AddPublish(CLI::App& app, Action& action) {
  ClientCommand publish(app, "publish", "Publish one message, and wait until it is confirmed");
  const auto routing = AddRoutingOptions(publish);
  const CLI::Option* body_given =
      publish->add_option("BODY")->description("(default: standard input)");
  publish.WithVhost("/").WithJson().Does(action, [=](const Invocation& call) {
    Publication message = routing();
    if (!body_given->empty()) message.body = body_given->results().front();
    return Publish(call, message);
  });
}

void AddPeek(CLI::App& app, Action& action) {
  ClientCommand peek(app, "peek", "Show messages of a queue, without touching them");
  const auto name = peek.Require("QUEUE", "Its name");
  const auto count = peek.Add("-n,--count", "How many", "10");
  peek->get_option("--count")->type_name("N")->capture_default_str();
  const auto offset = peek.Add("--offset", "How many to pass over", "0");
  peek->get_option("--offset")->type_name("N");
  const auto state = peek.Add("--state", "ready (default), delayed or unacknowledged");
  peek->get_option("--state")->type_name("STATE")->check(
      CLI::IsMember({"ready", "delayed", "unacknowledged"}).description(""));
  const CLI::Option* in_exchange = peek->add_flag("--delayed-exchange")
                                       ->description("QUEUE names an x-delayed-message exchange");
  peek.WithVhost("/").WithJson().Does(action, [=](const Invocation& call) {
    const absl::StatusOr<uint64_t> most = ParseNumber(*count, 1, UINT16_MAX);
    if (!most.ok()) return From("--count", most.status());
    const absl::StatusOr<uint64_t> first = ParseNumber(*offset, 0, INT64_MAX);
    if (!first.ok()) return From("--offset", first.status());
    return Peek(call, {*name, !in_exchange->empty(), *state, *first, *most});
  });
}

// Adds the ids, which come last, and returns what reads them and the queue once the line has been
// parsed.
std::function<Messages()> AddIds(ClientCommand& command, const std::shared_ptr<std::string>& queue,
                                 bool needs_some = false) {
  const auto ids = std::make_shared<std::vector<std::string>>();
  command.WithVhost("/")
      .WithJson()
      ->add_option(
          "ID", *ids,
          needs_some ? "As peek shows them" : "As peek shows them (default: all that are ready)")
      ->type_name("")
      ->required(needs_some);
  return [queue, ids] { return Messages{*queue, *ids}; };
}

void AddReplay(CLI::App& app, Action& action) {
  ClientCommand replay(app, "replay", "Send dead letters back to the queues that they died in");
  const auto chosen = AddIds(replay, replay.Require("QUEUE", "The queue that holds them"));
  const CLI::Option* trusts =
      replay->add_flag("--trust-headers")
          ->description("Also those whose x-death header RabbitMQ, or anyone, has written");
  replay.Does(action,
              [=](const Invocation& call) { return Replay(call, chosen(), !trusts->empty()); });
}

void AddMessages(CLI::App& app, Action& action) {
  CLI::App& messages =
      *app.add_subcommand("messages", "Move, copy, delete, save or load a queue's messages");
  messages.require_subcommand(1);
  for (const auto& [name, help, target, about_target, run] :
       {std::tuple("move", "Move them to another queue, each exactly once", "TO",
                   "A queue of the same virtual host", &MoveMessages),
        std::tuple("copy", "Copy them to another queue", "TO", "A queue of the same virtual host",
                   &CopyMessages),
        std::tuple("save", "Write them to a file, and leave them in the queue", "FILE",
                   "A new file", &SaveMessages)}) {
    ClientCommand command(messages, name, help);
    const auto queue = command.Require("QUEUE", "The queue that holds them");
    const auto to = command.Require(target, about_target);
    const auto chosen = AddIds(command, queue);
    command.Does(action,
                 [=, run = run](const Invocation& call) { return run(call, chosen(), *to); });
  }

  ClientCommand remove(messages, "delete", "Delete single messages");
  const auto chosen =
      AddIds(remove, remove.Require("QUEUE", "The queue that holds them"), /*needs_some=*/true);
  remove.Does(action, [=](const Invocation& call) { return DeleteMessages(call, chosen()); });

  ClientCommand load(messages, "load", "Add those of a file, once all have been checked");
  const auto queue = load.Require("QUEUE", "The queue that is to get them");
  const auto file = load.Require("FILE", "As save writes it");
  const auto first = load.Add("--first-line", "To go on after a failure", "1");
  load.WithVhost("/").WithJson().Does(action, [=](const Invocation& call) {
    const absl::StatusOr<uint64_t> line = ParseNumber(*first, 1, INT32_MAX);
    return line.ok() ? LoadMessages(call, *queue, *file, *line)
                     : From("--first-line", line.status());
  });
}

void AddInspection(CLI::App& app, Action& action) {
  AddPeek(app, action);

  ClientCommand explain(app, "explain", "Show where a message would go, and publish nothing");
  const auto routing = AddRoutingOptions(explain);
  explain.WithVhost("/").WithJson().Does(
      action, [=](const Invocation& call) { return Explain(call, routing()); });

  AddReplay(app, action);
  AddMessages(app, action);

  ClientCommand health(app, "health", "Show what needs attention, and which nodes may be stopped");
  const auto age = health.Add("--unacknowledged-age", "When a held message counts as stuck", "5m");
  health->get_option("--unacknowledged-age")->type_name("TIME")->capture_default_str();
  const auto wait = health.Add("--waiting-age", "When consumers count as behind", "1m");
  health->get_option("--waiting-age")->type_name("TIME")->capture_default_str();
  health.WithVhost("all").WithJson().Does(action, [=](const Invocation& call) {
    const absl::StatusOr<Duration> old = ParseDuration(*age, std::chrono::seconds(1));
    if (!old.ok()) return From("--unacknowledged-age", old.status());
    const absl::StatusOr<Duration> waited = ParseDuration(*wait, std::chrono::seconds(1));
    return waited.ok() ? ShowHealth(call, *old, *waited) : From("--waiting-age", waited.status());
  });
}

void AddDailyCommands(CLI::App& app, Action& action) {
  ClientCommand(app, "status", "Show totals, rates and each node's resources")
      .WithJson()
      .Does(action, ShowStatus);

  ClientCommand queues(app, "queues", "List queues, with their counts and rates");
  const auto pattern = queues.Add("PATTERN", "Only names that this regular expression is found in");
  queues.WithVhost("all").WithJson().Does(
      action, [=](const Invocation& call) { return ListQueues(call, *pattern); });

  AddPublish(app, action);
}

void AddDefinitions(CLI::App& app, Action& action) {
  CLI::App& definitions =
      *app.add_subcommand("definitions", "Save or load users, policies and topology, as JSON");
  definitions.require_subcommand(1);

  ClientCommand save(definitions, "export", "Write them in RabbitMQ's format");
  const auto to = save.Add("FILE", "(default: standard output)", "-");
  save.WithVhost("all").Does(action,
                             [=](const Invocation& call) { return ExportDefinitions(call, *to); });

  ClientCommand load(definitions, "import", "Add those of a file, once all have been checked");
  const auto from = load.Require("FILE", "An export of Quorate or RabbitMQ; - is standard input");
  const auto dry_run = std::make_shared<bool>(false);
  load->add_flag("--dry-run", *dry_run, "Only show what would change");
  load.WithVhost("as the file says").WithJson().Does(action, [=](const Invocation& call) {
    return ImportDefinitions(call, *from, *dry_run);
  });
}

void AddCluster(CLI::App& app, Action& action) {
  CLI::App& cluster = *app.add_subcommand("cluster", "Inspect or change a running cluster");
  cluster.require_subcommand(1);

  ClientCommand(cluster, "status", "Show members, groups, leaders and lag")
      .WithJson()
      .Does(action, [](const Invocation& call) {
        return ShowClusterStatus(call.api, call.as_json, std::cout);
      });

  ClientCommand remove(cluster, "remove", "Drain a live member or replace a dead one");
  const auto members = std::make_shared<std::vector<std::string>>();
  remove->add_option("NAME", *members, "Each member's --node-name")->required()->type_name("");
  const CLI::Option* no_wait =
      remove->add_flag("--no-wait")->description("Return before its replicas move");
  remove.Does(action, [=](const Invocation& call) {
    return RemoveMembers(call.api, *members, no_wait->empty(), std::cout);
  });

  ClientCommand(cluster, "rebalance", "Move queues until the nodes lead equally many")
      .Does(action, Rebalance);

  ClientCommand move(cluster, "move", "Move a queue to a shard that another node leads");
  const auto queue = move.WithVhost("/").Require("QUEUE", "A durable queue");
  const auto node = move.Require("NODE", "The member's --node-name");
  const CLI::Option* at_once =
      move->add_flag("--no-wait")->description("Return before it has arrived");
  move.Does(action, [=](const Invocation& call) {
    return MoveQueue(call, *queue, *node, at_once->empty());
  });

  ClientCommand rebuild(cluster, "rebuild",
                        "Rebuild the shards that have lost their majority for good");
  const CLI::Option* yes = rebuild->add_flag("--yes")->description("Do not ask first");
  rebuild.Does(
      action, [=](const Invocation& call) { return RebuildShards(call, !yes->empty(), std::cin); });
}

void AddBackup(CLI::App& app, Action& action) {
  ClientCommand backup(app, "backup", "Copy a running cluster; recover restores the copy");
  const auto directory = backup.Require("DIR", "A new directory on this machine");
  backup.Does(action, [=](const Invocation& call) { return Backup(call, *directory); });
}

void AddVerifyBackup(CLI::App& app, Action& action) {
  CLI::App& verify = *app.add_subcommand("verify-backup", "Read all of a backup, and list it");
  const auto directory = std::make_shared<std::string>();
  verify.add_option("DIR", *directory, "The backup")->type_name("")->required();
  OnCommand(verify, action, [directory] { return Finish(VerifyBackup(*directory)); });
}

void AddRestore(CLI::App& app, Action& action) {
  ClientCommand restore(app, "restore", "Put a backup's queue or virtual host into a cluster");
  const auto directory = restore.WithVhost("/ with --queue").Require("DIR", "The backup");
  const auto what = std::make_shared<Restoration>();
  // Bound to the member itself, an empty name would count as none.
  const auto add = [&](const char* flag, std::optional<std::string>& name, const char* help) {
    const auto store = [&name](const std::string& value) { name = value; };
    return restore->add_option_function<std::string>(flag, store, help)->type_name("NAME");
  };
  CLI::Option* queue = add("--queue", what->queue, "Only this queue");
  add("--into", what->into, "Give it another name");
  restore->add_flag("--append", what->append, "The queue may exist")->needs(queue);
  restore.Does(action, [=](const Invocation& call) {
    what->directory = *directory;
    return Restore(call, *what);
  });
}

void AddRecover(CLI::App& app, Action& action) {
  CLI::App& recover = *app.add_subcommand(
      "recover", "Turn a backup, or the last node's data, into a cluster of one");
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

}  // namespace

int RunCommandLine(int argument_count, char** arguments, Daemon& daemon) {
  const std::string program =
      argument_count > 0 ? std::filesystem::path(*arguments).filename().string() : "";
  if (rabbitmqctl::IsTool(program)) return rabbitmqctl::RunTool(program, argument_count, arguments);

  CLI::App app("Quorate, a replicated AMQP 0-9-1 message broker.", "quorate");
  app.set_version_flag("--version", "quorate " QUORATE_VERSION);
  app.get_formatter()->column_width(36);
  app.require_subcommand(0, 1);

  Action action;
  ServeCommand serve(daemon);
  AddServe(app, serve, action);
  AddConvert(app, action);
  AddDailyCommands(app, action);
  AddInspection(app, action);
  AddDefinitions(app, action);
  AddCluster(app, action);
  AddLinks(app, action);
  AddMigrate(app, action);
  AddBackup(app, action);
  AddVerifyBackup(app, action);
  AddRestore(app, action);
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
  std::cerr << app.help();
  return kUsageError;
}

}  // namespace quorate::cli
