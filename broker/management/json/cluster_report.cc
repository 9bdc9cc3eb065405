#include "broker/management/json/cluster_report.h"

#include <nlohmann/json.hpp>

namespace quorate {

template <typename Tag>
void to_json(nlohmann::json& json, Number<Tag> number) {
  json = number.value();
}

template <typename Tag>
void from_json(const nlohmann::json& json, Number<Tag>& number) {
  number = Number<Tag>(json.get<uint64_t>());
}

namespace cluster {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemberStatus, name, address, zone, supported_version, reachable,
                                   ready, leaving, alarm)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReplicaStatus, member, voter, lag)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GroupStatus, id, leader, term, commit, queues, moving, replicas)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClusterStatus, version, members, groups)
}  // namespace cluster

namespace management {
namespace {

std::string Dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

}  // namespace

std::string ToJson(const ClusterReport& report) {
  nlohmann::json json = report.cluster;
  json["node"] = report.node;
  return Dump(json);
}

absl::StatusOr<ClusterReport> ParseClusterReport(std::string_view json) {
  try {
    const auto parsed = nlohmann::json::parse(json);
    return ClusterReport{parsed.at("node").get<std::string>(),
                         parsed.get<cluster::ClusterStatus>()};
  } catch (const nlohmann::json::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

std::string ReasonOf(std::string_view json) {
  const auto parsed = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  const auto reason = parsed.find("reason");
  return reason != parsed.end() && reason->is_string() ? reason->get<std::string>() : "";
}

}  // namespace management
}  // namespace quorate
