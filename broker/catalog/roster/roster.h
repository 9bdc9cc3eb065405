#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "proto/roster.pb.h"

// Questions about a roster. Each Find returns null if there is none.

namespace quorate::catalog {

using MemberList = google::protobuf::RepeatedField<uint64_t>;

inline bool Lists(const MemberList& members, MemberId member) {
  return std::ranges::find(members, member.value()) != members.end();
}

inline MemberId IdOf(const proto::Member& member) { return MemberId(member.profile().id()); }

const proto::Member* FindMember(const proto::Roster& roster, MemberId id);
proto::Member* FindMember(proto::Roster& roster, MemberId id);
// Prefers the member that is not leaving: one that was replaced has the same name.
const proto::Member* FindMember(const proto::Roster& roster, std::string_view name);
// The member whose current incarnation this is.
const proto::Member* FindMember(const proto::Roster& roster, Incarnation incarnation);
const proto::Placement* FindPlacement(const proto::Roster& roster, GroupId group);

// How many replicas its queues have asked for.
uint32_t ReplicasOf(const proto::Placement& placement);
// Whether it is a shard that has been rebuilt as another.
bool IsRetired(const proto::Roster& roster, GroupId shard);

// False for an incarnation that is newer than the roster.
bool HasEnded(const proto::Roster& roster, Incarnation incarnation);

// Whether the member is leaving and no group needs it any longer.
bool IsDrained(const proto::Roster& roster, const proto::Member& member);

// For logs and reports. A member that the roster does not know is named by its id.
std::string NameOf(const proto::Roster& roster, MemberId id);
std::string NameOf(GroupId group);
std::string TooOldText(uint32_t cluster_version, uint32_t supported_version);

}  // namespace quorate::catalog
