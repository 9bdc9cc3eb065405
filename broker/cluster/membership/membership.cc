#include "broker/cluster/membership/membership.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster/membership.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {
namespace {

absl::Status RemovedStatus() {
  return absl::FailedPreconditionError(
      "this node has been removed from its cluster, or replaced; to join again, empty its data "
      "directory");
}

void LogChanges(const proto::Roster& before, const proto::Roster& after) {
  for (const proto::Member& member : after.members()) {
    const proto::Member* earlier = catalog::FindMember(before, catalog::IdOf(member));
    if (earlier == nullptr) {
      LogInfo(member.profile().name(), " has joined the cluster");
    } else if (member.leaving() && !earlier->leaving()) {
      const bool is_replaced = catalog::FindMember(after, member.profile().name()) != &member;
      LogInfo(member.profile().name(), is_replaced ? " is being replaced" : " is leaving");
    }
  }
  for (const proto::Member& member : before.members()) {
    if (catalog::FindMember(after, member.profile().name()) == nullptr) {
      LogInfo(member.profile().name(), " has left the cluster");
    }
  }
  if (after.version() != before.version()) LogInfo("the cluster is at version ", after.version());
}

// After a restart, the log is applied only once there is a leader. Electing one may take the votes
// of members that nothing but the log names.
void AnticipateRosters(const std::vector<raft::Entry>& unapplied, Mesh& mesh) {
  for (const raft::Entry& entry : unapplied) {
    const std::string_view data = entry.data.view();
    proto::CatalogEntry parsed;
    if (entry.kind == raft::EntryKind::kCommand &&
        parsed.ParseFromArray(data.data(), static_cast<int>(data.size()))) {
      mesh.Anticipate(parsed.roster());
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Membership>> Membership::Create(
    const LoopHosts& hosts, const proto::Identity& identity,
    absl::StatusOr<StoredReplica> catalog) {
  if (!catalog.ok()) return DamageStatus(kCatalogGroup, catalog.status());
  std::unique_ptr<Membership> membership(new Membership(hosts, identity));
  AnticipateRosters(catalog->group.raft.entries, membership->mesh_);
  absl::StatusOr<std::unique_ptr<CatalogHost>> host =
      CatalogHost::Create(hosts, *membership, *std::move(catalog));
  if (!host.ok()) return DamageStatus(kCatalogGroup, host.status());
  membership->catalog_ = *std::move(host);
  membership->lease_.emplace(hosts, *membership->catalog_, identity.starts());
  membership->admin_.emplace(membership->context_, membership->catalog(), membership->mesh_,
                             membership->clocks_, hosts.front()->gateway().leaders());
  membership->followed_ = membership->context_.roster();
  if (absl::Status fit = membership->CheckRoster(); !fit.ok()) return fit;
  return membership;
}

Membership::Membership(const LoopHosts& hosts, const proto::Identity& identity)
    : hosts_(hosts),
      context_(hosts.front()->context()),
      identity_(identity),
      mesh_(hosts, identity.since()),
      poll_(context_, mesh_) {}

void Membership::Tick() {
  clerk_.Tick();
  clocks_.Tick();
  if (!has_caught_up_ && IsCaughtUp()) {
    has_caught_up_ = true;
    LogInfo("ready: this node has caught up in all its groups");
  }
  mesh_.SetMayLead(IsReady());
  mesh_.Tick();
  catalog_->Tick();
  lease_->SetAlarm(mesh_.WorstAlarm());
  lease_->Tick();
  admin_->Tick();
  poll_.Tick();
  if (leader_duties_) leader_duties_->Tick();
  const proto::Member* self = catalog::FindMember(context_.roster(), context_.node.self);
  if (self != nullptr && catalog::IsDrained(context_.roster(), *self) &&
      !std::exchange(is_leaving_, true)) {
    LogInfo("this node has been removed, and its replicas have moved");
    context_.node.on_exit(absl::OkStatus());
  }
}

void Membership::Handle(const PeerMessage& message) {
  const proto::Envelope& envelope = message.envelope;
  switch (envelope.kind_case()) {
    case proto::Envelope::kPing:
      mesh_.HandlePing(message);
      clocks_.HandlePing(message);
      if (leader_duties_ && !envelope.ping().refusing().empty()) leader_duties_->Review();
      break;
    case proto::Envelope::kGrant:
      lease_->HandleGrant(envelope.grant());
      break;
    case proto::Envelope::kSettled:
      lease_->HandleSettled(Index(envelope.settled().index()));
      break;
    case proto::Envelope::kHello:
      AnswerHello(message);
      break;
    case proto::Envelope::kRejection:
      HandleRejection(envelope.rejection());
      break;
    case proto::Envelope::kGroupReport:
      admin_->HandleReport(message);
      break;
    case proto::Envelope::kRemnant:
      admin_->HandleRemnant(message);
      break;
    case proto::Envelope::kRemoveReply:
      admin_->HandleRemoveReply(envelope.remove_reply());
      break;
    case proto::Envelope::kQuestion:
    case proto::Envelope::kAnswer:
      poll_.Handle(message);
      break;
    default:
      if (leader_duties_) leader_duties_->Handle(message);
  }
}

bool Membership::IsReady() const {
  return has_caught_up_ && lease_->IsHeld() && !context_.standing.stopping &&
         !context_.standing.drained && std::ranges::none_of(hosts_, &LoopHost::has_fallen_behind);
}

bool Membership::IsCaughtUp() const {
  return lease_->IsHeld() && catalog().IsCaughtUp() &&
         std::ranges::all_of(hosts_, [&](const std::unique_ptr<LoopHost>& host) {
           return host->caught_up_at() == context_.roster().revision();
         });
}

void Membership::OnCatalogProgress() {
  FollowRoster();
  lease_->OnCatalogProgress();
  Replica& replica = catalog_->replica();
  if (!leader_duties_ && replica.leading() &&
      replica.raft().TermAt(replica.applied()) == replica.term()) {
    leader_duties_.emplace(context_, replica, mesh_, hosts_.front()->gateway());
  }
  if (leader_duties_) leader_duties_->OnCatalogProgress();
}

void Membership::OnLeadershipConfirmed(uint64_t token) {
  if (leader_duties_) leader_duties_->OnLeadershipConfirmed(token);
}

void Membership::AnswerHello(const PeerMessage& message) {
  const proto::Hello& hello = message.envelope.hello();
  const proto::Roster& roster = context_.roster();
  PeerMessage answer;
  proto::HelloReply& reply = *answer.envelope.mutable_hello_reply();
  *reply.mutable_profile() = context_.node.Profile();
  reply.set_nonce(hello.nonce());
  reply.set_cluster(identity_.cluster());
  if (const proto::Member* member = catalog::FindMember(roster, message.from())) {
    reply.set_admitted_at(member->since());
    reply.set_version(roster.version());
    *reply.mutable_founding() = identity_.founding();
  } else {
    if (const proto::Member* holder = catalog::FindMember(roster, hello.profile().name())) {
      reply.set_name_holder(holder->profile().id());
    }
    const absl::Status allowed = catalog::CheckJoin(
        roster, hello.profile(), [&](MemberId id) { return mesh_.IsReachable(id); });
    reply.set_refusal(std::string(allowed.message()));
    reply.set_refusal_is_final(absl::IsFailedPrecondition(allowed));
    PeerMessage join;
    *join.envelope.mutable_join() = hello;
    if (allowed.ok()) context_.messenger.Send(catalog().raft().leader(), std::move(join));
  }
  context_.messenger.SendToAddress(hello.profile().address(), message.from(), std::move(answer));
}

void Membership::HandleRejection(const proto::Rejection& rejection) const {
  if (rejection.reason() == proto::Rejection::TOO_OLD) {
    // It may answer a ping from before this node was upgraded.
    if (rejection.version() <= context_.node.options.supported_version) return;
    context_.node.on_exit(absl::FailedPreconditionError(
        catalog::TooOldText(rejection.version(), context_.node.options.supported_version)));
  } else if (!is_leaving_) {
    context_.node.on_exit(RemovedStatus());
  }
}

void Membership::FollowRoster() {
  if (followed_.revision() == context_.roster().revision()) return;
  // Before its first lease, a node is only replaying what happened earlier.
  if (context_.standing.has_had_lease) LogChanges(followed_, context_.roster());
  followed_ = context_.roster();
  if (const absl::Status fit = CheckRoster(); !fit.ok() && !is_leaving_) context_.node.on_exit(fit);
}

absl::Status Membership::CheckRoster() const {
  const proto::Roster& roster = context_.roster();
  const NodeOptions& options = context_.node.options;
  // This comes first: its removal may be what let the version rise, and no upgrade would help.
  if (roster.revision() >= identity_.since() &&
      catalog::FindMember(roster, context_.node.self) == nullptr) {
    return RemovedStatus();
  }
  if (roster.version() > options.supported_version) {
    return absl::FailedPreconditionError(
        catalog::TooOldText(roster.version(), options.supported_version));
  }
  if (options.address.empty() && roster.members_size() > 1) {
    return absl::FailedPreconditionError(
        "the data directory belongs to a cluster with other members: give --cluster-listen and "
        "--peers, or if they are lost for good, run `quorate recover`");
  }
  return absl::OkStatus();
}

}  // namespace quorate::cluster
