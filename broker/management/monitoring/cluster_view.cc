#include "broker/management/monitoring/cluster_view.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

// For a member that seems to be up. One that is known to be down is not waited for.
constexpr Duration kAnswerLimit = std::chrono::seconds(3);

// A leader that has been replaced may not know it yet.
auto Authority(const proto::ShardFigures& shard) {
  return std::tuple(shard.term(), shard.leading(), shard.applied());
}

}  // namespace

void ClusterView::Survey(cluster::Node& node, const proto::SurveyQuestion& question,
                         Loop& background, absl::AnyInvocable<void(const ClusterView&)> done) {
  struct Round {
    absl::AnyInvocable<void(const ClusterView&)> done;
    std::optional<cluster::ClusterStatus> status;
    std::optional<std::vector<cluster::MemberAnswer>> answers;
  };
  const auto round = std::make_shared<Round>(Round{std::move(done)});
  // Both callbacks run on the first loop.
  const auto finish = [round, &background] {
    if (!round->status || !round->answers) return;
    background.Post(
        [round] { round->done(ClusterView(*std::move(round->status), *round->answers)); });
  };
  node.Describe([round, finish](cluster::ClusterStatus status) {
    round->status = std::move(status);
    finish();
  });
  node.Ask(question.SerializeAsString(), kAnswerLimit,
           [round, finish](std::vector<cluster::MemberAnswer> answers) {
             round->answers = std::move(answers);
             finish();
           });
}

ClusterView::ClusterView(cluster::ClusterStatus status,
                         const std::vector<cluster::MemberAnswer>& answers)
    : status_(std::move(status)) {
  for (const auto& [name, bytes] : answers) {
    Member& member = members_.emplace_back(Member{name});
    proto::SurveyAnswer answer;
    if (bytes && answer.ParseFromArray(bytes->view().data(), static_cast<int>(bytes->size()))) {
      AddTotals(answer.vhosts());
      member.answer = std::move(answer);
    }
  }
  for (const cluster::GroupStatus& group : status_.groups) {
    Shard& shard = shards_[group.id];
    for (const cluster::ReplicaStatus& replica : group.replicas) {
      if (!replica.voter) continue;
      shard.members.push_back(replica.member);
      if (HasAnswered(replica.member)) shard.online.push_back(replica.member);
    }
  }
  MergeShards();
}

void ClusterView::MergeShards() {
  std::map<GroupId, const proto::ShardFigures*> chosen;
  for (const Member& member : members_) {
    if (!member.answer) continue;
    for (const proto::ShardFigures& figures : member.answer->shards()) {
      const proto::ShardFigures*& best = chosen[GroupId(figures.id())];
      if (best != nullptr && Authority(figures) <= Authority(*best)) continue;
      best = &figures;
      shards_[GroupId(figures.id())].speaker = member.name;
    }
  }
  for (const auto& [id, figures] : chosen) {
    Shard& shard = shards_[id];
    shard.led = figures->leading();
    shard.figures = figures;
    shard.queues.reserve(figures->queues_size());
    for (const auto& queue : figures->queues()) shard.queues[QueueId(queue.id())] = &queue;
    AddTotals(figures->vhosts());
  }
}

void ClusterView::AddTotals(const google::protobuf::RepeatedPtrField<proto::VhostFigures>& vhosts) {
  for (const proto::VhostFigures& entry : vhosts) Add(totals_[entry.vhost()], entry.figures());
}

bool ClusterView::HasAnswered(std::string_view member) const {
  const auto found = std::ranges::find(members_, member, &Member::name);
  return found != members_.end() && found->answer;
}

std::vector<std::string> ClusterView::SilentMembers() const {
  std::vector<std::string> silent;
  for (const Member& member : members_) {
    if (!member.answer) silent.push_back(member.name);
  }
  return silent;
}

const ClusterView::Shard& ClusterView::ShardOf(GroupId id) const {
  const auto found = shards_.find(id);
  return found == shards_.end() ? unknown_shard_ : found->second;
}

const proto::QueueFigures* ClusterView::FindQueue(QueueRef queue) const {
  const auto& queues = ShardOf(queue.shard).queues;
  const auto found = queues.find(queue.id);
  return found == queues.end() ? nullptr : found->second;
}

const Figures& ClusterView::TotalsOf(std::string_view vhost) const {
  const auto found = totals_.find(vhost);
  return found == totals_.end() ? Figures::default_instance() : found->second;
}

}  // namespace quorate::management
