#include "broker/cluster/replication/snapshots.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "broker/cluster/testing/test_cluster.h"

namespace quorate::cluster::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr uint64_t kBodyBytes = 1024;
constexpr uint64_t kRetainedBytes = 16 * kBodyBytes;
// What is kept for a replica that answers, leaving aside the size of its snapshot.
constexpr uint64_t kActiveRetainedBytes = 16 * kRetainedBytes;
constexpr uint64_t kChunkBytes = 4 * kBodyBytes;
constexpr uint64_t kBytesPerSecond = 256 * kBodyBytes;

// One queue, in a shard that "a" leads. The replica on "c" is the one that falls behind.
class SnapshotsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    cluster.Found();
    queue = cluster.DeclareQueue("a", "orders");
    ASSERT_TRUE(cluster.View("a", queue.shard).leading);
    cluster.SetFilter([this](const Transit& transit) {
      const Fate fate = interference ? interference(transit) : Fate::kDeliver;
      if (fate != Fate::kDrop) Note(transit);
      return fate;
    });
  }

  // In small batches, so that the log can be truncated between them.
  void Publish(int count) {
    for (const int end = published + count; published < end;) {
      const int batch = std::min(4, end - published);
      cluster.Publish("a", queue, Bodies(published + 1, batch, kBodyBytes));
      published += batch;
    }
  }

  // Then the others have checkpointed, and have dropped what they will not keep for it.
  void PublishWhileCIsDown(int count) {
    cluster.Kill("c");
    Publish(count);
    cluster.RunFor(2 * kIdleCheckpointDelay);
    cluster.Start("c");
  }

  bool RunUntilCopied(size_t messages) {
    return cluster.RunUntil([&] { return copies.size() >= messages; });
  }
  Index AppliedOnC() { return cluster.View("c", queue.shard).applied; }

  // A hash does not cover the bodies, so they are read too. A current replica feeds the consumers
  // of its own node.
  void ExpectCToCatchUpWith(const std::string& other) {
    ASSERT_TRUE(cluster.RunUntil([&] { return cluster.Agree(other, "c", queue.shard); }));
    ASSERT_TRUE(cluster.RunUntilSteady());
    const Inbox& inbox = cluster.Consume("c", queue);
    cluster.RunFor(std::chrono::seconds(1));
    EXPECT_EQ(inbox.bodies.size(), published);
    EXPECT_TRUE(inbox.bodies == Bodies(1, published, kBodyBytes));
  }

  bool NoneWasCopiedTwice() const {
    return std::ranges::all_of(copies, [](const auto& entry) { return entry.second == 1; });
  }

  QueueRef queue;
  int published = 0;
  // It may be null.
  TestCluster::Filter interference;
  // For each of the shard's snapshots that "c" has been offered, who offered it.
  std::vector<std::string> senders;
  // By message id, how many chunks have brought it.
  std::map<uint64_t, int> copies;
  TestCluster cluster{{.shards_per_member = 1,
                       .checkpoint_bytes = 8 * kBodyBytes,
                       .retained_log_bytes = kRetainedBytes,
                       .snapshot_chunk_bytes = kChunkBytes,
                       .snapshot_bytes_per_second = kBytesPerSecond}};

 private:
  void Note(const Transit& transit) {
    const proto::Envelope& envelope = transit.message.envelope;
    if (transit.to != "c" || GroupId(envelope.group()) != queue.shard) return;
    const proto::Snapshot& snapshot = envelope.snapshot();
    if (snapshot.has_offer() && transfers_.insert(snapshot.transfer()).second) {
      senders.push_back(transit.from);
    }
    for (int i = 0; i < snapshot.chunk().covered_size(); ++i) {
      const auto lane = DecodeMessages(snapshot.chunk().covered(i), transit.message.payloads[i]);
      ASSERT_TRUE(lane.has_value());
      for (const StoredMessage& message : lane->messages) ++copies[message.meta.id];
    }
  }

  std::set<uint64_t> transfers_;
};

TEST_F(SnapshotsTest, AReplicaWithinTheRetainedLogGetsNoSnapshot) {
  PublishWhileCIsDown(12);

  ExpectCToCatchUpWith("a");
  EXPECT_THAT(senders, IsEmpty());
}

TEST_F(SnapshotsTest, AReplicaPastTheRetainedLogCatchesUpFromASnapshot) {
  PublishWhileCIsDown(40);
  ASSERT_GT(cluster.View("a", queue.shard).truncated, cluster.View("c", queue.shard).last_written);

  ExpectCToCatchUpWith("a");
  EXPECT_THAT(senders, ElementsAre("a"));
  EXPECT_EQ(copies.size(), 40);
}

TEST_F(SnapshotsTest, ASnapshotLeavesOutTheMessagesThatTheReplicaHas) {
  Publish(30);
  cluster.RunFor(2 * kIdleCheckpointDelay);

  PublishWhileCIsDown(40);

  ExpectCToCatchUpWith("a");
  EXPECT_EQ(copies.size(), 40);
}

