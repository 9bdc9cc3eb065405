#include "broker/catalog/topology/policy_sweep.h"

#include <algorithm>
#include <utility>

#include "base/work.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {
namespace {

// An entry takes a few milliseconds to apply. Each target counts so much beside its arguments and
// its policies' definitions, which are read anew.
constexpr size_t kEntryWeight = size_t{256} << 10;
constexpr size_t kTargetWeight = 512;

}  // namespace

PolicySweep::PolicySweep(const Topology& topology, std::string vhost)
    : topology_(topology), vhost_(std::move(vhost)), completes_(topology.PolicyRevisionOf(vhost_)) {
  const VhostNode* host = topology_.state_->FindVhost(vhost_);
  if (host == nullptr) return;
  queues_.reserve(host->queues.size());
  for (const QueueNode* queue : host->queues) queues_.push_back(queue->ref);
  for (const auto& exchange : host->exchanges) {
    if (!exchange->name.empty()) exchanges_.push_back(exchange->name);
  }
  // So that a simulation repeats itself.
  std::ranges::sort(queues_);
  std::ranges::sort(exchanges_);
}

std::optional<proto::PolicyAssignments> PolicySweep::Step() {
  if (IsFinished()) return std::nullopt;
  ChargeWork(std::chrono::microseconds(1));
  const VhostNode& host = *topology_.state_->FindVhost(vhost_);
  if (revision_ != host.policy_progress.revision()) {
    revision_ = host.policy_progress.revision();
    next_ = done_;
    choice_.reset();
    found_.Clear();
    found_weight_ = 0;
  }
  if (found_weight_ == 0) done_ = next_;

  const bool is_at_end = next_ == queues_.size() + exchanges_.size();
  if (is_at_end || found_weight_ >= kEntryWeight) {
    found_.set_vhost(vhost_);
    found_.set_revision(revision_);
    if (is_at_end) found_.set_completes(completes_);
    found_weight_ = 0;
    return std::exchange(found_, {});
  }

  if (const std::optional<Target> target = FindTarget(host)) {
    if (!choice_) {
      choice_ = host.policies.ChooseAgain(target->target, *target->policies,
                                          host.policy_progress.changes());
    }
    choice_->Step();
    if (!choice_->finished()) return std::nullopt;
    Conclude(host, *target, choice_->chosen());
  }
  choice_.reset();
  ++next_;
  return std::nullopt;
}

std::optional<PolicySweep::Target> PolicySweep::FindTarget(const VhostNode& host) const {
  if (next_ < queues_.size()) {
    const QueueNode* queue = topology_.state_->FindQueue(queues_[next_]);
    if (queue == nullptr || queue->host_node() != &host) return std::nullopt;
    return Target{PolicyTarget::OfQueue(queue->name, queue->type()), &queue->policies(),
                  queue->arguments().size()};
  }
  const ExchangeNode* exchange = host.FindExchange(exchanges_[next_ - queues_.size()]);
  if (exchange == nullptr) return std::nullopt;
  return Target{{.name = exchange->name}, &exchange->policies, exchange->arguments.size()};
}

void PolicySweep::Conclude(const VhostNode& host, const Target& target,
                           const proto::ChosenPolicies& chosen) {
  const AppliedPolicies policies = host.policies.Apply(chosen);
  if (policies == *target.policies) return;
  proto::PolicyAssignments::Assignment& assignment = *found_.add_assignments();
  if (next_ < queues_.size()) {
    *assignment.mutable_queue() = ToProto(queues_[next_]);
  } else {
    assignment.set_exchange(std::string(target.target.name));
  }
  *assignment.mutable_chosen() = chosen;
  found_weight_ += kTargetWeight + target.argument_bytes + policies.definition.size();
}

}  // namespace quorate::catalog
