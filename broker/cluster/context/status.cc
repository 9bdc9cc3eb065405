#include "broker/cluster/context/status.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <set>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {

std::string ClockErrorText(std::string_view member, Duration error) {
  return Text("the wall clock of ", member, " is ",
              std::chrono::round<std::chrono::seconds>(std::chrono::abs(error)).count(), " s ",
              error > Duration::zero() ? "ahead of" : "behind", " the others");
}

namespace {

bool IsAtRisk(const GroupStatus& group, const std::string& member) {
  size_t voters = 0;
  size_t left = 0;
  bool votes = false;
  bool learns = false;
  // A member that is being replaced shares its name with its successor.
  for (const ReplicaStatus& replica : group.replicas) {
    if (replica.voter) ++voters;
    if (replica.member == member) {
      (replica.voter ? votes : learns) = true;
    } else if (replica.voter && replica.current) {
      ++left;
    }
  }
  // It may be promoted before it has gone.
  if (learns && group.moving) return left <= (votes ? voters : voters + 1) / 2;
  return votes && left <= voters / 2;
}

std::string ExplainAbsence(const ClusterStatus& status, const std::string& name) {
  bool is_running = false;
  for (const MemberStatus& member : status.members) {
    if (member.name != name || !member.reachable) continue;
    if (member.stopping) return name + " is about to stop";
    is_running = true;
  }
  return name + (is_running ? " is not up to date" : " is down");
}

}  // namespace

std::string NameSomeGroups(const std::vector<GroupId>& groups) {
  constexpr size_t kMostNamed = 3;
  const size_t named = groups.size() <= kMostNamed + 1 ? groups.size() : kMostNamed;
  std::vector<std::string> names;
  names.reserve(named);
  for (size_t i = 0; i < named; ++i) names.push_back(catalog::NameOf(groups[i]));
  const std::string text = absl::StrJoin(names, ", ");
  return named == groups.size() ? text : Text(text, " and ", groups.size() - named, " more shards");
}

std::string FindGroupsAtRisk(const ClusterStatus& status, const std::string& member) {
  if (status.members.empty()) return "this node has not joined a cluster yet";
  // As in RabbitMQ, a node that stands alone passes: waiting would not make it safer to stop.
  if (status.members.size() == 1) return "";
  std::vector<GroupId> at_risk;
  std::set<std::string> causes;
  for (const GroupStatus& group : status.groups) {
    if (!IsAtRisk(group, member)) continue;
    at_risk.push_back(group.id);
    if (group.leader.empty()) {
      causes.insert("no leader answers");
      continue;
    }
    for (const ReplicaStatus& replica : group.replicas) {
      if (replica.member == member || (replica.voter && replica.current)) continue;
      causes.insert(ExplainAbsence(status, replica.member));
    }
  }
  if (at_risk.empty()) return "";
  return Text("without ", member, " there would be no majority for ", NameSomeGroups(at_risk),
              causes.empty() ? "" : ": ", absl::StrJoin(causes, ", "));
}

}  // namespace quorate::cluster