TEST_F(SnapshotsTest, ASnapshotIsPulledNoFasterThanItsRate) {
  PublishWhileCIsDown(300);
  ASSERT_TRUE(RunUntilCopied(1));

  cluster.RunFor(std::chrono::seconds(1));

  // Pacing is in whole milliseconds, which here lets a few more chunks through.
  EXPECT_NEAR(copies.size() * kBodyBytes, kBytesPerSecond, kBytesPerSecond / 10.0);
}

TEST_F(SnapshotsTest, ALostChunkIsSentAgainWithoutStartingOver) {
  PublishWhileCIsDown(40);
  ASSERT_TRUE(RunUntilCopied(20));

  int lost = 0;
  interference = [&](const Transit& transit) {
    if (lost > 0 || !transit.message.envelope.snapshot().has_chunk()) return Fate::kDeliver;
    ++lost;
    return Fate::kDrop;
  };

  ExpectCToCatchUpWith("a");
  EXPECT_EQ(lost, 1);
  EXPECT_THAT(senders, ElementsAre("a"));
  EXPECT_TRUE(NoneWasCopiedTwice());
}

TEST_F(SnapshotsTest, TheNextLeaderTakesOverWhenTheSenderDies) {
  PublishWhileCIsDown(40);
  ASSERT_TRUE(RunUntilCopied(20));

  cluster.Kill("a");

  ExpectCToCatchUpWith("b");
  EXPECT_THAT(senders, ElementsAre("a", "b"));
}

TEST_F(SnapshotsTest, AReceiverThatRestartsMidwayKeepsItsOldStateAndTriesAgain) {
  PublishWhileCIsDown(40);
  ASSERT_TRUE(RunUntilCopied(20));
  const ReplicaDigest before = cluster.Digest("c", queue.shard);
  ASSERT_LT(before.applied, cluster.View("a", queue.shard).truncated);

  cluster.Restart("c");

  EXPECT_EQ(cluster.Digest("c", queue.shard).applied, before.applied);
  EXPECT_EQ(cluster.Digest("c", queue.shard).hash, before.hash);
  ExpectCToCatchUpWith("a");
}

TEST_F(SnapshotsTest, ASecondSnapshotDoesNotResendTheMessagesOfTheFirst) {
  PublishWhileCIsDown(40);
  ASSERT_TRUE(RunUntilCopied(20));

  // The link stalls while the log grows by more than is kept for any replica.
  interference = [](const Transit& transit) {
    return transit.traffic == raft::Traffic::kSnapshot ? Fate::kHold : Fate::kDeliver;
  };
  Publish(400);
  cluster.RunFor(2 * kIdleCheckpointDelay);
  interference = nullptr;
  cluster.Release();

  ExpectCToCatchUpWith("a");
  EXPECT_THAT(senders, ElementsAre("a", "a"));
  EXPECT_EQ(copies.size(), 440);
  EXPECT_TRUE(NoneWasCopiedTwice());
}

TEST_F(SnapshotsTest, OneSlowSnapshotIsEnoughWhileTheLogGrowsByLessThanItsSize) {
  constexpr int kBacklog = 640;
  PublishWhileCIsDown(kBacklog);
  ASSERT_TRUE(RunUntilCopied(1));

  // Two messages are published for every three that are copied, until it is installed.
  const Index old_state = AppliedOnC();
  ASSERT_TRUE(cluster.RunUntil([&] {
    if (AppliedOnC() != old_state) return true;
    if (3 * (published - kBacklog) < 2 * std::ssize(copies)) Publish(4);
    return false;
  }));
  const uint64_t growth = (published - kBacklog) * kBodyBytes;
  ASSERT_GT(growth, kActiveRetainedBytes);
  ASSERT_LT(growth, kBacklog * kBodyBytes);

  ExpectCToCatchUpWith("a");
  EXPECT_THAT(senders, ElementsAre("a"));
}

// Publishes as fast as the shard confirms, which is many times the rate of snapshots.
TEST_F(SnapshotsTest, AReplicaCatchesUpWithPublishersThatOutrunItsSnapshot) {
  PublishWhileCIsDown(300);
  ASSERT_TRUE(RunUntilCopied(1));

  const Index old_state = AppliedOnC();
  bool has_braked = false;
  while (AppliedOnC() == old_state || !cluster.node("c").ready()) {
    ASSERT_LT(published, 10'000) << "it is still behind";
    Publish(4);
    has_braked |= cluster.View("a", queue.shard).is_braking;
  }

  EXPECT_TRUE(has_braked);
  ExpectCToCatchUpWith("a");
  EXPECT_FALSE(cluster.View("a", queue.shard).is_braking);
}

TEST_F(SnapshotsTest, AReplicaThatTakesInNothingSlowsNobodyForLong) {
  PublishWhileCIsDown(300);
  while (!cluster.View("a", queue.shard).is_braking) {
    ASSERT_LT(published, 10'000);
    Publish(4);
  }
  interference = [](const Transit& transit) {
    return transit.traffic == raft::Traffic::kSnapshot ? Fate::kHold : Fate::kDeliver;
  };

  const Instant start = cluster.now();
  Publish(400);

  EXPECT_LT(cluster.now() - start, std::chrono::seconds(2));
}

}  // namespace
}  // namespace quorate::cluster::testing
