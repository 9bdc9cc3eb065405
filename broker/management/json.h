#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "broker/cluster/status.h"

// The bodies of the HTTP API.

namespace quorate::management {

// The cluster, as one node sees it.
struct ClusterReport {
  std::string node;
  cluster::ClusterStatus cluster;
};

std::string ToJson(const ClusterReport& report);
absl::StatusOr<ClusterReport> ParseClusterReport(std::string_view json);

// An error in the form that RabbitMQ's API gives.
std::string ErrorJson(std::string_view error, std::string_view reason);

// Empty if `json` is no such error.
std::string ReasonOf(std::string_view json);

}  // namespace quorate::management
