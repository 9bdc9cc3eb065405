#include "broker/cli/link_options.h"

#include <tuple>

#include "broker/cli/commands/link_commands.h"
#include "broker/cli/migration/migrate.h"

namespace quorate::cli {

namespace {

std::shared_ptr<migration::Options> AddRabbitMq(ClientCommand& command) {
  auto options = std::make_shared<migration::Options>();
  ApiOptions& api = options->rabbitmq;
  command.WithVhost("all");
  const auto add = [&](const char* name, std::string& value, const char* type, const char* help) {
    return command->add_option(name, value, help)->type_name(type);
  };
  add("RABBITMQ", api.url, "", "Its management address, such as http://admin@rabbit:15672")
      ->required()
      ->envname("QUORATE_RABBITMQ_URL");
  add("--rabbitmq-user", api.user, "NAME", "An administrator there (default: guest)");
  add("--rabbitmq-password-file", api.password_file, "FILE", "Holds that one's password");
  add("--rabbitmq-ca-file", api.ca_file, "FILE", "Whom to trust for its HTTPS");
  return options;
}

}  // namespace

void AddLinks(CLI::App& app, Action& action) {
  CLI::App& links = *app.add_subcommand("links", "List, start or pause shovels and federation");
  links.require_subcommand(1);
  ClientCommand(links, "list", "Show each link's state, lag and last error")
      .WithVhost("all")
      .WithJson()
      .Does(action, ListLinks);
  for (const auto& [verb, help, pauses] :
       {std::tuple("start", "Let a paused shovel or upstream run", false),
        std::tuple("pause", "Stop one, and keep its definition", true)}) {
    ClientCommand command(links, verb, help);
    const auto name =
        command.WithVhost("/, or all with --all").Add("NAME", "The shovel's or the upstream's");
    const CLI::Option* all = command->add_flag("--all")->description("Every one")->excludes("NAME");
    command.Does(action, [=, pauses = pauses](const Invocation& call) {
      if (all->empty() && name->empty()) return Invalid("give a NAME, or --all");
      return SetPaused(call, all->empty() ? std::optional(*name) : std::nullopt, pauses);
    });
  }
}

void AddMigrate(CLI::App& app, Action& action) {
  using migration::Step;
  CLI::App& migrate = *app.add_subcommand("migrate", "Move from a running RabbitMQ");
  migrate.require_subcommand(1);
  migrate.footer("Each step may be interrupted, and run again.");
  for (const auto& [name, help, step] :
       {std::tuple("check", "Show what would move and what would differ, and change nothing",
                   Step::kCheck),
        std::tuple("copy", "Copy users, policies and topology", Step::kCopy),
        std::tuple("bridge", "Copy, and join the two so that clients can be on either",
                   Step::kBridge),
        std::tuple("streams", "Copy what is new in each stream, with its offsets", Step::kStreams),
        std::tuple("status", "Show the bridges, and the clients on each side", Step::kStatus),
        std::tuple("finish", "Fetch all that is left, and remove the bridges", Step::kFinish),
        std::tuple("undo", "Give all messages back, and remove the bridges", Step::kUndo)}) {
    ClientCommand command(migrate, name, help);
    const auto options = AddRabbitMq(command);
    if (step == Step::kBridge) {
      command
          ->add_option("--amqp", options->amqp_uris,
                       "How the nodes reach RabbitMQ; may be repeated (default: as it reports)")
          ->type_name("URI")
          ->allow_extra_args(false);
    }
    if (step == Step::kStreams || step == Step::kFinish) {
      command
          ->add_option("--stream", options->stream_address,
                       "RabbitMQ's stream listener (default: as it reports)")
          ->type_name("HOST:PORT");
    }
    if (step == Step::kStreams)
      command->add_flag("--force", options->force, "Pass over what cannot be copied");
    if (step == Step::kFinish || step == Step::kUndo)
      command->add_flag("--force", options->force,
                        "Even if clients, or streams that cannot be copied, are left behind");
    command.Does(action, [options, step = step](const Invocation& call) {
      return migration::Take(step, call, *options);
    });
  }
  ClientCommand(migrate, "abandon", "Remove the bridges to a RabbitMQ that is gone for good")
      .WithVhost("all")
      .Does(action, migration::Abandon);
}

}  // namespace quorate::cli
