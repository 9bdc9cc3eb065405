#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "broker/auth/authenticator.h"
#include "broker/catalog/precondition.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/topology_admin.h"
#include "broker/management/definitions.h"
#include "broker/management/definitions_plan.h"

namespace quorate::management {
namespace {

// The most steps that are rehearsed in one turn of the loop.
constexpr size_t kStepsPerTurn = 256;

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

  void Rehearse(size_t first) {
    const size_t end = std::min(first + kStepsPerTurn, unrehearsed_.size());
    for (size_t i = first; i < end; ++i) {
      if (absl::Status tried = rehearsal_->Try(std::move(unrehearsed_[i]), plan_); !tried.ok()) {
        done_(std::move(tried));
        return;
      }
    }
    if (end < unrehearsed_.size()) {
      gateway_.loop().Post([self = shared_from_this(), end] { self->Rehearse(end); });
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
