#include "broker/catalog/roster/balance.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "broker/catalog/model/entities.h"
#include "broker/catalog/roster/membership.h"
#include "broker/catalog/roster/placement.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::catalog {
namespace {

class Balance : public ::testing::Test {
 protected:
  static constexpr uint32_t kShardsEach = 4;

  void Found(uint64_t size) {
    std::vector<proto::Profile> founders(size);
    for (uint64_t id = 1; id <= size; ++id) {
      founders[id - 1].set_id(id);
      founders[id - 1].set_name("n" + std::to_string(id));
      founders[id - 1].set_supported_version(kMovesVersion);
    }
    roster_ = FoundRoster(founders, kShardsEach);
  }

  // Every shard takes part, and the first `shards` have `queues` each, with `each` work.
  Workloads Load(int shards, uint64_t queues, uint64_t each) const {
    Workloads work;
    for (const proto::Placement& placement : roster_.placements()) {
      if (GroupId(placement.group()) == kCatalogGroup) continue;
      ShardWork& its = work[GroupId(placement.group())];
      if (shards-- <= 0) continue;
      its.total = queues * each;
      for (uint64_t id = 1; id <= queues; ++id) its.queues.emplace_back(QueueId(id), each);
    }
    return work;
  }

  static Workloads After(Workloads work, const std::vector<PlannedMove>& moves, uint64_t each) {
    for (const PlannedMove& move : moves) {
      work[move.queue.shard].total -= each;
      work[move.to].total += each;
    }
    return work;
  }

  uint32_t ReplicasIn(GroupId shard) const { return ReplicasOf(*FindPlacement(roster_, shard)); }

  proto::Roster roster_;
};

TEST_F(Balance, WorkOnOneShardIsSpreadOverAllMembers) {
  Found(5);
  const Workloads work = Load(1, 40, 100);
  ASSERT_GT(MeasureImbalance(roster_, work), 1.5);
  const std::vector<PlannedMove> moves = PlanByWork(roster_, work, 1.1, 100);
  EXPECT_LE(MeasureImbalance(roster_, After(work, moves, 100)), 1.1);
}

TEST_F(Balance, NothingMovesWhereNothingIsGained) {
  Found(5);
  EXPECT_THAT(PlanByWork(roster_, Load(1, 1, 100), 1.1, 100), ::testing::IsEmpty());
  EXPECT_THAT(PlanByWork(roster_, Load(20, 3, 100), 1.1, 100), ::testing::IsEmpty());
  EXPECT_THAT(PlanByCount(roster_, Load(20, 3, 1), 100), ::testing::IsEmpty());
}

TEST_F(Balance, MembersComeToLeadEquallyMany) {
  Found(5);
  const Workloads counts = Load(2, 32, 1);
  std::map<uint64_t, uint64_t> led;
  for (const auto& [shard, its] : After(counts, PlanByCount(roster_, counts, 100), 1)) {
    led[FindPlacement(roster_, shard)->targets(0)] += its.total;
  }
  EXPECT_EQ(led.size(), 5);
  for (const auto& [member, queues] : led) EXPECT_THAT(queues, ::testing::AnyOf(12, 13));
}

TEST_F(Balance, AQueueKeepsItsNumberOfReplicas) {
  Found(7);
  AddShards(roster_, 5, kShardsEach);
  std::vector<PlannedMove> moves = PlanByWork(roster_, Load(1, 40, 100), 1.1, 100);
  std::ranges::copy(PlanByCount(roster_, Load(1, 40, 1), 100), std::back_inserter(moves));
  ASSERT_FALSE(moves.empty());
  for (const PlannedMove& move : moves) EXPECT_EQ(ReplicasIn(move.to), 3);
}

TEST_F(Balance, LargeShardsGrowWithTheClusterAndTheCatalogKeepsUp) {
  Found(3);
  AddShards(roster_, 7, kShardsEach);
  for (uint64_t id = 4; id <= 9; ++id) {
    proto::Profile profile;
    profile.set_id(id);
    profile.set_name("n" + std::to_string(id));
    Join(roster_, profile, kShardsEach);
    for (const proto::Placement& placement : roster_.placements()) {
      const uint64_t wanted =
          GroupId(placement.group()) == kCatalogGroup ? 7 : ReplicasOf(placement);
      EXPECT_EQ(placement.targets_size(), std::min(id, wanted));
    }
  }
}

TEST_F(Balance, ARebuiltShardHasANewIdAndOnlyLiveMembers) {
  Found(5);
  const proto::Placement lost = roster_.placements(1);
  const auto is_live = [&](MemberId id) {
    return id.value() != lost.targets(0) && id.value() != lost.targets(1);
  };
  RebuildShard(roster_, GroupId(lost.group()), MemberId(lost.targets(2)), is_live);
  EXPECT_TRUE(IsRetired(roster_, GroupId(lost.group())));
  const proto::Placement& successor = *roster_.placements().rbegin();
  EXPECT_EQ(successor.predecessor(), lost.group());
  EXPECT_THAT(successor.founders(), ::testing::ElementsAre(lost.targets(2)));
  EXPECT_EQ(successor.targets_size(), 3);
  for (const uint64_t target : successor.targets()) EXPECT_TRUE(is_live(MemberId(target)));
}

}  // namespace
}  // namespace quorate::catalog
