#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/log.h"
#include "raft/testing/test_group.h"

namespace quorate::raft {
namespace {

using namespace std::chrono_literals;

// Takes random steps in one group. Each seed also draws how likely each kind of step is, so that
// some runs are nearly calm and others are dominated by one fault.
class RandomRun {
 public:
  explicit RandomRun(uint64_t seed)
      : random_(seed),
        group_(1 + static_cast<int>(Below(5)), static_cast<int>(Below(3)),
               {.seed = seed,
                .election_timeout = 300ms,
                .election_jitter = 150ms,
                .snapshot_reminder_period = 200ms,
                .max_append_bytes = 1 + Below(400),
                .window_bytes = 1 + Below(2000),
                .most_held_bytes = seed % 2 == 0 ? 0 : 1 + Below(2000)}),
        members_(group_.members()) {
    for (const Step& step : kSteps) {
      const uint64_t weight = step.essential ? 1 + Below(3) : Below(4);
      deck_.insert(deck_.end(), weight * step.weight, step.take);
    }
  }

  TestGroup& group() { return group_; }

  void TakeStep() {
    const MemberId member = Below(4) == 0 && group_.Leader() ? group_.Leader() : AnyMember();
    if (group_.IsUp(member)) {
      (this->*deck_[Below(deck_.size())])(member);
    } else if (Below(30) == 0) {
      group_.Restart(member);
    }
  }

  void StopFaults() {
    group_.Heal();
    for (const MemberId member : members_) {
      if (!group_.IsUp(member)) group_.Restart(member);
    }
  }

 private:
  using Action = void (RandomRun::*)(MemberId);
  struct Step {
    Action take;
    uint64_t weight;
    bool essential;
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  MemberId AnyMember() { return members_[Below(members_.size())]; }

  void Tick(MemberId /*member*/) { group_.Tick(Duration(Below(60))); }
  void Flush(MemberId member) { group_.Flush(member); }
  void UseDisk(MemberId member) {
    group_.FinishWrite(member);
    group_.FinishLogRead(member);
  }
  void DeliverOldest(MemberId /*member*/) {
    for (int i = 0; i < 3 && !group_.messages().empty(); ++i) {
      group_.Deliver(group_.messages().front());
      group_.messages().pop_front();
    }
  }
  void DeliverSnapshot(MemberId /*member*/) {
    auto& snapshots = group_.snapshots();
    if (snapshots.empty()) return;
    std::swap(snapshots.back(), snapshots[Below(snapshots.size())]);
    group_.Deliver(snapshots.back());
    snapshots.pop_back();
  }
  void Drop(MemberId /*member*/) {
    if (!group_.messages().empty()) group_.messages().pop_back();
  }
  void Delay(MemberId member) {
    if (!group_.messages().empty()) delayed_.push_back(group_.messages().back());
    Drop(member);
  }
  void Duplicate(MemberId /*member*/) {
    if (!group_.messages().empty()) delayed_.push_back(group_.messages().front());
  }
  void DeliverDelayed(MemberId /*member*/) {
    if (delayed_.empty()) return;
    std::swap(delayed_.back(), delayed_[Below(delayed_.size())]);
    group_.Deliver(delayed_.back());
    delayed_.pop_back();
  }
  void Propose(MemberId member) {
    group_[member].Propose(SharedBytes(Text(++proposals_)), WallTime()).IgnoreError();
  }
  void Read(MemberId member) { group_.Read(member); }
  void Transfer(MemberId member) { group_[member].TransferLeadership(AnyMember()).IgnoreError(); }
  void Reconfigure(MemberId member) {
    Configuration next = group_[member].configuration();
    const MemberId subject = AnyMember();
    std::erase(next.voters, subject);
    std::erase(next.learners, subject);
    if (const uint64_t place = Below(4); place != 0) {
      (place == 1 ? next.learners : next.voters).push_back(subject);
    }
    group_[member].ProposeConfiguration(next, WallTime()).IgnoreError();
  }
  void Compact(MemberId member) { group_.Compact(member, Below(2) * Below(20)); }
  void ReportLink(MemberId member) {
    if (Below(2) == 0) {
      group_[member].OnPeerLost(AnyMember());
    } else {
      group_[member].OnPeerBack(AnyMember());
    }
  }
  void Partition(MemberId member) {
    if (Below(2) == 0) {
      group_.Isolate(member);
    } else {
      group_.Cut(member, AnyMember());
    }
  }
  void Heal(MemberId /*member*/) { group_.Heal(); }
  void Crash(MemberId member) {
    group_.Crash(member, Below(3));
    if (Below(2) == 0) group_.Restart(member);
  }
  void DiscardIfRemoved(MemberId member) {
    const auto counts_on_it = [&](MemberId other) {
      return !group_.IsUp(other) || group_[other].configuration().IsVoter(member);
    };
    if (!group_.committed_configuration().Contains(member) &&
        std::ranges::none_of(members_, counts_on_it)) {
      group_.Discard(member);
    }
  }

