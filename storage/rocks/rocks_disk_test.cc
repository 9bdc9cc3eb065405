#include "storage/rocks/rocks_disk.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "storage/rocks/testing/fixture.h"

namespace quorate::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

TEST_F(RocksDiskTest, KeepsEachSpaceApartAcrossARestart) {
  options_.directory = root_ / "several/new/folders/";
  ASSERT_EQ(Reopen(), absl::OkStatus());
  Write({{{Space::kLog, "k", std::vector{SharedBytes("two "), SharedBytes("parts")}},
          PutChange(Space::kState, "k", "state"),
          PutChange(Space::kSegments, "k", "deleted"),
          {Space::kSegments, "k", std::nullopt}}});
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(disk_->View()->Get(Space::kLog, "k"), "two parts");
  EXPECT_EQ(disk_->View()->Get(Space::kState, "k"), "state");
  EXPECT_EQ(disk_->View()->Get(Space::kSegments, "k"), std::nullopt);
}

TEST_F(RocksDiskTest, ViewIgnoresLaterWritesAndScanKeepsToItsBounds) {
  ASSERT_EQ(Reopen(), absl::OkStatus());
  Fill(Space::kState, 0, 5, 1);
  const auto view = disk_->View();
  Write({{{Space::kState, KeyOf(2), std::nullopt}}});
  std::vector<std::string> keys;
  view->Scan(Space::kState, KeyOf(1), KeyOf(4), [&](std::string_view key, std::string_view) {
    keys.emplace_back(key);
    return true;
  });
  EXPECT_THAT(keys, ElementsAre(KeyOf(1), KeyOf(2), KeyOf(3)));
}

