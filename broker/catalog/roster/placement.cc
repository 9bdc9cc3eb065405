#include "broker/catalog/roster/placement.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "broker/catalog/model/entities.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::catalog {
namespace {

struct Host {
  MemberId id;
  std::string_view zone;
  int replicas = 0;
  int leaders = 0;
};

// The hosts of one group, with the leader first.
using Team = std::vector<Host*>;

// How badly `host` fits beside the team's other members; less is better.
std::pair<int, int> Misfit(const Team& team, const Host& host, const Host* replaced = nullptr) {
  const auto zone_mates = std::ranges::count_if(team, [&](const Host* other) {
    return other != &host && other != replaced && !host.zone.empty() && other->zone == host.zone;
  });
  const bool is_in_team = std::ranges::count(team, &host) > 0;
  return {static_cast<int>(zone_mates), host.replicas - (is_in_team ? 1 : 0)};
}

Host* BestOutsider(std::vector<Host>& hosts, const Team& team, const Host* replaced = nullptr) {
  Host* best = nullptr;
  for (Host& host : hosts) {
    if (std::ranges::count(team, &host) > 0) continue;
    if (best == nullptr || Misfit(team, host, replaced) < Misfit(team, *best, replaced)) {
      best = &host;
    }
  }
  return best;
}

bool MoveOneReplica(std::vector<Host>& hosts, Team& team) {
  for (Host*& seat : team) {
    Host* outsider = BestOutsider(hosts, team, seat);
    if (outsider == nullptr || Misfit(team, *outsider, seat) >= Misfit(team, *seat)) continue;
    --seat->replicas;
    ++outsider->replicas;
    seat = outsider;
    return true;
  }
  return false;
}

bool MoveLeader(Team& team) {
  const auto idlest = std::ranges::min_element(team, {}, &Host::leaders);
  if ((*idlest)->leaders + 1 >= team.front()->leaders) return false;
  --team.front()->leaders;
  ++(*idlest)->leaders;
  std::iter_swap(team.begin(), idlest);
  return true;
}

// Applies `step` to each team in turn, for as long as that improves any.
template <typename Step>
void Improve(std::vector<Team>& teams, Step step) {
  for (bool improved = true; improved;) {
    improved = false;
    for (Team& team : teams) improved = step(team) || improved;
  }
}

void SetTargets(proto::Placement& placement, const Team& team) {
  MemberList targets;
  for (const Host* host : team) {
    targets.Add(host->id.value());
    if (!Lists(placement.holders(), host->id)) placement.add_holders(host->id.value());
  }
  if (placement.founders().empty()) {
    *placement.mutable_founders() = targets;
  } else if (!std::ranges::is_permutation(targets, placement.targets())) {
    placement.set_version(placement.version() + 1);
  }
  *placement.mutable_targets() = std::move(targets);
}

// `hosts` is a copy, so that the catalog and each size of shard are balanced apart.
void Place(std::span<proto::Placement* const> placements, std::vector<Host> hosts, size_t size) {
  std::vector<Team> teams;
  for (const proto::Placement* placement : placements) {
    Team& team = teams.emplace_back();
    for (const uint64_t target : placement->targets()) {
      const auto host = std::ranges::find(hosts, MemberId(target), &Host::id);
      if (host == hosts.end()) continue;
      team.push_back(&*host);
      ++host->replicas;
    }
  }
  for (Team& team : teams) {
    while (team.size() < std::min(size, hosts.size())) {
      team.push_back(BestOutsider(hosts, team));
      ++team.back()->replicas;
    }
  }
  Improve(teams, [&](Team& team) { return MoveOneReplica(hosts, team); });
  for (const Team& team : teams) ++team.front()->leaders;
  Improve(teams, MoveLeader);
  for (size_t i = 0; i < teams.size(); ++i) SetTargets(*placements[i], teams[i]);
}

}  // namespace

proto::Roster FoundRoster(std::span<const proto::Profile> founders, uint32_t shards_per_member) {
  proto::Roster roster;
  roster.set_revision(1);
  roster.set_version(
      std::ranges::min(founders, {}, &proto::Profile::supported_version).supported_version());
  for (const proto::Profile& profile : founders) {
    proto::Member& member = *roster.add_members();
    *member.mutable_profile() = profile;
    member.set_since(roster.revision());
    // It has never had a lease, so nothing need wait for one to lapse.
    member.set_resigned(true);
  }
  roster.add_placements()->set_group(kCatalogGroup.value());
  Rebalance(roster, shards_per_member);
  return roster;
}

void Rebalance(proto::Roster& roster, uint32_t shards_per_member) {
  std::vector<Host> hosts;
  for (const proto::Member& member : roster.members()) {
    if (!member.leaving()) hosts.push_back({IdOf(member), member.profile().zone()});
  }
  const auto count_shards = [&](uint32_t replicas) {
    return std::count_if(
        roster.placements().begin() + 1, roster.placements().end(),
        [&](const proto::Placement& each) { return ReplicasOf(each) == replicas; });
  };
  uint32_t voters = kCatalogVoters;
  for (uint32_t replicas = kUsualReplicas; replicas <= kMostReplicas; replicas += 2) {
    auto count = static_cast<size_t>(count_shards(replicas));
    if (count == 0 && replicas != kUsualReplicas) continue;
    for (; count < hosts.size() * shards_per_member; ++count) AddPlacement(roster, replicas);
    std::vector<proto::Placement*> shards;
    for (int i = 1; i < roster.placements_size(); ++i) {
      if (ReplicasOf(roster.placements(i)) == replicas)
        shards.push_back(roster.mutable_placements(i));
    }
    Place(shards, hosts, replicas);
    voters = std::max(voters, replicas);
  }
  Place(std::array{roster.mutable_placements(0)}, hosts, voters);
}

void AddShards(proto::Roster& roster, uint32_t replicas, uint32_t shards_per_member) {
  if (std::ranges::count(roster.placements(), replicas, ReplicasOf) > 0) return;
  AddPlacement(roster, replicas);
  Rebalance(roster, shards_per_member);
}

proto::Placement& AddPlacement(proto::Roster& roster, uint32_t replicas) {
  const uint64_t group = roster.placements().rbegin()->group() + 1;
  proto::Placement& placement = *roster.add_placements();
  placement.set_group(group);
  // An older release would drop the field, and then differ in its hash.
  if (replicas != kUsualReplicas) placement.set_replicas(replicas);
  return placement;
}

}  // namespace quorate::catalog
