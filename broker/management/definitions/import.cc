#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "base/log.h"
#include "broker/auth/authenticator.h"
#include "broker/catalog/topology/precondition.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/management/definitions/copying.h"
#include "broker/management/definitions/definitions.h"
#include "broker/management/definitions/plan.h"
#include "broker/management/http/responses.h"
#include "broker/management/http/slices.h"

namespace quorate::management {
namespace {

constexpr size_t kMostUnderWay = 256;

// Its pending callbacks keep it alive.
class Execution : public std::enable_shared_from_this<Execution> {
 public:
  Execution(ImportPlan plan, cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
            ImportCallback done)
      : plan_(std::move(plan)), gateway_(gateway), admin_(admin), done_(std::move(done)) {}

  // Steps of one kind do not depend on each other, so they travel together.
  void Advance() {
    while (failure_.ok() && started_ < plan_.steps.size() && under_way_ < kMostUnderWay) {
      const ImportStep& next = plan_.steps[started_];
      if (under_way_ > 0 && next.command.kind_case() != kind_under_way_) break;
      kind_under_way_ = next.command.kind_case();
      ++under_way_;
      Take(next,
           [self = shared_from_this(), step = started_++](const catalog::AdminResult& result) {
             --self->under_way_;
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

  // A link's maker may be a user that an earlier step has made. One that does not exist gives it no
  // rights.
  proto::TopologyCommand WithMaker(proto::TopologyCommand command) const {
    if (!command.has_put_link() || !command.put_link().maker().scopes().empty()) return command;
    proto::LinkDefinition::Maker& maker = *command.mutable_put_link()->mutable_maker();
    const catalog::User* user = gateway_.topology().FindUser(maker.user());
    maker.set_serial(user != nullptr ? user->serial : UINT64_MAX);
    return command;
  }

  void Take(const ImportStep& step, Callback done) {
    if (!step.entries) return Send(WithMaker(step.command), std::move(done));
    // What starts in a shard cannot be recorded in the same entry of the catalog.
    const bool needs_shard =
        step.command.has_declare_queue() ||
        step.command.declare_exchange().type() == catalog::kDelayedExchangeType;
    proto::TopologyCommand recorded =
        needs_shard ? proto::TopologyCommand() : WithMaker(step.command);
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

// Takes a plan through the hashing of passwords, on the loop, and then through its rehearsal, in
// the background. Its pending callbacks keep it alive.
class Import : public std::enable_shared_from_this<Import> {
 public:
  using Done = absl::AnyInvocable<void(absl::StatusOr<ImportPlan>)>;

  Import(ImportPlan read, ImportOptions options, ImportMeans means, Done done)
      : options_(std::move(options)),
        gateway_(means.gateway),
        authenticator_(means.authenticator),
        background_(means.background),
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
    if (next == unrehearsed_.size()) return TakeCopies();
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

  void TakeCopies() {
    CopyTopology(gateway_, background_, {.depth = CopyScope::Depth::kNothing},
                 [self = shared_from_this()](catalog::Topology users) {
                   self->before_ = std::move(users);
                   CopyTopology(self->gateway_, self->background_, {},
                                std::bind_front(&Import::Rehearse, self));
                 });
  }

  void Rehearse(catalog::Topology copy) {
    rehearsal_.emplace(std::move(copy), options_.most_bytes);
    plan_.steps.reserve(unrehearsed_.size());
    RunInSlices(background_, [self = shared_from_this()] { return self->RehearseNext(); });
  }

  // Returns false after the last.
  bool RehearseNext() {
    if (rehearsed_ < unrehearsed_.size()) {
      absl::Status tried = rehearsal_->Try(std::move(unrehearsed_[rehearsed_++]), plan_);
      if (tried.ok()) return true;
      Conclude(std::move(tried));
      return false;
    }
    if (options_.dry_run && rehearsal_->ReviewQueue(plan_.report)) return true;
    rehearsal_->Review(*before_, plan_.report);
    if (HasAdministrator(*before_) && !HasAdministrator(rehearsal_->topology())) {
      Conclude(absl::InvalidArgumentError(
          "users: no administrator with a password would be left; nothing was imported"));
    } else {
      Conclude(std::move(plan_));
    }
    return false;
  }

  // The copies are freed here, and not on the loop.
  void Conclude(absl::StatusOr<ImportPlan> plan) {
    const size_t bytes = rehearsal_->topology().bytes();
    rehearsal_.reset();
    before_.reset();
    unrehearsed_ = std::vector<ImportStep>();
    ReturnToSystem(bytes);
    gateway_.loop().Post(
        [done = std::move(done_), plan = std::move(plan)]() mutable { done(std::move(plan)); });
  }

  const ImportOptions options_;
  cluster::Gateway& gateway_;
  auth::Authenticator& authenticator_;
  Loop& background_;
  Done done_;

  std::vector<ImportStep> unrehearsed_;
  size_t rehearsed_ = 0;
  // Only its users.
  std::optional<catalog::Topology> before_;
  std::optional<Rehearsal> rehearsal_;
  ImportPlan plan_;
};

}  // namespace

void RehearseImport(ImportPlan read, ImportOptions options, ImportMeans means,
                    absl::AnyInvocable<void(absl::StatusOr<ImportPlan>)> done) {
  std::make_shared<Import>(std::move(read), std::move(options), means, std::move(done))->Start();
}

}  // namespace quorate::management
