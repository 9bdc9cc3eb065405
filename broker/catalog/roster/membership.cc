#include "broker/catalog/roster/membership.h"

#include <algorithm>
#include <limits>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster/placement.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::catalog {
namespace {

constexpr int kMostMembers = 64;

bool HasQuorum(const MemberList& members, Liveness is_live) {
  const auto live =
      std::ranges::count_if(members, [&](uint64_t id) { return is_live(MemberId(id)); });
  return 2 * live > members.size();
}

}  // namespace

absl::Status CheckJoin(const proto::Roster& roster, const proto::Profile& profile,
                       Liveness is_live) {
  if (profile.supported_version() < roster.version()) {
    return absl::FailedPreconditionError(TooOldText(roster.version(), profile.supported_version()));
  }
  for (const proto::Member& member : roster.members()) {
    const proto::Profile& other = member.profile();
    if (other.name() == profile.name() && is_live(IdOf(member))) {
      return absl::UnavailableError(Text("the name ", other.name(),
                                         " belongs to a running member at ", other.address(),
                                         "; choose another --node-name"));
    }
    if (other.sole_peer() && !member.leaving()) {
      return absl::UnavailableError(Text(
          "the --peers of ", other.name(), " name only itself, so if it lost its disk it would ",
          "found a second cluster; restart it with --peers that name another node too"));
    }
  }
  if (roster.members_size() >= kMostMembers) {
    return absl::UnavailableError(Text("a cluster has at most ", kMostMembers, " members"));
  }
  return absl::OkStatus();
}

void Join(proto::Roster& roster, const proto::Profile& profile, uint32_t shards_per_member) {
  for (proto::Member& member : *roster.mutable_members()) {
    if (member.profile().name() != profile.name()) continue;
    member.set_leaving(true);
    member.set_incarnation(0);
  }
  proto::Member& member = *roster.add_members();
  *member.mutable_profile() = profile;
  member.set_since(roster.revision());
  member.set_resigned(true);
  Rebalance(roster, shards_per_member);
}

void Register(proto::Roster& roster, const proto::Profile& profile, uint64_t registration,
              uint32_t shards_per_member) {
  proto::Member& member = *FindMember(roster, MemberId(profile.id()));
  const bool has_moved = member.profile().zone() != profile.zone();
  *member.mutable_profile() = profile;
  member.set_registration(registration);
  roster.set_last_incarnation(roster.last_incarnation() + 1);
  member.set_incarnation(roster.last_incarnation());
  member.set_resigned(false);
  if (has_moved) Rebalance(roster, shards_per_member);
}

absl::Status Remove(proto::Roster& roster, std::string_view name, Liveness is_live,
                    uint32_t shards_per_member) {
  const proto::Member* member = FindMember(roster, name);
  if (member == nullptr) return absl::NotFoundError(Text("no member is named ", name));
  if (member->leaving()) return absl::OkStatus();
  if (std::ranges::count(roster.members(), false, &proto::Member::leaving) == 1) {
    return absl::FailedPreconditionError(Text(name, " is the last member"));
  }
  for (const proto::Placement& placement : roster.placements()) {
    // Its voters are some of its holders, and only its leader knows which.
    const auto live = std::ranges::count_if(
        placement.holders(), [&](uint64_t holder) { return is_live(MemberId(holder)); });
    if (2 * live > placement.targets_size()) continue;
    return absl::FailedPreconditionError(
        Text(NameOf(GroupId(placement.group())),
             " has no quorum, so its replicas cannot move; bring a stopped member back first, or "
             "run `quorate cluster rebuild`"));
  }
  proto::Roster next = roster;
  FindMember(next, IdOf(*member))->set_leaving(true);
  Rebalance(next, shards_per_member);
  for (const proto::Placement& placement : next.placements()) {
    if (HasQuorum(placement.targets(), is_live)) continue;
    return absl::FailedPreconditionError(
        Text("without ", name, ", ", NameOf(GroupId(placement.group())),
             " would lose its quorum; first bring back or remove the members that are down"));
  }
  roster = std::move(next);
  return absl::OkStatus();
}

void RebuildShard(proto::Roster& roster, GroupId shard, MemberId survivor, Liveness is_live) {
  const uint32_t replicas = ReplicasOf(*FindPlacement(roster, shard));
  std::vector<const proto::Member*> members;
  for (const proto::Member& member : roster.members()) {
    if (IdOf(member) == survivor || !member.leaving()) members.push_back(&member);
  }
  proto::Placement& successor = AddPlacement(roster, replicas);
  successor.set_predecessor(shard.value());
  const auto burden = [&](const proto::Member* member) {
    const std::string& zone = member->profile().zone();
    return std::tuple(
        IdOf(*member) != survivor, !is_live(IdOf(*member)),
        std::ranges::count_if(successor.targets(),
                              [&](uint64_t target) {
                                return !zone.empty() &&
                                       FindMember(roster, MemberId(target))->profile().zone() ==
                                           zone;
                              }),
        std::ranges::count_if(roster.placements(), [&](const proto::Placement& placement) {
          return Lists(placement.targets(), IdOf(*member));
        }));
  };
  while (!members.empty() && std::cmp_less(successor.holders_size(), replicas)) {
    const auto next = std::ranges::min_element(members, {}, burden);
    const proto::Member& member = **next;
    members.erase(next);
    successor.add_holders(member.profile().id());
    // A survivor that is leaving only hands its replica on.
    if (!member.leaving() || members.empty()) successor.add_targets(member.profile().id());
  }
  successor.add_founders(successor.holders(0));
  roster.mutable_placements()->erase(
      std::ranges::find(roster.placements(), shard.value(), &proto::Placement::group));
}

void Tidy(proto::Roster& roster) {
  uint32_t supported = std::numeric_limits<uint32_t>::max();
  for (auto member = roster.members().begin(); member != roster.members().end();) {
    if (member->resigned() && IsDrained(roster, *member)) {
      member = roster.mutable_members()->erase(member);
    } else {
      supported = std::min(supported, member->profile().supported_version());
      ++member;
    }
  }
  roster.set_version(std::max(roster.version(), supported));
}

}  // namespace quorate::catalog
