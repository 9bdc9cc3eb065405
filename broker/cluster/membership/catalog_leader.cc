#include "broker/cluster/membership/catalog_leader.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/membership.h"
#include "broker/catalog/roster/placement.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/options.h"

namespace quorate::cluster {

LeaseTable::LeaseTable(const proto::Roster& roster, Instant now) {
  for (const proto::Member& member : roster.members()) {
    holders_[catalog::IdOf(member)] = {.registration = member.registration(), .heard_at = now};
    if (!member.resigned()) Grant(catalog::IdOf(member), Index(), now);
  }
}

void LeaseTable::OnRenewal(MemberId member, const proto::Renewal& renewal, Instant now) {
  Holder& holder = holders_[member];
  if (renewal.registration() < holder.registration) return;
  if (renewal.registration() > holder.registration || renewal.resign()) holder.leases.clear();
  holder.registration = renewal.registration();
  holder.applied = std::max(holder.applied, Index(renewal.applied()));
  holder.heard_at = now;
}

void LeaseTable::Grant(MemberId member, Index commit, Instant now) {
  holders_[member].leases.push_back({now + kLease + kLeaseMargin, commit});
}

void LeaseTable::Expire(const proto::Roster& roster, Instant now) {
  absl::erase_if(holders_, [&](const auto& entry) {
    return catalog::FindMember(roster, entry.first) == nullptr;
  });
  for (auto& [member, holder] : holders_) {
    while (!holder.leases.empty() && holder.leases.front().expiry <= now) holder.leases.pop_front();
  }
}

void LeaseTable::ExcuseSilence(Instant now) {
  for (auto& [member, holder] : holders_) holder.heard_at = now;
}

bool LeaseTable::MayHoldLease(MemberId member) const {
  const auto found = holders_.find(member);
  return found != holders_.end() && !found->second.leases.empty();
}

bool LeaseTable::IsAbsent(MemberId member, Instant now) const {
  const auto found = holders_.find(member);
  return found != holders_.end() && now - found->second.heard_at > kAbsenceLimit;
}

Index LeaseTable::Settled(Index commit) const {
  for (const auto& [member, holder] : holders_) {
    if (holder.leases.empty()) continue;
    commit = std::min(commit, std::max(holder.applied, holder.leases.front().commit));
  }
  return commit;
}

CatalogLeader::CatalogLeader(LoopContext& context, Replica& replica, const Mesh& mesh,
                             LoopGateway& gateway)
    : context_(context),
      replica_(replica),
      mesh_(mesh),
      leases_(context.roster(), context.loop.Now()),
      last_tick_(context.loop.Now()),
      edit_(context.loop, [this] { EditRoster(); }),
      balancer_(context, gateway) {}

void CatalogLeader::Handle(const PeerMessage& message) {
  const proto::Envelope& envelope = message.envelope;
  if (envelope.has_renewal()) {
    HandleRenewal(message.from(), envelope.renewal());
    return;
  }
  if (envelope.has_shard_load()) return balancer_.HandleLoad(envelope.shard_load());
  if (envelope.has_shards_wanted())
    wanted_sizes_.insert(catalog::RoundReplicas(envelope.shards_wanted()));
  if (envelope.has_rebuild_request() && !rebuild_) rebuild_ = message;
  if (envelope.has_join()) join_ = envelope.join();
  if (envelope.has_remove_request() && !removal_) removal_ = message;
  if (envelope.has_placed()) {
    placed_versions_[GroupId(envelope.placed().group())] = envelope.placed().version();
  }
  Review();
}

void CatalogLeader::Tick() {
  const Instant now = context_.loop.Now();
  if (now - std::exchange(last_tick_, now) > kSilence) leases_.ExcuseSilence(now);
  leases_.Expire(context_.roster(), now);
  AnnounceSettled();
  balancer_.Tick();
  wanted_sizes_.merge(balancer_.TakeWantedSizes());
  Review();
  policies_.Review();
}

void CatalogLeader::OnCatalogProgress() {
  AnnounceSettled();
  policies_.Review();
  if (removal_ || !registrations_.empty()) Review();
}

void CatalogLeader::HandleRenewal(MemberId from, const proto::Renewal& renewal) {
  const proto::Member* member = catalog::FindMember(context_.roster(), from);
  if (member == nullptr || MemberId(renewal.profile().id()) != from) return;
  leases_.OnRenewal(from, renewal, context_.loop.Now());
  AnnounceSettled();
  if (renewal.resign() || renewal.registration() > member->registration()) {
    registrations_[from] = renewal;
    Review();
  } else if (renewal.has_asked_at_ms() && IsRegistered(from, renewal.registration())) {
    requests_.push_back({++last_token_, from, renewal.registration(), renewal.asked_at_ms()});
    replica_.ConfirmLeadership(last_token_);
  }
}

// The commit index is the newest, since more may have been declared settled while this waited.
void CatalogLeader::OnLeadershipConfirmed(uint64_t token) {
  for (; !requests_.empty() && requests_.front().token <= token; requests_.pop_front()) {
    const Request& request = requests_.front();
    if (!IsRegistered(request.member, request.registration)) continue;
    const Index commit = replica_.raft().commit();
    leases_.Grant(request.member, commit, context_.loop.Now());
    PeerMessage message;
    proto::Grant& grant = *message.envelope.mutable_grant();
    grant.set_registration(request.registration);
    grant.set_asked_at_ms(request.asked_at_ms);
    grant.set_commit(commit.value());
    grant.set_settled(settled_.value());
    context_.messenger.Send(request.member, std::move(message));
  }
}

bool CatalogLeader::IsRegistered(MemberId member, uint64_t registration) const {
  const proto::Member* listed = catalog::FindMember(context_.roster(), member);
  return listed != nullptr && listed->registration() == registration && listed->incarnation() != 0;
}

void CatalogLeader::AnnounceSettled() {
  const Index settled = leases_.Settled(replica_.applied());
  if (settled <= settled_) return;
  const bool is_awaited = std::exchange(settled_, settled) < context_.catalog.last_change();
  if (!is_awaited) return;
  PeerMessage message;
  message.envelope.mutable_settled()->set_index(settled.value());
  context_.messenger.Broadcast(message);
}

void CatalogLeader::EditRoster() {
  if (replica_.is_fenced()) return;
  if (replica_.applied() < proposed_ || !replica_.raft().AcceptsProposals()) return;
  const proto::Roster& current = context_.roster();
  proto::CatalogEntry entry;
  proto::Roster& next = *entry.mutable_roster() = current;
  next.set_revision(current.revision() + 1);
  const std::string unchanged = next.SerializeAsString();
  TakeRebuild(next);
  TakeRemoval(next);
  EndIncarnations(next);
  TakeRegistrations(next);
  TakePlacements(next);
  TakeJoin(next);
  for (const uint32_t replicas : std::exchange(wanted_sizes_, {})) {
    if (next.version() >= catalog::kMovesVersion)
      catalog::AddShards(next, replicas, context_.node.options.shards_per_member);
  }
  catalog::Tidy(next);
  if (next.SerializeAsString() == unchanged) return;
  proposed_ = replica_.Propose(SharedBytes(entry.SerializeAsString())).value_or(Index());
}

void CatalogLeader::TakeRegistrations(proto::Roster& roster) {
  for (const auto& [id, renewal] : std::exchange(registrations_, {})) {
    proto::Member* member = catalog::FindMember(roster, id);
    if (member == nullptr || renewal.registration() < member->registration()) continue;
    if (renewal.resign()) {
      member->set_registration(renewal.registration());
      member->set_incarnation(0);
      member->set_resigned(true);
    } else if (renewal.registration() > member->registration() &&
               renewal.profile().supported_version() >= roster.version()) {
      catalog::Register(roster, renewal.profile(), renewal.registration(),
                        context_.node.options.shards_per_member);
    }
  }
}

void CatalogLeader::EndIncarnations(proto::Roster& roster) const {
  for (proto::Member& member : *roster.mutable_members()) {
    const MemberId id = catalog::IdOf(member);
    const Incarnation incarnation(member.incarnation());
    if (!incarnation) {
      // This spares later leaders from assuming that it has a lease.
      if (!leases_.MayHoldLease(id)) member.set_resigned(true);
    } else if (const bool is_dead = mesh_.IsKnownDead(incarnation);
               is_dead || leases_.IsAbsent(id, last_tick_)) {
      LogWarning("taking ", member.profile().name(), " for dead, because ",
                 is_dead ? "its port is closed" : "it has stopped renewing its lease");
      member.set_incarnation(0);
    }
  }
}

void CatalogLeader::TakePlacements(proto::Roster& roster) {
  for (proto::Placement& placement : *roster.mutable_placements()) {
    const auto placed = placed_versions_.find(GroupId(placement.group()));
    if (placed != placed_versions_.end() && placed->second == placement.version()) {
      *placement.mutable_holders() = placement.targets();
    }
  }
  placed_versions_.clear();
}

void CatalogLeader::TakeJoin(proto::Roster& roster) {
  const std::optional<proto::Hello> hello = std::exchange(join_, std::nullopt);
  if (!hello || catalog::FindMember(roster, MemberId(hello->profile().id())) != nullptr) return;
  // A request from a node's earlier disk, if it came late, would otherwise replace its later one.
  const proto::Member* holder = catalog::FindMember(roster, hello->profile().name());
  if (holder != nullptr && catalog::IdOf(*holder) != MemberId(hello->replaces())) return;
  const auto is_live = [&](MemberId member) { return mesh_.IsReachable(member); };
  if (!catalog::CheckJoin(roster, hello->profile(), is_live).ok()) return;
  catalog::Join(roster, hello->profile(), context_.node.options.shards_per_member);
}

// It is answered once the roster that has been applied needs no change for it.
void CatalogLeader::TakeRemoval(proto::Roster& roster) {
  if (!removal_) return;
  const proto::RemoveRequest& request = removal_->envelope.remove_request();
  const proto::Member* member = catalog::FindMember(roster, request.name());
  const bool was_leaving = member != nullptr && member->leaving();
  const absl::Status status = catalog::Remove(
      roster, request.name(), [&](MemberId id) { return mesh_.IsReachable(id); },
      context_.node.options.shards_per_member);
  if (status.ok() && !was_leaving) return;
  Answer(*removal_, request.request(), status);
  removal_.reset();
}

// So is this.
void CatalogLeader::TakeRebuild(proto::Roster& roster) {
  if (!rebuild_) return;
  const proto::RebuildRequest& request = rebuild_->envelope.rebuild_request();
  proto::Roster next = roster;
  absl::Status status;
  for (const proto::RebuildRequest::Shard& shard : request.shards())
    status.Update(Rebuild(next, shard));
  if (status.ok() && next.SerializeAsString() != roster.SerializeAsString()) {
    roster = std::move(next);
    return;
  }
  Answer(*rebuild_, request.request(), status);
  rebuild_.reset();
}

absl::Status CatalogLeader::Rebuild(proto::Roster& roster,
                                    const proto::RebuildRequest::Shard& shard) const {
  const GroupId id(shard.group());
  if (id == kCatalogGroup || catalog::FindPlacement(roster, id) == nullptr) return absl::OkStatus();
  if (roster.version() < catalog::kMovesVersion) {
    return absl::FailedPreconditionError(
        "rebuilding a shard needs every member to have run this release; use `quorate recover`");
  }
  const auto is_live = [&](MemberId member) {
    return catalog::FindMember(roster, member) != nullptr && mesh_.IsReachable(member);
  };
  const auto live = std::ranges::count_if(shard.voters(),
                                          [&](uint64_t voter) { return is_live(MemberId(voter)); });
  const MemberId survivor(shard.survivor());
  if (2 * live > shard.voters_size() || (survivor && !is_live(survivor))) {
    return absl::FailedPreconditionError(
        Text("the replicas of ", catalog::NameOf(id), " have changed meanwhile; look again"));
  }
  LogWarning("rebuilding ", catalog::NameOf(id),
             survivor ? Text(" from its replica on ", catalog::NameOf(roster, survivor))
                      : " without its messages");
  catalog::RebuildShard(roster, id, survivor, is_live);
  // Senders could not tell at which end of such a move their consumers are, so all start anew.
  const catalog::Topology& topology = context_.catalog.topology();
  if (std::ranges::any_of(topology.FrozenQueues(), [&](QueueRef queue) {
        return queue.shard == id ||
               topology.FindQueue(queue)->move().value_or(catalog::Move()).to.shard == id;
      })) {
    for (proto::Member& member : *roster.mutable_members()) member.set_incarnation(0);
  }
  return absl::OkStatus();
}

void CatalogLeader::Answer(const PeerMessage& asker, uint64_t request, const absl::Status& status) {
  PeerMessage message;
  proto::RemoveReply& reply = *message.envelope.mutable_remove_reply();
  reply.set_request(request);
  reply.set_code(status.raw_code());
  reply.set_text(std::string(status.message()));
  context_.messenger.Send(asker.from(), std::move(message));
}

}  // namespace quorate::cluster
