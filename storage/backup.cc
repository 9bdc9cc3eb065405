#include "storage/backup.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/log.h"
#include "proto/storage.pb.h"
#include "storage/checkpoint.h"
#include "storage/format.h"
#include "storage/keys.h"
#include "storage/node_records.h"

namespace quorate::storage {
namespace {

constexpr std::string_view kStateRecord = "backup";
constexpr std::string_view kCutRecord = "backup of";
constexpr char kWhole[] = "whole";
constexpr char kUnfinished[] = "unfinished";
// No table has this byte, so that a disk may keep its own keys behind it.
constexpr std::string_view kAfterEveryKey = "\xff";

struct KeyRange {
  Space space;
  std::string begin;
  std::string end;
};

std::vector<KeyRange> RangesOf(GroupId group, Index first_entry) {
  const auto table = [group](Space space, Table name, auto... first) {
    return KeyRange{space, Key(name, group, first...), PrefixEnd(Key(name, group))};
  };
  return {table(Space::kLog, Table::kHardState),
          table(Space::kLog, Table::kEntryOutline, first_entry),
          table(Space::kLog, Table::kEntryData, first_entry),
          table(Space::kState, Table::kStateRecord),
          table(Space::kState, Table::kSegment),
          table(Space::kState, Table::kReferences),
          table(Space::kSegments, Table::kSegment)};
}

}  // namespace

// A position is a byte that numbers a range, and a key in that.
absl::StatusOr<GroupPiece> ReadGroupPiece(const DiskView& view, GroupId group,
                                          std::string_view position, size_t about_bytes) {
  absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(view, group);
  if (!checkpoint.ok()) return checkpoint.status();
  GroupPiece piece;
  size_t number = 0;
  std::string_view from;
  if (position.empty()) {
    checkpoint->log_base = checkpoint->applied;
    PutCheckpoint(group, *checkpoint, piece.changes);
  } else {
    number = static_cast<uint8_t>(position.front());
    from = position.substr(1);
  }
  const std::vector<KeyRange> ranges = RangesOf(group, checkpoint->applied.index + 1);
  for (size_t bytes = 0; number < ranges.size() && piece.next.empty(); ++number, from = {}) {
    const KeyRange& range = ranges[number];
    view.Scan(range.space, std::clamp<std::string_view>(from, range.begin, range.end), range.end,
              [&](std::string_view key, std::string_view value) {
                Put(range.space, std::string(key), std::string(value), piece.changes);
                bytes += key.size() + value.size();
                if (bytes < about_bytes) return true;
                piece.next.assign(1, static_cast<char>(number)).append(key).push_back('\0');
                return false;
              });
  }
  return piece;
}

DiskBatch CopyNodeRecords(const DiskView& view) {
  DiskBatch batch;
  const std::string prefix = Key(Table::kNodeRecord);
  view.Scan(Space::kState, prefix, PrefixEnd(prefix),
            [&](std::string_view key, std::string_view value) {
              Put(Space::kState, std::string(key), std::string(value), batch);
              return true;
            });
  return batch;
}

std::string EncodeBackupPage(const DiskBatch& changes, bool last) {
  proto::BackupPage page;
  page.set_format(kDataFormat);
  page.set_last(last);
  for (const DiskBatch::Change& change : changes.changes) {
    CHECK(change.value.has_value());
    proto::BackupPage::Item& item = *page.add_items();
    item.set_space(static_cast<uint32_t>(change.space));
    item.set_key(change.key);
    for (const SharedBytes& part : *change.value) item.mutable_value()->append(part.view());
  }
  return page.SerializeAsString();
}

absl::StatusOr<BackupStep> ParseBackupPage(std::string_view page) {
  const auto malformed = [] { return absl::InvalidArgumentError("a backup's page is malformed"); };
  proto::BackupPage parsed;
  if (!parsed.ParseFromArray(page.data(), static_cast<int>(page.size())) || parsed.format() == 0) {
    return malformed();
  }
  if (parsed.format() < kOldestDataFormat || parsed.format() > kDataFormat) {
    return absl::FailedPreconditionError(Text("the node's data has format ", parsed.format(),
                                              ", and this version writes only format ", kDataFormat,
                                              ". Use the version that the node runs"));
  }
  BackupStep step{.last = parsed.last()};
  for (proto::BackupPage::Item& item : *parsed.mutable_items()) {
    if (item.space() >= kSpaceCount || item.key().empty() || item.key() >= kAfterEveryKey) {
      return malformed();
    }
    Put(static_cast<Space>(item.space()), std::move(*item.mutable_key()),
        std::move(*item.mutable_value()), step.changes);
  }
  PutNodeRecord(kStateRecord, kUnfinished, step.changes);
  return step;
}

BackupState ReadBackupState(const DiskView& view) {
  const std::optional<std::string> state = GetNodeRecord(view, kStateRecord);
  if (!state) return BackupState::kNone;
  return *state == kWhole ? BackupState::kWhole : BackupState::kUnfinished;
}

void EraseBackupState(DiskBatch& batch) {
  for (const std::string_view name : {kStateRecord, kCutRecord}) {
    Delete(Space::kState, Key(Table::kNodeRecord).append(name), batch);
  }
}

void MarkAsCut(uint64_t cluster, DiskBatch& batch) {
  PutNodeRecord(kStateRecord, kWhole, batch);
  PutNodeRecord(kCutRecord, Text(cluster), batch);
}

bool IsCut(const DiskView& view, uint64_t cluster) {
  return GetNodeRecord(view, kCutRecord) == Text(cluster);
}

}  // namespace quorate::storage
