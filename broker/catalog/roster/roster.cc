#include "broker/catalog/roster/roster.h"

#include "base/log.h"
#include "broker/catalog/model/entities.h"

namespace quorate::catalog {

const proto::Member* FindMember(const proto::Roster& roster, MemberId id) {
  const auto found = std::ranges::find(roster.members(), id, IdOf);
  return found == roster.members().end() ? nullptr : &*found;
}

proto::Member* FindMember(proto::Roster& roster, MemberId id) {
  return const_cast<proto::Member*>(FindMember(std::as_const(roster), id));
}

const proto::Member* FindMember(const proto::Roster& roster, std::string_view name) {
  const proto::Member* found = nullptr;
  for (const proto::Member& member : roster.members()) {
    if (member.profile().name() == name && (found == nullptr || found->leaving())) found = &member;
  }
  return found;
}

const proto::Member* FindMember(const proto::Roster& roster, Incarnation incarnation) {
  if (!incarnation) return nullptr;
  const auto found =
      std::ranges::find(roster.members(), incarnation.value(), &proto::Member::incarnation);
  return found == roster.members().end() ? nullptr : &*found;
}

const proto::Placement* FindPlacement(const proto::Roster& roster, GroupId group) {
  const auto found =
      std::ranges::lower_bound(roster.placements(), group.value(), {}, &proto::Placement::group);
  return found == roster.placements().end() || found->group() != group.value() ? nullptr : &*found;
}

uint32_t ReplicasOf(const proto::Placement& placement) {
  return RoundReplicas(placement.replicas());
}

// A successor gets the highest id so far.
bool IsRetired(const proto::Roster& roster, GroupId shard) {
  return shard && !roster.placements().empty() &&
         shard.value() < roster.placements().rbegin()->group() &&
         FindPlacement(roster, shard) == nullptr;
}

bool HasEnded(const proto::Roster& roster, Incarnation incarnation) {
  return incarnation.value() <= roster.last_incarnation() &&
         FindMember(roster, incarnation) == nullptr;
}

bool IsDrained(const proto::Roster& roster, const proto::Member& member) {
  return member.leaving() &&
         std::ranges::none_of(roster.placements(), [&](const proto::Placement& placement) {
           return Lists(placement.holders(), IdOf(member));
         });
}

std::string NameOf(const proto::Roster& roster, MemberId id) {
  const proto::Member* member = FindMember(roster, id);
  return member != nullptr ? member->profile().name() : Text("member ", absl::Hex(id.value()));
}

std::string NameOf(GroupId group) {
  if (group == kCatalogGroup) return "the catalog";
  return IsLocalShard(group) ? "a local shard" : Text("shard ", group);
}

std::string TooOldText(uint32_t cluster_version, uint32_t supported_version) {
  return Text("the cluster has moved on to version ", cluster_version,
              ", and this release supports only version ", supported_version,
              "; upgrade this node");
}

}  // namespace quorate::catalog
