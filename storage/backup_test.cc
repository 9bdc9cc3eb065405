#include "storage/backup.h"

#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <vector>

#include "base/log.h"
#include "proto/storage.pb.h"
#include "storage/format.h"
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

TEST(BackupTest, PagesOfAnySizeAddUpToTheDiskAndOnlyTheLastMakesItWhole) {
  DiskBatch batch;
  for (const Space space : kSpaces) {
    for (int i = 0; i < 5; ++i) Put(space, Text("k", i), std::string(i, 'v'), batch);
  }
  const auto original = std::make_shared<MemoryImage>();
  original->Apply(batch);

  for (size_t page_bytes = 1; page_bytes < 70; ++page_bytes) {
    MemoryImage copy;
    for (BackupReader reader(original); !reader.finished();) {
      copy.Apply(ParseBackupPage(reader.NextPage(page_bytes)).value().changes);
      EXPECT_EQ(ReadBackupState(copy),
                reader.finished() ? BackupState::kWhole : BackupState::kUnfinished);
    }
    DiskBatch restoration;
    EraseBackupState(restoration);
    copy.Apply(restoration);
    EXPECT_EQ(Contents(copy), Contents(*original)) << page_bytes;
  }
}

TEST(BackupTest, PageOfAnotherFormatOrOfNoneIsRefused) {
  proto::BackupPage page;
  page.set_format(kDataFormat + 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(ParseBackupPage(page.SerializeAsString()).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(ParseBackupPage("<html>").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(ParseBackupPage("").status()));
}

}  // namespace
}  // namespace quorate::storage
