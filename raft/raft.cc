#include "raft/raft.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace quorate::raft {
namespace {

size_t CountVotersMissingFrom(const Configuration& configuration, const Configuration& other) {
  return std::ranges::count_if(configuration.voters,
                               [&](MemberId voter) { return !other.IsVoter(voter); });
}

absl::Status NotAccepting() {
  return absl::UnavailableError("this replica does not lead, or is handing over");
}

}  // namespace

absl::StatusOr<Raft> Raft::Create(const Options& options, StoredState stored) {
  const HardState hard_state = stored.hard_state;
  const Position vote_floor = stored.vote_floor;
  absl::StatusOr<EntryLog> log = EntryLog::Restore(std::move(stored));
  if (!log.ok()) return log.status();
  return Raft(options, hard_state, vote_floor, *std::move(log));
}

Raft::Raft(const Options& options, HardState hard_state, Position vote_floor, EntryLog log)
    : options_(options),
      hard_state_(hard_state),
      vote_floor_(vote_floor),
      log_(std::move(log)),
      role_(Follower{}),
      written_hard_state_(hard_state),
      // The multiplier spreads small ids, whose first draws would otherwise be alike.
      random_((options.seed ^ options.self.value()) * 0x9e3779b97f4a7c15) {
  // A crash may have come between the installation of a snapshot and the write of its term.
  if (log_.last().term > term()) hard_state_ = {.term = log_.last().term};
  Hurry();
}

Role Raft::role() const {
  if (IsLeader()) return Role::kLeader;
  return std::holds_alternative<Candidate>(role_) ? Role::kCandidate : Role::kFollower;
}

MemberId Raft::leader() const {
  if (const auto* follower = std::get_if<Follower>(&role_)) return follower->leader;
  return IsLeader() ? self() : MemberId();
}

bool Raft::IsCaughtUp() const {
  return leader() && commit() >= leader_commit_ && TermAt(commit()) == term();
}

bool Raft::AcceptsProposals() const {
  return IsLeader() && !transfer_target() && configuration().IsVoter(self());
}

bool Raft::HasCommittedInTerm() const {
  const auto* leading = std::get_if<Leader>(&role_);
  return leading != nullptr && leading->HasCommittedInTerm(log_);
}

MemberId Raft::transfer_target() const {
  const auto* leading = std::get_if<Leader>(&role_);
  return leading != nullptr ? leading->transfer_target() : MemberId();
}

std::vector<PeerProgress> Raft::Progress() const {
  const auto* leading = std::get_if<Leader>(&role_);
  return leading != nullptr ? leading->Progress(options_, clock_) : std::vector<PeerProgress>();
}

void Raft::Tick(Instant now) {
  const Duration period = options_.heartbeat_period;
  const Instant previous = std::exchange(last_tick_, now).value_or(now);
  clock_ += std::clamp(now - previous, Duration::zero(), options_.longest_tick);

  SendHeldBack();
  auto* leading = std::get_if<Leader>(&role_);
  if (leading == nullptr) {
    if (clock_ >= campaign_at_) OnElectionTimeout();
  } else if (now.time_since_epoch() / period != previous.time_since_epoch() / period) {
    if (leading->HearsQuorum(context())) {
      leading->OnHeartbeatDue(context());
    } else {
      BecomeFollower(term());
      // Followers that can still hear it learn from this that they need not wait for a timeout.
      Campaign(Ballot::kPreVote);
    }
  }
}

void Raft::Step(Message message) {
  const MemberId from = message.from;
  if (message.to != self() || from == self()) return;
  if (const auto* request = std::get_if<VoteRequest>(&message.body)) {
    if (request->ballot == Ballot::kPreVote) {
      HandlePreVoteRequest(from, message.term, *request);
    } else {
      HandleVoteRequest(from, message.term, *request);
    }
  } else if (const auto* response = std::get_if<VoteResponse>(&message.body)) {
    HandleVoteResponse(from, message.term, *response);
  } else if (message.term >= term()) {
    if (message.term > term()) BecomeFollower(message.term);
    StepInTerm(from, std::move(message.body));
  } else if (std::holds_alternative<Heartbeat>(message.body)) {
    // Deposes the sender, whom this replica can never follow.
    Send(from, term(), HeartbeatResponse{});
  }
}

