#include "broker/cli/commands/backup.h"

#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "base/log.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/blocking_write.h"
#include "broker/cli/commands/cluster_commands.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/values.h"
#include "storage/backup.h"
#include "storage/format.h"
#include "storage/rocks/rocks_disk.h"

namespace quorate::cli {
namespace {

namespace fs = std::filesystem;
using management::ClusterReport;

constexpr Duration kCatchUpLimit = std::chrono::seconds(10);
constexpr Duration kBackupPollInterval{50};
constexpr uint64_t kBufferBytes = 32 << 20;

void Warn(std::string_view text) { std::cerr << "quorate: warning: " << Printable(text) << "\n"; }

// Null if the node that reports has none.
const cluster::ReplicaStatus* OwnReplica(const ClusterReport& report,
                                         const cluster::GroupStatus& group) {
  const auto found =
      std::ranges::find(group.replicas, report.node, &cluster::ReplicaStatus::member);
  return found == group.replicas.end() ? nullptr : &*found;
}

// A follower may lack what the other two have confirmed. Waits until the node has stored all that
// was committed at the start, and returns its last report.
absl::StatusOr<ClusterReport> AwaitCatchUp(const ApiClient& api) {
  const auto deadline = std::chrono::steady_clock::now() + kCatchUpLimit;
  std::map<GroupId, Index> wanted;
  for (;; std::this_thread::sleep_for(kBackupPollInterval)) {
    absl::StatusOr<ClusterReport> report = AskForReport(api);
    if (!report.ok()) return report;
    const auto is_behind = [&](const cluster::GroupStatus& group) {
      const cluster::ReplicaStatus* own = OwnReplica(*report, group);
      if (own == nullptr) return false;
      if (group.leader.empty()) return true;
      return wanted.try_emplace(group.id, group.commit).first->second + own->lag > group.commit;
    };
    if (std::ranges::count_if(report->cluster.groups, is_behind) == 0) return report;
    if (std::chrono::steady_clock::now() < deadline) continue;
    Warn(Text(report->node, " is behind, or has no majority: confirmed messages may be missing"));
    return report;
  }
}

void WarnOfAbsentQueues(const ClusterReport& report) {
  uint64_t absent = 0;
  for (const cluster::GroupStatus& group : report.cluster.groups) {
    if (OwnReplica(report, group) == nullptr) absent += group.queues;
  }
  if (absent == 0) return;
  Warn(Text(absent, " queues have no replica on ", report.node, ": their messages are left out"));
}

// Returns the number of bytes.
absl::StatusOr<uint64_t> CopyPages(const ApiClient& api, const std::string& id,
                                   const fs::path& directory) {
  std::unique_ptr<storage::RocksDisk> disk;
  uint64_t bytes = 0;
  for (uint64_t number = 0;; ++number) {
    const absl::StatusOr<std::string> page = api.Ask("GET", Text("/api/backups/", id, "/", number));
    absl::StatusOr<storage::BackupStep> step =
        page.ok() ? storage::ParseBackupPage(*page) : page.status();
    if (!step.ok()) {
      if (!disk) return step.status();
      return Invalid(step.status().message(), ". Delete the unfinished ", directory.string());
    }
    if (!disk) {
      auto opened = storage::OpenRocksDisk({.directory = directory, .buffer_bytes = kBufferBytes});
      if (!opened.ok()) return opened.status();
      disk = *std::move(opened);
      if (absl::Status raised = disk->RaiseFormat(storage::kDataFormat); !raised.ok())
        return raised;
    }
    WriteAndWait(*disk, std::move(step->changes));
    bytes += step->bytes;
    if (step->last) return bytes;
  }
}

}  // namespace

absl::Status Backup(const Invocation& call, const fs::path& directory) {
  std::error_code error;
  if (fs::exists(directory, error) && !fs::is_empty(directory, error)) {
    return Invalid(directory.string(), " is not empty. Name a new directory for each backup");
  }
  const absl::StatusOr<ClusterReport> report = AwaitCatchUp(call.api);
  if (!report.ok()) return report.status();
  if (report->cluster.members.empty()) return Invalid(report->node, " belongs to no cluster yet");
  WarnOfAbsentQueues(*report);
  return WithAnswer(call, call.api.Ask("POST", "/api/backups"), [&](const Json& begun) {
    const auto bytes = CopyPages(call.api, begun.at("id").get<std::string>(), directory);
    if (!bytes.ok()) return bytes.status();
    return Print(Printable(Text("Copied ", FormatSize(*bytes), " from ", report->node, " to ",
                                directory.string())) +
                 "\n");
  });
}

}  // namespace quorate::cli
