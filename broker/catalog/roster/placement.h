#pragma once

#include <cstdint>
#include <span>

#include "proto/roster.pb.h"

namespace quorate::catalog {

inline constexpr int kShardReplicas = 3;
inline constexpr int kCatalogVoters = 5;

// The first roster of a cluster of `founders`.
proto::Roster FoundRoster(std::span<const proto::Profile> founders, uint32_t shards_per_member);

// Gives every group its targets among the members that are not leaving, and adds shards until
// there are `shards_per_member` for each. It spreads a group over zones first, then evens out
// replicas and leaders, and moves no replica without one of those reasons.
void Rebalance(proto::Roster& roster, uint32_t shards_per_member);

}  // namespace quorate::catalog
