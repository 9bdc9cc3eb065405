#include "broker/cluster/membership/cluster_admin.h"

#include <utility>

#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {
namespace {

constexpr Duration kInquiryLimit{500};
constexpr Duration kRemovalLimit{5000};

}  // namespace

void ClusterAdmin::Describe(StatusCallback done) {
  const uint64_t request = context_.random();
  inquiries_[request].done = std::move(done);
  PeerMessage message = PeerMessage::ForEveryLoop();
  message.envelope.mutable_report_request()->set_request(request);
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
  const auto answer = inquiry.reports.find(group.id);
  if (answer == inquiry.reports.end()) {
    for (const uint64_t target : placement.targets()) {
      group.replicas.push_back({catalog::NameOf(roster, MemberId(target)), /*voter=*/true});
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

void ClusterAdmin::RemoveMember(std::string name, RemovalCallback done) {
  const uint64_t request = context_.random();
  AskToRemove(request, removals_[request] = {std::move(name), std::move(done)});
  context_.loop.PostAfter(kRemovalLimit, [this, request] {
    FinishRemoval(request, absl::UnavailableError(
                               "the cluster has no quorum, or did not answer in time; the removal "
                               "may still happen if the quorum returns"));
  });
}

void ClusterAdmin::HandleRemoveReply(const proto::RemoveReply& reply) {
  FinishRemoval(reply.request(), {static_cast<absl::StatusCode>(reply.code()), reply.text()});
}

void ClusterAdmin::Tick() {
  if (!retries_.Beats(context_.loop.Now())) return;
  for (const auto& [request, removal] : removals_) AskToRemove(request, removal);
}

void ClusterAdmin::AskToRemove(uint64_t request, const Removal& removal) {
  PeerMessage message;
  message.envelope.mutable_remove_request()->set_request(request);
  message.envelope.mutable_remove_request()->set_name(removal.name);
  context_.messenger.Send(catalog_.raft().leader(), std::move(message));
}

void ClusterAdmin::FinishRemoval(uint64_t request, absl::Status status) {
  if (auto removal = removals_.extract(request)) removal.mapped().done(std::move(status));
}

}  // namespace quorate::cluster
