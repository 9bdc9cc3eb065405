#include "storage/backup.h"

#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <vector>

#include "base/log.h"
#include "proto/storage.pb.h"
#include "storage/checkpoint.h"
#include "storage/format.h"
#include "storage/group_log.h"
#include "storage/keys.h"
#include "storage/memory_disk.h"

namespace quorate::storage {
namespace {

constexpr Space kSpaces[] = {Space::kLog, Space::kState, Space::kSegments};

std::vector<std::tuple<Space, std::string, std::string>> Contents(const DiskView& view) {
  std::vector<std::tuple<Space, std::string, std::string>> all;
  for (const Space space : kSpaces) {
    view.Scan(space, "", "\xff", [&](std::string_view key, std::string_view value) {
      all.emplace_back(space, key, value);
      return true;
    });
  }
  return all;
}

// Its checkpoint is at entry 3 of 5.
void PutGroupWithLogAfter(GroupId group, Index base, MemoryImage& image) {
  DiskBatch batch;
  PutHardState(group, {.term = Term(1)}, batch);
  PutCheckpoint(group, {.applied = {Term(1), Index(3)}, .log_base = {Term(1), base}}, batch);
  for (Index index = base + 1; index <= Index(5); ++index) {
    const raft::Entry entry{
        Term(1), index, raft::EntryKind::kCommand, {}, SharedBytes(Text(index))};
    PutEntries(group, {&entry, 1}, batch);
  }
  for (uint64_t i = 0; i < 3; ++i) {
    PutRecords(group, {{Text("k", i), std::string(i, 'v')}}, batch);
    Put(Space::kState, Key(Table::kSegment, group, i), "index", batch);
    Put(Space::kState, Key(Table::kReferences, group, i), "count", batch);
    Put(Space::kSegments, Key(Table::kSegment, group, i), "records", batch);
  }
  image.Apply(batch);
}

TEST(BackupTest, PagesOfAnySizeAddUpToOneGroupWithoutTheLogThatItsCheckpointCovers) {
  MemoryImage original;
  for (const uint64_t group : {1, 2, 3}) PutGroupWithLogAfter(GroupId(group), Index(1), original);
  MemoryImage wanted;
  PutGroupWithLogAfter(GroupId(2), Index(3), wanted);

  for (size_t page_bytes = 1; page_bytes < 500; ++page_bytes) {
    MemoryImage copy;
    std::string position;
    do {
      const GroupPiece piece = ReadGroupPiece(original, GroupId(2), position, page_bytes).value();
      copy.Apply(ParseBackupPage(EncodeBackupPage(piece.changes, /*last=*/false)).value().changes);
      position = piece.next;
    } while (!position.empty());
    EXPECT_EQ(ReadBackupState(copy), BackupState::kUnfinished);
    DiskBatch restoration;
    EraseBackupState(restoration);
    copy.Apply(restoration);
    EXPECT_EQ(Contents(copy), Contents(wanted)) << page_bytes;
  }
}

TEST(BackupTest, PageOfAnotherFormatOrOfNoneIsRefused) {
  proto::BackupPage page;
  page.set_format(kDataFormat + 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(ParseBackupPage(page.SerializeAsString()).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(ParseBackupPage("<html>").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(ParseBackupPage("").status()));
}

TEST(BackupTest, PageWithAKeyOfNoTableIsRefused) {
  for (const char* key : {"", "\xff", "\xffplace"}) {
    DiskBatch batch;
    Put(Space::kState, key, "value", batch);
    EXPECT_TRUE(
        absl::IsInvalidArgument(ParseBackupPage(EncodeBackupPage(batch, /*last=*/true)).status()));
  }
}

}  // namespace
}  // namespace quorate::storage
