// What keeps an entry's cost from growing with the topology.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <random>
#include <string>

#include "broker/catalog/testing/commands.h"
#include "broker/catalog/topology/policy_sweep.h"

namespace quorate::catalog::test {
namespace {

using ::testing::HasSubstr;

class SlicingTest : public TopologyTest {
 protected:
  // As one entry of the log.
  proto::TopologyResult Commit(const Command& command, size_t removals = kRemovalsPerEntry) {
    return topology_.Apply(command, removals);
  }

  void ManyQueues(size_t count) {
    for (size_t i = 1; i <= count; ++i) Change(DeclareQueue(Text("q", i), Ref(i)));
  }

  size_t CountCovered(std::string_view policy) const {
    return std::ranges::count(topology_.Queues("/"), policy,
                              [](const Queue* queue) { return queue->policies().policy; });
  }

  static proto::PolicyAssignments NextEntry(PolicySweep& sweep) {
    while (!sweep.IsFinished()) {
      if (auto assignments = sweep.Step()) return *std::move(assignments);
    }
    ADD_FAILURE() << "the sweep has finished";
    return {};
  }

  // Returns the number of entries that it takes, each of which a reloaded copy must agree on.
  int Remove(const Command& command, size_t removals) {
    for (int entries = 1;; ++entries) {
      Topology copy = topology_.Copy();
      size_t left = removals;
      copy.Apply(command, left);
      const proto::TopologyResult result = Commit(command, removals);
      EXPECT_EQ(copy.Hash(), topology_.Hash());
      EXPECT_TRUE(result.changed());
      if (!result.unfinished()) return entries;
    }
  }

