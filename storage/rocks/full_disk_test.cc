#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/log.h"
#include "storage/format.h"
#include "storage/rocks/rocks_disk.h"
#include "storage/rocks/testing/file_calls.h"

namespace quorate::storage {
namespace {

// A disk on which one kind of call often finds no room.
class CrampedDisk final : public FileWatcher {
 public:
  CrampedDisk(Call call, int error) : call_(call), error_(error) {}

  int refusals() const { return refusals_; }

  bool Refuses(Call call) override {
    const std::scoped_lock lock(mutex_);
    if (call != call_ || random_() % 3 != 0) return false;
    ++refusals_;
    errno = error_;
    return true;
  }

  void BeforeWrite(int descriptor, size_t size, off_t offset) override {
    if (call_ != Call::kSync) return;
    std::string old(size, '\0');
    const int reader = Reopen(descriptor, O_RDONLY);
    CHECK(pread(reader, old.data(), size, offset) >= 0);
    close(reader);
    const std::scoped_lock lock(mutex_);
    overwritten_[NameOf(descriptor)].emplace_back(offset, std::move(old));
  }

  // As on Linux, a sync that fails forgets the writes, and the next has nothing to report.
  int Sync(int descriptor) override {
    const std::scoped_lock lock(mutex_);
    const auto writes = std::exchange(overwritten_[NameOf(descriptor)], {});
    if (!Refuses(Call::kSync)) return 0;
    for (const auto& [offset, old] : std::views::reverse(writes)) {
      const int writer = Reopen(descriptor, O_WRONLY);
      CHECK(syscall(SYS_pwrite64, writer, old.data(), old.size(), offset) >= 0);
      close(writer);
    }
    errno = error_;
    return -1;
  }

  void OnEmptied(int descriptor) override {
    const std::scoped_lock lock(mutex_);
    overwritten_.erase(NameOf(descriptor));
  }

 private:
  static int Reopen(int descriptor, int flags) { return open(LinkOf(descriptor).c_str(), flags); }

  const Call call_;
  const int error_;
  std::recursive_mutex mutex_;
  std::minstd_rand random_;
  std::atomic<int> refusals_ = 0;
  // For each file, what its unsynced writes replaced.
  std::map<std::string, std::vector<std::pair<off_t, std::string>>> overwritten_;
};

class FullDiskTest : public ::testing::TestWithParam<std::tuple<Call, int>> {
 protected:
  ~FullDiskTest() override {
    disk_.reset();
    file_watcher = nullptr;
    std::filesystem::remove_all(root_);
  }

  void Reopen() {
    disk_.reset();
    auto disk = OpenRocksDisk({.directory = root_ / "new" / "data",
                               .buffer_bytes = 16 << 20,
                               .bulk_file_bytes = 2 << 20});
    ASSERT_EQ(disk.status(), absl::OkStatus());
    disk_ = *std::move(disk);
  }

  void Put(Space space, size_t size, Disk::Sync sync) {
    const std::string key = Text(written_.size());
    const std::string& value = written_[{space, key}] =
        std::string(size, static_cast<char>('a' + (written_.size() % 26)));
    std::promise<void> done;
    disk_->Write({{{space, key, std::vector{SharedBytes(std::string(value))}}}}, sync,
                 [&] { done.set_value(); });
    done.get_future().wait();
  }

  void ExpectNothingLost() {
    disk_.reset();
    file_watcher = nullptr;
    EXPECT_GT(cramped_.refusals(), 0);

    ASSERT_NO_FATAL_FAILURE(Reopen());
    for (const auto& [place, value] : written_) {
      EXPECT_TRUE(disk_->View()->Get(place.first, place.second) == value) << place.second;
    }
  }

  const std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / Text("full-disk-test-", getpid());
  CrampedDisk cramped_{std::get<Call>(GetParam()), std::get<int>(GetParam())};
  std::unique_ptr<RocksDisk> disk_;
  std::map<std::pair<Space, std::string>, std::string> written_;
};

TEST_P(FullDiskTest, EveryWriteWaitsForRoomAndNoneIsLost) {
  file_watcher = &cramped_;
  // Each opening turns the write-ahead log into tables, and four of those start a compaction.
  for (int round = 0; round < 6; ++round) {
    ASSERT_NO_FATAL_FAILURE(Reopen());
    for (const Space space : {Space::kLog, Space::kState, Space::kSegments}) {
      // The first round's are more than a file keeps unsynced, and start a flush.
      Put(space, round == 0 ? 9 << 20 : 70'000, Disk::Sync::kNo);
      Put(space, 100, Disk::Sync::kYes);
    }
  }
  ExpectNothingLost();
}

TEST_P(FullDiskTest, SoDoesEveryWriteOfABulkFileWhetherNewOrReused) {
  ASSERT_NO_FATAL_FAILURE(Reopen());
  ASSERT_EQ(disk_->RaiseFormat(kDataFormat), absl::OkStatus());
  file_watcher = &cramped_;
  for (int round = 0; round < 6; ++round) {
    ASSERT_NO_FATAL_FAILURE(Reopen());
    for (const Space space : {Space::kLog, Space::kSegments}) {
      // It leaves files free for the values after it.
      disk_->Write({{{space, "brief", std::vector{SharedBytes(std::string(5 << 20, '!'))}}}},
                   Disk::Sync::kNo, nullptr);
      disk_->Write({{{space, "brief", std::nullopt}}}, Disk::Sync::kNo, nullptr);
      Put(space, 70'000, Disk::Sync::kYes);
      Put(space, 3 << 20, Disk::Sync::kNo);
    }
  }
  ExpectNothingLost();
}

INSTANTIATE_TEST_SUITE_P(Each, FullDiskTest,
                         ::testing::Combine(::testing::Values(Call::kCreate, Call::kRename,
                                                              Call::kWrite, Call::kSync),
                                            ::testing::Values(ENOSPC, EDQUOT)));

}  // namespace
}  // namespace quorate::storage