  static constexpr Step kSteps[] = {
      {&RandomRun::Tick, 25, true},
      {&RandomRun::Flush, 200, true},
      {&RandomRun::UseDisk, 100, true},
      {&RandomRun::DeliverOldest, 100, true},
      {&RandomRun::DeliverSnapshot, 5, true},
      {&RandomRun::DeliverDelayed, 5, true},
      {&RandomRun::Propose, 20, true},
      {&RandomRun::Heal, 2, true},
      {&RandomRun::Drop, 8},
      {&RandomRun::Delay, 4},
      {&RandomRun::Duplicate, 4},
      {&RandomRun::Read, 5},
      {&RandomRun::Transfer, 3},
      {&RandomRun::Reconfigure, 8},
      {&RandomRun::Compact, 4},
      {&RandomRun::ReportLink, 8},
      {&RandomRun::Partition, 1},
      {&RandomRun::Crash, 2},
      {&RandomRun::DiscardIfRemoved, 2},
  };

  std::mt19937_64 random_;
  TestGroup group_;
  std::vector<MemberId> members_;
  std::vector<Action> deck_;
  std::vector<Message> delayed_;
  uint64_t proposals_ = 0;
};

// Set RAFT_SEEDS for a longer search.
TEST(RaftRandomTest, IsSafeUnderFaultsAndLiveOnceTheyStop) {
  const char* wanted = std::getenv("RAFT_SEEDS");
  const uint64_t seeds = wanted == nullptr ? 300 : std::stoull(wanted);
  uint64_t entries = 0;
  uint64_t terms = 0;
  uint64_t snapshots = 0;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(Text("seed ", seed));
    RandomRun run(seed);
    TestGroup& group = run.group();
    for (int step = 0; step < 10'000 && group.violation().empty(); ++step) run.TakeStep();
    ASSERT_EQ(group.violation(), "");
    entries += group.committed().value();
    terms += group.terms_led();
    snapshots += group.snapshots_installed();

    run.StopFaults();
    group.Run(5s);
    ASSERT_TRUE(group.Leader());
    group.Propose(group.Leader(), "last");
    group[group.Leader()].SendHeldBack();
    group.Settle();
    ASSERT_EQ(group.violation(), "");
    for (const MemberId member : group.members()) {
      if (!group.committed_configuration().Contains(member)) continue;
      const std::vector<std::string> applied = group.Applied(member);
      ASSERT_TRUE(!applied.empty() && applied.back() == "last") << "member " << member.value();
    }
  }
  // The faults must leave room for something to happen.
  EXPECT_GT(entries, 30 * seeds);
  EXPECT_GT(terms, 3 * seeds);
  EXPECT_GT(snapshots, seeds);
}

}  // namespace
}  // namespace quorate::raft