  const Table limit_ = One("max-length", 5);
};

TEST_F(SlicingTest, APolicyReachesItsQueuesInSeveralEntries) {
  ManyQueues(1200);
  Commit(PutPolicy("p", "^q", limit_));
  EXPECT_EQ(CountCovered("p"), 0);
  PolicySweep sweep(topology_, "/");
  ASSERT_TRUE(topology_.Assign(NextEntry(sweep)));
  EXPECT_THAT(CountCovered("p"), ::testing::AllOf(::testing::Gt(0), ::testing::Lt(600)));

  // The next leader may have just loaded its state.
  topology_ = topology_.Copy();
  for (PolicySweep next(topology_, "/"); !next.IsFinished();) topology_.Assign(NextEntry(next));
  EXPECT_EQ(CountCovered("p"), 1200);
  EXPECT_TRUE(topology_.UnsettledVhosts().empty());
}

TEST_F(SlicingTest, AssignmentsThatAChangeOvertakesDoNothingAndAreMadeAnew) {
  ManyQueues(3);
  Commit(PutPolicy("p", "^q", limit_));
  PolicySweep sweep(topology_, "/");
  const proto::PolicyAssignments overtaken = NextEntry(sweep);
  Commit(PutPolicy("higher", "^q2", One("max-length", 0), /*priority=*/1));
  EXPECT_FALSE(topology_.Assign(overtaken));
  EXPECT_EQ(CountCovered("p"), 0);
  EXPECT_TRUE(topology_.Assign(NextEntry(sweep)));
  EXPECT_EQ(CountCovered("p"), 2);
  EXPECT_EQ(CountCovered("higher"), 1);
}

TEST_F(SlicingTest, ADeclarationCannotEscapeAPolicyThatOvertakesIt) {
  const Command early = WithPolicies(topology_, DeclareQueue("q", Ref(1)));
  Commit(PutPolicy("p", "^q", limit_));
  EXPECT_TRUE(Commit(early).outdated());
  EXPECT_TRUE(Commit(DeclareQueue("q", Ref(1))).outdated());
  EXPECT_TRUE(Commit(WithPolicies(topology_, early)).created());
  EXPECT_EQ(CountCovered("p"), 1);
}

TEST_F(SlicingTest, SweepsAmidChangesEndAsVersion2Does) {
  for (uint64_t seed = 1; seed <= 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(Text("seed ", seed));
    std::mt19937_64 random(seed);
    topology_ = Topology();
    Topology at_once;
    at_once.set_version(kDefinitionsVersion);
    std::optional<PolicySweep> sweep;
    std::optional<proto::PolicyAssignments> in_log;
    const auto work = [&] {
      if (in_log) topology_.Assign(*std::exchange(in_log, std::nullopt));
      if (!sweep || sweep->IsFinished()) sweep.emplace(topology_, "/");
      in_log = sweep->Step();
    };
    for (uint64_t step = 1; step <= 200; ++step) {
      Command command = PutPolicy(Text("p", random() % 4),
                                  Text(random() % 2 == 0 ? "[.a-z]" : "", random() % 4, "*$"),
                                  One("max-length", static_cast<int64_t>(random() % 3)),
                                  static_cast<int64_t>(random() % 3));
      command.mutable_put_policy()->set_is_operator(random() % 3 == 0);
      if (random() % 3 == 0) command = Undo(command);
      if (random() % 3 == 0)
        command = WithPolicies(topology_, DeclareQueue(Text("q", step), Ref(step)));
      Commit(command);
      at_once.Apply(command);
      for (uint64_t left = random() % 60; left > 0; --left) work();
    }
    while (!topology_.UnsettledVhosts().empty()) work();

    const Topology loaded = topology_.Copy();
    for (const Queue* queue : at_once.Queues("/")) {
      EXPECT_EQ(loaded.FindQueue(queue->ref)->policies(), queue->policies()) << queue->name;
    }
    for (const Exchange* exchange : at_once.Exchanges("/")) {
      EXPECT_EQ(loaded.FindExchange("/", exchange->name)->policies, exchange->policies);
    }
    EXPECT_EQ(loaded.bytes(), topology_.bytes());
  }
}

TEST_F(SlicingTest, LargeObjectsAreRemovedOverSeveralEntries) {
  const size_t empty = topology_.bytes();
  ManyQueues(30);
  Change(AutoDelete(DeclareExchange("wide")));
  Change(DeclareDelayed("later", Ref(99)));
  for (size_t i = 1; i <= 30; ++i) {
    Change(Bind("wide", Text("q", i)));
    Change(BindExchange("amq.topic", "wide", Text("a.", i)));
    Change(Bind("amq.direct", "q1", Text(i)));
    Change(Bind("later", Text("q", i)));
  }
  EXPECT_EQ(Remove(DeleteExchange("wide"), 10), 6);
  EXPECT_FALSE(HasExchange("wide"));
  EXPECT_EQ(Remove(RemoveQueue(Ref(1)), 10), 4);
  EXPECT_EQ(Remove(DeleteVhost("/"), 10), 6);
  EXPECT_FALSE(topology_.HasVhost("/"));
  for (const QueueRef doomed : topology_.DoomedQueues(kShard, 100)) Change(RemoveQueue(doomed));
  EXPECT_EQ(topology_.CountQueues(), 0);
  EXPECT_LT(topology_.bytes(), empty);
}

TEST_F(SlicingTest, AVirtualHostIsRemovedThoughItsExchangesTakeEachOtherAlong) {
  ManyQueues(1);
  for (int i = 10; i < 30; ++i) {
    Change(AutoDelete(DeclareExchange(Text(i, "a"))));
    Change(AutoDelete(DeclareExchange(Text(i, "b"))));
    Change(Bind(Text(i, "a"), "q1"));
    Change(BindExchange(Text(i, "b"), Text(i, "a")));
  }
  Change(Bind("amq.fanout", "q1"));
  EXPECT_GT(Remove(DeleteVhost("/"), 10), 2);
  EXPECT_FALSE(topology_.HasVhost("/"));
}

TEST_F(SlicingTest, TheLastQuarterOfTheRoomIsForSmallVirtualHosts) {
  Change(PutVhost("small"));
  ManyQueues(100);
  const size_t room = topology_.bytes() / 4 * 5;
  Command declare = DeclareQueue("new", Ref(200));
  EXPECT_THAT(topology_.CheckAdmission(declare, room).value_or(Error()).text,
              HasSubstr(Text("limit of ", room / 4 * 3, " bytes")));
  for (const Command& harmless :
       {DeclareQueue("q1", Ref(200)), RemoveQueue(Ref(1)), PutUser("guest")}) {
    EXPECT_FALSE(topology_.CheckAdmission(harmless, /*most_bytes=*/0));
  }
  declare.mutable_declare_queue()->set_vhost("small");
  EXPECT_FALSE(topology_.CheckAdmission(declare, room));
  EXPECT_TRUE(topology_.CheckAdmission(declare, topology_.bytes()));
}

TEST_F(SlicingTest, APolicyCountsOnceForEachQueue) {
  ManyQueues(1000);
  const size_t room = 4 * topology_.bytes();
  EXPECT_FALSE(topology_.CheckAdmission(PutPolicy("p", "", limit_), room));
  EXPECT_TRUE(
      topology_.CheckAdmission(PutPolicy("p", "", One("ha-params", std::string(5000, 'x'))), room));
}

TEST_F(SlicingTest, OnlyAPatternWhoseCostHasNoBoundIsRefused) {
  std::string names = "q";
  for (int i = 0; i < 1000; ++i) names += Text("|queue-name", i);
  for (const std::string& pattern : {std::string("^(?!amq\\.)"), Text("^(", names, ")$")}) {
    EXPECT_FALSE(topology_.CheckAdmission(PutPolicy("p", pattern, limit_), SIZE_MAX));
  }
  EXPECT_TRUE(
      topology_.CheckAdmission(PutPolicy("p", R"((?:(?=\w*+)|x){2300}[#$])", limit_), SIZE_MAX));
}

}  // namespace
}  // namespace quorate::catalog::test
