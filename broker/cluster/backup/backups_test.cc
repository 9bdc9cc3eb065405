#include "broker/cluster/backup/backups.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "broker/cluster/backup/verification.h"
#include "broker/cluster/recovery.h"
#include "broker/cluster/testing/test_cluster.h"
#include "storage/backup.h"
#include "storage/segments.h"

namespace quorate::cluster::testing {
namespace {

using proto::BackupMessage;
using ::testing::HasSubstr;

struct BackupImage final : OfflineDisk {
  std::shared_ptr<const storage::DiskView> View() override {
    return std::make_shared<storage::MemoryImage>(image);
  }
  absl::Status Write(storage::DiskBatch batch) override {
    image.Apply(batch);
    return absl::OkStatus();
  }

  storage::MemoryImage image;
};

// "a" leads the queue's shard, and backups are taken through "b".
class BackupsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    cluster_.Found();
    queue_ = cluster_.DeclareQueue("a", "orders");
    cluster_.Publish("a", queue_, Bodies(0, 50, 100));
  }

  void Begin() {
    cluster_.node("b").backups(0).Begin(
        [this](absl::StatusOr<BegunBackup> begun) { begun_ = std::move(begun); });
  }

  absl::Status AwaitCut() {
    EXPECT_TRUE(cluster_.RunUntil([&] { return begun_.has_value(); }));
    return begun_->status();
  }

  absl::Status CopyPages() {
    for (uint64_t number = 0;; ++number) {
      std::optional<absl::StatusOr<std::string>> page;
      cluster_.node("b").backups(0).Read(
          (*begun_)->id, number, [&](absl::StatusOr<std::string> read) { page = std::move(read); });
      CHECK(cluster_.RunUntil([&] { return page.has_value(); }, Duration(60'000)));
      if (!page->ok()) return page->status();
      const storage::BackupStep step = storage::ParseBackupPage(**page).value();
      copy_.image.Apply(step.changes);
      if (step.last) return absl::OkStatus();
    }
  }

  uint64_t CountCopiedMessages() {
    EXPECT_EQ(AwaitCut(), absl::OkStatus());
    EXPECT_EQ(CopyPages(), absl::OkStatus());
    return FinishBackup(copy_, [](uint64_t /*bytes*/) {}).value().total.messages;
  }

  bool IsRequest(const Transit& transit, BackupMessage::Step step) const {
    const proto::Envelope& envelope = transit.message.envelope;
    return envelope.has_backup() && envelope.backup().step() == step &&
           GroupId(envelope.group()) == queue_.shard;
  }

  TestCluster cluster_{{.shards_per_member = 1, .snapshot_chunk_bytes = 100}};
  QueueRef queue_;
  std::optional<absl::StatusOr<BegunBackup>> begun_;
  BackupImage copy_;
};

TEST_F(BackupsTest, ItHasWhatCameBeforeTheCutAndNothingLater) {
  Begin();
  ASSERT_EQ(AwaitCut(), absl::OkStatus());
  cluster_.Publish("a", queue_, Bodies(50, 10));
  cluster_.RunFor(2 * kIdleCheckpointDelay);
  EXPECT_EQ(CountCopiedMessages(), 50);
}

TEST_F(BackupsTest, ItPassesForABackupOnlyOnceItIsFinished) {
  Begin();
  ASSERT_EQ(AwaitCut(), absl::OkStatus());
  ASSERT_EQ(CopyPages(), absl::OkStatus());
  EXPECT_FALSE(CheckIsBackup(copy_.image).ok());
  EXPECT_FALSE(PlanRecovery(copy_.image, 1).ok());
  ASSERT_TRUE(FinishBackup(copy_, [](uint64_t /*bytes*/) {}).ok());
  EXPECT_TRUE(PlanRecovery(copy_.image, 1).value().from_cut);
}

TEST_F(BackupsTest, VerifyingFindsAMissingMessage) {
  Begin();
  ASSERT_EQ(CountCopiedMessages(), 50);
  storage::DiskBatch damage;
  storage::EraseSegments(copy_.image, queue_.shard, damage);
  copy_.image.Apply(damage);
  EXPECT_THAT(VerifyBackup(copy_.image, [](uint64_t /*bytes*/) {}).status().ToString(),
              HasSubstr("message 1 of queue 1 is missing"));
}

TEST_F(BackupsTest, ALeaderThatTakesNoPartFailsItAndNoGroupIsFenced) {
  int fences = 0;
  cluster_.SetFilter([&](const Transit& transit) {
    if (transit.message.envelope.backup().step() == BackupMessage::FENCE) ++fences;
    return IsRequest(transit, BackupMessage::PROBE) ? Fate::kDrop : Fate::kDeliver;
  });
  Begin();
  EXPECT_THAT(AwaitCut().ToString(),
              HasSubstr(Text("no leader answered for shard ", queue_.shard)));
  EXPECT_EQ(fences, 0);
}

TEST_F(BackupsTest, AFenceHoldsPublishersOnlyBrieflyIfNobodyLiftsIt) {
  bool is_fenced = false;
  cluster_.SetFilter([&](const Transit& transit) {
    is_fenced = is_fenced || IsRequest(transit, BackupMessage::SEAL);
    return is_fenced && transit.message.envelope.has_backup() ? Fate::kDrop : Fate::kDeliver;
  });
  Begin();
  ASSERT_TRUE(cluster_.RunUntil([&] { return is_fenced; }));
  const Instant start = cluster_.now();
  cluster_.Publish("a", queue_, Bodies(50, 1));
  EXPECT_GT(cluster_.now() - start, Duration(80));
  EXPECT_LT(cluster_.now() - start, Duration(120));
  cluster_.Heal();
  EXPECT_EQ(CountCopiedMessages(), 51);
}

TEST_F(BackupsTest, ALeaderThatHasLostItsMajoritySealsNothing) {
  // It still believes that it leads, and answers the backup.
  bool has_sealed = false;
  cluster_.SetFilter([&](const Transit& transit) {
    const proto::Envelope& envelope = transit.message.envelope;
    const BackupMessage& fields = envelope.backup();
    has_sealed =
        has_sealed || (transit.from == "a" && fields.step() == BackupMessage::SEAL &&
                       GroupId(fields.group()) == queue_.shard && fields.refusal().empty());
    const bool is_cut_off = envelope.has_raft() && GroupId(envelope.group()) == queue_.shard &&
                            (transit.from == "a" || transit.to == "a");
    return is_cut_off ? Fate::kDrop : Fate::kDeliver;
  });
  Begin();
  EXPECT_EQ(CountCopiedMessages(), 50);
  EXPECT_FALSE(has_sealed);
}

TEST_F(BackupsTest, ALostPageIsAskedForAgain) {
  int reads = 0;
  cluster_.SetFilter([&](const Transit& transit) {
    return IsRequest(transit, BackupMessage::READ) && ++reads == 2 ? Fate::kDrop : Fate::kDeliver;
  });
  Begin();
  EXPECT_EQ(CountCopiedMessages(), 50);
  EXPECT_GT(reads, 2);
}

TEST_F(BackupsTest, AHolderThatRestartsFailsIt) {
  Begin();
  ASSERT_EQ(AwaitCut(), absl::OkStatus());
  cluster_.Restart("a");
  EXPECT_THAT(CopyPages().ToString(), HasSubstr("from a: it has restarted"));
}

}  // namespace
}  // namespace quorate::cluster::testing
