// This file takes the place of the C library's calls that need room on a disk, for RocksDB too.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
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
#include "storage/rocks/rocks_disk.h"

namespace quorate::storage {
namespace {

enum class Call : uint8_t { kCreate, kRename, kWrite, kSync };

// A disk on which one kind of call often finds no room.
class CrampedDisk {
 public:
  CrampedDisk(Call call, int error) : call_(call), error_(error) {}

  int refusals() const { return refusals_; }

  // Sets errno if it does.
  bool Refuses(Call call) {
    const std::scoped_lock lock(mutex_);
    if (call != call_ || random_() % 3 != 0) return false;
    ++refusals_;
    errno = error_;
    return true;
  }

  void BeforeWrite(int descriptor, size_t size, off_t offset) {
    if (call_ != Call::kSync) return;
    std::string old(size, '\0');
    const int reader = Reopen(descriptor, O_RDONLY);
    CHECK(pread(reader, old.data(), size, offset) >= 0);
    close(reader);
    const std::scoped_lock lock(mutex_);
    overwritten_[NameOf(descriptor)].emplace_back(offset, std::move(old));
  }

  // As on Linux, a sync that fails forgets the writes, and the next has nothing to report.
  int Sync(int descriptor) {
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

  void OnEmptied(int descriptor) {
    const std::scoped_lock lock(mutex_);
    overwritten_.erase(NameOf(descriptor));
  }

 private:
  static std::string LinkOf(int descriptor) { return Text("/proc/self/fd/", descriptor); }
  static std::string NameOf(int descriptor) {
    return std::filesystem::read_symlink(LinkOf(descriptor));
  }
  static int Reopen(int descriptor, int flags) { return open(LinkOf(descriptor).c_str(), flags); }

  const Call call_;
  const int error_;
  std::recursive_mutex mutex_;
  std::minstd_rand random_;
  std::atomic<int> refusals_ = 0;
  // For each file, what its unsynced writes replaced.
  std::map<std::string, std::vector<std::pair<off_t, std::string>>> overwritten_;
};

std::atomic<CrampedDisk*> cramped = nullptr;

bool IsRefused(Call call) {
  CrampedDisk* disk = cramped;
  return disk != nullptr && disk->Refuses(call);
}

int SyncOrRefuse(int descriptor, long number) {
  CrampedDisk* disk = cramped;
  return disk != nullptr ? disk->Sync(descriptor) : static_cast<int>(syscall(number, descriptor));
}

}  // namespace

// NOLINTBEGIN(misc-use-internal-linkage): the linker must see them.
int FakeOpen(const char* path, int flags, mode_t mode) asm("open");
int FakeMkdir(const char* path, mode_t mode) asm("mkdir");
int FakeRename(const char* from, const char* to) asm("rename");
ssize_t FakePwrite(int descriptor, const void* bytes, size_t size, off_t offset) asm("pwrite");
int FakeFsync(int descriptor) asm("fsync");
int FakeFdatasync(int descriptor) asm("fdatasync");
// NOLINTEND(misc-use-internal-linkage)

int FakeOpen(const char* path, int flags, mode_t mode) {
  if ((flags & O_CREAT) != 0 && access(path, F_OK) != 0 && IsRefused(Call::kCreate)) return -1;
  const int descriptor = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  CrampedDisk* disk = cramped;
  if (disk != nullptr && descriptor >= 0 && (flags & O_TRUNC) != 0) disk->OnEmptied(descriptor);
  return descriptor;
}

int FakeMkdir(const char* path, mode_t mode) {
  return IsRefused(Call::kCreate) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int FakeRename(const char* from, const char* to) {
  return IsRefused(Call::kRename) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

ssize_t FakePwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  constexpr size_t kBlock = 4096;
  if (IsRefused(Call::kWrite)) return -1;
  // The last of the room takes a part of the write.
  if (size > 2 * kBlock && IsRefused(Call::kWrite)) size = kBlock;
  if (CrampedDisk* disk = cramped) disk->BeforeWrite(descriptor, size, offset);
  return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}

int FakeFsync(int descriptor) { return SyncOrRefuse(descriptor, SYS_fsync); }
int FakeFdatasync(int descriptor) { return SyncOrRefuse(descriptor, SYS_fdatasync); }

namespace {

class FullDiskTest : public ::testing::TestWithParam<std::tuple<Call, int>> {
 protected:
  ~FullDiskTest() override {
    disk_.reset();
    cramped = nullptr;
    std::filesystem::remove_all(root_);
  }

  void Reopen() {
    disk_.reset();
    auto disk = OpenRocksDisk({.directory = root_ / "new" / "data", .buffer_bytes = 16 << 20});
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

  const std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / Text("full-disk-test-", getpid());
  CrampedDisk cramped_{std::get<Call>(GetParam()), std::get<int>(GetParam())};
  std::unique_ptr<Disk> disk_;
  std::map<std::pair<Space, std::string>, std::string> written_;
};

TEST_P(FullDiskTest, EveryWriteWaitsForRoomAndNoneIsLost) {
  cramped = &cramped_;
  // Each opening turns the write-ahead log into tables, and four of those start a compaction.
  for (int round = 0; round < 6; ++round) {
    ASSERT_NO_FATAL_FAILURE(Reopen());
    for (const Space space : {Space::kLog, Space::kState, Space::kSegments}) {
      // The first round's are more than a file keeps unsynced, and start a flush.
      Put(space, round == 0 ? 9 << 20 : 70'000, Disk::Sync::kNo);
      Put(space, 100, Disk::Sync::kYes);
    }
  }
  disk_.reset();
  cramped = nullptr;
  EXPECT_GT(cramped_.refusals(), 0);

  ASSERT_NO_FATAL_FAILURE(Reopen());
  for (const auto& [place, value] : written_) {
    EXPECT_TRUE(disk_->View()->Get(place.first, place.second) == value) << place.second;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, FullDiskTest,
                         ::testing::Combine(::testing::Values(Call::kCreate, Call::kRename,
                                                              Call::kWrite, Call::kSync),
                                            ::testing::Values(ENOSPC, EDQUOT)));

}  // namespace
}  // namespace quorate::storage
