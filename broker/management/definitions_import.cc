#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "base/log.h"
#include "broker/auth/authenticator.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/topology_admin.h"
#include "broker/management/definitions.h"
#include "broker/management/definitions_plan.h"
#include "broker/management/json_writer.h"
#include "broker/management/responses.h"

namespace quorate::management {
namespace {

// The most steps that are rehearsed in one turn of the loop, or under way at once.
constexpr size_t kStepsAtOnce = 256;

// Takes a plan through rehearsal, the hashing of passwords, and execution. Its pending callbacks
// keep it alive.
class Import : public std::enable_shared_from_this<Import> {
 public:
  Import(ImportPlan read, cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
         auth::Authenticator& authenticator, ImportCallback done)
      : gateway_(gateway),
        admin_(admin),
        authenticator_(authenticator),
        done_(std::move(done)),
        unrehearsed_(std::move(read.steps)),
        plan_{.report = std::move(read.report)} {}

  void Start() {
    gateway_.loop().Post([self = shared_from_this()] {
      self->rehearsal_.emplace(self->gateway_.topology());
      self->Rehearse(0);
    });
  }

 private:
  void Rehearse(size_t first) {
    const size_t end = std::min(first + kStepsAtOnce, unrehearsed_.size());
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
    rehearsal_->Review(plan_.report);
    rehearsal_.reset();
    HashPasswords(0);
  }

  // One at a time, so that logins need not wait for them all.
  void HashPasswords(size_t next) {
    while (next < plan_.steps.size() && !plan_.steps[next].password) ++next;
    if (next == plan_.steps.size()) {
      Execute();
      return;
    }
    authenticator_.Hash(*plan_.steps[next].password,
                        [self = shared_from_this(), &loop = gateway_.loop(),
                         next](std::optional<auth::PasswordHash> hash) mutable {
                          loop.Post([self = std::move(self), next, hash = std::move(hash)] {
                            self->OnHashed(next, hash);
                          });
                        });
  }

  void OnHashed(size_t step, const std::optional<auth::PasswordHash>& hash) {
    if (!hash) {
      done_(absl::UnavailableError("too many passwords are being checked; nothing was imported"));
      return;
    }
    proto::UserDefinition& user = *plan_.steps[step].command.mutable_put_user();
    user.set_password_hash(hash->text);
    user.set_hashing_algorithm(hash->algorithm);
    HashPasswords(step + 1);
  }

  // Steps of one kind do not depend on each other, so they travel together.
  void Execute() {
    while (failure_.ok() && started_ < plan_.steps.size() && under_way_ < kStepsAtOnce) {
      const proto::TopologyCommand& command = plan_.steps[started_].command;
      if (under_way_ > 0 && command.kind_case() != kind_under_way_) break;
      kind_under_way_ = command.kind_case();
      ++under_way_;
      Send(command, [self = shared_from_this(), step = started_++](
                        const cluster::AdminResult& result) { self->OnDone(step, result); });
    }
    if (under_way_ > 0) return;
    if (!failure_.ok()) {
      done_(failure_);
      return;
    }
    // The steps that were not needed rest on what this node has seen.
    gateway_.AwaitTopology([self = shared_from_this()] { self->done_(self->plan_.report); });
  }

  void Send(const proto::TopologyCommand& command, cluster::TopologyAdmin::Callback done) {
    if (command.has_declare_queue()) {
      const proto::QueueDefinition& queue = command.declare_queue();
      admin_.DeclareQueue({.vhost = queue.vhost(),
                           .name = queue.name(),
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

  void OnDone(size_t step, const cluster::AdminResult& result) {
    --under_way_;
    if (result.error) {
      failure_.Update(
          absl::AbortedError(Text("the cluster changed during the import, which stopped at ",
                                  plan_.steps[step].place, ": ", DetailOf(result.error->text))));
    }
    Execute();
  }

  cluster::Gateway& gateway_;
  cluster::TopologyAdmin& admin_;
  auth::Authenticator& authenticator_;
  ImportCallback done_;

  std::vector<ImportStep> unrehearsed_;
  std::optional<Rehearsal> rehearsal_;
  ImportPlan plan_;

  size_t started_ = 0;
  size_t under_way_ = 0;
  proto::TopologyCommand::KindCase kind_under_way_ = proto::TopologyCommand::KIND_NOT_SET;
  absl::Status failure_;
};

}  // namespace

std::string ToJson(const ImportReport& report) {
  return WriteJsonObject([&](JsonWriter& json) {
    json.Member("skipped", report.skipped);
    json.Member("warnings", report.warnings);
  });
}

absl::Status CheckDefinitions(std::string_view text) { return ReadDefinitions(text, {}).status(); }

void ImportDefinitions(std::string_view text, const ImportOptions& options,
                       cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
                       auth::Authenticator& authenticator, ImportCallback done) {
  absl::StatusOr<ImportPlan> plan = ReadDefinitions(text, options);
  if (!plan.ok()) {
    gateway.loop().Post([error = plan.status(), done = std::move(done)]() mutable { done(error); });
    return;
  }
  std::make_shared<Import>(*std::move(plan), gateway, admin, authenticator, std::move(done))
      ->Start();
}

}  // namespace quorate::management
