#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "broker/cluster/context/status.h"

// The bodies of the HTTP API.

namespace quorate::management {

// The cluster, as one node sees it.
struct ClusterReport {
  std::string node;
  cluster::ClusterStatus cluster;
};

std::string ToJson(const ClusterReport& report);
absl::StatusOr<ClusterReport> ParseClusterReport(std::string_view json);

// Empty if `json` is no such error.
std::string ReasonOf(std::string_view json);

}  // namespace quorate::management