void Raft::StepInTerm(MemberId from, Message::Body body) {
  if (auto* leading = std::get_if<Leader>(&role_)) {
    if (const auto* accepted = std::get_if<AppendAccepted>(&body)) {
      leading->Handle(context(), from, *accepted);
    } else if (const auto* rejected = std::get_if<AppendRejected>(&body)) {
      leading->Handle(context(), from, *rejected);
    } else if (const auto* response = std::get_if<HeartbeatResponse>(&body)) {
      leading->Handle(context(), from, *response);
    }
  } else if (auto* append = std::get_if<Append>(&body)) {
    HandleAppend(from, std::move(*append));
  } else if (const auto* notice = std::get_if<CommitNotice>(&body)) {
    LearnCommit(Follow(from), notice->commit);
  } else if (const auto* heartbeat = std::get_if<Heartbeat>(&body)) {
    const Follower& follower = Follow(from);
    LearnCommit(follower, heartbeat->commit);
    retain_from_ = heartbeat->retain_from;
    Send(from, term(), HeartbeatResponse{heartbeat->round, follower.received});
  } else if (std::holds_alternative<TimeoutNow>(body)) {
    hurry_until_ = clock_ + options_.election_timeout;
    Campaign(Ballot::kTransfer);
  }
}

void Raft::BecomeFollower(Term term) {
  if (term > hard_state_.term) hard_state_ = {.term = term};
  const bool led = IsLeader();
  role_ = Follower{};
  if (led) ResetElectionTimer();
}

Raft::Follower& Raft::Follow(MemberId leader) {
  if (!std::holds_alternative<Follower>(role_)) role_ = Follower{};
  auto& follower = std::get<Follower>(role_);
  follower.leader = leader;
  follower.heard_at = clock_;
  hurry_until_ = {};
  lost_leader_ = MemberId();
  ResetElectionTimer();
  return follower;
}

void Raft::HandleAppend(MemberId from, Append append) {
  Follower& follower = Follow(from);
  // Committed entries match the leader's, including those that have been compacted here.
  if (append.previous.index > commit() && !log_.Contains(append.previous)) {
    Send(from, term(), AppendRejected{append.attempt, log_.LastPossibleMatch(append.previous)});
    return;
  }
  const Index last = append.previous.index + append.entries.size();
  if (append.entries.empty() || last <= follower.acknowledged) follower.answer_due = true;
  for (Entry& entry : append.entries) {
    if (entry.index > commit() && !log_.Contains(entry.position())) log_.Put(std::move(entry));
  }
  CHECK(last <= last_index());
  follower.received = std::min(std::max({follower.received, last, commit()}), last_index());
  LearnCommit(follower, append.commit);
}

void Raft::LearnCommit(const Follower& follower, Index commit) {
  // It is remembered, because a heartbeat may have overtaken the entries that it commits.
  leader_commit_ = std::max(leader_commit_, commit);
  log_.CommitTo(std::min(leader_commit_, follower.received));
}

void Raft::Acknowledge(Follower& follower) {
  CHECK(follower.received <= last_index());
  const Index durable = std::min(follower.received, log_.durable());
  if (!follower.leader || (!follower.answer_due && durable <= follower.acknowledged)) return;
  follower.answer_due = false;
  follower.acknowledged = durable;
  Send(follower.leader, term(), AppendAccepted{follower.received, durable});
}

absl::StatusOr<Index> Raft::AppendEntry(EntryKind kind, SharedBytes data, WallTime stamp) {
  if (!AcceptsProposals()) return NotAccepting();
  log_.Put({term(), last_index() + 1, kind, stamp, std::move(data)});
  return last_index();
}

absl::StatusOr<Index> Raft::Propose(SharedBytes data, WallTime stamp) {
  return AppendEntry(EntryKind::kCommand, std::move(data), stamp);
}

absl::StatusOr<Index> Raft::ProposeConfiguration(const Configuration& configuration,
                                                 WallTime stamp) {
  if (absl::Status status = ValidateConfiguration(configuration); !status.ok()) return status;
  if (!AcceptsProposals()) return NotAccepting();
  // Otherwise this change and an earlier leader's could each commit, with disjoint majorities.
  if (!HasCommittedInTerm()) {
    return absl::UnavailableError("the leader has not yet committed an entry of its term");
  }
  if (!IsConfigurationCommitted()) {
    return absl::UnavailableError("another change of configuration is in progress");
  }
  const Configuration& current = log_.configuration();
  if (CountVotersMissingFrom(current, configuration) +
          CountVotersMissingFrom(configuration, current) >
      1) {
    return absl::InvalidArgumentError("only one voter may be added or removed at a time");
  }
  absl::StatusOr<Index> index =
      AppendEntry(EntryKind::kConfiguration, EncodeConfiguration(configuration), stamp);
  std::get<Leader>(role_).OnConfigurationAppended(context());
  return index;
}

absl::Status Raft::TransferLeadership(MemberId target) {
  auto* leading = std::get_if<Leader>(&role_);
  if (leading == nullptr) return absl::UnavailableError("this replica does not lead");
  if (target == self() || !configuration().IsVoter(target)) {
    return absl::InvalidArgumentError(Text("member ", target, " is not another voter"));
  }
  leading->StartTransfer(context(), target);
  return absl::OkStatus();
}

