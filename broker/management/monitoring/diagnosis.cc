#include "broker/management/monitoring/diagnosis.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/status.h"

namespace quorate::management {
namespace {

using cluster::ClusterStatus;
using cluster::GroupStatus;
using cluster::MemberStatus;
using cluster::ReplicaStatus;

struct Problem {
  bool critical = false;
  std::string text;
};

bool IsRunning(const ClusterStatus& status, const std::string& name) {
  return std::ranges::any_of(status.members, [&](const MemberStatus& member) {
    return member.name == name && member.reachable;
  });
}

std::string DescribeWaiting(const GroupStatus& group) {
  std::vector<std::string> names;
  names.reserve(group.waiting_queues.size());
  for (const cluster::QueueName& queue : group.waiting_queues) {
    names.push_back(catalog::Resource::OfQueue(queue.vhost, queue.name).ToText());
  }
  const uint64_t more = group.queues - names.size();
  return Text("waiting for ", catalog::NameOf(group.id), ": ", absl::StrJoin(names, ", "),
              more > 0 ? Text(" and ", more, " more") : "");
}

// The critical ones first.
std::vector<Problem> FindProblems(const ClusterStatus& status) {
  if (status.members.empty()) return {{true, "this node has not joined a cluster yet"}};
  std::vector<Problem> problems;
  std::vector<GroupId> leaderless;
  for (const GroupStatus& group : status.groups) {
    if (group.leader.empty()) leaderless.push_back(group.id);
  }
  if (!leaderless.empty()) {
    problems.push_back(
        {true, Text("there is no leader for ", cluster::NameSomeGroups(leaderless))});
  }
  for (const GroupStatus& group : status.groups) {
    if (!group.waiting_queues.empty()) problems.push_back({true, DescribeWaiting(group)});
  }
  if (std::ranges::any_of(status.groups,
                          [](const GroupStatus& group) { return group.loss.has_value(); })) {
    problems.push_back({true,
                        "some shards have lost their majority. Bring their nodes back or, if those "
                        "are gone for good, run `quorate cluster rebuild`"});
  }
  for (const MemberStatus& member : status.members) {
    if (!member.reachable) {
      problems.push_back({false, Text(member.name, " is down, or cannot be reached")});
    } else if (!member.alarm.empty()) {
      problems.push_back(
          {true, Text(member.name, " is ", member.alarm, ", which blocks all publishers")});
    } else if (member.leaving) {
      problems.push_back({false, Text(member.name, " is leaving the cluster")});
    } else if (!member.ready) {
      problems.push_back({false, Text(member.name, " is catching up or stopping")});
    }
    if (member.clock_error != Duration::zero()) {
      problems.push_back({false, cluster::ClockErrorText(member.name, member.clock_error)});
    }
  }
  std::ranges::stable_partition(problems, &Problem::critical);
  return problems;
}

void NameMemoryHolders(const ClusterStatus& status, std::vector<ConnectionEntry> connections,
                       std::vector<Problem>& problems) {
  constexpr size_t kMostNamed = 5;
  const auto mebibytes = [](const ConnectionEntry& entry) {
    return entry.report->held_bytes() >> 20;
  };
  std::erase_if(connections, [&](const ConnectionEntry& entry) {
    return mebibytes(entry) == 0 ||
           std::ranges::none_of(status.members, [&](const MemberStatus& member) {
             return member.name == entry.node && IsLowOnMemory(member);
           });
  });
  std::ranges::stable_sort(connections, std::greater(), mebibytes);
  connections.resize(std::min(connections.size(), kMostNamed));
  for (const ConnectionEntry& entry : connections) {
    problems.push_back({false, Text("connection ", entry.name(), " of user '", entry.report->user(),
                                    "' holds ", mebibytes(entry), " MiB on ", entry.node)});
  }
}

void WriteSafety(JsonWriter& out, const ClusterStatus& status, const MemberStatus& member) {
  const auto write = [&](bool safe, std::string_view reason) {
    out.Member("safe_to_stop", safe);
    out.Member("safe_to_stop_reason", reason);
  };
  if (status.members.size() == 1) {
    return write(false, "it is the only node, so clients would wait until it is back");
  }
  // Also for one that seems to be down: it may be this node that is cut off.
  const std::string risk = cluster::FindGroupsAtRisk(status, member.name);
  write(risk.empty(), risk.empty() ? "every group keeps a majority without it" : risk);
}

void WriteNode(JsonWriter& out, const ClusterStatus& status, const MemberStatus& member) {
  out.Member("name", member.name);
  out.Member("zone", member.zone);
  out.Member("running", member.reachable);
  out.Member("ready", member.reachable && member.ready);
  out.Member("alarm", member.alarm);
  out.Member("leads", std::ranges::count(status.groups, member.name, &GroupStatus::leader));
  out.Member("replicas", std::ranges::count_if(status.groups, [&](const GroupStatus& group) {
               return std::ranges::count(group.replicas, member.name, &ReplicaStatus::member) > 0;
             }));
  WriteSafety(out, status, member);
}

void WriteGroup(JsonWriter& out, const ClusterStatus& status, const GroupStatus& group) {
  const bool led = !group.leader.empty();
  bool whole = true;
  uint64_t lag = 0;
  for (const ReplicaStatus& replica : group.replicas) {
    whole = whole && IsRunning(status, replica.member);
    lag = std::max(lag, replica.lag);
  }
  out.Member("name", catalog::NameOf(group.id));
  out.Member("leader", led ? std::optional(group.leader) : std::nullopt);
  out.Member("status", !led ? "unavailable" : whole ? "ok" : "degraded");
  out.Member("queues", group.queues);
  out.Member("lag", lag);
  out.ArrayMember("replicas", [&] {
    for (const ReplicaStatus& replica : group.replicas) {
      out.Value([&] {
        out.Member("node", replica.member);
        out.Member("voter", replica.voter);
        out.Member("running", IsRunning(status, replica.member));
        out.Member("lag", replica.lag);
      });
    }
  });
}

}  // namespace

bool IsLowOnMemory(const MemberStatus& member) {
  return member.reachable && member.alarm.ends_with("memory");
}

void WriteDiagnosis(JsonWriter& out, const ClusterStatus& status,
                    std::vector<ConnectionEntry> connections) {
  std::vector<Problem> problems = FindProblems(status);
  NameMemoryHolders(status, std::move(connections), problems);
  const auto severity = [](const Problem& problem) {
    return problem.critical ? "critical" : "warning";
  };
  out.Member("status", problems.empty() ? "ok" : severity(problems.front()));
  out.ArrayMember("problems", [&] {
    for (const Problem& problem : problems) {
      out.Value([&] {
        out.Member("severity", severity(problem));
        out.Member("text", problem.text);
      });
    }
  });
  out.ArrayMember("nodes", [&] {
    std::vector<MemberStatus> members = status.members;
    std::ranges::stable_sort(members, {}, &MemberStatus::name);
    for (const MemberStatus& member : members) out.Value([&] { WriteNode(out, status, member); });
  });
  out.ArrayMember("groups", [&] {
    for (const GroupStatus& group : status.groups) {
      out.Value([&] { WriteGroup(out, status, group); });
    }
  });
}

}  // namespace quorate::management
