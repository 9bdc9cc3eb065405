#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/monitoring/endangered_queues.h"

// Definitions: users, rights, policies and topology, in the JSON format of RabbitMQ's export.

namespace quorate::auth {
class Authenticator;
}  // namespace quorate::auth

namespace quorate::cluster {
class Gateway;
class TopologyAdmin;
}  // namespace quorate::cluster

namespace quorate::management {

struct ImportOptions {
  // The one virtual host to import into. What belongs to none, or names another, is skipped.
  std::optional<std::string> vhost;
  // Gives the report, and changes nothing.
  bool dry_run = false;
  // Of the file, with what it skips or warns of.
  size_t most_entries = SIZE_MAX;
  // What the topology may come to.
  size_t most_bytes = SIZE_MAX;

  // Which shovels and upstreams arrive paused. By default those that reach beyond this cluster, so
  // that a copy of production takes nothing from it.
  enum class Paused : uint8_t { kNone, kRemote, kAll };
  Paused paused = Paused::kRemote;
  // The maker of those that name none.
  std::string user = "definitions";
};

struct ImportReport {
  // A user that the cluster had.
  struct ChangedUser {
    std::string name;
    bool password = false;
    bool tags = false;
  };

  struct Change {
    bool creates = false;
    // As in Counts.
    std::string_view kind;
    std::string vhost;
    std::string name;
    // What it will be, where that is more than a name.
    std::string detail;
  };
  static constexpr size_t kMostChanges = 200;
  // By kind: "queues".
  using Counts = std::map<std::string_view, size_t>;

  // What was not imported, in one sentence each.
  std::vector<std::string> skipped;
  // What was imported, but may not act as expected.
  std::vector<std::string> warnings;
  // What is as it should be, and may still surprise.
  std::vector<std::string> notes;
  std::vector<ChangedUser> changed_users;
  // Only for a dry run.
  std::vector<EndangeredQueue> endangered_queues;
  Counts created;
  Counts changed;
  // The first few of each kind, created and changed.
  std::vector<Change> changes;
};

using ImportCallback = absl::AnyInvocable<void(absl::StatusOr<ImportReport>)>;

// Finds the faults that a file has whatever cluster starts with it.
absl::Status CheckDefinitions(std::string_view text);

// Of one virtual host, which exists, or of all. Its member `warnings` says what RabbitMQ would not
// take as it is. It leaves out entries once the text is longer than `most_bytes`.
std::string ExportDefinitions(const catalog::Topology& topology,
                              std::optional<std::string_view> vhost, std::string_view cluster_name,
                              size_t most_bytes = SIZE_MAX);

}  // namespace quorate::management
