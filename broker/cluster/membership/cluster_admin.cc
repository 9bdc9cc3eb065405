#include "broker/cluster/membership/cluster_admin.h"

#include <algorithm>
#include <utility>

#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {
namespace {

constexpr Duration kInquiryLimit{500};
constexpr Duration kRemovalLimit{5000};
constexpr size_t kMostWaitingQueues = 20;

}  // namespace

void ClusterAdmin::Describe(StatusCallback done) {
  const uint64_t request = context_.random();
  inquiries_[request].done = std::move(done);
  PeerMessage message = PeerMessage::ForEveryLoop();
  message.envelope.mutable_report_request()->set_request(request);
  message.envelope.mutable_report_request()->set_wants_remnants(true);
  context_.messenger.Broadcast(message);
  context_.loop.PostAfter(kInquiryLimit, [this, request] { FinishInquiry(request); });
}

void ClusterAdmin::HandleReport(const PeerMessage& message) {
  const proto::GroupReport& report = message.envelope.group_report();
  const auto inquiry = inquiries_.find(report.request());
  if (inquiry == inquiries_.end()) return;
  // A leader that wakes from a freeze takes its own replica for up to date.
  if (leaders_.KnowsOfLaterTerm(GroupId(report.group()), Term(report.term()))) return;
  PeerMessage& best = inquiry->second.reports[GroupId(report.group())];
  if (report.term() > best.envelope.group_report().term()) best = message;
  if (std::cmp_greater_equal(inquiry->second.reports.size(), context_.roster().placements_size())) {
    FinishInquiry(report.request());
  }
}

void ClusterAdmin::HandleRemnant(const PeerMessage& message) {
  const proto::Remnant& remnant = message.envelope.remnant();
  const auto inquiry = inquiries_.find(remnant.request());
  if (inquiry != inquiries_.end())
    inquiry->second.remnants[GroupId(remnant.group())][message.from()] = remnant;
}

void ClusterAdmin::FinishInquiry(uint64_t request) {
  auto inquiry = inquiries_.extract(request);
  if (!inquiry) return;
  ClusterStatus status{.version = context_.roster().version()};
  for (const proto::Member& member : context_.roster().members()) {
    const proto::Profile& profile = member.profile();
    const MemberId id = catalog::IdOf(member);
    status.members.push_back({profile.name(), profile.address(), profile.zone(),
                              profile.supported_version(), mesh_.IsReachable(id), mesh_.MayLead(id),
                              member.leaving(), mesh_.AlarmOf(id), clocks_.ErrorOf(id)});
  }
  for (const proto::Placement& placement : context_.roster().placements()) {
    status.groups.push_back(StatusOf(placement, inquiry.mapped()));
  }
  inquiry.mapped().done(std::move(status));
}

GroupStatus ClusterAdmin::StatusOf(const proto::Placement& placement,
                                   const Inquiry& inquiry) const {
  const proto::Roster& roster = context_.roster();
  GroupStatus group{.id = GroupId(placement.group())};
  group.queues = context_.catalog.topology().CountQueues(group.id);
  group.moving = placement.holders_size() != placement.targets_size();
  if (group.id != kCatalogGroup) group.wanted_replicas = catalog::ReplicasOf(placement);
  const auto answer = inquiry.reports.find(group.id);
  if (answer == inquiry.reports.end()) {
    for (const uint64_t target : placement.targets()) {
      group.replicas.push_back({catalog::NameOf(roster, MemberId(target)), /*voter=*/true});
    }
    if (group.id != kCatalogGroup) group.loss = FindLoss(placement, inquiry);
    for (const catalog::Queue* queue :
         context_.catalog.topology().QueuesAfter({group.id}, kMostWaitingQueues)) {
      if (queue->ref.shard != group.id || queue->hidden()) continue;
      group.waiting_queues.push_back({std::string(queue->vhost()), queue->name});
    }
    return group;
  }
  const proto::GroupReport& report = answer->second.envelope.group_report();
  group.leader = catalog::NameOf(roster, answer->second.from());
  group.term = Term(report.term());
  group.commit = Index(report.commit());
  int voting_targets = 0;
  for (const proto::GroupReport::Replica& replica : report.replicas()) {
    const MemberId member(replica.member());
    group.replicas.push_back(
        {catalog::NameOf(roster, member), replica.voter(), replica.lag(), mesh_.MayLead(member)});
    if (replica.voter() && catalog::Lists(placement.targets(), member)) ++voting_targets;
  }
  group.moving = group.moving || voting_targets < placement.targets_size();
  return group;
}

