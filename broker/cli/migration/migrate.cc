#include "broker/cli/migration/migrate.h"

#include "broker/cli/migration/steps.h"

namespace quorate::cli::migration {

namespace {

absl::Status Guarded(absl::FunctionRef<void()> step) {
  try {
    step();
  } catch (const Halt& halt) {
    return absl::FailedPreconditionError(halt.what());
  } catch (const Json::exception&) {
    return absl::FailedPreconditionError(
        "an answer makes no sense. Check that RABBITMQ is its management API, and --url a Quorate "
        "node's");
  }
  return absl::OkStatus();
}

// Those of RabbitMQ, or only the one that was asked for.
std::vector<std::string> ChooseVhosts(Side& rabbitmq, const std::optional<std::string>& only) {
  std::vector<std::string> vhosts;
  for (const Json& vhost : rabbitmq.Ask("GET", "/api/vhosts?columns=name&disable_stats=true")) {
    if (!only || vhost.at("name") == *only) vhosts.push_back(vhost.at("name"));
  }
  if (only && vhosts.empty()) throw Halt("RabbitMQ has no virtual host '", *only, "'");
  return vhosts;
}

}  // namespace

absl::Status Take(Step step, const Invocation& call, const Options& options) {
  absl::StatusOr<ApiClient> api = ApiClient::Make(options.rabbitmq);
  if (!api.ok()) return api.status();
  return Guarded([&] {
    Migration migration{Side("Quorate", call.api), Side("RabbitMQ", *std::move(api)), options,
                        call.vhost};
    migration.vhosts = ChooseVhosts(migration.rabbitmq, call.vhost);
    switch (step) {
      case Step::kCheck:
        return Check(migration);
      case Step::kCopy:
        return Copy(migration);
      case Step::kBridge:
        return Bridge(migration);
      case Step::kStreams:
        CopyLateTopology(migration);
        CopyStreams(migration);
        return Say("The streams are up to date.");
      case Step::kStatus:
        return ShowBridges(migration);
      case Step::kFinish:
        return Finish(migration);
      case Step::kUndo:
        return Undo(migration);
    }
  });
}

absl::Status Abandon(const Invocation& call) {
  return Guarded([&] {
    Side quorate("Quorate", call.api);
    AbandonBridges(quorate, call.vhost);
  });
}

}  // namespace quorate::cli::migration
