#include "broker/cluster/replication/replica.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "raft/wire.h"
#include "storage/group_log.h"

namespace quorate::cluster {
namespace {

// How much may be on its way to a follower. A leader keeps twice that in memory for a slower one.
// It shrinks with the checkpoints, on a node with little memory.
size_t WindowBytes(const LoopContext& context) {
  return std::max<size_t>(2 * context.node.options.checkpoint_bytes, 1 << 20);
}

// A replica that is answering is worth a longer log than an absent one: cutting it off would only
// start another snapshot.
constexpr uint64_t kActivePeerAllowance = 16;
// A short log only costs an absent replica a snapshot, and a purge frees nothing that is still in
// it.
uint64_t MostRetainedBytes(const LoopContext& context) {
  const bool has_alarm = context.standing.alarm.disk != DiskShortage::kNone;
  return context.node.options.retained_log_bytes / (has_alarm ? 64 : 1);
}

// Past this a leader takes no more entries, and the senders offer them again.
constexpr size_t kMostCachedBytes = size_t{128} << 20;
// A checkpoint deletes this many entries at most, beyond twice those that it covers. All of a log
// that was kept for an absent replica would hold up the loop and the disk.
constexpr uint64_t kTruncationStep = 8192;
constexpr uint64_t kLeastHeartbeatBytes = 64 << 10;

// Every node awaits the catalog. A large entry costs more than the message and the sync that it
// could share. And what is held must stay in the log, or the follower would need a snapshot.
size_t MostHeldBytes(const LoopContext& context, GroupId id) {
  if (id == kCatalogGroup) return 0;
  return std::min<uint64_t>(512 << 10, context.node.options.retained_log_bytes / 16);
}

// A commit loses this much when the follower that it counts on turns slow.
constexpr Duration kHoldTime{4};

}  // namespace

absl::StatusOr<std::unique_ptr<Replica>> Replica::Create(LoopContext& context, GroupId id,
                                                         StateMachine& machine,
                                                         StoredReplica loaded) {
  storage::LoadedGroup& stored = loaded.group;
  const storage::Checkpoint checkpoint{
      {stored.applied_term, stored.raft.applied}, stored.raft.configuration, stored.raft.base};
  const raft::Position vote_floor = stored.raft.vote_floor;
  absl::StatusOr<raft::Raft> raft =
      raft::Raft::Create({.self = context.node.self,
                          .seed = context.random(),
                          .window_bytes = WindowBytes(context),
                          .most_held_bytes = MostHeldBytes(context, id)},
                         std::move(stored.raft));
  if (!raft.ok()) return raft.status();

  std::unique_ptr<Replica> replica(new Replica(context, id, machine, *std::move(raft)));
  replica->clock_.Restore(loaded.clock, replica->MachineClocks());
  replica->vote_floor_ = vote_floor;
  replica->checkpoint_ = checkpoint;
  replica->configuration_ = checkpoint.configuration;
  replica->JumpTo(checkpoint.applied);
  stored.entry_sizes.resize(checkpoint.applied.index - checkpoint.log_base.index);
  for (const size_t size : stored.entry_sizes) {
    replica->retained_.push_back(replica->RetainedBytes() + size + kEntryOverhead);
  }
  return replica;
}

Replica::Replica(LoopContext& context, GroupId id, StateMachine& machine, raft::Raft raft)
    : Group(context, id, machine),
      raft_(std::move(raft)),
      flush_(context.loop, [this] { Flush(); }),
      stored_last_(raft_.last_index()),
      lag_(context, id, raft_),
      reconfigurer_(context, id, raft_),
      jury_(context, id),
      snapshot_sender_(context, id),
      snapshot_receiver_(context, id, machine, *this) {}

std::optional<Index> Replica::Append(SharedBytes data, WallTime stamp) {
  if (raft_.cached_bytes() > kMostCachedBytes) return std::nullopt;
  const absl::StatusOr<Index> index = raft_.Propose(std::move(data), stamp);
  if (!index.ok()) return std::nullopt;
  if (!timed_) {
    timed_ = *index;
    timed_since_ = context_.loop.Now();
  }
  flush_.Schedule();
  return *index;
}

// Followers can commit without their leader, whose own entries would then pile up in memory.
bool Replica::IsFarAheadOfItsDisk() const { return unwritten_bytes_ > WindowBytes(context_) / 2; }

void Replica::Handle(PeerMessage& message) {
  if (message.envelope.has_raft()) {
    absl::StatusOr<raft::Message> decoded =
        raft::DecodeMessage(message.envelope.raft(), message.payloads);
    if (!decoded.ok()) {
      LogWarning("ignoring a message from ", catalog::NameOf(context_.roster(), message.from()),
                 ": ", decoded.status().message());
      return;
    }
    Step(message.envelope, *std::move(decoded));
  } else if (message.envelope.has_state_hash()) {
    jury_.Handle(message);
  } else if (message.envelope.snapshot().has_pull() ||
             message.envelope.snapshot().has_keep_alive()) {
    snapshot_sender_.Handle(message);
  } else if (message.envelope.has_snapshot()) {
    snapshot_receiver_.Handle(message, raft_);
  } else if (message.envelope.has_report_request()) {
    if (!leading()) return;
    const proto::ReportRequest& asked = message.envelope.report_request();
    PeerMessage answer = PeerMessage::ForGroup(GroupId(asked.asking_group()));
    *answer.envelope.mutable_group_report() = Report();
    answer.envelope.mutable_group_report()->set_request(asked.request());
    context_.messenger.Send(message.from(), std::move(answer));
  } else if (message.envelope.has_shortfall()) {
    lag_.HandleShortfall(message.envelope.shortfall());
  } else {
    if (message.envelope.has_submit()) OnAwaitedAt(message.from());
    Group::Handle(message);
  }
}

void Replica::Step(const proto::Envelope& envelope, raft::Message message) {
  const MemberId from = message.from;
  const Term their_term = message.term;
  raft_.Step(std::move(message));
  if (envelope.has_clock() && their_term == term()) {
    const Instant now = context_.loop.Now();
    if (envelope.raft().has_vote_response()) {
      if (led_term_ != term()) clock_.OnVote(from, envelope.clock(), now);
    } else if (from == raft_.leader()) {
      clock_.Follow(term(), raft_.last().term, WallTime(Duration(envelope.clock().time())), now);
    }
  }
  NoticeLeadership();
  flush_.Schedule();
}

void Replica::Send(const raft::Message& outgoing) {
  PeerMessage message = PeerMessage::ForGroup(id());
  proto::RaftMessage& encoded = *message.envelope.mutable_raft();
  raft::EncodeMessage(outgoing, encoded, message.payloads);
  const bool leads = leading() && (encoded.has_append() || encoded.has_heartbeat());
  // This starts the clock, or brings it up to the state's time.
  if (leads) Now();
  if (clock_.is_started() && (leads || encoded.vote_response().granted())) {
    *message.envelope.mutable_clock() = clock_.Read(context_.loop.Now());
  }
  context_.messenger.Send(outgoing.to, std::move(message), raft::TrafficOf(outgoing));
}

void Replica::Tick() {
  const Instant now = context_.loop.Now();
  raft_.Tick(now);
  if (sampling_.Beats(now) || !is_current_) {
    is_current_ = is_current_ ? raft_.leader() && applied() >= sampled_commit_
                              : raft_.IsCaughtUp() && applied() >= raft_.commit();
    sampled_commit_ = raft_.leader_commit();
    has_been_current_ |= is_current_;
  }
  if (leading()) {
    reconfigurer_.Tick();
    if (announcing_.Beats(now)) context_.messenger.Broadcast(LeaderNotice());
  }
  jury_.Tick(machine_.LastHash(), raft_);
  snapshot_sender_.Tick(raft_);
  snapshot_receiver_.Tick(raft_);
  AdjustBrake();
  lag_.Tick(snapshot_receiver_.is_under_way());
  // A log that was kept for a replica goes once that has caught up, even if nothing is published.
  if (!retained_.empty() && (raft_.retain_from() > raft_.base().index + 1 ||
                             RetainedBytes() > MostRetainedBytes(context_))) {
    NoteUnsaved();
  }
  Flush();
  ReleaseEntries();
  Group::Tick();
}

void Replica::ConfirmLeadership(uint64_t token) {
  raft_.ReadIndex(token);
  flush_.Schedule();
}

void Replica::OnPeerLost(MemberId member) {
  raft_.OnPeerLost(member);
  flush_.Schedule();
}

void Replica::OnPeerBack(MemberId member) {
  raft_.OnPeerBack(member);
  if (leading()) context_.messenger.Send(member, LeaderNotice());
  flush_.Schedule();
}

void Replica::OnAwaitedAt(MemberId member) {
  raft_.OnAwaitedAt(member);
  if (raft_.HoldsBack() && member != context_.node.self) flush_.Schedule();
}

// A leader just stops sending to a replica that it drops, which would look current until its
// election timeout.
bool Replica::StaysCurrent() const {
  const proto::Placement* placement = catalog::FindPlacement(context_.roster(), id());
  return is_current_ && !jury_.differs_from_leader() && placement != nullptr &&
         catalog::Lists(placement->targets(), context_.node.self);
}

bool Replica::IsCaughtUp() const {
  const proto::Placement* placement = catalog::FindPlacement(context_.roster(), id());
  if (placement == nullptr || !lag_.keeps_up() || (raft_.leader() && !is_current_)) return false;
  if (!catalog::Lists(placement->targets(), context_.node.self)) return true;
  // While the voter that it replaces is still counted, the quorum is larger than it will be.
  const raft::Configuration& configuration = raft_.committed_configuration();
  return configuration.IsVoter(context_.node.self) &&
         std::cmp_less_equal(configuration.voters.size(), placement->targets_size());
}

bool Replica::HasFallenBehind() const {
  if (!lag_.has_fallen_behind()) return false;
  const proto::Placement* placement = catalog::FindPlacement(context_.roster(), id());
  return placement != nullptr && catalog::Lists(placement->targets(), context_.node.self);
}

// Of two voters, the other needs this one's vote, which no log behind the discarded one would get.
bool Replica::IsDispensable() const {
  if (std::min(raft_.configuration().voters.size(), raft_.committed_configuration().voters.size()) >
      2) {
    return true;
  }
  return raft_.leader() && !leading() && raft_.commit() == raft_.last_index();
}

bool Replica::HandOver() {
  if (!leading()) return false;
  flush_.Schedule();
  return reconfigurer_.HandOver();
}

void Replica::Describe(GroupView& view) const {
  view.has_leader = static_cast<bool>(raft_.leader());
  view.is_braking = static_cast<bool>(brake_.straggler());
  view.is_stalled = is_stalled();
  view.term = term();
  view.applied = applied();
  view.commit = raft_.leader_commit();
  view.last_written = stored_last_;
  view.truncated = raft_.base().index;
  view.counters = counters_;
}

proto::GroupReport Replica::Report() const {
  proto::GroupReport report;
  report.set_group(id().value());
  report.set_term(term().value());
  report.set_commit(raft_.commit().value());
  // Until then, any of its log may have been committed by an earlier leader.
  const Index needed = raft_.HasCommittedInTerm() ? raft_.commit() : raft_.last_index();
  const auto add = [&](MemberId member, Index match) {
    proto::GroupReport::Replica& entry = *report.add_replicas();
    entry.set_member(member.value());
    entry.set_voter(raft_.configuration().IsVoter(member));
    entry.set_lag(needed - std::min(match, needed));
  };
  add(context_.node.self, raft_.durable());
  for (const raft::PeerProgress& peer : raft_.Progress()) {
    if (peer.member != context_.node.self) add(peer.member, peer.match);
  }
  return report;
}

storage::DiskBatch Replica::Retire() {
  if (const raft::Ready ready = raft_.TakeReady(); ready.write) Persist(*ready.write);
  storage::DiskBatch batch;
  storage::PutVoteFloor(id(), std::max(vote_floor_, raft_.last()), batch);
  return batch;
}

void Replica::Flush() {
  ReportPersisted();
  // The news of a commit then travels with the next entries.
  if (HasAppliedOwnTerm()) AdmitWaiting();
  raft::Ready ready = raft_.TakeReady();
  if (ready.write) Persist(*ready.write);
  for (const raft::Message& outgoing : ready.messages) Send(outgoing);
  if (raft_.HoldsBack()) SendHeldBackSoon();
  for (const raft::LogRead& read : ready.log_reads) ReadLog(read);
  for (const raft::SnapshotNeeded& needed : ready.snapshots) {
    if (snapshot_sender_.OfferAgain(needed.peer, raft_.base().index)) continue;
    Checkpoint([this, peer = needed.peer] { snapshot_sender_.Offer(peer, checkpoint_); });
  }
  NoticeLeadership();
  if (timed_ && raft_.commit() >= timed_) {
    timed_ = Index();
    counters_.commit_time += context_.loop.Now() - timed_since_;
    ++counters_.timed_commits;
  }
  if (!ready.committed.empty()) {
    for (raft::Entry& entry : ready.committed) Commit(std::move(entry));
    ApplyCommitted();
    ReleaseEntries();
  }
  for (const raft::ConfirmedRead& read : ready.reads) machine_.OnReadConfirmed(read);
}

void Replica::SendHeldBackSoon() {
  if (std::exchange(will_send_held_back_, true)) return;
  context_.loop.PostAfter(kHoldTime, lifetime_.Guard([this] {
    will_send_held_back_ = false;
    raft_.SendHeldBack();
    Flush();
  }));
}

void Replica::Persist(const raft::LogWrite& write) {
  storage::DiskBatch batch;
  if (write.hard_state) storage::PutHardState(id(), *write.hard_state, batch);
  if (write.truncate_from) {
    CHECK(write.truncate_from > applied() && write.truncate_from <= stored_last_);
    storage::DeleteEntries(id(), write.truncate_from, stored_last_, batch);
    stored_last_ = write.truncate_from - 1;
  }
  CHECK(write.entries.empty() || write.entries.front().index == stored_last_ + 1);
  storage::PutEntries(id(), write.entries, batch);
  if (!write.entries.empty()) stored_last_ = write.entries.back().index;
  // Anything further on disk would come back as entries at a restart.
  CHECK(stored_last_ == raft_.last_index());
  SaveClock(batch);
  size_t bytes = 0;
  for (const raft::Entry& entry : write.entries) bytes += entry.data.size();
  unwritten_bytes_ += bytes;
  context_.WriteLog(std::move(batch), lifetime_, [this, bytes, sequence = write.sequence] {
    unwritten_bytes_ -= bytes;
    persisted_ = sequence;
    ReportPersisted();
    flush_.Schedule();
  });
}

// A follower may store entries faster than it applies them, and holds them in memory meanwhile.
// Its leader sends no more than a window beyond what it reports.
void Replica::ReportPersisted() {
  const bool is_following = raft_.leader() && !leading();
  if (!persisted_ || (is_following && unapplied_bytes() > WindowBytes(context_))) return;
  raft_.OnPersisted(*std::exchange(persisted_, std::nullopt));
  NoticeLeadership();
}

GroupClock::Machine Replica::MachineClocks() const {
  return {context_.node.options.boot_id, context_.loop.Now(), context_.loop.WallNow()};
}

// It goes with the entries, so that no log has stamps of a clock that its replica has forgotten.
void Replica::SaveClock(storage::DiskBatch& batch) {
  if (const auto changed = clock_.TakeChange(MachineClocks())) PutClock(id(), *changed, batch);
}

void Replica::ReadLog(const raft::LogRead& read) {
  context_.Read(
      lifetime_,
      [group = id(), read](const storage::DiskView& view) {
        return storage::ReadEntries(view, group, read.first, read.last, read.max_bytes);
      },
      [this, read](absl::StatusOr<std::vector<raft::Entry>> entries) {
        if (absl::IsNotFound(entries.status())) entries = std::vector<raft::Entry>();
        if (!entries.ok()) {
          context_.FailStorage(id(), entries.status());
          return;
        }
        raft_.OnLogRead(read.peer, *entries);
        flush_.Schedule();
      });
}

void Replica::NoticeLeadership() {
  const Term led_term = leading() ? term() : Term();
  if (std::exchange(led_term_, led_term) == led_term) return;
  timed_ = Index();
  if (leading()) {
    // The last entry is the new term's no-op.
    CHECK(raft_.TermAt(raft_.last_index() - 1) < term());
    clock_.TakeOver(term(), raft_.TermAt(raft_.last_index() - 1).value_or(Term()),
                    raft_.configuration().voters.size(), context_.loop.Now());
    ++counters_.elections_won;
    LogInfo("leading ", catalog::NameOf(id()), " in term ", term());
    context_.messenger.Broadcast(LeaderNotice());
  }
  OnLeadershipChanged();
}

PeerMessage Replica::LeaderNotice() const {
  PeerMessage message = PeerMessage::ForEveryLoop();
  message.envelope.mutable_leader_notice()->set_group(id().value());
  message.envelope.mutable_leader_notice()->set_term(term().value());
  return message;
}

void Replica::ReleaseEntries() {
  const bool keeps_for_peers = leading() && raft_.cached_bytes() < 2 * WindowBytes(context_);
  raft_.ReleaseEntries(keeps_for_peers ? std::min(applied(), NeededByActivePeers() - 1)
                                       : applied());
}

Index Replica::NeededByActivePeers() const {
  Index needed = snapshot_sender_.LowestOffer().value_or(applied()) + 1;
  for (const raft::PeerProgress& peer : raft_.Progress()) {
    if (peer.recently_active && !peer.needs_snapshot) needed = std::min(needed, peer.match + 1);
  }
  return needed;
}

uint64_t Replica::BytesThrough(Index index) const {
  if (index <= raft_.base().index || retained_.empty()) return truncated_bytes_;
  return retained_[std::min<size_t>(index - raft_.base().index, retained_.size()) - 1];
}

// Leases and joins go through the catalog, so it is never slowed.
void Replica::AdjustBrake() {
  if (id() == kCatalogGroup) return;
  std::vector<FollowerProgress> followers;
  for (const raft::PeerProgress& peer : raft_.Progress()) {
    if (!peer.recently_active || peer.member == context_.node.self) continue;
    const SnapshotSender::Progress copying = snapshot_sender_.ProgressOf(peer.member);
    const uint64_t has = BytesThrough(std::max(peer.match, copying.index));
    followers.push_back({.member = peer.member,
                         .needs_snapshot = peer.needs_snapshot,
                         .lacking = BytesThrough(applied()) - has,
                         .log_bytes = peer.match >= raft_.base().index ? has : 0,
                         .snapshot_bytes = copying.bytes_sent});
  }
  const MemberId before = brake_.straggler();
  brake_.Tick(context_.loop.Now(), followers);
  if (brake_.straggler() && !before) {
    LogWarning("slowing the publishers of ", catalog::NameOf(id()), " until ",
               catalog::NameOf(context_.roster(), brake_.straggler()), " has caught up");
  }
}

void Replica::OnEntryApplied(const raft::Entry& entry) {
  CHECK(entry.index <= raft_.commit());
  const uint64_t cost = entry.data.size() + kEntryOverhead;
  retained_.push_back(truncated_bytes_ + RetainedBytes() + cost);
  CHECK(retained_.size() == entry.index - raft_.base().index);
  lag_.OnApplied(entry.index, cost);
  if (persisted_) flush_.Schedule();
  // Heartbeats tell followers how far they may truncate. Under load the periodic ones are too far
  // apart, and what is not truncated by the next flush is written twice.
  const uint64_t step = std::max(context_.node.options.checkpoint_bytes / 4, kLeastHeartbeatBytes);
  if (leading() && RetainedBytes() % step < cost) ConfirmLeadership(/*token=*/0);
  if (entry.kind == raft::EntryKind::kConfiguration) {
    configuration_ = *raft::DecodeConfiguration(entry.data.view());
  }
}

void Replica::AddToCheckpoint(raft::Position applied, storage::DiskBatch& batch) {
  CHECK(applied.index >= checkpoint_.applied.index);
  // A restart refuses a log that ends before its checkpoint.
  CHECK(applied.index <= stored_last_);
  CHECK(raft_.base() == checkpoint_.log_base);
  const uint64_t cap = MostRetainedBytes(context_);
  if (RetainedBytes() <= cap &&
      std::ranges::none_of(raft_.Progress(), &raft::PeerProgress::needs_snapshot)) {
    snapshot_sender_.ForgetSizes();
  }
  // A log no larger than the snapshot is the cheaper to send. So a replica whose link outruns the
  // log catches up after one snapshot, however long that takes.
  const uint64_t active_cap = (cap * kActivePeerAllowance) + snapshot_sender_.largest_transfer();
  const Index needed_now = NeededByActivePeers();
  const Index old_base = raft_.base().index;
  const Index limit =
      old_base + kTruncationStep + (2 * (applied.index - checkpoint_.applied.index));
  Index base = old_base;
  while (!retained_.empty() && base < limit &&
         (base + 1 < raft_.retain_from() || RetainedBytes() > cap) &&
         (base + 1 < needed_now || RetainedBytes() > active_cap)) {
    ++base;
    truncated_bytes_ = retained_.front();
    retained_.pop_front();
  }
  raft_.Compact(base);
  CHECK(retained_.size() == applied.index - raft_.base().index);
  checkpoint_ = {applied, configuration_, raft_.base()};
  storage::PutCheckpoint(id(), checkpoint_, batch);
  storage::DeleteEntries(id(), old_base + 1, base, batch);
}

void Replica::PrepareForSnapshot(Task ready) {
  Checkpoint([this, then = std::move(ready)]() mutable {
    HoldCheckpoints();
    then();
  });
}

void Replica::AbandonSnapshot() { ReleaseCheckpoints(); }

void Replica::InstallSnapshot(const storage::Checkpoint& checkpoint,
                              std::vector<StateRecord> records, storage::DiskBatch batch) {
  Flush();
  const Index old_base = raft_.base().index;
  const Index index = checkpoint.applied.index;
  const raft::SnapshotOutcome outcome =
      raft_.RestoreSnapshot(checkpoint.applied, checkpoint.configuration);
  if (outcome == raft::SnapshotOutcome::kRejected) {
    AbandonSnapshot();
    return;
  }
  const bool keeps_log = outcome == raft::SnapshotOutcome::kLogKept;
  storage::DeleteEntries(id(), old_base + 1, keeps_log ? index : stored_last_, batch);
  if (!keeps_log) stored_last_ = index;
  CHECK(stored_last_ == raft_.last_index());
  CHECK(raft_.base() == checkpoint.log_base);
  storage::PutCheckpoint(id(), checkpoint, batch);
  SaveClock(batch);
  context_.Write(std::move(batch), storage::Disk::Sync::kYes, lifetime_,
                 [this] { ReleaseCheckpoints(); });

  checkpoint_ = checkpoint;
  configuration_ = checkpoint.configuration;
  retained_.clear();
  JumpTo(checkpoint.applied);
  machine_.Install(std::move(records));
  LogInfo("installed a snapshot of ", catalog::NameOf(id()), " at index ", index);
  flush_.Schedule();
}

}  // namespace quorate::cluster
