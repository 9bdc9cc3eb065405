#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>

#include "broker/catalog/testing/commands.h"
#include "broker/catalog/topology/topology.h"

namespace quorate::catalog::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Step = proto::TopologyCommand::MoveQueue;

constexpr GroupId kOtherShard{3};
constexpr QueueRef kDestination{kOtherShard, QueueId(7)};

class Moves : public TopologyTest {
 protected:
  void SetUp() override {
    topology_.set_version(kMovesVersion);
    Queues({"q"});
    Change(Bind("amq.fanout", "q"));
  }

  static Command Take(Step::Step step, uint64_t freeze = 0) {
    return MoveCommand(step, Ref(1), {.to = kDestination, .freezes = freeze});
  }

  void Begin() {
    Change(WishCommand(Ref(1), kOtherShard));
    Change(Take(Step::BEGIN));
  }

  void ExpectSurvivesRestart() {
    Topology loaded;
    loaded.set_version(kMovesVersion);
    ASSERT_EQ(loaded.Load(topology_.Records()), absl::OkStatus());
    EXPECT_EQ(loaded.Records(), topology_.Records());
    EXPECT_EQ(loaded.FrozenQueues(), topology_.FrozenQueues());
    EXPECT_EQ(loaded.DoomedQueues(kOtherShard, 9), topology_.DoomedQueues(kOtherShard, 9));
  }

  uint32_t ReplicasOf(const std::string& name) {
    return topology_.ReplicasOf(*topology_.FindQueue("/", name));
  }
};

TEST_F(Moves, AQueueTakesItsNameAndBindingsAlong) {
  Begin();
  ExpectSurvivesRestart();
  Change(Take(Step::FREEZE, 1));
  ExpectSurvivesRestart();
  Change(Take(Step::FINISH, 1));
  ExpectSurvivesRestart();
  EXPECT_EQ(topology_.FindQueue("/", "q")->ref, kDestination);
  EXPECT_EQ(topology_.FindQueue("/", "q")->origin(), Ref(1));
  EXPECT_THAT(Route("amq.fanout"), ElementsAre("q"));
  EXPECT_THAT(topology_.DoomedQueues(kShard, 9), ElementsAre(Ref(1)));
  EXPECT_THAT(topology_.MovingQueues(), IsEmpty());
}

TEST_F(Moves, AQueueThatWasDeclaredAlikeStaysAsItWas) {
  Change(DeclareQueue("twin", Ref(2)));
  const Queue& queue = *topology_.FindQueue("/", "q");
  const Queue& twin = *topology_.FindQueue("/", "twin");
  ASSERT_EQ(&*queue.traits, &*twin.traits);
  const QueueTraits before = *twin.traits;
  Begin();
  EXPECT_TRUE(queue.move());
  EXPECT_EQ(*twin.traits, before);
  Change(Take(Step::FREEZE, 1));
  Change(Take(Step::FINISH, 1));
  EXPECT_EQ(twin.origin(), Ref(2));
}

TEST_F(Moves, StepsOfAnEarlierFreezeChangeNothing) {
  Begin();
  Change(Take(Step::FREEZE, 1));
  Change(Take(Step::THAW, 1));
  NoChange(Take(Step::FREEZE, 1));
  NoChange(Take(Step::FINISH, 1));
  Change(Take(Step::FREEZE, 2));
  NoChange(Take(Step::THAW, 1));
  NoChange(Take(Step::FINISH, 1));
}

TEST_F(Moves, OnlyAQueueThatIsNotFrozenGivesUpItsDestination) {
  Begin();
  Change(Take(Step::FREEZE, 1));
  NoChange(Take(Step::ABANDON));
  NoChange(WishCommand(Ref(1), kShard));
  Change(Take(Step::THAW, 1));
  Change(Take(Step::ABANDON));
  EXPECT_THAT(topology_.DoomedQueues(kOtherShard, 9), ElementsAre(kDestination));
  EXPECT_THAT(topology_.MovingQueues(), ElementsAre(Ref(1)));
  Change(WishCommand(Ref(1), kShard));
  EXPECT_THAT(topology_.MovingQueues(), IsEmpty());
}

TEST_F(Moves, DeletingAQueueDoomsItsDestination) {
  Begin();
  Change(RemoveQueue(Ref(1)));
  EXPECT_THAT(topology_.DoomedQueues(kOtherShard, 9), ElementsAre(kDestination));
  ExpectSurvivesRestart();
}

TEST_F(Moves, ARebuiltShardInheritsItsQueuesAndTheirMoves) {
  constexpr GroupId kSuccessor{9};
  Begin();
  topology_.RenameShard(kShard, kSuccessor);
  const Queue& queue = *topology_.FindQueue("/", "q");
  EXPECT_EQ(queue.ref, (QueueRef{kSuccessor, QueueId(1)}));
  EXPECT_EQ(queue.origin(), Ref(1));
  EXPECT_TRUE(topology_.IsDestination(kDestination));
  EXPECT_EQ(queue.move().value_or(Move()).to, kDestination);
  ExpectSurvivesRestart();
}

TEST_F(Moves, ACountOfReplicasBecomesThreeFiveOrSeven) {
  uint64_t id = 1;
  for (const auto& [asked, given] : {std::pair(1, 3U), {3, 3U}, {4, 5U}, {5, 5U}, {99, 7U}}) {
    const std::string name = "asks-" + std::to_string(asked);
    Change(DeclareQueue(name, Ref(++id), One("x-quorum-initial-group-size", asked)));
    EXPECT_EQ(ReplicasOf(name), given) << name;
  }
  EXPECT_EQ(ReplicasOf("q"), 3);
}

}  // namespace
}  // namespace quorate::catalog::test
