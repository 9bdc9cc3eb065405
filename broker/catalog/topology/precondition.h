#pragma once

#include <cstdint>
#include <optional>

#include "broker/catalog/access/user.h"
#include "broker/catalog/topology/topology_state.h"
#include "proto/topology.pb.h"

// What lets a change depend on what the client saw.

namespace quorate::catalog {

// The version of the roster from which preconditions count.
inline constexpr uint32_t kPreconditionVersion = 2;

bool CanAdminister(const User& user);

// A digest of the user, virtual host, permission or policy that the command would put or delete,
// the same on every node. Zero if there is none.
uint64_t RevisionOf(const TopologyState& state, const proto::TopologyCommand& command);

// The refusal, if the command's precondition does not hold.
std::optional<proto::TopologyResult> CheckPrecondition(const TopologyState& state,
                                                       const proto::TopologyCommand& command);

}  // namespace quorate::catalog