TEST_F(RocksDiskTest, CallbacksRunInOrderAndClosingFinishesAllWork) {
  ASSERT_EQ(Reopen(), absl::OkStatus());
  constexpr int kWrites = 400;
  int finished = 0;
  for (int i = 0; i < kWrites; ++i) {
    disk_->Write({{PutChange(Space::kLog, KeyOf(i), std::string(60'000, 'v'))}},
                 i % 3 == 0 ? Disk::Sync::kYes : Disk::Sync::kNo,
                 [&finished, i] { EXPECT_EQ(finished++, i); });
  }
  bool job_ran = false;
  disk_->Offload([&] { job_ran = true; });
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(finished, kWrites);
  EXPECT_TRUE(job_ran);
  EXPECT_EQ(Count(Space::kLog), kWrites);
}

TEST_F(RocksDiskTest, LostAndFoundAndAnUnfinishedFirstStartCountAsEmpty) {
  fs::create_directories(options_.directory / "lost+found");
  fs::create_directories(options_.directory / "quorate-store.new/db");
  std::ofstream(options_.directory / "quorate-store.new/db/CURRENT") << "MANIF";
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(Count(Space::kState), 0);
}

TEST_F(RocksDiskTest, RefusesAndLeavesAloneAForeignDirectory) {
  fs::create_directories(options_.directory / "photos");
  EXPECT_THAT(Refusal(), HasSubstr("not a Quorate data directory: it holds 'photos'"));
  EXPECT_EQ(std::distance(fs::directory_iterator(options_.directory), {}), 1);
}

TEST_F(RocksDiskTest, RefusesAFileInPlaceOfTheDirectory) {
  std::ofstream(options_.directory) << "text";
  EXPECT_THAT(Refusal(), HasSubstr("Not a directory"));
}

TEST_F(RocksDiskTest, RefusesALockedDirectory) {
  const auto first = OpenRocksDisk(options_);
  ASSERT_EQ(first.status(), absl::OkStatus());
  EXPECT_THAT(Refusal(), HasSubstr("locked by another process"));
}

TEST_F(RocksDiskTest, RefusesAnotherFormat) {
  ASSERT_EQ(Reopen(), absl::OkStatus());
  std::ofstream(Store() / "FORMAT") << "Quorate data format 99\n";
  EXPECT_THAT(Refusal(), HasSubstr("has format 99"));
}

TEST_F(RocksDiskTest, CreatesNothingUnlessAsked) {
  options_.create = false;
  EXPECT_TRUE(absl::IsNotFound(Reopen()));
  EXPECT_FALSE(fs::exists(options_.directory));
}

TEST_F(RocksDiskTest, DropsATornLastWriteWhateverItsShape) {
  const std::vector<std::function<void(const fs::path&, size_t)>> tears = {
      [](const fs::path& log, size_t size) { fs::resize_file(log, size - 500); },
      [](const fs::path& log, size_t size) { Overwrite(log, size - 500, std::string(500, '\0')); },
      [](const fs::path& log, size_t size) { Overwrite(log, size - 500, std::string(4096, '?')); },
  };
  ASSERT_EQ(Reopen(), absl::OkStatus());
  int synced = 0;
  for (const auto& tear : tears) {
    Fill(Space::kLog, synced, synced + 10, 1000);
    synced += 10;
    CrashWhileFilling(synced, synced + 1);
    tear(Newest(".log"), EndOfRecords(Newest(".log")));
    ASSERT_EQ(Reopen(), absl::OkStatus());
    EXPECT_EQ(Count(Space::kLog), synced);
  }
}

TEST_F(RocksDiskTest, DropsUnsyncedWritesThatFollowAHole) {
  ASSERT_EQ(Reopen(), absl::OkStatus());
  Fill(Space::kLog, 0, 10, 1000);
  const size_t synced_size = EndOfRecords(Newest(".log"));
  CrashWhileFilling(10, 200);
  // Zeros from the start of a record look like unused space, which RocksDB skips without a word.
  Overwrite(Newest(".log"), synced_size, std::string(4096, '\0'));
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(Count(Space::kLog), 10);
  Fill(Space::kLog, 10, 20, 1000);
  Crash();
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(Count(Space::kLog), 20);
}

TEST_F(RocksDiskTest, ASyncAlsoKeepsEarlierWritesOfAnySize) {
  ASSERT_EQ(Reopen(), absl::OkStatus());
  const std::vector<size_t> sizes = {1, 4096, kMebibyte - 5000, 5000, 3 * kMebibyte, 1, 32 << 10};
  int count = 0;
  for (const size_t size : sizes) {
    Fill(Space::kLog, count, count + 2, size, Disk::Sync::kNo);
    Fill(Space::kLog, count + 2, count + 3, size);
    count += 3;
  }
  Crash();
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(Count(Space::kLog), count);
}

TEST_F(RocksDiskTest, ReadsOnFromOneLogToTheNextWhereverTheFirstEnds) {
  options_.buffer_bytes = 4000;
  for (size_t size = 4040; size < 4080; size += 3) {
    SCOPED_TRACE(size);
    disk_.reset();
    fs::remove_all(options_.directory);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    // This copy gets both logs, and nothing of the flush that the first write starts.
    const fs::path unflushed = root_ / "unflushed";
    fs::copy(Store(), unflushed, fs::copy_options::recursive);
    const auto share = [&](const fs::path& file) {
      const fs::path link = unflushed / file.lexically_relative(Store());
      fs::remove(link);
      fs::create_hard_link(file, link);
    };
    const fs::path first_log = Newest(".log");
    share(first_log);
    Fill(Space::kLog, 0, 1, size);
    Fill(Space::kLog, 1, 2, 1);
    ASSERT_NE(Newest(".log"), first_log);
    share(Newest(".log"));
    share(Store() / "SYNCED");
    disk_.reset();
    fs::remove_all(Store());
    fs::rename(unflushed, Store());
    ASSERT_EQ(Reopen(), absl::OkStatus());
    EXPECT_EQ(Count(Space::kLog), 2);
  }
}

TEST_F(RocksDiskTest, DropsATornLastRecordOfTheManifest) {
  MakeFilesOfEveryKind();
  const fs::path manifest = Newest("MANIFEST");
  // The header of a whole record of 1024 bytes, of which only the first reached the disk.
  std::string torn("crc!\x00\x04\x01x", 8);
  torn.resize(7 + 1024);
  Overwrite(manifest, fs::file_size(manifest), torn);
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(Count(Space::kLog), 100);
  EXPECT_EQ(Count(Space::kSegments), 10);
}

TEST_F(RocksDiskTest, RefusesDamageAnywhereInSyncedWrites) {
  MakeFilesOfEveryKind();
  const fs::path log = Newest(".log");
  const size_t size = EndOfRecords(log);
  fs::copy(log, root_ / "intact");
  for (const size_t offset : {size_t{4}, size / 2, size - 2000, size - 8}) {
    for (const char fill : {'\0', '\x7f'}) {
      Overwrite(log, offset, std::string(8, fill));
      EXPECT_THAT(Refusal(), SaysDamaged()) << "at " << offset;
      fs::copy(root_ / "intact", log, fs::copy_options::overwrite_existing);
    }
  }
}

TEST_F(RocksDiskTest, RefusesAMissingOrShortFileUntilItIsPutBack) {
  MakeFilesOfEveryKind();
  for (const fs::path& file : {Newest(".log"), Newest(".sst"), Newest(".blob"), Newest("MANIFEST"),
                               Newest("CURRENT"), Store() / "SYNCED", Store() / "FORMAT"}) {
    SCOPED_TRACE(file);
    fs::rename(file, root_ / "away");
    EXPECT_THAT(Refusal(), SaysDamaged());
    fs::copy(root_ / "away", file);
    fs::resize_file(file, fs::file_size(file) / 2);
    EXPECT_THAT(Refusal(), SaysDamaged());
    fs::rename(root_ / "away", file);
  }
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(Count(Space::kLog), 100);
  EXPECT_EQ(Count(Space::kSegments), 10);
}

TEST_F(RocksDiskTest, RefusesALostLogThatWasBegunDuringAFlush) {
  options_.reclaim_interval = std::chrono::hours(1);
  options_.buffer_bytes = 32 * kMebibyte;
  ASSERT_EQ(Reopen(), absl::OkStatus());
  const fs::path old_log = Newest(".log");
  Fill(Space::kLog, 0, 35, kMebibyte);
  // The old log goes once the flush has finished.
  ASSERT_TRUE(Eventually([&] { return !fs::exists(old_log); }));
  disk_.reset();
  fs::remove(Newest(".log"));
  EXPECT_THAT(Refusal(), SaysDamaged());
}

TEST_F(RocksDiskTest, ReadingADamagedMessageEndsTheProcess) {
  MakeFilesOfEveryKind();
  Overwrite(Newest(".blob"), 5000, "damage");
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EXIT(disk_->View()->Get(Space::kSegments, KeyOf(0)), ExitedWithCode(1), "is damaged");
}

TEST_F(RocksDiskTest, AFailedWriteEndsTheProcessBeforeItsCallback) {
  ASSERT_EQ(Reopen(), absl::OkStatus());
  const auto write_past_a_size_limit = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{kMebibyte, kMebibyte};
    setrlimit(RLIMIT_FSIZE, &limit);
    Fill(Space::kLog, 0, 1, 2 * kMebibyte);
  };
  EXPECT_EXIT(write_past_a_size_limit(), ExitedWithCode(1), "File too large.*Check its disk");
}

TEST_F(RocksDiskTest, GivesBackTheSpaceOfDeletedDataThoughSomeOldDataStays) {
  options_.reclaim_interval = Duration(20);
  ASSERT_EQ(Reopen(), absl::OkStatus());
  constexpr int kValues = 320;
  for (const Space space : {Space::kSegments, Space::kLog}) {
    Fill(space, 0, kValues, kMebibyte / 4, Disk::Sync::kNo);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    ASSERT_GE(StoredBytes(), 80 * kMebibyte);
    DiskBatch deletions;
    for (int i = 0; i < kValues; ++i) {
      if (i % 40 != 0) deletions.changes.push_back({space, KeyOf(i), std::nullopt});
    }
    Write(std::move(deletions));
    EXPECT_TRUE(Eventually([&] { return StoredBytes() <= 8 * kMebibyte; })) << StoredBytes();
    EXPECT_EQ(disk_->View()->Get(space, KeyOf(40)), std::string(kMebibyte / 4, 'v'));
  }
  EXPECT_EQ(Reopen(), absl::OkStatus());
}

}  // namespace
}  // namespace quorate::storage
