#include "broker/cli/provisioner.h"

#include <functional>
#include <future>
#include <optional>
#include <thread>
#include <utility>

#include "broker/cli/values.h"
#include "broker/management/definitions.h"

namespace quorate::cli {
namespace {

constexpr Duration kLeasePoll{10};
constexpr Duration kRetryDelay = std::chrono::seconds(1);

using Finish = absl::AnyInvocable<void(absl::Status)>;

// Runs `step` on the loop while the node serves, and again until its outcome is known.
absl::Status Persist(Loop& loop, cluster::Gateway& gateway,
                     const std::function<void(Finish)>& step) {
  for (;;) {
    std::promise<std::optional<absl::Status>> promise;
    auto future = promise.get_future();
    loop.Post([&, promise = std::move(promise)]() mutable {
      if (!gateway.serving()) return promise.set_value(std::nullopt);
      step([promise = std::move(promise)](absl::Status status) mutable {
        promise.set_value(std::move(status));
      });
    });
    std::optional<absl::Status> outcome;
    try {
      outcome = future.get();
    } catch (const std::future_error&) {
      LogDebug("provisioning again, since the node's stream has ended");
    }
    if (outcome && (outcome->ok() || absl::IsInvalidArgument(*outcome))) return *outcome;
    if (outcome) LogWarning("--definitions: trying again: ", outcome->message());
    std::this_thread::sleep_for(outcome ? kRetryDelay : kLeasePoll);
  }
}

proto::TopologyCommand CommandFor(const Administrator& administrator, auth::Hashing hashing) {
  const auth::PasswordHash hash = auth::HashPassword(administrator.password, hashing);
  proto::TopologyCommand command;
  auto& first = *command.mutable_set_first_administrator();
  first.set_vhost(administrator.vhost);
  first.mutable_user()->set_name(administrator.user);
  first.mutable_user()->set_password_hash(hash.text);
  first.mutable_user()->set_hashing_algorithm(hash.algorithm);
  return command;
}

absl::Status Conclude(const Administrator& administrator, const cluster::AdminResult& result) {
  if (result.error) return Invalid("--admin-user: ", result.error->text);
  if (result.changed) {
    LogInfo("made the administrator ", administrator.user, ", in virtual host ",
            administrator.vhost);
  } else {
    LogInfo("the cluster has its users already, so the --admin settings change nothing");
  }
  return absl::OkStatus();
}

absl::Status Conclude(const std::string& file,
                      const absl::StatusOr<management::ImportReport>& report) {
  if (!report.ok()) return From(file, report.status());
  for (const std::string& skipped : report->skipped) LogWarning(file, ": skipped: ", skipped);
  for (const std::string& warning : report->warnings) LogWarning(file, ": ", warning);
  LogInfo("imported the definitions in ", file);
  return absl::OkStatus();
}

}  // namespace

absl::Status Provision(const Configuration& configuration, Loop& loop, cluster::Gateway& gateway,
                       cluster::TopologyAdmin& admin, auth::Authenticator& authenticator) {
  absl::Status status;
  if (const Administrator& administrator = configuration.administrator;
      !administrator.user.empty()) {
    const proto::TopologyCommand command =
        CommandFor(administrator, configuration.password_hashing);
    status = Persist(loop, gateway, [&](Finish finish) {
      admin.Change(command, [&, finish = std::move(finish)](const auto& result) mutable {
        finish(Conclude(administrator, result));
      });
    });
  }
  if (!status.ok() || configuration.definitions_file.empty()) return status;
  return Persist(loop, gateway, [&](Finish finish) {
    management::ImportDefinitions(configuration.definitions, {}, gateway, admin, authenticator,
                                  [&, finish = std::move(finish)](const auto& report) mutable {
                                    finish(Conclude(configuration.definitions_file, report));
                                  });
  });
}

}  // namespace quorate::cli
