#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "base/log.h"
#include "broker/auth/authenticator.h"
#include "broker/catalog/topology/precondition.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/management/definitions/definitions.h"
#include "broker/management/definitions/plan.h"
#include "broker/management/http/responses.h"

namespace quorate::management {
namespace {

// The most that is under way at once, or rehearsed in one turn of the loop.
constexpr size_t kMostWeight = 256;

// Most steps weigh one. A policy is tried on every queue of its virtual host.
size_t WeightOf(const ImportStep& step, const catalog::Topology& topology) {
  constexpr size_t kQueuesPerStep = 256;
  const proto::TopologyCommand& command = step.command;
  if (!command.has_put_policy()) return 1;
  return 1 + (topology.CountQueues(command.put_policy().vhost()) / kQueuesPerStep);
}

// Its pending callbacks keep it alive.
class Execution : public std::enable_shared_from_this<Execution> {
 public:
  Execution(ImportPlan plan, cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
            ImportCallback done)
      : plan_(std::move(plan)), gateway_(gateway), admin_(admin), done_(std::move(done)) {}

  // Steps of one kind do not depend on each other, so they travel together.
  void Advance() {
    while (failure_.ok() && started_ < plan_.steps.size() && under_way_ < kMostWeight) {
      const ImportStep& next = plan_.steps[started_];
      if (under_way_ > 0 && next.command.kind_case() != kind_under_way_) break;
      kind_under_way_ = next.command.kind_case();
      const size_t weight = WeightOf(next, gateway_.topology());
      under_way_ += weight;
      Take(next, [self = shared_from_this(), step = started_++,
                  weight](const catalog::AdminResult& result) {
        self->under_way_ -= weight;
        self->OnDone(step, result);
      });
    }
    if (under_way_ > 0) return;
    if (!failure_.ok()) {
      done_(failure_);
      return;
    }
    // The steps that were not needed rest on what this node has seen.
    gateway_.AwaitTopology([self = shared_from_this()] { self->done_(self->plan_.report); });
  }

 private:
  using Callback = cluster::TopologyAdmin::Callback;

  void Take(const ImportStep& step, Callback done) {
    if (!step.entries) return Send(step.command, std::move(done));
    // What starts in a shard cannot be recorded in the same entry of the catalog.
    const bool needs_shard =
        step.command.has_declare_queue() ||
        step.command.declare_exchange().type() == catalog::kDelayedExchangeType;
    proto::TopologyCommand recorded = needs_shard ? proto::TopologyCommand() : step.command;
    *recorded.mutable_file_entries() = *step.entries;
    if (!needs_shard || !gateway_.topology().Preview(recorded).changed()) {
      return admin_.Change(std::move(recorded), std::move(done));
    }
    Send(step.command, [&admin = admin_, recorded = std::move(recorded),
                        done = std::move(done)](const catalog::AdminResult& result) mutable {
      if (result.error) return done(result);
      admin.Change(std::move(recorded), std::move(done));
    });
  }

  void Send(const proto::TopologyCommand& command, Callback done) {
    if (command.has_declare_queue()) {
      const proto::QueueDefinition& queue = command.declare_queue();
      admin_.DeclareQueue(queue.vhost(),
                          {.name = queue.name(),
                           .durable = queue.durable(),
                           .auto_delete = queue.auto_delete(),
                           .arguments = queue.arguments()},
                          /*connection=*/0, std::move(done));
    } else if (command.has_declare_exchange()) {
      admin_.DeclareExchange(command.declare_exchange(), /*passive=*/false, std::move(done));
    } else if (command.has_bind()) {
      admin_.Bind(command.bind(), /*connection=*/0, std::move(done));
    } else {
      admin_.Change(command, std::move(done));
    }
  }

  void OnDone(size_t step, const catalog::AdminResult& result) {
    if (result.error) {
      failure_.Update(
          absl::AbortedError(Text("the cluster changed during the import, which stopped at ",
                                  plan_.steps[step].place, ": ", result.error->text)));
    }
    Advance();
  }

  const ImportPlan plan_;
  cluster::Gateway& gateway_;
  cluster::TopologyAdmin& admin_;
  ImportCallback done_;

  size_t started_ = 0;
  // By weight.
  size_t under_way_ = 0;
  proto::TopologyCommand::KindCase kind_under_way_ = proto::TopologyCommand::KIND_NOT_SET;
  absl::Status failure_;
};

}  // namespace

void ExecuteImport(ImportPlan plan, cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
                   ImportCallback done) {
  std::make_shared<Execution>(std::move(plan), gateway, admin, std::move(done))->Advance();
}

namespace {

bool HasAdministrator(const catalog::Topology& topology) {
  return std::ranges::any_of(topology.Users(),
                             [](const auto* user) { return catalog::CanAdminister(*user); });
}

// Takes a plan through the hashing of passwords and rehearsal, to execution. Its pending callbacks
// keep it alive.
class Import : public std::enable_shared_from_this<Import> {
 public:
  Import(ImportPlan read, bool dry_run, cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
         auth::Authenticator& authenticator, ImportCallback done)
      : dry_run_(dry_run),
        gateway_(gateway),
        admin_(admin),
        authenticator_(authenticator),
        done_(std::move(done)),
        unrehearsed_(std::move(read.steps)),
        plan_{.report = std::move(read.report)} {}

