#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <thread>

#include "base/log.h"
#include "storage/rocks/file.h"
#include "storage/rocks/rocks_disk.h"

namespace quorate::storage {

namespace fs = std::filesystem;

inline constexpr size_t kMebibyte = 1 << 20;

inline DiskBatch::Change PutChange(Space space, std::string key, std::string value) {
  return {space, std::move(key), std::vector{SharedBytes(std::move(value))}};
}

inline std::string KeyOf(int number) { return Text(absl::Dec(number, absl::kZeroPad6)); }

inline void Overwrite(const fs::path& file, size_t offset, std::string_view bytes) {
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  stream.seekp(static_cast<std::streamoff>(offset));
  stream << bytes;
}

// A write-ahead log ends in zeros.
inline size_t EndOfRecords(const fs::path& log) {
  return File::Read(log, fs::file_size(log))->find_last_not_of('\0') + 1;
}

class RocksDiskTest : public ::testing::Test {
 protected:
  RocksDiskTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    // A death test runs in a child, whose files its parent must remove.
    setenv("ROCKS_DISK_TEST_OWNER", Text(getpid()).c_str(), /*replace=*/0);
    root_ = fs::temp_directory_path() / Text("rocks-disk-test-", getenv("ROCKS_DISK_TEST_OWNER"));
    fs::remove_all(root_);
    fs::create_directory(root_);
    options_.directory = root_ / "data";
  }

  ~RocksDiskTest() override {
    disk_.reset();
    fs::remove_all(root_);
  }

  absl::Status Reopen() {
    disk_.reset();
    auto disk = OpenRocksDisk(options_);
    if (!disk.ok()) return disk.status();
    disk_ = *std::move(disk);
    return absl::OkStatus();
  }

  std::string Refusal() { return std::string(Reopen().message()); }

  void Write(DiskBatch batch, Disk::Sync sync = Disk::Sync::kYes) {
    std::promise<void> done;
    disk_->Write(std::move(batch), sync, [&] { done.set_value(); });
    done.get_future().wait();
  }

  // Writes the keys [first, end), each in a commit of its own.
  void Fill(Space space, int first, int end, size_t size, Disk::Sync sync = Disk::Sync::kYes) {
    for (int i = first; i < end; ++i) {
      Write({{PutChange(space, KeyOf(i), std::string(size, 'v'))}}, sync);
    }
  }

  int Count(Space space) {
    int count = 0;
    disk_->View()->Scan(space, "", "~", [&](std::string_view key, std::string_view) {
      EXPECT_EQ(key, KeyOf(count++));
      return true;
    });
    return count;
  }

  // Carries on with the files as they are now, before a clean close has synced anything.
  void Crash() {
    fs::copy(options_.directory, root_ / "crashed", fs::copy_options::recursive);
    disk_.reset();
    fs::remove_all(options_.directory);
    fs::rename(root_ / "crashed", options_.directory);
  }

  // Leaves the keys [first, end) in the log, as if the power had gone before their sync returned.
  void CrashWhileFilling(int first, int end) {
    fs::copy(Store() / "SYNCED", root_ / "mark");
    Fill(Space::kLog, first, end, 1000);
    Crash();
    fs::rename(root_ / "mark", Store() / "SYNCED");
  }

  fs::path Store() const { return options_.directory / "quorate-store"; }

  // The newest database file whose name contains `part`.
  fs::path Newest(std::string_view part) const {
    std::set<fs::path> found;
    for (const fs::path& file : fs::directory_iterator(Store() / "db")) {
      if (file.filename().string().find(part) != std::string::npos) found.insert(file);
    }
    CHECK(!found.empty());
    return *found.rbegin();
  }

  // Leaves data in a table, a blob file and the write-ahead log.
  void MakeFilesOfEveryKind() {
    ASSERT_EQ(Reopen(), absl::OkStatus());
    Fill(Space::kSegments, 0, 10, 10'000);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    Fill(Space::kLog, 0, 100, 1000);
    Crash();
  }

  size_t StoredBytes() const {
    size_t bytes = 0;
    for (const fs::path& file : fs::recursive_directory_iterator(Store())) {
      std::error_code removed;
      const size_t size = fs::file_size(file, removed);
      if (!removed) bytes += size;
    }
    return bytes;
  }

  static bool Eventually(absl::FunctionRef<bool()> holds) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!holds()) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(Duration(10));
    }
    return true;
  }

  fs::path root_;
  RocksDiskOptions options_;
  std::unique_ptr<RocksDisk> disk_;
};

inline auto SaysDamaged() {
  using ::testing::HasSubstr;
  return ::testing::AllOf(HasSubstr("is damaged"), HasSubstr("empty the directory"),
                          ::testing::Not(HasSubstr("\n")));
}

}  // namespace quorate::storage
