#include "broker/cluster/membership/policy_assigner.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "proto/catalog.pb.h"

namespace quorate::cluster {
namespace {

// After a full entry. Every loop, shard and checkpoint of the cluster has work from it, which would
// otherwise crowd out messages.
constexpr Duration kRestBetweenAssignments{50};

}  // namespace

void PolicyAssigner::Work() {
  if (replica_.applied() < proposed_ || context_.loop.Now() < rests_until_) return;
  if (unproposed_.empty()) {
    catalog::PolicySweep* sweep = NextSweep();
    if (sweep == nullptr) return;
    std::optional<proto::PolicyAssignments> assignments;
    for (const Instant end = context_.loop.Now() + kSlice; !(assignments = sweep->Step());) {
      if (context_.loop.Now() >= end) return Review();
    }
    if (assignments->completes() == 0) rests_until_ = context_.loop.Now() + kRestBetweenAssignments;
    proto::CatalogEntry entry;
    *entry.mutable_policy_assignments() = *std::move(assignments);
    unproposed_ = SharedBytes(entry.SerializeAsString());
  }
  if (const std::optional<Index> index = replica_.Propose(unproposed_)) {
    proposed_ = *index;
    unproposed_ = {};
  }
}

catalog::PolicySweep* PolicyAssigner::NextSweep() {
  std::erase_if(sweeps_, [](const auto& entry) { return entry.second.IsFinished(); });
  const catalog::Topology& topology = context_.catalog.topology();
  const std::vector<std::string> vhosts = topology.UnsettledVhosts();
  if (vhosts.empty()) return nullptr;
  const auto next = std::ranges::upper_bound(vhosts, vhost_);
  vhost_ = next != vhosts.end() ? *next : vhosts.front();
  return &sweeps_.try_emplace(vhost_, topology, vhost_).first->second;
}

}  // namespace quorate::cluster
