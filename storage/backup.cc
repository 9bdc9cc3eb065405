#include "storage/backup.h"

#include <optional>

#include "base/log.h"
#include "proto/storage.pb.h"
#include "storage/format.h"
#include "storage/keys.h"
#include "storage/node_records.h"

namespace quorate::storage {
namespace {

constexpr std::string_view kStateRecord = "backup";
constexpr char kWhole[] = "whole";
constexpr char kUnfinished[] = "unfinished";
// No table has this byte.
constexpr std::string_view kAfterEveryKey = "\xff";

}  // namespace

std::string BackupReader::NextPage(size_t about_bytes) {
  proto::BackupPage page;
  page.set_format(kDataFormat);
  size_t bytes = 0;
  while (!finished() && bytes < about_bytes) {
    view_->Scan(static_cast<Space>(space_), std::exchange(next_key_, {}), kAfterEveryKey,
                [&](std::string_view key, std::string_view value) {
                  if (bytes >= about_bytes) {
                    next_key_ = key;
                    return false;
                  }
                  proto::BackupPage::Item& item = *page.add_items();
                  item.set_space(space_);
                  item.set_key(std::string(key));
                  item.set_value(std::string(value));
                  bytes += key.size() + value.size();
                  return true;
                });
    if (next_key_.empty()) ++space_;
  }
  page.set_last(finished());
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
  BackupStep step{.bytes = page.size(), .last = parsed.last()};
  for (proto::BackupPage::Item& item : *parsed.mutable_items()) {
    if (item.space() >= kSpaceCount) return malformed();
    Put(static_cast<Space>(item.space()), std::move(*item.mutable_key()),
        std::move(*item.mutable_value()), step.changes);
  }
  PutNodeRecord(kStateRecord, step.last ? kWhole : kUnfinished, step.changes);
  return step;
}

BackupState ReadBackupState(const DiskView& view) {
  const std::optional<std::string> state = GetNodeRecord(view, kStateRecord);
  if (!state) return BackupState::kNone;
  return *state == kWhole ? BackupState::kWhole : BackupState::kUnfinished;
}

void EraseBackupState(DiskBatch& batch) {
  Delete(Space::kState, Key(Table::kNodeRecord).append(kStateRecord), batch);
}

}  // namespace quorate::storage
