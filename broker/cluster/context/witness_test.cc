#include "broker/cluster/context/witness.h"

#include <gtest/gtest.h>

#include <chrono>
#include <optional>
#include <utility>

#include "storage/memory_disk.h"

namespace quorate::cluster {
namespace {

using storage::MemoryImage;

// A disk whose contents can be copied and put back.
struct CopiedDisk final : storage::Disk {
  void Write(storage::DiskBatch batch, Sync /*sync*/, Task done) override {
    image.Apply(batch);
    if (done) done();
  }
  void Offload(Task job) override { job(); }
  std::shared_ptr<const storage::DiskView> View() override { return nullptr; }
  Duration StalledFor() const override { return {}; }

  MemoryImage image;
};

struct Member {
  MemberId id;
  CopiedDisk disk;
  proto::StoredTestimony remembered;
  std::optional<OwnHistory> history;
  std::optional<Witness> witness;
};

class WitnessTest : public testing::Test {
 protected:
  void SetUp() override {
    for (Member* member : {&a_, &b_, &c_}) Start(*member);
    Meet(a_, b_);
    Meet(a_, c_);
    Meet(b_, c_);
  }

  void Start(Member& member) {
    if (member.witness) {
      member.remembered = member.witness->TakeChanges().value_or(member.remembered);
    }
    storage::DiskBatch batch;
    OwnHistory& history = member.history.emplace();
    ASSERT_TRUE(history.Open(member.disk.image, member.id, ++starts_, batch).ok());
    member.disk.image.Apply(batch);
    Witness& witness = member.witness.emplace(history);
    witness.Restore(member.remembered);
    absl::btree_set<MemberId> others{a_.id, b_.id, c_.id};
    others.erase(member.id);
    witness.SetMembers(std::move(others), now_);
  }

  void Restore(Member& member, const MemoryImage& copy) {
    member.disk.image = copy;
    Start(member);
  }

  static void Write(Member& member) {
    member.history.value().Write(member.disk, {}, [] {});
  }

  bool Tell(Member& from, Member& to, proto::Envelope envelope = {}) const {
    envelope.set_from(from.id.value());
    envelope.set_start(from.history.value().start_id());
    envelope.set_synced_writes(from.history.value().synced_writes());
    return to.witness.value().Admits(envelope, now_);
  }

  void Ping(Member& from, Member& to) const {
    proto::Envelope envelope;
    *envelope.mutable_ping()->mutable_testimony() = from.witness.value().TestimonyFor(to.id, now_);
    Tell(from, to, envelope);
  }

  void Meet(Member& one, Member& other) const {
    for (int round = 0; round < 2; ++round) {
      Ping(one, other);
      Ping(other, one);
    }
  }

  Witness::Findings Find(Member& member) const { return member.witness.value().Find(now_); }
  void Wait() { now_ += std::chrono::seconds(10); }

  // While c is down, b gets further than the copy that is returned.
  MemoryImage CopyThatOnlyAKnowsIsOld() {
    const MemoryImage copy = b_.disk.image;
    Write(b_);
    EXPECT_TRUE(Tell(b_, a_));
    return copy;
  }

  Instant now_;
  uint64_t starts_ = 0;
  Member a_{MemberId(1)};
  Member b_{MemberId(2)};
  Member c_{MemberId(3)};
};

TEST_F(WitnessTest, HonestRestartsAreAdmittedHoweverManyWereMissed) {
  for (const int restarts : {1, 2, 100}) {
    for (int i = 0; i < restarts; ++i) {
      Write(b_);
      Start(b_);
    }
    Wait();
    EXPECT_FALSE(Tell(b_, a_));
    Meet(a_, b_);
    EXPECT_TRUE(Tell(b_, a_));
    EXPECT_TRUE(Tell(a_, b_));
  }
}

TEST_F(WitnessTest, CopyThatLacksOneWriteCountsForNothingHoweverOftenItStarts) {
  Restore(b_, CopyThatOnlyAKnowsIsOld());
  for (const int restarts : {0, 1, 100}) {
    for (int i = 0; i < restarts; ++i) Start(b_);
    Wait();
    Meet(a_, b_);
    EXPECT_FALSE(Tell(b_, a_));
    EXPECT_FALSE(Tell(a_, b_));
    EXPECT_EQ(Find(b_).exposed_by, a_.id);
    EXPECT_FALSE(Find(a_).split);
  }
}

TEST_F(WitnessTest, CopyThatLacksOneStartIsExposed) {
  const MemoryImage copy = b_.disk.image;
  Start(b_);
  Meet(a_, b_);
  Restore(b_, copy);
  Meet(a_, b_);
  EXPECT_EQ(Find(b_).exposed_by, a_.id);
}

TEST_F(WitnessTest, MachineThatIsPutBackWithItsMemoryIsExposed) {
  proto::Envelope forgotten;
  forgotten.set_from(b_.id.value());
  forgotten.set_start(b_.history.value().start_id());
  forgotten.set_synced_writes(1);
  ASSERT_TRUE(a_.witness.value().Admits(forgotten, now_));
  Ping(a_, b_);
  EXPECT_EQ(Find(b_).exposed_by, a_.id);
}

TEST_F(WitnessTest, WhatOneWitnessSawIsPassedOnAndOutlivesARestart) {
  const MemoryImage copy = CopyThatOnlyAKnowsIsOld();
  Ping(a_, c_);
  Start(c_);
  Restore(b_, copy);
  Wait();
  Meet(b_, c_);
  EXPECT_EQ(Find(b_).exposed_by, c_.id);
  EXPECT_FALSE(Tell(b_, c_));
}

TEST_F(WitnessTest, NodeThatWasDownFirstHearsThoseWhoMayKnowBetter) {
  Restore(b_, CopyThatOnlyAKnowsIsOld());
  Start(c_);
  Meet(b_, c_);
  EXPECT_FALSE(Tell(b_, c_));
  Meet(a_, c_);
  EXPECT_FALSE(Tell(b_, c_));
  EXPECT_TRUE(Tell(a_, c_));
  EXPECT_TRUE(Tell(c_, a_));
}

TEST_F(WitnessTest, ReturningWitnessStopsAClusterThatCountedOnTheOldDisk) {
  Restore(b_, CopyThatOnlyAKnowsIsOld());
  Wait();
  Meet(b_, c_);
  Write(b_);
  EXPECT_TRUE(Tell(b_, c_));

  EXPECT_FALSE(Tell(c_, a_));
  Meet(a_, c_);
  EXPECT_FALSE(Tell(c_, a_));
  EXPECT_FALSE(Tell(a_, c_));
  EXPECT_FALSE(Tell(b_, c_));
  const Witness::Split split = Find(a_).split.value_or(Witness::Split());
  EXPECT_EQ(split.member, b_.id);
  EXPECT_EQ(split.witness, c_.id);
}

}  // namespace
}  // namespace quorate::cluster
