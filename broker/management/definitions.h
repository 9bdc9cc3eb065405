#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Definitions: users, rights, policies and topology, in the JSON format of RabbitMQ's export.

namespace quorate::auth {
class Authenticator;
}  // namespace quorate::auth

namespace quorate::catalog {
class Topology;
}  // namespace quorate::catalog

namespace quorate::cluster {
class Gateway;
class TopologyAdmin;
}  // namespace quorate::cluster

namespace quorate::management {

struct ImportOptions {
  // Puts everything into this virtual host, and skips what belongs to none.
  std::optional<std::string> vhost;
};

// One sentence for each case.
struct ImportReport {
  // What was not imported.
  std::vector<std::string> skipped;
  // What was imported, but does not act as it does in RabbitMQ.
  std::vector<std::string> warnings;
};

using ImportCallback = absl::AnyInvocable<void(absl::StatusOr<ImportReport>)>;

std::string ToJson(const ImportReport& report);

// Finds the faults that a file has whatever cluster it is imported into.
absl::Status CheckDefinitions(std::string_view text);

// Adds the definitions to the cluster. Call it on the gateway's loop, where `done` runs later,
// unless the gateway's stream ends first.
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
