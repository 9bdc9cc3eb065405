#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "broker/cli/commands/api_client.h"
#include "broker/cluster/context/status.h"
#include "broker/management/json/cluster_report.h"

// `quorate cluster ...`, which asks a running node through its HTTP port.

namespace quorate::cli {

absl::StatusOr<management::ClusterReport> AskForReport(const ApiClient& api);

absl::Status ShowClusterStatus(const ApiClient& api, bool as_json, std::ostream& out);

// With `wait`, returns only once the members' replicas have moved and they are gone.
absl::Status RemoveMembers(const ApiClient& api, const std::vector<std::string>& names, bool wait,
                           std::ostream& out);

// A table of the members, and one of the groups.
std::string FormatStatus(const cluster::ClusterStatus& status);

}  // namespace quorate::cli
