#include "broker/cluster/client/policy_chooser.h"

#include <utility>

#include "broker/catalog/topology/topology.h"

namespace quorate::cluster {

void PolicyChooser::Choose(proto::TopologyCommand declaration, Callback done) {
  catalog::PolicyChoice choice = gateway_.topology().ChoosePolicies(declaration);
  Continue({std::move(declaration), std::move(choice), gateway_.sender(), std::move(done)});
}

void PolicyChooser::Work() {
  const Instant end = gateway_.loop().Now() + kSlice;
  while (!jobs_.empty() && gateway_.loop().Now() < end) {
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    if (job.sender != gateway_.sender()) continue;
    job.choice.Step();
    Continue(std::move(job));
  }
  if (!jobs_.empty()) work_.Schedule();
}

void PolicyChooser::Continue(Job job) {
  if (job.choice.finished()) {
    *job.declaration.mutable_chosen_policies() = job.choice.chosen();
    job.done(std::move(job.declaration));
  } else {
    jobs_.push_back(std::move(job));
    work_.Schedule();
  }
}

}  // namespace quorate::cluster
