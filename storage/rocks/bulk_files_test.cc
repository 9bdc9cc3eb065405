#include "storage/rocks/bulk_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <iterator>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "storage/format.h"
#include "storage/memory_disk.h"
#include "storage/rocks/file.h"
#include "storage/rocks/testing/file_calls.h"
#include "storage/rocks/testing/fixture.h"

namespace quorate::storage {
namespace {

constexpr size_t kFileBytes = 128 << 10;

std::string RandomBytes(size_t size, std::mt19937_64& random) {
  std::string bytes;
  while (bytes.size() < size) absl::StrAppend(&bytes, absl::Hex(random()));
  bytes.resize(size);
  return bytes;
}

// Slices of `size` bytes, as the messages of an entry are.
std::vector<SharedBytes> Slices(const SharedBytes& entry, size_t size, size_t gap) {
  std::vector<SharedBytes> slices;
  for (size_t at = gap; at + size <= entry.size(); at += size + gap) {
    slices.push_back(entry.Share(entry.view().substr(at, size)));
  }
  return slices;
}

using Contents = std::map<std::pair<Space, std::string>, size_t>;

// Has the hashes of the values, which are too long to print.
Contents ContentsOf(const DiskView& view) {
  Contents contents;
  for (const Space space : {Space::kLog, Space::kState, Space::kSegments}) {
    view.Scan(space, "", "\xff\xff", [&](std::string_view key, std::string_view value) {
      contents[{space, std::string(key)}] = std::hash<std::string_view>()(value);
      return true;
    });
  }
  return contents;
}

// Knows what of the bulk files a power cut could take. It syncs nothing.
class BulkWatcher final : public FileWatcher {
 public:
  void OnEmptied(int descriptor) override {
    const std::scoped_lock lock(mutex_);
    const fs::path file = NameOf(descriptor);
    if (!IsBulk(file)) return;
    ++created;
    unnamed_.insert(file.filename());
  }

  void BeforeWrite(int descriptor, size_t size, off_t offset) override {
    const std::scoped_lock lock(mutex_);
    const fs::path file = NameOf(descriptor);
    if (IsBulk(file)) {
      written += size;
      writers.insert(std::this_thread::get_id());
      unsynced_[file.filename()].emplace_back(offset, size);
    }
    if (on_step && (IsBulk(file) || file.extension() == ".log")) on_step();
  }

  int Sync(int descriptor) override {
    const std::scoped_lock lock(mutex_);
    const fs::path file = NameOf(descriptor);
    if (on_step && (IsBulk(file) || file.extension() == ".log")) on_step();
    if (IsBulk(file)) unsynced_.erase(file.filename());
    if (file.filename() == "bulk") unnamed_.clear();
    return 0;
  }

  // From on_step. The copy has the worst that could have come of what is not synced.
  void CopyAsAfterPowerCut(const fs::path& store, const fs::path& copy) const {
    fs::create_directories(copy);
    for (const fs::path& path : fs::recursive_directory_iterator(store)) {
      const fs::path target = copy / path.lexically_relative(store);
      std::error_code swept;
      if (fs::is_directory(path)) {
        fs::create_directory(target);
      } else if (!IsBulk(path) || !unnamed_.contains(path.filename())) {
        fs::copy_file(path, target, swept);
      }
    }
    for (const auto& [name, writes] : unsynced_) {
      for (const auto& [offset, size] : writes) {
        Overwrite(copy / "bulk" / name, offset, std::string(size, '?'));
      }
    }
  }

  // Runs on the writer's thread, within each of its writes and syncs.
  std::function<void()> on_step;
  std::atomic<size_t> written = 0;
  std::atomic<size_t> created = 0;
  std::set<std::thread::id> writers;

 private:
  static bool IsBulk(const fs::path& file) { return file.parent_path().filename() == "bulk"; }

  std::recursive_mutex mutex_;
  std::set<fs::path> unnamed_;
  std::map<fs::path, std::vector<std::pair<size_t, size_t>>> unsynced_;
};

class BulkFilesTest : public RocksDiskTest {
 protected:
  void SetUp() override {
    options_.bulk_file_bytes = kFileBytes;
    file_watcher = &watcher_;
    ASSERT_EQ(Reopen(), absl::OkStatus());
    ASSERT_EQ(disk_->RaiseFormat(kDataFormat), absl::OkStatus());
  }

