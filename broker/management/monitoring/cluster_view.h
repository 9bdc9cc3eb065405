#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "base/ids.h"
#include "base/loop.h"
#include "broker/cluster/context/status.h"
#include "broker/cluster/node.h"
#include "proto/survey.pb.h"

namespace quorate::management {

// What the members answered to one survey. It lacks the parts of those that did not.
class ClusterView {
 public:
  struct Member {
    std::string name;
    std::optional<proto::SurveyAnswer> answer;
  };

  struct Shard {
    // The member whose figures these are: the leader, or failing that the most advanced replica.
    // Empty if none answered.
    std::string speaker;
    bool led = false;
    // All that the speaker said of it.
    const proto::ShardFigures* figures = nullptr;
    // Where its replicas are, and which of those members answered.
    std::vector<std::string> members;
    std::vector<std::string> online;
    absl::flat_hash_map<QueueId, const proto::QueueFigures*> queues;
  };

  // Asks every member. Within a few seconds `done` runs on `background`.
  static void Survey(cluster::Node& node, const proto::SurveyQuestion& question, Loop& background,
                     absl::AnyInvocable<void(const ClusterView&)> done);

  ClusterView(cluster::ClusterStatus status, const std::vector<cluster::MemberAnswer>& answers);
  ClusterView(const ClusterView&) = delete;
  ClusterView& operator=(const ClusterView&) = delete;

  const cluster::ClusterStatus& status() const { return status_; }
  const std::vector<Member>& members() const { return members_; }
  bool HasAnswered(std::string_view member) const;
  std::vector<std::string> SilentMembers() const;

  const std::map<GroupId, Shard>& shards() const { return shards_; }
  const Shard& ShardOf(GroupId id) const;
  // Null if nobody reported it.
  const proto::QueueFigures* FindQueue(QueueRef queue) const;
  // The messages in its queues, and what its clients are doing.
  const proto::Figures& TotalsOf(std::string_view vhost) const;

 private:
  void MergeShards();
  void AddTotals(const google::protobuf::RepeatedPtrField<proto::VhostFigures>& vhosts);

  cluster::ClusterStatus status_;
  std::vector<Member> members_;
  std::map<GroupId, Shard> shards_;
  Shard unknown_shard_;
  std::map<std::string, proto::Figures, std::less<>> totals_;
};

}  // namespace quorate::management
