#include "broker/cli/commands/backup.h"

#include <iostream>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/backup_directory.h"
#include "broker/cli/commands/progress.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/values.h"
#include "broker/cluster/backup/verification.h"
#include "storage/backup.h"

namespace quorate::cli {
namespace {

namespace fs = std::filesystem;

std::string Summarise(const cluster::BackupContents& contents) {
  return Text(contents.total.messages, " messages (", FormatSize(contents.total.body_bytes),
              ") and ", contents.queues.size(), " queues");
}

absl::StatusOr<cluster::BackupContents> CopyPages(const ApiClient& api, const std::string& id,
                                                  uint64_t expected_bytes, BackupDirectory& copy) {
  Progress copying("copied", expected_bytes);
  uint64_t bytes = 0;
  bool is_last = false;
  for (uint64_t number = 0; !is_last; ++number) {
    const absl::StatusOr<std::string> page = api.Ask("GET", Text("/api/backups/", id, "/", number));
    if (!page.ok()) return page.status();
    absl::StatusOr<storage::BackupStep> step = storage::ParseBackupPage(*page);
    if (!step.ok()) return step.status();
    is_last = step->last;
    if (absl::Status written = copy.Write(std::move(step->changes)); !written.ok()) return written;
    copying.Show(bytes += page->size());
  }
  Progress verifying("verified", expected_bytes);
  return cluster::FinishBackup(copy, [&](uint64_t read) { verifying.Show(read); });
}

absl::Status TakeBackup(const ApiClient& api, const Json& begun, const fs::path& directory) {
  const auto id = begun.at("id").get<std::string>();
  if (!begun.contains("bytes")) {
    return Invalid(
        "the node runs an older release, which can copy only its own disk. Finish the upgrade "
        "first, or use that release's quorate");
  }
  const auto expected_bytes = begun.at("bytes").get<uint64_t>();
  std::error_code error;
  const bool existed = fs::exists(directory, error);
  absl::StatusOr<std::unique_ptr<BackupDirectory>> copy = BackupDirectory::Create(directory);
  if (!copy.ok()) return copy.status();
  // Another backup may have been quicker to take the directory.
  if (storage::ReadBackupState(*(*copy)->View()) != storage::BackupState::kNone) {
    return Invalid(directory.string(), " is not empty. Name a new directory for each backup");
  }
  const auto contents = CopyPages(api, id, expected_bytes, **copy);
  copy->reset();
  if (!contents.ok()) {
    for (const fs::path& made : fs::directory_iterator(directory, error)) {
      fs::remove_all(made, error);
    }
    if (!existed) fs::remove(directory, error);
    return From("no backup was made", contents.status());
  }
  return Print(Printable(Text("Copied ", Summarise(*contents), " through ", contents->node_name,
                              " to ", directory.string())) +
               "\n");
}

}  // namespace

absl::Status Backup(const Invocation& call, const fs::path& directory) {
  std::error_code error;
  if (fs::exists(directory, error) && !fs::is_empty(directory, error)) {
    return Invalid(directory.string(), " is not empty. Name a new directory for each backup");
  }
  const absl::StatusOr<std::string> answer = call.api.Ask("POST", "/api/backups");
  if (!answer.ok()) return From("no backup was made", answer.status());
  return WithAnswer(call, answer,
                    [&](const Json& begun) { return TakeBackup(call.api, begun, directory); });
}

absl::Status VerifyBackup(const fs::path& directory) {
  const auto backup = BackupDirectory::Open(directory);
  if (!backup.ok()) return backup.status();
  Progress verifying("verified");
  const absl::StatusOr<cluster::BackupContents> contents =
      cluster::VerifyBackup(*(*backup)->View(), [&](uint64_t read) { verifying.Show(read); });
  if (!contents.ok()) return From(directory.string(), contents.status());
  if (!contents->is_cut) {
    std::cerr << "quorate: warning: an earlier release made it from one node's disk, so a dead "
                 "letter that was on its way may be missing\n";
  }
  std::vector<Row> rows{{"VHOST", "QUEUE", "MESSAGES", "BYTES"}};
  for (const cluster::BackupContents::Queue& each : contents->queues) {
    rows.push_back({each.vhost, each.name, Text(each.count.messages), Text(each.count.body_bytes)});
  }
  return Print(Text(FormatTable(rows), "\nVerified ", Summarise(*contents), ", taken through ",
                    Printable(contents->node_name), "\n"));
}

}  // namespace quorate::cli
