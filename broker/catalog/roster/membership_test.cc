#include "broker/catalog/roster/membership.h"

#include <gmock/gmock.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "broker/catalog/model/entities.h"
#include "broker/catalog/roster/placement.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::catalog {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;
using ::testing::Pair;
using ::testing::SizeIs;

constexpr uint32_t kShardsPerMember = 4;

bool AllLive(MemberId) { return true; }

proto::Profile ProfileOf(uint64_t id, const std::string& zone = "") {
  proto::Profile profile;
  profile.set_id(id);
  profile.set_name("n" + std::to_string(id));
  profile.set_zone(zone);
  profile.set_supported_version(1);
  return profile;
}

proto::Roster Found(uint64_t size) {
  std::vector<proto::Profile> founders;
  for (uint64_t id = 1; id <= size; ++id) founders.push_back(ProfileOf(id));
  return FoundRoster(founders, kShardsPerMember);
}

std::vector<proto::Placement> Shards(const proto::Roster& roster) {
  return {roster.placements().begin() + 1, roster.placements().end()};
}

std::string Reason(const absl::Status& status) { return std::string(status.message()); }

TEST(Placement, GrowingKeepsReplicasAndLeadersEven) {
  proto::Roster roster = Found(1);
  for (uint64_t size = 2; size <= 9; ++size) {
    Join(roster, ProfileOf(size), kShardsPerMember);
    std::map<uint64_t, int> replicas;
    std::map<uint64_t, int> leaders;
    for (const proto::Placement& shard : Shards(roster)) {
      const std::set<uint64_t> targets(shard.targets().begin(), shard.targets().end());
      EXPECT_THAT(targets, SizeIs(std::min<uint64_t>(size, kUsualReplicas)));
      for (const uint64_t target : targets) ++replicas[target];
      ++leaders[shard.targets(0)];
    }
    const int share = static_cast<int>(kShardsPerMember * std::min<uint64_t>(size, kUsualReplicas));
    EXPECT_THAT(replicas, AllOf(SizeIs(size), Each(Pair(Ge(1), share))));
    EXPECT_THAT(leaders, AllOf(SizeIs(size), Each(Pair(Ge(1), AllOf(Ge(3), Le(5))))));
    EXPECT_THAT(roster.placements(0).targets(), SizeIs(std::min<uint64_t>(size, kCatalogVoters)));
  }
}

TEST(Placement, ABalancedClusterMovesNothing) {
  proto::Roster roster = Found(5);
  const std::string before = roster.SerializeAsString();
  Rebalance(roster, kShardsPerMember);
  EXPECT_EQ(roster.SerializeAsString(), before);
}

TEST(Placement, EveryShardSpansTheZones) {
  const std::vector founders{ProfileOf(1, "a"), ProfileOf(2, "a"), ProfileOf(3, "a")};
  proto::Roster roster = FoundRoster(founders, kShardsPerMember);
  Join(roster, ProfileOf(4, "b"), kShardsPerMember);
  Join(roster, ProfileOf(5, "c"), kShardsPerMember);
  for (const proto::Placement& shard : Shards(roster)) {
    EXPECT_TRUE(Lists(shard.targets(), MemberId(4)) && Lists(shard.targets(), MemberId(5)));
  }
}

TEST(Membership, AWipedNodeReplacesItsOldSelf) {
  proto::Roster roster = Found(3);
  proto::Profile reborn = ProfileOf(3);
  reborn.set_id(33);
  EXPECT_THAT(Reason(CheckJoin(roster, reborn, AllLive)), HasSubstr("belongs to a running member"));
  ASSERT_TRUE(CheckJoin(roster, reborn, [](MemberId id) { return id != MemberId(3); }).ok());

  Join(roster, reborn, kShardsPerMember);
  EXPECT_EQ(IdOf(*FindMember(roster, "n3")), MemberId(33));
  for (const proto::Placement& placement : roster.placements()) {
    EXPECT_THAT(placement.targets(), testing::UnorderedElementsAre(1, 2, 33));
    EXPECT_TRUE(Lists(placement.holders(), MemberId(3)));
  }
}

TEST(Membership, NobodyJoinsANodeWhosePeersNameOnlyItself) {
  proto::Roster roster = Found(1);
  roster.mutable_members(0)->mutable_profile()->set_sole_peer(true);
  EXPECT_THAT(Reason(CheckJoin(roster, ProfileOf(2), AllLive)), HasSubstr("second cluster"));
}

TEST(Membership, RegisteringEndsTheLastIncarnation) {
  proto::Roster roster = Found(3);
  Register(roster, ProfileOf(2), 1, kShardsPerMember);
  const Incarnation first(FindMember(roster, "n2")->incarnation());
  EXPECT_FALSE(HasEnded(roster, first));
  Register(roster, ProfileOf(2), 2, kShardsPerMember);
  EXPECT_TRUE(HasEnded(roster, first));
  EXPECT_FALSE(HasEnded(roster, Incarnation(roster.last_incarnation() + 1)));
}

TEST(Membership, ARemovalThatWouldLoseAQuorumChangesNothing) {
  proto::Roster roster = Found(3);
  const std::string before = roster.SerializeAsString();
  const auto third_is_down = [](MemberId id) { return id != MemberId(3); };
  EXPECT_THAT(Reason(Remove(roster, "n1", third_is_down, kShardsPerMember)),
              HasSubstr("would lose its quorum"));
  EXPECT_EQ(roster.SerializeAsString(), before);
  EXPECT_TRUE(Remove(roster, "n3", third_is_down, kShardsPerMember).ok());
}

TEST(Membership, TheLastMemberStays) {
  proto::Roster roster = Found(1);
  EXPECT_THAT(Reason(Remove(roster, "n1", AllLive, kShardsPerMember)), HasSubstr("last member"));
}

TEST(Membership, AMemberIsDroppedOnlyOnceNoGroupHoldsIt) {
  proto::Roster roster = Found(4);
  ASSERT_TRUE(Remove(roster, "n4", AllLive, kShardsPerMember).ok());
  Tidy(roster);
  EXPECT_NE(FindMember(roster, "n4"), nullptr);
  for (proto::Placement& placement : *roster.mutable_placements()) {
    *placement.mutable_holders() = placement.targets();
  }
  Tidy(roster);
  EXPECT_EQ(FindMember(roster, "n4"), nullptr);
}

TEST(Membership, TheVersionRisesWithTheLastUpgradeAndThenShutsOutOlderNodes) {
  proto::Roster roster = Found(3);
  for (uint64_t id = 1; id <= 3; ++id) {
    EXPECT_EQ(roster.version(), 1);
    proto::Profile upgraded = ProfileOf(id);
    upgraded.set_supported_version(2);
    Register(roster, upgraded, 1, kShardsPerMember);
    Tidy(roster);
  }
  EXPECT_EQ(roster.version(), 2);
  EXPECT_THAT(Reason(CheckJoin(roster, ProfileOf(4), AllLive)), HasSubstr("upgrade this node"));
}

}  // namespace
}  // namespace quorate::catalog
