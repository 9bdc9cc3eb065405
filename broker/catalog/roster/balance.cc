#include "broker/catalog/roster/balance.h"

#include <algorithm>
#include <optional>

#include "broker/catalog/model/entities.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::catalog {
namespace {

// Every replica stores and applies a message. The leader also sends it to the others.
constexpr double kLeaderWeight = 2;

// By member.
using MemberWork = absl::btree_map<uint64_t, double>;

double WeightOf(const proto::Placement& placement, uint64_t member) {
  if (placement.targets(0) == member) return kLeaderWeight;
  return Lists(placement.targets(), MemberId(member)) ? 1 : 0;
}

void AddWork(const proto::Placement& placement, double work, MemberWork& members) {
  for (const uint64_t target : placement.targets())
    members[target] += work * WeightOf(placement, target);
}

MemberWork WorkOfMembers(const proto::Roster& roster, const Workloads& work) {
  MemberWork members;
  for (const auto& [shard, its] : work)
    AddWork(*FindPlacement(roster, shard), static_cast<double>(its.total), members);
  return members;
}

MemberWork::const_iterator Busiest(const MemberWork& members) {
  return std::ranges::max_element(members, {}, &MemberWork::value_type::second);
}

double ImbalanceOf(const MemberWork& members) {
  double sum = 0;
  for (const auto& [member, work] : members) sum += work;
  return sum > 0 ? Busiest(members)->second * static_cast<double>(members.size()) / sum : 1;
}

// Moving w of work changes the sum of the members' squares by w * (2 * slope + w * curve).
struct Effect {
  double slope = 0;
  double curve = 0;
};

Effect EffectOf(const proto::Placement& from, const proto::Placement& to,
                const MemberWork& members) {
  Effect effect;
  const auto add = [&](uint64_t member) {
    const double change = WeightOf(to, member) - WeightOf(from, member);
    effect.slope += members.at(member) * change;
    effect.curve += change * change;
  };
  std::ranges::for_each(from.targets(), add);
  for (const uint64_t member : to.targets()) {
    if (WeightOf(from, member) == 0) add(member);
  }
  return effect;
}

std::optional<PlannedMove> FindBestMove(const proto::Roster& roster, const Workloads& work,
                                        const MemberWork& members) {
  const uint64_t busiest = Busiest(members)->first;
  std::optional<PlannedMove> best;
  // Less would only trade one imbalance for another.
  double best_change = -0.001 * Busiest(members)->second * Busiest(members)->second /
                       static_cast<double>(work.size());
  for (const auto& [source, its] : work) {
    const proto::Placement& from = *FindPlacement(roster, source);
    if (WeightOf(from, busiest) == 0) continue;
    for (const auto& [target, ignored] : work) {
      const proto::Placement& to = *FindPlacement(roster, target);
      if (ReplicasOf(to) != ReplicasOf(from) || WeightOf(to, busiest) >= WeightOf(from, busiest))
        continue;
      const Effect effect = EffectOf(from, to, members);
      for (const auto& [queue, its_work] : its.queues) {
        const auto moved = static_cast<double>(its_work);
        const double change = moved * ((2 * effect.slope) + (moved * effect.curve));
        if (change >= best_change) continue;
        best_change = change;
        best = {{source, queue}, target};
      }
    }
  }
  return best;
}

// The shards of one size that a member leads.
struct Domain {
  uint64_t queues = 0;
  std::vector<Workloads::value_type*> shards;
};

void EvenOut(absl::btree_map<uint64_t, Domain>& domains, size_t limit,
             std::vector<PlannedMove>& moves) {
  const auto by_queues = [](const auto& entry) { return entry.second.queues; };
  while (!domains.empty() && moves.size() < limit) {
    const auto fullest = std::ranges::max_element(domains, {}, by_queues);
    Domain& emptiest = std::ranges::min_element(domains, {}, by_queues)->second;
    if (fullest->second.queues <= emptiest.queues + 1) return;
    auto& [source, giver] = **std::ranges::max_element(
        fullest->second.shards, {}, [](const auto* shard) { return shard->second.queues.size(); });
    auto& [target, taker] = **std::ranges::min_element(
        emptiest.shards, {}, [](const auto* shard) { return shard->second.total; });
    if (giver.queues.empty()) {
      domains.erase(fullest);
      continue;
    }
    moves.push_back({{source, giver.queues.back().first}, target});
    giver.queues.pop_back();
    --giver.total;
    --fullest->second.queues;
    ++taker.total;
    ++emptiest.queues;
  }
}

}  // namespace

double MeasureImbalance(const proto::Roster& roster, const Workloads& work) {
  return ImbalanceOf(WorkOfMembers(roster, work));
}

std::vector<PlannedMove> PlanByWork(const proto::Roster& roster, Workloads work, double tolerated,
                                    size_t limit) {
  MemberWork members = WorkOfMembers(roster, work);
  std::vector<PlannedMove> moves;
  while (moves.size() < limit && ImbalanceOf(members) > tolerated) {
    const std::optional<PlannedMove> move = FindBestMove(roster, work, members);
    if (!move) break;
    auto& queues = work[move->queue.shard].queues;
    const auto queue =
        std::ranges::find(queues, move->queue.id, &std::pair<QueueId, uint64_t>::first);
    AddWork(*FindPlacement(roster, move->queue.shard), -static_cast<double>(queue->second),
            members);
    AddWork(*FindPlacement(roster, move->to), static_cast<double>(queue->second), members);
    queues.erase(queue);
    moves.push_back(*move);
  }
  return moves;
}

std::vector<PlannedMove> PlanByCount(const proto::Roster& roster, Workloads counts, size_t limit) {
  std::vector<PlannedMove> moves;
  for (uint32_t replicas = kUsualReplicas; replicas <= kMostReplicas; replicas += 2) {
    absl::btree_map<uint64_t, Domain> domains;
    for (Workloads::value_type& shard : counts) {
      const proto::Placement& placement = *FindPlacement(roster, shard.first);
      if (ReplicasOf(placement) != replicas) continue;
      Domain& domain = domains[placement.targets(0)];
      domain.queues += shard.second.total;
      domain.shards.push_back(&shard);
    }
    EvenOut(domains, limit, moves);
  }
  return moves;
}

}  // namespace quorate::catalog