// Every holder that can be reached must have answered, or the best might be among the others.
std::optional<Loss> ClusterAdmin::FindLoss(const proto::Placement& placement,
                                           const Inquiry& inquiry) const {
  const auto answered = inquiry.remnants.find(GroupId(placement.group()));
  Loss loss;
  loss.voters = std::vector<MemberId>(placement.holders().begin(), placement.holders().end());
  std::pair<uint64_t, uint64_t> best;
  bool is_known = false;
  for (const uint64_t each : placement.holders()) {
    const MemberId holder(each);
    if (!mesh_.IsReachable(holder)) continue;
    if (answered == inquiry.remnants.end() || !answered->second.contains(holder))
      return std::nullopt;
    const proto::Remnant& remnant = answered->second.at(holder);
    const std::pair last(remnant.last().term(), remnant.last().index());
    if (std::exchange(is_known, true) && last <= best) continue;
    best = last;
    loss.voters = std::vector<MemberId>(remnant.voters().begin(), remnant.voters().end());
    if (remnant.last().index() > 0) loss.survivor_id = holder;
  }
  const auto live =
      std::ranges::count_if(loss.voters, [&](MemberId voter) { return mesh_.IsReachable(voter); });
  if (std::cmp_greater(2 * live, loss.voters.size())) return std::nullopt;
  if (loss.survivor_id) loss.survivor = catalog::NameOf(context_.roster(), loss.survivor_id);
  return loss;
}

void ClusterAdmin::RemoveMember(std::string name, RemovalCallback done) {
  const uint64_t number = context_.random();
  PeerMessage message;
  message.envelope.mutable_remove_request()->set_request(number);
  message.envelope.mutable_remove_request()->set_name(std::move(name));
  Request(number, {std::move(message), std::move(done)});
}

void ClusterAdmin::RebuildShards(const std::vector<GroupStatus>& groups, RemovalCallback done) {
  const uint64_t number = context_.random();
  PeerMessage message;
  message.envelope.mutable_rebuild_request()->set_request(number);
  for (const GroupStatus& group : groups) {
    if (!group.loss) continue;
    proto::RebuildRequest::Shard& shard = *message.envelope.mutable_rebuild_request()->add_shards();
    shard.set_group(group.id.value());
    shard.set_survivor(group.loss->survivor_id.value());
    for (const MemberId voter : group.loss->voters) shard.add_voters(voter.value());
  }
  Request(number, {std::move(message), std::move(done)});
}

void ClusterAdmin::Request(uint64_t number, Removal removal) {
  context_.messenger.Send(catalog_.raft().leader(), removal.request);
  removals_[number] = std::move(removal);
  context_.loop.PostAfter(kRemovalLimit, [this, number] {
    FinishRemoval(number,
                  absl::UnavailableError("the cluster has no quorum, or did not answer in time; it "
                                         "may still happen if the quorum returns"));
  });
}

void ClusterAdmin::HandleRemoveReply(const proto::RemoveReply& reply) {
  FinishRemoval(reply.request(), {static_cast<absl::StatusCode>(reply.code()), reply.text()});
}

void ClusterAdmin::Tick() {
  if (!retries_.Beats(context_.loop.Now())) return;
  for (const auto& [request, removal] : removals_)
    context_.messenger.Send(catalog_.raft().leader(), removal.request);
}

void ClusterAdmin::FinishRemoval(uint64_t request, absl::Status status) {
  if (auto removal = removals_.extract(request)) removal.mapped().done(std::move(status));
}

}  // namespace quorate::cluster
