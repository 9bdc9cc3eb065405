#include <cstddef>
#include <memory>
#include <utility>

#include "base/log.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/topology_admin.h"
#include "broker/management/definitions_plan.h"
#include "broker/management/responses.h"

namespace quorate::management {
namespace {

constexpr size_t kMaxStepsUnderWay = 256;

// Its pending callbacks keep it alive.
class Execution : public std::enable_shared_from_this<Execution> {
 public:
  Execution(ImportPlan plan, cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
            ImportCallback done)
      : plan_(std::move(plan)), gateway_(gateway), admin_(admin), done_(std::move(done)) {}

  // Steps of one kind do not depend on each other, so they travel together.
  void Advance() {
    while (failure_.ok() && started_ < plan_.steps.size() && under_way_ < kMaxStepsUnderWay) {
      const ImportStep& next = plan_.steps[started_];
      if (under_way_ > 0 && next.command.kind_case() != kind_under_way_) break;
      kind_under_way_ = next.command.kind_case();
      ++under_way_;
      Take(next, [self = shared_from_this(), step = started_++](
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
                        done = std::move(done)](const cluster::AdminResult& result) mutable {
      if (result.error) return done(result);
      admin.Change(std::move(recorded), std::move(done));
    });
  }

  void Send(const proto::TopologyCommand& command, Callback done) {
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

}  // namespace quorate::management
