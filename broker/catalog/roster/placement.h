#pragma once

#include <cstdint>
#include <span>

#include "proto/roster.pb.h"

namespace quorate::catalog {

// It has more if some shard has.
inline constexpr uint32_t kCatalogVoters = 5;

// The first roster of a cluster of `founders`.
proto::Roster FoundRoster(std::span<const proto::Profile> founders, uint32_t shards_per_member);

// Gives every group its targets among the members that are not leaving, and adds shards until
// there are `shards_per_member` for each, of every number of replicas that is in use. It spreads a
// group over zones first, then evens out replicas and leaders, and moves no replica without one of
// those reasons.
void Rebalance(proto::Roster& roster, uint32_t shards_per_member);

// Brings that number of replicas into use, unless it is.
void AddShards(proto::Roster& roster, uint32_t replicas, uint32_t shards_per_member);

// Adds an empty placement after all the others.
proto::Placement& AddPlacement(proto::Roster& roster, uint32_t replicas);

}  // namespace quorate::catalog