bool Raft::ReadIndex(uint64_t token) {
  auto* leading = std::get_if<Leader>(&role_);
  if (leading != nullptr) leading->Read(token);
  return leading != nullptr;
}

void Raft::OnPeerLost(MemberId member) {
  if (auto* leading = std::get_if<Leader>(&role_)) {
    leading->OnPeerLost(member);
  } else if (member && member == leader()) {
    lost_leader_ = std::exchange(std::get<Follower>(role_).leader, MemberId());
    Hurry();
  }
}

void Raft::OnPeerBack(MemberId member) {
  if (auto* leading = std::get_if<Leader>(&role_)) {
    leading->OnPeerBack(member);
  } else if (!leader() && !AwaitsVotes() && configuration().IsVoter(member)) {
    if (lost_leader_ == member) lost_leader_ = MemberId();
    Hurry();
  }
}

bool Raft::HoldsBack() const {
  const auto* leading = std::get_if<Leader>(&role_);
  return leading != nullptr && leading->holds_back();
}

void Raft::SendHeldBack() {
  if (auto* leading = std::get_if<Leader>(&role_)) leading->SendHeldBack();
}

void Raft::OnAwaitedAt(MemberId member) {
  if (auto* leading = std::get_if<Leader>(&role_)) leading->OnAwaitedAt(context(), member);
}

Ready Raft::TakeReady() {
  if (auto* leading = std::get_if<Leader>(&role_)) {
    FlushLeader(*leading);
  } else if (auto* follower = std::get_if<Follower>(&role_)) {
    Acknowledge(*follower);
  }
  // Terms never fall, and a vote never changes within one.
  CHECK(term() >= written_hard_state_.term);
  CHECK(term() > written_hard_state_.term || !written_hard_state_.vote ||
        hard_state_.vote == written_hard_state_.vote);
  CHECK(log_.last().term <= term());
  if (std::exchange(write_due_, false) || hard_state_ != written_hard_state_ ||
      log_.HasUnwritten()) {
    LogWrite write = log_.TakeWrite(++last_sequence_);
    if (hard_state_ != written_hard_state_) write.hard_state = written_hard_state_ = hard_state_;
    ready_.write = std::move(write);
  }
  ready_.committed = log_.TakeCommitted();
  return std::exchange(ready_, {});
}

void Raft::FlushLeader(Leader& leading) {
  CHECK(hard_state_.vote == self());
  CHECK(log_.last().term == term());
  const bool removed = IsConfigurationCommitted() && !configuration().IsVoter(self());
  if (removed) leading.StartTransferToAnyone(context());
  retain_from_ = leading.RetainFrom(log_, retain_from_);
  leading.Flush(context(), retain_from_);
  if (removed) BecomeFollower(term());
}

void Raft::OnPersisted(uint64_t sequence) {
  CHECK(sequence <= last_sequence_);
  log_.OnPersisted(sequence);
  while (!held_votes_.empty() && held_votes_.front().sequence <= sequence) {
    Message vote = std::move(held_votes_.front().message);
    held_votes_.pop_front();
    // A vote counts only once it is on disk, or a later term is.
    CHECK(written_hard_state_.term > vote.term ||
          (written_hard_state_.term == vote.term && written_hard_state_.vote == vote.to));
    // The wait for the disk must not count against the election.
    if (!IsLeader()) ResetElectionTimer();
    if (vote.to == self()) {
      HandleVoteResponse(self(), vote.term, std::get<VoteResponse>(vote.body));
    } else {
      ready_.messages.push_back(std::move(vote));
    }
  }
  if (auto* leading = std::get_if<Leader>(&role_)) leading->AdvanceCommit(context());
}

void Raft::OnLogRead(MemberId peer, std::span<const Entry> entries) {
  if (auto* leading = std::get_if<Leader>(&role_)) leading->OnLogRead(context(), peer, entries);
}

SnapshotOutcome Raft::RestoreSnapshot(Position position, Configuration configuration) {
  if (IsLeader() || position.index <= commit()) return SnapshotOutcome::kRejected;
  if (position.term > term() || role() == Role::kCandidate) BecomeFollower(position.term);
  const bool kept = log_.RestoreSnapshot(position, std::move(configuration));
  auto& follower = std::get<Follower>(role_);
  follower.received = kept ? std::max(follower.received, position.index) : position.index;
  write_due_ = true;
  return kept ? SnapshotOutcome::kLogKept : SnapshotOutcome::kLogDropped;
}

void Raft::Send(MemberId to, Term term, Message::Body body) {
  ready_.messages.push_back({self(), to, term, std::move(body)});
}

}  // namespace quorate::raft
