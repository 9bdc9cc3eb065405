#include "broker/cli/commands/cluster_commands.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/values.h"
#include "broker/management/api.h"

namespace quorate::cli {
namespace {

constexpr Duration kPollInterval{200};

std::string StateOf(const cluster::MemberStatus& member) {
  std::string state = !member.reachable ? "unreachable" : member.ready ? "ready" : "not ready";
  if (member.leaving) state += ", leaving";
  if (!member.alarm.empty()) state += ", " + member.alarm;
  return state;
}

std::string ReplicasOf(const cluster::GroupStatus& group) {
  std::vector<std::string> replicas;
  for (const cluster::ReplicaStatus& replica : group.replicas) {
    // Only a leader knows these.
    const std::string detail =
        Text(" (", replica.voter ? "" : "learner, ", "lag ", replica.lag, ")");
    replicas.push_back(replica.member + (group.leader.empty() ? "" : detail));
  }
  if (group.moving) replicas.emplace_back("moving");
  return absl::StrJoin(replicas, ", ");
}

}  // namespace

absl::StatusOr<management::ClusterReport> AskForReport(const ApiClient& api) {
  const auto body = api.Ask("GET", management::kClusterPath);
  if (!body.ok()) return body.status();
  auto report = management::ParseClusterReport(*body);
  return report.ok() ? std::move(report) : api.Unintelligible();
}

std::string FormatStatus(const cluster::ClusterStatus& status) {
  std::vector<Row> members = {{"MEMBER", "ADDRESS", "ZONE", "VERSION", "STATE"}};
  for (const cluster::MemberStatus& member : status.members) {
    members.push_back({member.name, member.address, member.zone, Text(member.supported_version),
                       StateOf(member)});
  }
  std::vector<Row> groups = {{"GROUP", "LEADER", "TERM", "COMMIT", "QUEUES", "REPLICAS"}};
  for (const cluster::GroupStatus& group : status.groups) {
    const bool is_catalog = group.id == kCatalogGroup;
    const bool led = !group.leader.empty();
    groups.push_back({is_catalog ? "catalog" : Text("shard ", group.id),
                      led ? group.leader : "none", led ? Text(group.term) : "",
                      led ? Text(group.commit) : "", is_catalog ? "" : Text(group.queues),
                      ReplicasOf(group)});
  }
  return Text("Cluster version ", status.version, "\n\n", FormatTable(members), "\n",
              FormatTable(groups));
}

absl::Status ShowClusterStatus(const ApiClient& api, bool as_json, std::ostream& out) {
  const auto report = AskForReport(api);
  if (!report.ok()) return report.status();
  if (report->cluster.members.empty()) {
    return absl::FailedPreconditionError(
        Text(report->node, " belongs to no cluster yet. Its log says what it is waiting for"));
  }
  out << (as_json ? management::ToJson(*report) : FormatStatus(report->cluster));
  return absl::OkStatus();
}

absl::Status RemoveMembers(const ApiClient& api, const std::vector<std::string>& names, bool wait,
                           std::ostream& out) {
  for (const std::string& name : names) {
    if (const auto plain = ParseNodeName(name); !plain.ok()) return plain.status();
  }
  auto report = AskForReport(api);
  if (!report.ok()) return report.status();
  const std::string asked = report->node;
  const auto is_named = [&](const std::string& name) {
    return std::ranges::count(names, name) > 0;
  };
  for (const std::string& name : names) {
    const auto accepted = api.Ask("DELETE", Text(management::kMembersPath, name));
    if (!accepted.ok()) return accepted.status();
    out << name << " is leaving; its replicas are moving to other members.\n" << std::flush;
  }
  if (!wait) return absl::OkStatus();

  for (const cluster::MemberStatus& member : report->cluster.members) {
    if (member.reachable || member.leaving || is_named(member.name)) continue;
    out << member.name << " is down, so this may wait until it is back or is removed too.\n"
        << std::flush;
  }
  while (report.ok() &&
         std::ranges::any_of(report->cluster.members, is_named, &cluster::MemberStatus::name)) {
    std::this_thread::sleep_for(kPollInterval);
    report = AskForReport(api);
  }
  if (report.ok()) {
    for (const std::string& name : names) out << name << " has been removed.\n";
  } else if (is_named(asked) && absl::IsUnavailable(report.status())) {
    out << asked
        << " has stopped. 'quorate cluster status' on another node shows that it is gone.\n";
    return absl::OkStatus();
  }
  return report.status();
}

}  // namespace quorate::cli
