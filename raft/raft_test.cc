#include "raft/raft.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "raft/testing/test_group.h"
#include "raft/wire.h"

namespace quorate::raft {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr MemberId kOne{1};
constexpr MemberId kTwo{2};
constexpr MemberId kThree{3};
constexpr MemberId kFour{4};

// Three voters, led by the first, and a spare.
class RaftTest : public ::testing::Test {
 protected:
  void SetUp() override {
    group.Run(100ms);
    ASSERT_EQ(group.Leader(), kOne);
  }
  void TearDown() override { EXPECT_EQ(group.violation(), ""); }

  absl::StatusCode Reconfigure(MemberId leader, const Configuration& configuration) {
    const absl::Status status =
        group[leader].ProposeConfiguration(configuration, WallTime()).status();
    group.Settle();
    return status.code();
  }

  TestGroup group{3, 1, {.max_append_bytes = 1000, .window_bytes = 3000}};
};

class HoldingBackTest : public ::testing::Test {
 protected:
  void SetUp() override {
    group.Run(100ms);
    ASSERT_EQ(group.Leader(), kOne);
  }
  void TearDown() override { EXPECT_EQ(group.violation(), ""); }

  void SendHeldBack() {
    group[kOne].SendHeldBack();
    group.Settle();
  }

  TestGroup group{3, 0, {.most_held_bytes = 1000}};
};

TEST_F(HoldingBackTest, TwoCommitAndTheOthersHearOfItLater) {
  group.Propose(kOne, "a");
  EXPECT_THAT(group.Applied(kOne), ElementsAre("a"));
  EXPECT_EQ(group[kTwo].last(), group[kOne].last());
  EXPECT_THAT(group.Applied(kTwo), IsEmpty());
  EXPECT_LT(group[kThree].last(), group[kOne].last());
  EXPECT_TRUE(group[kOne].HoldsBack());
  SendHeldBack();
  for (const MemberId voter : {kTwo, kThree}) EXPECT_THAT(group.Applied(voter), ElementsAre("a"));
  EXPECT_FALSE(group[kOne].HoldsBack());
}

TEST_F(HoldingBackTest, NothingIsHeldFromAMemberWhereClientsWait) {
  group[kOne].OnAwaitedAt(kThree);
  group.Propose(kOne, "a");
  EXPECT_THAT(group.Applied(kThree), ElementsAre("a"));
  EXPECT_LT(group[kTwo].last(), group[kOne].last());
  group[kOne].OnAwaitedAt(kTwo);
  group.Settle();
  EXPECT_THAT(group.Applied(kTwo), ElementsAre("a"));
}

TEST_F(HoldingBackTest, TheThirdTakesOverFromASlowDisk) {
  for (const MemberId slow : {kTwo, kOne}) {
    group.StallDisk(slow, true);
    group.Propose(kOne, "first");
    SendHeldBack();
    group.Propose(kOne, "second");
    EXPECT_EQ(group[kOne].commit(), group[kOne].last_index());
    group.StallDisk(slow, false);
    group.Run(100ms);
  }
}

TEST_F(HoldingBackTest, ALargeEntryOrAHandoverGoesToEveryoneAtOnce) {
  group.Propose(kOne, std::string(2000, 'x'));
  EXPECT_EQ(group[kThree].last(), group[kOne].last());
  group.Propose(kOne, "a");
  ASSERT_EQ(group[kOne].TransferLeadership(kThree), absl::OkStatus());
  group.Settle();
  EXPECT_EQ(group.Leader(), kThree);
}

TEST_F(RaftTest, CommandReachesEveryVoterWithoutATick) {
  group.Propose(kOne, "a");
  for (const MemberId voter : {kOne, kTwo, kThree}) {
    EXPECT_THAT(group.Applied(voter), ElementsAre("a"));
  }
  EXPECT_THAT(group.Applied(kFour), IsEmpty());
  EXPECT_TRUE(absl::IsUnavailable(group[kTwo].Propose({}, WallTime()).status()));
}

TEST_F(RaftTest, LeaderCountsItselfOnlyOnceItsWriteIsDone) {
  group.Isolate(kThree);
  group.StallDisk(kOne, true);
  group.Propose(kOne, "a");
  EXPECT_THAT(group.Applied(kOne), IsEmpty());

  group.StallDisk(kOne, false);
  group.Settle();
  EXPECT_THAT(group.Applied(kOne), ElementsAre("a"));
}

TEST_F(RaftTest, FollowersCommitWithoutTheLeadersDisk) {
  group.StallDisk(kOne, true);
  group.Propose(kOne, "a");
  EXPECT_THAT(group.Applied(kOne), ElementsAre("a"));
}

TEST_F(RaftTest, CutOffLeaderStepsDownAndLosesWhatItAloneHas) {
  group.Isolate(kOne);
  group.Propose(kOne, "lost");
  group.Run(2s);
  EXPECT_FALSE(group[kOne].IsLeader());
  ASSERT_TRUE(group.Leader());

  group.Propose(group.Leader(), "kept");
  group.Heal();
  group.Run(500ms);
  EXPECT_THAT(group.Applied(kOne), ElementsAre("kept"));
}

TEST_F(RaftTest, BrokenStreamElectsTheNextInRankAtOnce) {
  group.Crash(kOne);
  group[kTwo].OnPeerLost(kOne);
  group[kThree].OnPeerLost(kOne);
  group.Run(50ms);
  EXPECT_EQ(group.Leader(), kTwo);
}

TEST_F(RaftTest, ReplicaWithAShorterLogCannotWin) {
  group.Isolate(kTwo);
  group.Propose(kOne, "a");
  group.Crash(kOne);
  group.Heal();
  group.Run(2s);
  EXPECT_EQ(group.Leader(), kThree);
  EXPECT_THAT(group.Applied(kTwo), ElementsAre("a"));
}

TEST_F(RaftTest, ReplicaThatHearsNoLeaderDisturbsNobody) {
  const Term term = group[kOne].term();
  group.Cut(kOne, kThree);
  group.Run(10s);
  group.Heal();
  group.Run(500ms);
  EXPECT_EQ(group.Leader(), kOne);
  EXPECT_EQ(group[kThree].term(), term);
  EXPECT_TRUE(group[kThree].IsCaughtUp());
}

TEST_F(RaftTest, FreezeOfEveryHostCausesNoElection) {
  group.Tick(1min);
  group.Run(1s);
  EXPECT_EQ(group.terms_led(), 1);
  EXPECT_EQ(group.Leader(), kOne);
}

TEST_F(RaftTest, VoteSurvivesARestart) {
  group.Crash(kOne);
  const Term term = group[kThree].term() + 1;
  const VoteRequest request{Ballot::kTransfer, group[kThree].last()};
  const auto grants = [&](MemberId candidate) {
    group.messages().clear();
    group.Deliver({candidate, kThree, term, request});
    group.Flush(kThree);
    group.FinishWrite(kThree);
    group.Flush(kThree);
    return std::get<VoteResponse>(group.messages().back().body).granted;
  };
  EXPECT_TRUE(grants(kOne));
  group.Crash(kThree);
  group.Restart(kThree);
  EXPECT_FALSE(grants(kTwo));
  EXPECT_TRUE(grants(kOne));
}

TEST_F(RaftTest, TransferWaitsForTheTargetToCatchUp) {
  group.Isolate(kThree);
  group.Propose(kOne, "a");
  ASSERT_TRUE(group[kOne].TransferLeadership(kThree).ok());
  EXPECT_FALSE(group[kOne].AcceptsProposals());

  group.Heal();
  group.Run(300ms);
  EXPECT_EQ(group.Leader(), kThree);
  EXPECT_THAT(group.Applied(kThree), ElementsAre("a"));
}

TEST_F(RaftTest, TransferToADeadReplicaTimesOut) {
  group.Crash(kThree);
  ASSERT_TRUE(group[kOne].TransferLeadership(kThree).ok());
  group.Run(700ms);
  EXPECT_TRUE(group[kOne].AcceptsProposals());
  EXPECT_TRUE(absl::IsInvalidArgument(group[kOne].TransferLeadership(kFour)));
}

TEST_F(RaftTest, LeaderThatHearsNobodyIsReplacedAsSoonAsItStepsDown) {
  group.Cut(kTwo, kOne);
  group.Cut(kThree, kOne);
  group.Run(1800ms);
  EXPECT_EQ(group.Leader(), kTwo);
}

TEST_F(RaftTest, ReadIsConfirmedOnlyByAQuorum) {
  const uint64_t connected = group.Read(kOne);
  group.Settle();
  EXPECT_TRUE(group.IsConfirmed(connected));

  group.Isolate(kOne);
  const uint64_t cut_off = group.Read(kOne);
  group.Run(2s);
  EXPECT_FALSE(group.IsConfirmed(cut_off));
}

TEST_F(RaftTest, LearnerFollowsButDoesNotCount) {
  ASSERT_EQ(Reconfigure(kOne, {{kOne, kTwo, kThree}, {kFour}}), absl::StatusCode::kOk);
  group.Propose(kOne, "a");
  group.Crash(kTwo);
  group.Crash(kThree);
  group.Propose(kOne, "b");
  EXPECT_THAT(group.Applied(kFour), ElementsAre("a"));
}

TEST_F(RaftTest, VotersChangeOneAtATime) {
  EXPECT_EQ(Reconfigure(kOne, {{kOne, kTwo, kFour}}), absl::StatusCode::kInvalidArgument);
  group.Isolate(kOne);
  EXPECT_EQ(Reconfigure(kOne, {{kOne, kTwo, kThree, kFour}}), absl::StatusCode::kOk);
  EXPECT_EQ(Reconfigure(kOne, {{kOne, kTwo, kFour}}), absl::StatusCode::kUnavailable);
}

TEST_F(RaftTest, NewLeaderCommitsInItsTermBeforeItChangesVoters) {
  ASSERT_TRUE(group[kOne].TransferLeadership(kTwo).ok());
  while (!group[kTwo].IsLeader()) {
    for (const MemberId voter : {kOne, kTwo, kThree}) {
      group.Flush(voter);
      group.FinishWrite(voter);
    }
    for (const Message& message : std::exchange(group.messages(), {})) group.Deliver(message);
  }
  EXPECT_EQ(Reconfigure(kTwo, {{kOne, kTwo}}), absl::StatusCode::kUnavailable);
  EXPECT_EQ(Reconfigure(kTwo, {{kOne, kTwo}}), absl::StatusCode::kOk);
}

TEST_F(RaftTest, RemovedLeaderHandsOverAtOnce) {
  ASSERT_EQ(Reconfigure(kOne, {{kTwo, kThree}}), absl::StatusCode::kOk);
  EXPECT_EQ(group.Leader(), kTwo);
}

TEST_F(RaftTest, ReplicaThatDiscardedItsLogElectsNobodyWhoLacksIt) {
  group.Isolate(kThree);
  group.Propose(kOne, "a");
  group.Crash(kOne);
  group.Discard(kTwo);
  group.Heal();
  group.Run(5s);
  EXPECT_FALSE(group.Leader());

  group.Restart(kOne);
  group.Run(2s);
  EXPECT_THAT(group.Applied(kThree), ElementsAre("a"));
}

TEST_F(RaftTest, LaggingReplicaIsServedFromDiskWhileTheLogLasts) {
  group.Crash(kThree);
  group.Propose(kOne, "a");
  group.Compact(kOne, /*kept=*/1);
  EXPECT_EQ(group[kOne].cached_bytes(), 0);
  group.Restart(kThree);
  group.Run(500ms);
  EXPECT_THAT(group.Applied(kThree), ElementsAre("a"));
  EXPECT_EQ(group.snapshots_installed(), 0);
}

TEST_F(RaftTest, ReplicaBehindTheLogGetsASnapshotAndThenEntries) {
  group.Crash(kThree);
  group.Propose(kOne, "a");
  group.Compact(kOne);
  group.Restart(kThree);
  group.Run(500ms);
  group.Propose(kOne, "b");
  EXPECT_THAT(group.Applied(kThree), ElementsAre("a", "b"));
  EXPECT_EQ(group.snapshots_installed(), 1);
}

TEST_F(RaftTest, WindowBoundsWhatASlowReplicaIsSent) {
  const Index before = group[kThree].last_index();
  group.StallDisk(kThree, true);
  for (int i = 0; i < 20; ++i) group.Propose(kOne, std::string(1000, 'x'));
  EXPECT_EQ(group[kThree].last_index() - before, 3);

  group.StallDisk(kThree, false);
  group.Settle();
  EXPECT_EQ(group.Applied(kThree).size(), 20);
}

TEST(RaftAloneTest, SoleVoterLeadsOnceItsVoteIsOnDisk) {
  TestGroup group(1);
  group.Flush(kOne);
  EXPECT_FALSE(group.Leader());
  group.Settle();
  group.Propose(kOne, "a");
  EXPECT_THAT(group.Applied(kOne), ElementsAre("a"));
}

TEST(RaftAloneTest, ContradictoryStateIsDataLoss) {
  const auto is_refused = [](StoredState stored) {
    stored.configuration.voters = {kOne};
    return absl::IsDataLoss(Raft::Create({.self = kOne}, std::move(stored)).status());
  };
  EXPECT_FALSE(is_refused({.entries = {{Term(1), Index(1)}}}));
  EXPECT_TRUE(is_refused({.entries = {{Term(1), Index(2)}}}));
  EXPECT_TRUE(is_refused({.entries = {{Term(2), Index(1)}, {Term(1), Index(2)}}}));
  EXPECT_TRUE(is_refused({.entries = {{Term(1), Index(1), EntryKind::kConfiguration}}}));
  EXPECT_TRUE(is_refused({.base = {Term(1), Index(5)}, .applied = Index(4)}));
  EXPECT_TRUE(is_refused({.applied = Index(4)}));
}

TEST(RaftWireTest, MessageThatNoReplicaWouldSendIsRefused) {
  proto::RaftMessage good;
  std::vector<SharedBytes> payloads;
  EncodeMessage({kOne, kTwo, Term(2), Append{.entries = {{Term(2), Index(1)}}}}, good, payloads);
  const auto is_refused = [&](void (*damage)(proto::RaftMessage&)) {
    proto::RaftMessage header = good;
    damage(header);
    return absl::IsInvalidArgument(DecodeMessage(header, payloads).status());
  };
  EXPECT_FALSE(is_refused([](auto& /*header*/) {}));
  EXPECT_TRUE(is_refused([](auto& header) { header.clear_from(); }));
  EXPECT_TRUE(is_refused([](auto& header) { header.set_term(1); }));
  EXPECT_TRUE(is_refused([](auto& header) { header.set_term(UINT64_MAX); }));
  EXPECT_TRUE(is_refused([](auto& header) { header.set_timeout_now(true); }));
  EXPECT_TRUE(is_refused([](auto& header) { header.mutable_append()->add_stamps(0); }));
  EXPECT_TRUE(is_refused([](auto& header) { header.mutable_append()->set_stamps(0, INT64_MAX); }));
  EXPECT_TRUE(is_refused([](auto& header) { header.mutable_append()->set_kinds(0, 2); }));
  EXPECT_TRUE(is_refused([](auto& header) { header.mutable_append()->set_kinds(0, 3); }));
}

}  // namespace
}  // namespace quorate::raft