  void Start() {
    gateway_.loop().Post([self = shared_from_this()] { self->HashPasswords(0); });
  }

 private:
  // One at a time, so that logins need not wait for them all.
  void HashPasswords(size_t next) {
    while (next < unrehearsed_.size() && !unrehearsed_[next].password) ++next;
    if (next == unrehearsed_.size()) {
      rehearsal_.emplace(gateway_.topology());
      return Rehearse(0);
    }
    const catalog::User* user = gateway_.topology().FindUser(UserOf(next).name());
    if (user == nullptr) return Hash(next);
    // A password that stays keeps its hash, and so its sessions, and is not reported as changed.
    authenticator_.Check(
        {user->name, *unrehearsed_[next].password, /*loopback=*/true}, user->password,
        [self = shared_from_this(), next, stored = user->password](auth::Verdict verdict) mutable {
          if (verdict == auth::Verdict::kRefused) {
            Loop& loop = self->gateway_.loop();
            return loop.Post([self = std::move(self), next] { self->Hash(next); });
          }
          const bool stays = verdict == auth::Verdict::kAccepted;
          Resume(std::move(self), next, stays ? std::optional(stored) : std::nullopt);
        });
  }

  void Hash(size_t step) {
    authenticator_.Hash(*unrehearsed_[step].password,
                        [self = shared_from_this(), step](auto hash) mutable {
                          Resume(std::move(self), step, std::move(hash));
                        });
  }

  static void Resume(std::shared_ptr<Import> self, size_t step,
                     std::optional<auth::PasswordHash> hash) {
    Loop& loop = self->gateway_.loop();
    loop.Post(
        [self = std::move(self), step, hash = std::move(hash)] { self->OnHashed(step, hash); });
  }

  void OnHashed(size_t step, const std::optional<auth::PasswordHash>& hash) {
    if (!hash) {
      done_(absl::UnavailableError("too many passwords are being checked; nothing was imported"));
      return;
    }
    UserOf(step).set_password_hash(hash->text);
    UserOf(step).set_hashing_algorithm(hash->algorithm);
    HashPasswords(step + 1);
  }

  proto::UserDefinition& UserOf(size_t step) {
    return *unrehearsed_[step].command.mutable_put_user();
  }

  void Rehearse(size_t next) {
    for (size_t weight = 0; next < unrehearsed_.size() && weight < kMostWeight; ++next) {
      ImportStep& step = unrehearsed_[next];
      weight += WeightOf(step, rehearsal_->topology());
      if (absl::Status tried = rehearsal_->Try(std::move(step), plan_); !tried.ok()) {
        done_(std::move(tried));
        return;
      }
    }
    if (next < unrehearsed_.size()) {
      gateway_.loop().Post([self = shared_from_this(), next] { self->Rehearse(next); });
      return;
    }
    rehearsal_->Review(gateway_.topology(), plan_.report);
    if (HasAdministrator(gateway_.topology()) && !HasAdministrator(rehearsal_->topology())) {
      done_(absl::InvalidArgumentError(
          "users: no administrator with a password would be left; nothing was imported"));
    } else if (dry_run_) {
      done_(std::move(plan_.report));
    } else {
      ExecuteImport(std::move(plan_), gateway_, admin_, std::move(done_));
    }
  }

  const bool dry_run_;
  cluster::Gateway& gateway_;
  cluster::TopologyAdmin& admin_;
  auth::Authenticator& authenticator_;
  ImportCallback done_;

  std::vector<ImportStep> unrehearsed_;
  std::optional<Rehearsal> rehearsal_;
  ImportPlan plan_;
};

}  // namespace

void ImportDefinitions(std::string_view text, const ImportOptions& options,
                       cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
                       auth::Authenticator& authenticator, ImportCallback done) {
  absl::StatusOr<ImportPlan> plan = ReadDefinitions(text, options);
  if (!plan.ok()) {
    gateway.loop().Post([error = plan.status(), done = std::move(done)]() mutable { done(error); });
    return;
  }
  std::make_shared<Import>(*std::move(plan), options.dry_run, gateway, admin, authenticator,
                           std::move(done))
      ->Start();
}

}  // namespace quorate::management
