#pragma once

#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/ids.h"
#include "proto/roster.pb.h"

// The changes that the catalog's leader makes to the members of a roster. The roster must already
// have its next revision.

namespace quorate::catalog {

// Whether a member is running and can be reached.
using Liveness = absl::FunctionRef<bool(MemberId)>;

// FailedPrecondition if the node can never join, and Unavailable if it cannot now.
absl::Status CheckJoin(const proto::Roster& roster, const proto::Profile& profile,
                       Liveness is_live);

// Replaces any member of the same name.
void Join(proto::Roster& roster, const proto::Profile& profile, uint32_t shards_per_member);

// Starts the member's next incarnation, which ends its last.
void Register(proto::Roster& roster, const proto::Profile& profile, uint64_t registration,
              uint32_t shards_per_member);

// Makes the member leave, unless some group would then lack a live majority or lacks one now.
// Changes nothing on an error.
absl::Status Remove(proto::Roster& roster, std::string_view name, Liveness is_live,
                    uint32_t shards_per_member);

// Replaces a shard that has lost its majority with a successor, on live members as far as they go.
// `survivor` has the replica that it starts from, if any is left. Some member must be live.
void RebuildShard(proto::Roster& roster, GroupId shard, MemberId survivor, Liveness is_live);

// Drops the members that have finished leaving, and raises the version to what all support.
void Tidy(proto::Roster& roster);

}  // namespace quorate::catalog
