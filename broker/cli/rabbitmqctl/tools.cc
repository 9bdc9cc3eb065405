#include "broker/cli/rabbitmqctl/tools.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/rabbitmqctl/request.h"
#include "broker/session/limits.h"

namespace quorate::cli::rabbitmqctl {
namespace {

constexpr std::array kTools = {"rabbitmqctl",      "rabbitmq-diagnostics", "rabbitmq-queues",
                               "rabbitmq-streams", "rabbitmq-upgrade",     "rabbitmq-plugins"};

constexpr std::array kOptions = {"-n,--node",
                                 "-p,--vhost",
                                 "-t,--timeout",
                                 "--formatter",
                                 "--priority",
                                 "--apply-to",
                                 "--description",
                                 "--tags",
                                 "--default-queue-type",
                                 "--user",
                                 "--limit",
                                 "--unit",
                                 "--within",
                                 "--format",
                                 "--pid",
                                 "--erlang-cookie",
                                 "--per-connection-delay",
                                 "--vhost-pattern",
                                 "--queue-pattern",
                                 "--queue-timeout",
                                 "--address",
                                 "--partitions",
                                 "--binding-keys",
                                 "--max-length-bytes",
                                 "--max-age",
                                 "--stream-max-segment-size-bytes",
                                 "--leader-locator",
                                 "--initial-cluster-size",
                                 "--stream",
                                 "--reference"};

constexpr std::array kFlags = {"-q,--quiet",      "-s,--silent",  "-l,--longnames",
                               "-h,--help",       "--version",    "--no-table-headers",
                               "--table-headers", "--global",     "--pre-hashed-password",
                               "--if-empty",      "--if-unused",  "--online",
                               "--offline",       "--local",      "--skip-if-unchanged",
                               "--opt-in",        "--only-down",  "--force",
                               "-m,--minimal",    "-E,--enabled", "-e,--implicitly-enabled",
                               "-v,--verbose",    "--all",        "--offset",
                               "--writer"};

// The commands that make no sense here, with spaces around each, and what to do instead.
constexpr auto kAdvice = std::to_array<std::pair<std::string_view, std::string_view>>({
    {" stop shutdown stop_app start_app ",
     "A node runs for as long as its process does. Use systemctl or kubectl, or send it SIGTERM. "
     "'rabbitmq-upgrade drain' sends its clients elsewhere."},
    {" join_cluster change_cluster_node_type update_cluster_nodes rename_cluster_node ",
     "A node joins when it starts with --peers and an empty data directory."},
    {" reset force_reset ",
     "Run 'quorate cluster remove NAME', stop the node, and delete its data directory."},
    {" force_boot force_standalone_khepri_boot ",
     "Nodes may start in any order. If a majority is lost for good, see 'quorate recover --help'."},
    {" add_member delete_member add_replica delete_replica restart_stream "
     "grow shrink sync_queue cancel_sync_queue reclaim_quorum_memory "
     "force_checkpoint ",
     "Replicas are placed and repaired automatically. The policy key target-group-size sets their "
     "number, and 'quorate cluster remove' empties a node."},
    {" set_stream_retention_policy ",
     "Use set_policy, with max-age or max-length-bytes and --apply-to streams."},
    {" activate_stream_consumer ",
     "A group always has an active consumer, or is waiting up to 60 s for one to step down."},
    {" peek ", "Use 'quorate peek QUEUE'."},
    {" set_vm_memory_high_watermark set_disk_free_limit set_log_level ",
     "Change memory-limit, disk-free-limit or log-level in the settings, and restart the nodes one "
     "at a time."},
    {" rotate_logs log_tail log_tail_stream log_location ",
     "The log goes to standard error. Use journalctl -u quorate, or kubectl logs."},
    {" environment report ",
     "Use 'quorate serve --check' for the settings, and 'quorate health' and 'quorate cluster "
     "status' for the state."},
    {" consume_event_stream ", "Bind a queue to amq.rabbitmq.event."},
    {" suspend_listeners resume_listeners ",
     "Use 'rabbitmq-upgrade drain' and 'rabbitmq-upgrade revive'."},
    {" restart_vhost ", "A virtual host has no process that could stop."},
    {" eval eval_file exec force_gc observer remote_shell maybe_stuck runtime_thread_stats "
     "erlang_version erlang_cookie_hash encode decode ",
     "There is no Erlang. The HTTP API and the metrics show what a node is doing."},
});

std::vector<Command> AllCommands() {
  std::vector<Command> all;
  for (const auto group :
       {UserCommands(), VhostCommands(), PolicyCommands(), LinkCommands(), ListingCommands(),
        QueueCommands(), StreamCommands(), NodeCommands(), CheckCommands(), PluginCommands()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

Failure BadOption(std::string_view detail) {
  return {kUsage, Text("Error (argument validation): Invalid options for this command:\n", detail)};
}

Request ReadRequest(int argument_count, char** arguments) {
  CLI::App app;
  app.set_help_flag();
  // As a list of positionals, the library would split a pattern such as [a,b].
  app.allow_extras();
  for (const char* names : kOptions) app.add_option(names)->take_last();
  for (const char* names : kFlags) app.add_flag(names);
  try {
    app.parse(argument_count, arguments);
  } catch (const CLI::ParseError& error) {
    throw BadOption(error.what());
  }
  Request request;
  for (const CLI::Option* option : app.get_options()) {
    if (!option->empty()) request.options[option->get_lnames().front()] = option->results().back();
  }
  bool has_mark = false;
  for (const std::string& word : app.remaining()) {
    if (word == "--" && !std::exchange(has_mark, true)) continue;
    // It is not named, since it may be a password.
    if (!has_mark && word.size() > 1 && word[0] == '-' && !absl::ascii_isdigit(word[1]))
      throw BadOption("One is unknown. Put -- before an argument that begins with a dash.");
    request.words.push_back(word);
  }
  const std::string formatter = request.Option("formatter", "table");
  if (formatter != "table" && formatter != "json" && formatter != "csv" &&
      formatter != "pretty_table")
    throw BadOption("--formatter is table, pretty_table, json or csv.");
  if (request.Option("format", "json") != "json") throw BadOption("--format is json.");
  return request;
}

void CheckCount(const Command& command, size_t count, std::string_view program) {
  const std::vector<std::string> names =
      absl::StrSplit(ToAbsl(command.arguments), ' ', absl::SkipEmpty());
  const bool too_few = std::cmp_less(
      count, std::ranges::count_if(names, [](const std::string& name) { return name[0] != '['; }));
  if (!too_few &&
      (count <= names.size() || command.arguments.find("...") != std::string_view::npos))
    return;
  throw Failure(kUsage,
                Text("Error (argument validation): ", too_few ? "not enough" : "too many",
                     " arguments.\nUsage: ", program, " ", command.name, " ", command.arguments));
}

void PrintHelp(std::string_view program, const std::vector<std::string>& only) {
  std::cout << "Usage: " << program
            << " [-n NODE] [-p VHOST] [-q] [--formatter json] COMMAND [ARGUMENT...]\n\n"
            << "This is Quorate. On a node's machine, its user and root need no password. "
               "Elsewhere, set\nQUORATE_URL, QUORATE_USER and QUORATE_PASSWORD.\n\n";
  for (const Command& command : AllCommands()) {
    if (only.empty() || only.front() == command.name)
      std::cout << "  " << command.name << " " << command.arguments << "\n";
  }
}

void Run(std::string_view program, Request request) {
  const std::string name = request.words.empty() ? "" : request.words.front();
  if (name == "version" || request.Has("version")) return Request::Write(session::kRabbitMqVersion);
  if (request.Has("help")) return PrintHelp(program, request.words);
  if (name.empty()) throw Failure(kUsage, Text("Name a command. '", program, " help' lists them."));
  request.words.erase(request.words.begin());
  if (name == "help") return PrintHelp(program, request.words);
  for (const Command& command : AllCommands()) {
    if (command.name != name) continue;
    CheckCount(command, request.words.size(), program);
    // A wrong node is refused before anything is announced, unless the command waits for it.
    if (request.Has("node") && !request.Has("offline") && name != "wait" && name != "await_startup")
      request.api();
    return command.run(request);
  }
  for (const auto& [names, advice] : kAdvice) {
    if (names.find(Text(" ", name, " ")) != std::string_view::npos)
      Fail(kUsage, "Quorate has no '", name, "'. ", advice);
  }
  throw Failure(kUsage, Text("\nCommand '", name, "' not found. '", program, " help' lists them."));
}

int Report(const Failure& failure) {
  for (const absl::string_view line : absl::StrSplit(failure.what(), '\n'))
    std::cerr << Printable(FromAbsl(line)) << "\n";
  return failure.status;
}

}  // namespace

bool IsTool(std::string_view program) { return std::ranges::count(kTools, program) > 0; }

int RunTool(std::string_view program, int argument_count, char** arguments) {
  try {
    Run(program, ReadRequest(argument_count, arguments));
  } catch (const Failure& failure) {
    return Report(failure);
  } catch (const Json::exception&) {
    return Report({kUnavailable, "Error:\nWhat answers is not a Quorate node of this release."});
  }
  return std::cout.flush() ? EXIT_SUCCESS
                           : Report({kFailed, "Error:\nCannot write to standard output."});
}

}  // namespace quorate::cli::rabbitmqctl
