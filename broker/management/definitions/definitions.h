#pragma once

#include <cstddef>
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
};

struct ImportReport {
  // A user that the cluster had.
  struct ChangedUser {
    std::string name;
    bool password = false;
    bool tags = false;
  };

  // By kind: "queues".
  using Counts = std::map<std::string_view, size_t>;

  // What was not imported, in one sentence each.
  std::vector<std::string> skipped;
  // What was imported, but may not act as expected.
  std::vector<std::string> warnings;
  std::vector<ChangedUser> changed_users;
  std::vector<EndangeredQueue> endangered_queues;
  Counts created;
  Counts changed;
};

using ImportCallback = absl::AnyInvocable<void(absl::StatusOr<ImportReport>)>;

// Finds the faults that a file has whatever cluster starts with it.
absl::Status CheckDefinitions(std::string_view text);

// Adds the definitions to the cluster. Call it on the gateway's loop, where `done` runs later,
// unless the gateway's sender ends first.
//
// After InvalidArgument, nothing has changed. After another error, part may have been imported.
void ImportDefinitions(std::string_view text, const ImportOptions& options,
                       cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
                       auth::Authenticator& authenticator, ImportCallback done);

// Of one virtual host, which exists, or of all. Its member `warnings` says what RabbitMQ would not
// take as it is.
std::string ExportDefinitions(const catalog::Topology& topology,
                              std::optional<std::string_view> vhost, std::string_view cluster_name);

}  // namespace quorate::management
