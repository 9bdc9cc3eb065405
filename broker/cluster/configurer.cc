#include "broker/cluster/configurer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "broker/catalog/topology.h"
#include "broker/queue/batch.h"
#include "broker/queue/queue.h"

namespace quorate::cluster {
namespace {

// A few milliseconds of work.
constexpr size_t kQueuesPerStep = 1024;

}  // namespace

void Configurer::FollowPolicies(Group& group) {
  const catalog::Topology& topology = context_.catalog.topology();
  const std::pair policies(topology.PolicyHash(), context_.roster().version());
  // Without a lease the catalog may be stale, and a limit that has been lifted drops messages.
  if (policies_ == policies || !gateway_.serving()) return;
  const bool is_new_leader = !std::exchange(policies_, policies);
  for (const QueueRef queue : topology.QueuesOf(group.id())) unchecked_.push_back(queue.id);
  // A new leader seldom finds a difference, and clients are waiting for it.
  const size_t count =
      is_new_leader ? std::min(unchecked_.size(), kQueuesPerStep) : unchecked_.size();
  for (size_t done = 0; done < count; done += kQueuesPerStep) {
    Check(group, std::min(count - done, kQueuesPerStep));
  }
}

// A command that was on its way during a comparison can have undone it.
void Configurer::OnApplied(const Group& group) {
  for (const QueueId queue : shard_.TakeConfiguredQueues()) {
    if (group.leading()) unchecked_.push_back(queue);
  }
}

void Configurer::Tick(Group& group) {
  if (!group.leading()) return;
  FollowPolicies(group);
  if (!unchecked_.empty() && gateway_.serving()) {
    Check(group, std::min(unchecked_.size(), kQueuesPerStep));
  }
}

void Configurer::OnLeadershipChanged() {
  policies_.reset();
  unchecked_.clear();
}

void Configurer::Check(Group& group, size_t count) {
  const catalog::Topology& topology = context_.catalog.topology();
  queue::BatchBuilder batch;
  std::vector<QueueId> differing;
  for (; count > 0; --count) {
    const QueueId id = unchecked_.front();
    unchecked_.pop_front();
    const catalog::Queue* listed = topology.FindQueue({group.id(), id});
    if (listed == nullptr) {
      // It is still being declared.
      if (shard_.Contains(id)) unchecked_.push_back(id);
      continue;
    }
    if (listed->hidden()) continue;
    proto::QueueConfig config =
        queue::ForVersion(topology.ConfigOf(*listed), context_.roster().version());
    if (!shard_.WouldReconfigure(id, config)) continue;
    proto::ShardCommand command;
    command.mutable_configure_queue()->set_queue(id.value());
    *command.mutable_configure_queue()->mutable_config() = std::move(config);
    batch.AddCommand(std::move(command));
    differing.push_back(id);
  }
  if (!batch.empty() && !group.Propose(batch.Finish({}))) {
    for (const QueueId id : differing) unchecked_.push_back(id);
  }
  if (unchecked_.empty()) unchecked_.clear();
}

}  // namespace quorate::cluster