  ~BulkFilesTest() override {
    disk_.reset();
    file_watcher = nullptr;
  }

  // Also keeps `model_` in step.
  void Change(Space space, const std::string& key, std::optional<std::vector<SharedBytes>> value) {
    DiskBatch batch{{{space, key, std::move(value)}}};
    model_.Apply(batch);
    Write(std::move(batch));
  }

  SharedBytes AddEntry(const std::string& key, size_t size) {
    SharedBytes entry(RandomBytes(size, random_));
    Change(Space::kLog, key, std::vector{entry});
    return entry;
  }

  void ExpectModelAfterRestart() {
    ASSERT_EQ(Reopen(), absl::OkStatus());
    EXPECT_EQ(ContentsOf(*disk_->View()), ContentsOf(model_));
  }

  std::set<fs::path> Files() const { return {fs::directory_iterator(Store() / "bulk"), {}}; }

  BulkWatcher watcher_;
  MemoryImage model_;
  std::mt19937_64 random_{1};
};

TEST_F(BulkFilesTest, AnOlderFormatHasNoneAndItsValuesStayWhenItRises) {
  disk_.reset();
  fs::remove_all(options_.directory);
  ASSERT_EQ(Reopen(), absl::OkStatus());
  ASSERT_EQ(disk_->RaiseFormat(kBulkFilesFormat - 1), absl::OkStatus());
  AddEntry("kept", kMebibyte);
  AddEntry("replaced", kMebibyte);
  EXPECT_EQ(watcher_.written, 0);
  ExpectModelAfterRestart();
  ASSERT_EQ(disk_->RaiseFormat(kBulkFilesFormat), absl::OkStatus());
  AddEntry("replaced", kMebibyte);
  EXPECT_EQ(watcher_.written, kMebibyte);
  ExpectModelAfterRestart();
}

TEST_F(BulkFilesTest, SeveralWritersShareACommitAndWriteEachByteOnce) {
  options_.bulk_file_bytes = 8 * kMebibyte;
  options_.writers = 3;
  ASSERT_EQ(Reopen(), absl::OkStatus());
  size_t bytes = 0;
  constexpr size_t kCommits = 12;
  for (size_t commit = 0; commit < kCommits; ++commit) {
    DiskBatch batch;
    for (size_t i = 0; i <= commit; ++i) {
      const SharedBytes entry(
          RandomBytes((64 << 10) + (random_() % (4 * kMebibyte / (commit + 1))), random_));
      batch.changes.push_back({Space::kLog, Text(commit, "/", i), std::vector{entry}});
      bytes += entry.size();
    }
    model_.Apply(batch);
    Write(std::move(batch));
  }
  EXPECT_EQ(watcher_.writers.size(), 3);
  EXPECT_LE(watcher_.written, bytes + (kCommits * File::kDirectAlignment));
  ExpectModelAfterRestart();
}

TEST_F(BulkFilesTest, MessagesThatTheLogHasWrittenAreNotWrittenAgain) {
  const SharedBytes first = AddEntry("1", 3 * kMebibyte);
  std::vector<SharedBytes> messages = Slices(first, 1000, 20);
  std::ranges::copy(Slices(AddEntry("2", 50'000), 1000, 20), std::back_inserter(messages));
  const size_t by_the_log = watcher_.written;
  Change(Space::kSegments, "many", messages);
  Change(Space::kSegments, "one", Slices(first, 2 * kMebibyte, 100));
  Change(Space::kLog, "1", std::nullopt);
  Change(Space::kLog, "2", std::nullopt);
  EXPECT_EQ(watcher_.written, by_the_log);
  ExpectModelAfterRestart();
}

TEST_F(BulkFilesTest, TinyOrScatteredMessagesAreCopiedSoThatTheLogsFilesCanGo) {
  const SharedBytes entry = AddEntry("1", kMebibyte);
  const std::set<fs::path> of_the_log = Files();
  Change(Space::kSegments, "tiny", Slices(entry, 50, 10));
  Change(Space::kSegments, "scattered", Slices(entry, 1000, 5000));
  Change(Space::kLog, "1", std::nullopt);
  for (const fs::path& file : of_the_log) EXPECT_TRUE(Eventually([&] { return !exists(file); }));
  ExpectModelAfterRestart();
}

TEST_F(BulkFilesTest, AnotherBufferAtTheSameAddressIsNotTakenForTheOld) {
  std::string memory = RandomBytes(100'000, random_);
  Change(Space::kLog, "1", std::vector{SharedBytes(std::make_shared<int>(), memory)});
  model_.Apply({{PutChange(Space::kLog, "1", memory)}});
  std::ranges::reverse(memory);
  Change(Space::kSegments, "1", std::vector{SharedBytes(std::make_shared<int>(), memory)});
  ExpectModelAfterRestart();
}

TEST_F(BulkFilesTest, AnEntryWhoseFileWasReusedIsWrittenAgain) {
  const SharedBytes entry = AddEntry("1", kFileBytes);
  Change(Space::kLog, "1", std::nullopt);
  AddEntry("2", kFileBytes);
  Change(Space::kSegments, "1", std::vector{entry});
  ExpectModelAfterRestart();
}

TEST_F(BulkFilesTest, APassingLogReusesItsFilesButNotThoseThatAViewShows) {
  options_.reclaim_interval = std::chrono::hours(1);
  ASSERT_EQ(Reopen(), absl::OkStatus());
  AddEntry(KeyOf(0), kFileBytes);
  const auto view = disk_->View();
  const Contents shown = ContentsOf(model_);
  for (int i = 1; i < 100; ++i) {
    AddEntry(KeyOf(i), kFileBytes);
    Change(Space::kLog, KeyOf(i - 1), std::nullopt);
  }
  // The view also keeps the file that was begun at its very moment. Two more take turns.
  EXPECT_EQ(watcher_.created, 4);
  EXPECT_EQ(ContentsOf(*view), shown);
}

TEST_F(BulkFilesTest, GivesBackTheRoomAroundAFewOldMessages) {
  options_.reclaim_interval = Duration(20);
  options_.bulk_file_bytes = 4 * kMebibyte;
  ASSERT_EQ(Reopen(), absl::OkStatus());
  constexpr int kEntries = 30;
  for (int i = 0; i < kEntries; ++i) {
    const SharedBytes entry = AddEntry(KeyOf(i), kMebibyte);
    Change(Space::kSegments, KeyOf(i), std::vector{Slices(entry, 40'000, 10).front()});
  }
  ASSERT_GE(StoredBytes(), kEntries * kMebibyte);
  for (int i = 0; i < kEntries; ++i) Change(Space::kLog, KeyOf(i), std::nullopt);
  EXPECT_TRUE(Eventually([&] { return StoredBytes() < 4 * kMebibyte; })) << StoredBytes();
  ExpectModelAfterRestart();
  for (int i = 0; i < kEntries; ++i) {
    Write({{{Space::kSegments, KeyOf(i), std::nullopt}}}, Disk::Sync::kNo);
  }
  EXPECT_TRUE(Eventually([&] { return Files().empty(); }));
}

TEST_F(BulkFilesTest, RefusesEachMissingOrShortFileUntilItIsPutBack) {
  AddEntry("1", 300'000);
  Change(Space::kSegments, "1", std::vector{SharedBytes(RandomBytes(50'000, random_))});
  disk_.reset();
  const std::set<fs::path> files = Files();
  ASSERT_EQ(files.size(), 4);
  for (const fs::path& file : files) {
    SCOPED_TRACE(file);
    fs::rename(file, root_ / "away");
    EXPECT_THAT(Refusal(), SaysDamaged());
    fs::copy(root_ / "away", file);
    fs::resize_file(file, fs::file_size(file) - 1);
    EXPECT_THAT(Refusal(), SaysDamaged());
    fs::rename(root_ / "away", file);
  }
  ExpectModelAfterRestart();
}

TEST_F(BulkFilesTest, ReadingAFlippedBitOrAVanishedFileEndsTheProcess) {
  const SharedBytes entry = AddEntry("1", 300'000);
  const fs::path second = *std::next(Files().begin());
  Overwrite(second, 0, std::string(1, static_cast<char>(entry.view()[kFileBytes] ^ 1)));
  EXPECT_EXIT(disk_->View()->Get(Space::kLog, "1"), ::testing::ExitedWithCode(1),
              "is damaged.*fails its checksum");
  fs::remove(second);
  EXPECT_EXIT(disk_->View()->Get(Space::kLog, "1"), ::testing::ExitedWithCode(1), "is damaged");
}

TEST_F(BulkFilesTest, APowerCutAtAnyPointOfAMoveLosesNothing) {
  for (int i = 0; i < 3; ++i) {
    const SharedBytes entry = AddEntry("entry", kFileBytes);
    Change(Space::kSegments, KeyOf(i), std::vector{Slices(entry, 40'000, 10).front()});
  }
  Change(Space::kLog, "entry", std::nullopt);
  disk_.reset();
  std::vector<fs::path> copies;
  watcher_.on_step = [&] {
    copies.push_back(root_ / Text("cut-", copies.size()));
    watcher_.CopyAsAfterPowerCut(Store(), copies.back() / Store().filename());
  };
  options_.reclaim_interval = Duration(100);
  ASSERT_EQ(Reopen(), absl::OkStatus());
  ASSERT_TRUE(Eventually([&] { return Files().size() == 1; }));
  disk_.reset();
  watcher_.on_step = nullptr;
  ASSERT_FALSE(copies.empty());
  for (const fs::path& copy : copies) {
    options_.directory = copy;
    ExpectModelAfterRestart();
  }
}

TEST_F(BulkFilesTest, AHugeDeletionFreesItsFilesInStepsAndAfterARestart) {
  constexpr int kSegments = 1500;
  DiskBatch segments;
  DiskBatch deletions;
  for (int i = 0; i < kSegments; ++i) {
    segments.changes.push_back(PutChange(Space::kSegments, KeyOf(i), RandomBytes(4096, random_)));
    deletions.changes.push_back({Space::kSegments, KeyOf(i), std::nullopt});
  }
  Write(std::move(segments));
  Write(std::move(deletions));
  Change(Space::kSegments, KeyOf(kSegments - 1),
         std::vector{SharedBytes(RandomBytes(50'000, random_))});
  Change(Space::kSegments, KeyOf(kSegments - 2), std::vector<SharedBytes>());
  options_.reclaim_interval = Duration(20);
  ExpectModelAfterRestart();
  EXPECT_TRUE(Eventually([&] { return Files().size() <= 2; }));
  ExpectModelAfterRestart();
}

class SparseFilesTest : public ::testing::Test {
 protected:
  static constexpr uint64_t kPlenty = uint64_t{1} << 40;

  void AddFile(uint32_t live_bytes) {
    const FileNumber file = files_.Begin(kPlenty).file;
    files_.Hold(std::array{Extent{file, 0, live_bytes}});
    files_.Grow(file, 1000);
    files_.Seal(file);
    files_.OnCommitted(++sequence_);
  }

  size_t CountSparse(uint64_t available) {
    files_.FindSparse(/*worthwhile=*/1, available);
    return files_.FindSparse(/*worthwhile=*/1, available).size();
  }

  uint64_t sequence_ = 0;
  BulkFiles files_{"nowhere", sequence_};
};

TEST_F(SparseFilesTest, AThirdOfEachFileIsWorthFreeingOnlyOnADiskThatIsShort) {
  for (int i = 0; i < 10; ++i) AddFile(667);
  EXPECT_EQ(CountSparse(kPlenty), 0);
  EXPECT_EQ(CountSparse(2000), 10);
}

TEST_F(SparseFilesTest, NothingIsMovedOutOfFilesThatAnOldViewWouldKeep) {
  AddFile(100);
  const uint64_t seen = sequence_;
  files_.Pin([&] { return seen; });
  files_.OnCommitted(++sequence_);
  AddFile(100);
  EXPECT_EQ(CountSparse(kPlenty), 1);
  files_.Unpin(seen);
  EXPECT_EQ(CountSparse(kPlenty), 2);
}

class BulkPowerCutTest : public BulkFilesTest, public ::testing::WithParamInterface<int> {
 protected:
  DiskBatch RandomBatch(size_t number) {
    DiskBatch batch{{PutChange(Space::kState, "number", Text(number))}};
    for (size_t count = 1 + (random_() % 3); count > 0; --count) {
      const Space space = random_() % 2 == 0 ? Space::kLog : Space::kSegments;
      std::optional<std::vector<SharedBytes>> value;
      if (random_() % 3 != 0) value = space == Space::kLog ? RandomEntry() : RandomSegment();
      batch.changes.push_back({space, KeyOf(random_() % 6), std::move(value)});
    }
    return batch;
  }

  std::vector<SharedBytes> RandomEntry() {
    constexpr std::array<size_t, 5> kLargest = {1, 8000, 60'000, 60'000, 300'000};
    SharedBytes& entry = entries_[random_() % entries_.size()];
    entry = SharedBytes(RandomBytes(random_() % kLargest[random_() % kLargest.size()], random_));
    return {entry};
  }

  std::vector<SharedBytes> RandomSegment() {
    std::vector<SharedBytes> parts;
    for (size_t count = random_() % 3; count > 0; --count) {
      const SharedBytes& entry = entries_[random_() % entries_.size()];
      const size_t size = 1 + (random_() % 20'000);
      std::ranges::copy(Slices(entry, size, random_() % 3000), std::back_inserter(parts));
    }
    return parts;
  }

  std::array<SharedBytes, 4> entries_;
};

TEST_P(BulkPowerCutTest, AnyCutLeavesEverySyncedBatchAndOnlyWholeOnes) {
  constexpr size_t kBatches = 150;
  // Free files are either deleted at once, or all kept for reuse.
  const bool reuses = GetParam() % 2 == 0;
  options_.reclaim_interval = reuses ? std::chrono::hours(1) : Duration(10);
  random_.seed(GetParam());
  std::atomic<size_t> synced = 0;
  std::vector<size_t> synced_at_cut;
  std::minstd_rand cuts(GetParam());
  const auto copy_of = [&](size_t cut) { return root_ / Text("cut-", cut); };
  disk_.reset();
  watcher_.on_step = [&] {
    if (synced == 0 || cuts() % 12 != 0) return;
    watcher_.CopyAsAfterPowerCut(Store(), copy_of(synced_at_cut.size()) / Store().filename());
    synced_at_cut.push_back(synced);
  };
  ASSERT_EQ(Reopen(), absl::OkStatus());

  std::vector<Contents> after = {{}};
  std::pair<std::shared_ptr<const DiskView>, size_t> old_view = {disk_->View(), 0};
  for (size_t number = 1; number <= kBatches; ++number) {
    DiskBatch batch = RandomBatch(number);
    model_.Apply(batch);
    after.push_back(ContentsOf(model_));
    if (const uint64_t choice = random_() % 3; choice == 0) {
      disk_->Write(std::move(batch), Disk::Sync::kNo, nullptr);
    } else {
      Write(std::move(batch), choice == 1 ? Disk::Sync::kYes : Disk::Sync::kNo);
      if (choice == 1) synced = number;
      if (random_() % 8 != 0) continue;
      EXPECT_EQ(ContentsOf(*old_view.first), after[old_view.second]);
      old_view = {random_() % 2 == 0 ? disk_->View() : std::make_shared<MemoryImage>(model_),
                  number};
    }
  }
  old_view = {};
  disk_.reset();
  watcher_.on_step = nullptr;
  EXPECT_TRUE(!reuses || watcher_.created * kFileBytes < watcher_.written) << "none was reused";
  ExpectModelAfterRestart();

  ASSERT_GT(synced_at_cut.size(), 10);
  options_.reclaim_interval = std::chrono::hours(1);
  for (size_t cut = 0; cut < synced_at_cut.size(); ++cut) {
    options_.directory = copy_of(cut);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    const size_t number = std::stoul(disk_->View()->Get(Space::kState, "number").value_or("0"));
    EXPECT_GE(number, synced_at_cut[cut]);
    EXPECT_EQ(ContentsOf(*disk_->View()), after.at(number));
  }
}

INSTANTIATE_TEST_SUITE_P(Seed, BulkPowerCutTest, ::testing::Range(1, 7));

}  // namespace
}  // namespace quorate::storage
