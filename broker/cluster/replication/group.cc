#include "broker/cluster/replication/group.h"

#include <algorithm>
#include <utility>

#include "absl/container/btree_set.h"
#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/replication/state_machine.h"

namespace quorate::cluster {
namespace {

// Applying waits for the disk once this many checkpoints' worth is held only in memory.
constexpr uint64_t kMostUnsavedCheckpoints = 8;
constexpr uint64_t kReportsPerCheckpoint = 8;
// A lane costs a checkpoint about as much as this many bytes of log, however few its new messages.
// So a group that writes to many, as for 255 priorities in a wide fanout, lets more gather in each.
constexpr uint64_t kLaneBytes = 768;
constexpr Duration kLongestCheckpointDelay{20'000};
constexpr uint64_t kLanesPerCheckpointDelay = 1000;
constexpr uint32_t kOwnTimeVersion = 2;
constexpr size_t kMostGatheredBytes = 128 << 10;
constexpr Duration kLongestGathering{4};

size_t SizeOfBatch(const PeerMessage& submit) {
  return submit.payloads.empty() ? 0 : submit.payloads.front().size();
}

std::vector<LiveIds> EverythingBelow(std::vector<LiveIds> tails) {
  for (LiveIds& lane : tails) lane.ranges = {{0, lane.tail}};
  return tails;
}

}  // namespace

Group::Group(LoopContext& context, GroupId id, StateMachine& machine)
    : context_(context),
      machine_(machine),
      apply_(context.loop, [this] { ApplyCommitted(); }),
      brake_(context.node.options.retained_log_bytes),
      id_(id),
      may_have_strays_(!IsLocalShard(id)) {
  CHECK(context_.groups.emplace(id, this).second);
}

Group::~Group() { context_.groups.erase(id_); }

std::optional<Index> Group::Propose(SharedBytes data) {
  if (!leading() || is_fenced()) return std::nullopt;
  // In this order, a freeze in between cannot get into the stamp unnoticed.
  const WallTime stamp = Now();
  machine_.BeforeProposal();
  return Append(std::move(data), stamp);
}

void Group::LowerFence() {
  CHECK(is_fenced());
  --fences_;
  AdmitWaiting();
}

WallTime Group::Now() {
  const Instant now = context_.loop.Now();
  if (!clock_.is_started()) {
    const WallTime wall = context_.node.WallNow();
    if (!IsLocalShard(id_) && context_.roster().version() < kOwnTimeVersion) return wall;
    clock_.Set(term(), wall, now);
  }
  if (clock_.At(now) < machine_.Time()) clock_.Set(term(), machine_.Time(), now);
  return clock_.At(now);
}

void Group::Handle(PeerMessage& message) {
  if (!message.envelope.has_submit()) {
    machine_.Handle(message);
  } else if (leading()) {
    waiting_bytes_ += SizeOfBatch(message);
    waiting_submits_.push_back(std::move(message));
    AdmitWaiting();
  }
}

// Senders that a quicker replica answers would otherwise leave the leader ever further behind, and
// with it the senders that it answers itself.
bool Group::IsTooFarBehindToAdmit() const {
  return unapplied_bytes_ > context_.node.options.checkpoint_bytes || IsFarAheadOfItsDisk();
}

// Small batches that arrive during a commit share the next one's messages and syncs. Where commits
// are slow, they wait only briefly.
bool Group::GathersMore() {
  if (std::exchange(has_gathered_enough_, false) || waiting_submits_.empty() ||
      waiting_bytes_ >= kMostGatheredBytes || !HasUncommitted()) {
    return false;
  }
  if (std::exchange(is_gathering_timed_, true)) return true;
  context_.loop.PostAfter(kLongestGathering, lifetime_.Guard([this] {
    is_gathering_timed_ = false;
    has_gathered_enough_ = true;
    AdmitWaiting();
  }));
  return true;
}

// The first that the brake allows, and that overtakes nothing of its own sender.
std::deque<PeerMessage>::iterator Group::NextToAdmit() {
  absl::btree_set<SenderId> held;
  return std::ranges::find_if(waiting_submits_, [&](const PeerMessage& message) {
    const SenderId sender = SenderOf(message.envelope.submit());
    if (!held.contains(sender) && brake_.Allows(SizeOfBatch(message))) return true;
    held.insert(sender);
    return false;
  });
}

void Group::AdmitWaiting() {
  if (is_fenced() || GathersMore()) return;
  while (!IsTooFarBehindToAdmit() && brake_.Allows(0)) {
    const auto next = NextToAdmit();
    if (next == waiting_submits_.end()) break;
    const PeerMessage message = std::move(*next);
    waiting_submits_.erase(next);
    waiting_bytes_ -= SizeOfBatch(message);
    Admit(message);
  }
}

// The state machine alone decides which batches count. This only keeps repeats out of the log, and
// tells the sender of a gap, which would make all that follows useless.
void Group::Admit(const PeerMessage& message) {
  if (!leading()) return;
  // At version 1 the Timekeeper needs the whole state before an outage's first stamp.
  if (!has_been_current_ && !keeps_own_time() && !IsLocalShard(id_) && id_ != kCatalogGroup) return;
  machine_.BeforeAdmission();
  const proto::Submit& submit = message.envelope.submit();
  Intake& intake = intakes_[SenderOf(submit)];
  intake.next = std::max(intake.next, submit.first_unanswered());
  const bool is_question = message.payloads.empty();
  const bool has_gap = submit.sequence() > intake.next;
  if (is_question || (has_gap && !intake.asked_to_resend)) {
    PeerMessage answer = PeerMessage::ForLoop(submit.loop());
    proto::LeaderNotice& notice = *answer.envelope.mutable_leader_notice();
    notice.set_group(id_.value());
    notice.set_term(term().value());
    if (has_gap) notice.set_resend_from(intake.next);
    notice.set_attempt(submit.attempt());
    intake.asked_to_resend = has_gap;
    context_.messenger.Send(message.from(), std::move(answer));
  } else if (submit.sequence() == intake.next && Propose(message.payloads.front())) {
    intake = {intake.next + 1, false};
    brake_.Charge(SizeOfBatch(message) + kEntryOverhead);
  }
}

void Group::OnLeadershipChanged() {
  fences_ = 0;
  intakes_.clear();
  waiting_submits_.clear();
  waiting_bytes_ = 0;
  machine_.OnLeadershipChanged();
}

void Group::Tick() {
  // Only a checkpoint frees the disk.
  const bool is_urgent = context_.standing.alarm.disk != DiskShortage::kNone;
  const auto delays =
      static_cast<int64_t>(1 + (is_urgent ? 0 : last_lanes_ / kLanesPerCheckpointDelay));
  const Duration delay = std::min(kIdleCheckpointDelay * delays, kLongestCheckpointDelay);
  if (!unsaved_since_ || context_.loop.Now() - *unsaved_since_ < delay) return;
  absl::erase_if(intakes_, [&](const auto& intake) {
    return catalog::HasEnded(context_.roster(), intake.first.incarnation);
  });
  Checkpoint(nullptr);
}

void Group::ApplyCommitted() {
  const uint64_t most_unsaved = kMostUnsavedCheckpoints * context_.node.options.checkpoint_bytes;
  const Instant deadline = context_.loop.Now() + kSlice;
  while (!stalled_ && !committed_.empty() &&
         !(saving_ && unsaved_bytes_ + unsaved_copies_ > most_unsaved)) {
    const raft::Entry& entry = committed_.front();
    CHECK(entry.index == applied_.index + 1);
    stalled_ = entry.kind == raft::EntryKind::kCommand && !machine_.Apply(entry);
    if (!stalled_) FinishEntry();
    if (!committed_.empty() && context_.loop.Now() >= deadline) {
      apply_.Schedule();
      break;
    }
  }
  machine_.OnApplied();
  AdmitWaiting();
}

void Group::FinishStalledEntry() {
  CHECK(stalled_ && !committed_.empty());
  stalled_ = false;
  FinishEntry();
  ApplyCommitted();
}

void Group::NoteCopies(uint64_t bytes) {
  unsaved_copies_ += bytes;
  context_.unreported_bytes += bytes;
}

void Group::FinishEntry() {
  const raft::Entry& entry = committed_.front();
  applied_ = entry.position();
  has_been_current_ |= HasAppliedOwnTerm();
  unapplied_bytes_ -= entry.data.size() + kEntryOverhead;
  unsaved_bytes_ += entry.data.size() + kEntryOverhead;
  context_.unreported_bytes += entry.data.size() + kEntryOverhead;
  NoteUnsaved();
  OnEntryApplied(entry);
  committed_.pop_front();
  PaceCheckpoints();
  TryCheckpoint();
}

void Group::JumpTo(raft::Position position) {
  CHECK(position.index >= applied_.index);
  committed_.clear();
  unapplied_bytes_ = 0;
  stalled_ = false;
  applied_ = position;
}

void Group::NoteUnsaved() {
  if (!unsaved_since_) unsaved_since_ = context_.loop.Now();
}

void Group::PaceCheckpoints() {
  CheckpointPacer& pacer = context_.node.checkpoints;
  const uint64_t usual_bytes = context_.node.options.checkpoint_bytes;
  if (context_.unreported_bytes >= usual_bytes / kReportsPerCheckpoint &&
      context_.checkpoint_round == pacer.round()) {
    context_.unreported_bytes = 0;
    Unsaved unsaved;
    for (const auto& [id, group] : context_.groups) {
      if (group->IsWorthSaving()) unsaved += {group->unsaved_bytes_, group->machine_.Unstored()};
    }
    pacer.Report(context_.loop_index, unsaved, usual_bytes);
  }
  const uint64_t round = pacer.round();
  if (std::exchange(context_.checkpoint_round, round) == round) return;
  for (const auto& [id, group] : context_.groups) {
    if (group->IsWorthSaving()) group->Checkpoint(nullptr);
  }
}

// A group with a large state waits until saving it is worth the cost.
bool Group::IsWorthSaving() const {
  const uint64_t lane_bytes =
      std::min(last_lanes_ * kLaneBytes, context_.node.options.checkpoint_bytes);
  return !checkpoint_wanted_ && unsaved_bytes_ + unsaved_copies_ > last_record_bytes_ + lane_bytes;
}

void Group::Checkpoint(Task done) {
  checkpoint_wanted_ = true;
  if (done) checkpoint_waiters_.push_back(std::move(done));
  TryCheckpoint();
}

void Group::HoldCheckpoints() {
  CHECK(!saving_);
  saving_ = true;
}

void Group::ReleaseCheckpoints() {
  CHECK(saving_);
  saving_ = false;
  may_have_strays_ = true;
  TryCheckpoint();
  ApplyCommitted();
}

void Group::TryCheckpoint() {
  if (!checkpoint_wanted_ || saving_ || stalled_) return;
  if (machine_.PrepareChanges()) return retry_checkpoint_.Schedule();
  checkpoint_wanted_ = false;
  saving_ = true;
  unsaved_bytes_ = 0;
  unsaved_copies_ = 0;
  unsaved_since_.reset();

  std::optional<std::vector<LiveIds>> kept;
  if (std::exchange(may_have_strays_, false)) kept = EverythingBelow(machine_.StoredTails());
  storage::DiskBatch batch;
  AddToCheckpoint(applied_, batch);
  StateMachine::Changes changes = machine_.TakeChanges();
  last_lanes_ = changes.segments.added.size();
  last_record_bytes_ = 0;
  for (const StateRecord& record : changes.records) {
    if (record.value) last_record_bytes_ += record.value->size();
  }

  WriteCheckpoint(context_, lifetime_,
                  {id_, std::move(kept), std::move(changes), std::move(batch),
                   [this, waiters = std::exchange(checkpoint_waiters_, {})]() mutable {
                     OnCheckpointWritten(std::move(waiters));
                   }});
}

void Group::OnCheckpointWritten(std::vector<Task> waiters) {
  CHECK(saving_);
  saving_ = false;
  machine_.OnCheckpointWritten();
  for (Task& waiter : waiters) waiter();
  TryCheckpoint();
  if (!committed_.empty()) ApplyCommitted();
}

LocalGroup::LocalGroup(LoopContext& context, GroupId id, StateMachine& machine)
    : Group(context, id, machine) {}

std::optional<Index> LocalGroup::Append(SharedBytes data, WallTime stamp) {
  Commit({term(), ++last_, raft::EntryKind::kCommand, stamp, std::move(data)});
  apply_.Schedule();
  return last_;
}

}  // namespace quorate::cluster
