#include "broker/daemon/provisioner.h"

#include <algorithm>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_join.h"
#include "broker/auth/authenticator.h"
#include "broker/cli/settings/values.h"
#include "broker/management/definitions/startup.h"

namespace quorate::daemon {
namespace {

using management::FileStanding;

constexpr Duration kLeasePoll{10};
constexpr Duration kUpgradePoll{100};
constexpr Duration kFirstRetryDelay{50};
constexpr Duration kLongestRetryDelay = std::chrono::seconds(1);

template <typename Outcome>
using Finish = absl::AnyInvocable<void(Outcome)>;

proto::TopologyCommand CommandFor(const cli::Administrator& administrator, auth::Hashing hashing) {
  const auth::PasswordHash hash = auth::HashPassword(administrator.password, hashing);
  proto::TopologyCommand command;
  auto& first = *command.mutable_set_first_administrator();
  first.set_vhost(administrator.vhost);
  first.mutable_user()->set_name(administrator.user);
  first.mutable_user()->set_password_hash(hash.text);
  first.mutable_user()->set_hashing_algorithm(hash.algorithm);
  return command;
}

void LogInherited(const std::string& file) {
  LogWarning(file, " changes nothing: an earlier release kept no record of what it imported, so ",
             "the file could undo later changes. If it has changed since that release last read ",
             "it, run: quorate definitions import ", file);
}

void LogOutcome(const std::string& file, FileStanding standing,
                const management::ImportReport& report) {
  for (const std::string& skipped : report.skipped) LogWarning(file, ": skipped: ", skipped);
  for (const std::string& warning : report.warnings) LogWarning(file, ": ", warning);
  const auto list = [](const management::ImportReport::Counts& counts) {
    const auto add = [](std::string* out, const auto& count) {
      *out += Text(count.first, " ", count.second);
    };
    return counts.empty() ? "nothing" : absl::StrJoin(counts, ", ", add);
  };
  switch (standing) {
    case FileStanding::kChanged:
      return LogInfo("imported the definitions in ", file, ": created ", list(report.created),
                     "; changed ", list(report.changed));
    case FileStanding::kUnchanged:
      return LogInfo(file, " changes nothing: the cluster has imported it already");
    case FileStanding::kOutdated:
      return LogWarning(file, " changes nothing: the cluster has imported a later file");
    case FileStanding::kInherited:
      return LogInherited(file);
  }
}

bool FileReplacesGuest(const cli::Configuration& configuration) {
  const auto file = management::StartupFile::Read(configuration.definitions);
  return file.ok() && file->ReplacesGuest();
}

class Provisioner {
 public:
  Provisioner(const cli::Configuration& configuration, Loop& loop, cluster::Gateway& gateway,
              cluster::TopologyAdmin& admin)
      : configuration_(configuration), loop_(loop), gateway_(gateway), admin_(admin) {}

  absl::Status Run() const {
    if (absl::Status made = MakeAdministrator(); !made.ok()) return made;
    if (has_file() && KeepsRecord()) return Import();
    if (has_file()) LogInherited(configuration_.definitions_file);
    std::thread([*this] { RecordAfterUpgrade(); }).detach();
    return absl::OkStatus();
  }

 private:
  bool has_file() const { return !configuration_.definitions_file.empty(); }

  // Runs `step` on the loop while the node serves. Gives nothing if the node's incarnation ends
  // first.
  template <typename Outcome>
  std::optional<Outcome> Attempt(const std::function<void(Finish<Outcome>)>& step) const {
    for (;; std::this_thread::sleep_for(kLeasePoll)) {
      std::promise<std::optional<Outcome>> promise;
      auto future = promise.get_future();
      loop_.Post([&, promise = std::move(promise)]() mutable {
        if (!gateway_.serving()) return promise.set_value(std::nullopt);
        step([promise = std::move(promise)](Outcome outcome) mutable {
          promise.set_value(std::move(outcome));
        });
      });
      try {
        if (std::optional<Outcome> outcome = future.get()) return outcome;
      } catch (const std::future_error&) {
        LogDebug("provisioning again, since the node's incarnation has ended");
        return std::nullopt;
      }
    }
  }

  template <typename Outcome>
  Outcome Persist(const std::function<void(Finish<Outcome>)>& step) const {
    for (;;) {
      if (std::optional<Outcome> outcome = Attempt(step)) return *std::move(outcome);
    }
  }

  template <typename Look>
  auto Read(Look look) const {
    using Outcome = decltype(look(gateway_.topology()));
    return Persist<Outcome>([&](Finish<Outcome> finish) { finish(look(gateway_.topology())); });
  }

  catalog::AdminResult Change(const proto::TopologyCommand& command) const {
    return Persist<catalog::AdminResult>(
        [&](Finish<catalog::AdminResult> finish) { admin_.Change(command, std::move(finish)); });
  }

  absl::Status Execute(management::ImportPlan plan) const {
    using Outcome = absl::StatusOr<management::ImportReport>;
    if (plan.steps.empty()) return absl::OkStatus();
    const std::optional<Outcome> outcome = Attempt<Outcome>([&](Finish<Outcome> finish) {
      management::ExecuteImport(std::move(plan), gateway_, admin_, std::move(finish));
    });
    return outcome ? outcome->status() : absl::UnavailableError("this node lost its cluster");
  }

  bool KeepsRecord() const {
    return Read([](const catalog::Topology& topology) {
      return topology.version() >= catalog::kDefinitionsVersion;
    });
  }

  absl::Status MakeAdministrator() const {
    const cli::Administrator& administrator = configuration_.administrator;
    if (administrator.user.empty()) return absl::OkStatus();
    if (administrator.user == auth::kGuest && FileReplacesGuest(configuration_)) {
      return MakeVhost(administrator.vhost);
    }
    const catalog::AdminResult result =
        Change(CommandFor(administrator, configuration_.sign_on.hashing));
    if (result.error) return cli::Invalid("--admin-user: ", result.error->text);
    if (result.changed) {
      LogInfo("made the administrator ", administrator.user, ", in virtual host ",
              administrator.vhost);
    } else {
      LogInfo("the cluster has its users already, so the --admin settings change nothing");
    }
    return absl::OkStatus();
  }

  // All that is left of the --admin settings when they are for guest, and the file has the users.
  absl::Status MakeVhost(const std::string& name) const {
    const bool is_due = Read([&](const catalog::Topology& topology) {
      return !topology.users_changed() && !topology.HasVhost(name);
    });
    if (!is_due) return absl::OkStatus();
    proto::TopologyCommand command;
    command.mutable_put_vhost()->set_name(name);
    const catalog::AdminResult result = Change(command);
    return result.error ? cli::Invalid("--admin-vhost: ", result.error->text) : absl::OkStatus();
  }

  absl::Status Import() const {
    const std::string& file = configuration_.definitions_file;
    const auto contents = management::StartupFile::Read(configuration_.definitions);
    if (!contents.ok()) return cli::From(file, contents.status());
    for (Duration delay = kFirstRetryDelay;; delay = std::min(delay * 2, kLongestRetryDelay)) {
      const absl::StatusOr<management::StartupPlan> plan = management::PlanStartup(
          *contents, configuration_.node.name, configuration_.sign_on.hashing,
          Read([](const catalog::Topology& topology) { return topology.Copy(); }));
      if (!plan.ok()) return cli::From(file, plan.status());
      const absl::Status done = Execute(plan->import);
      if (done.ok()) {
        LogOutcome(file, plan->standing, plan->import.report);
        return done;
      }
      LogInfo(file, ": trying again: ", done.message());
      std::this_thread::sleep_for(delay);
    }
  }

  // Tells the cluster what this node has started with, once every member can keep that.
  void RecordAfterUpgrade() const {
    while (!KeepsRecord()) std::this_thread::sleep_for(kUpgradePoll);
    if (has_file()) {
      if (const absl::Status status = Import(); !status.ok()) LogError(status.message());
      return;
    }
    const auto plan = [&](const catalog::Topology& topology) {
      return management::PlanStartupWithoutFile(configuration_.node.name, topology);
    };
    while (!Execute(Read(plan)).ok()) std::this_thread::sleep_for(kFirstRetryDelay);
  }

  const cli::Configuration& configuration_;
  Loop& loop_;
  cluster::Gateway& gateway_;
  cluster::TopologyAdmin& admin_;
};

}  // namespace

bool ReplacesGuest(const cli::Configuration& configuration) {
  const std::string& user = configuration.administrator.user;
  return (!user.empty() && user != auth::kGuest) || FileReplacesGuest(configuration);
}

absl::Status Provision(const cli::Configuration& configuration, Loop& loop,
                       cluster::Gateway& gateway, cluster::TopologyAdmin& admin) {
  return Provisioner(configuration, loop, gateway, admin).Run();
}

}  // namespace quorate::daemon
