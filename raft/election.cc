#include <algorithm>
#include <utility>

#include "base/log.h"
#include "raft/raft.h"

namespace quorate::raft {

bool Raft::MayCampaign() const {
  if (log_.last() < vote_floor_) return false;
  // A replica whose removal is not yet committed may hold the only log that can win.
  return configuration().IsVoter(self()) ||
         (!IsConfigurationCommitted() && log_.previous_configuration().IsVoter(self()));
}

bool Raft::HearsLeader() const {
  if (IsLeader()) return true;
  const auto* follower = std::get_if<Follower>(&role_);
  // A little short of the timeout, since the first to time out may have missed the last heartbeat.
  return follower != nullptr && follower->leader &&
         clock_ - follower->heard_at < options_.election_timeout - options_.heartbeat_period;
}

bool Raft::AwaitsVotes() const {
  const auto* candidate = std::get_if<Candidate>(&role_);
  return candidate != nullptr && candidate->request.ballot != Ballot::kPreVote;
}

size_t Raft::RankOf(MemberId member) const {
  size_t rank = 0;
  for (const MemberId voter : configuration().voters) {
    if (voter == member) break;
    if (voter != lost_leader_) ++rank;
  }
  return rank;
}

void Raft::ResetElectionTimer() {
  const Duration stagger = options_.campaign_stagger;
  if (IsHurrying()) {
    // Pre-votes cost nothing to repeat, but votes wait for the disk.
    const Duration patience = AwaitsVotes() ? 3 * stagger : stagger / 2;
    campaign_at_ = clock_ + patience + (stagger * static_cast<int>(RankOf(self())));
  } else {
    campaign_at_ = clock_ + options_.election_timeout +
                   Duration(random_() % (options_.election_jitter.count() + 1));
  }
}

void Raft::Hurry() {
  hurry_until_ = clock_ + options_.election_timeout;
  campaign_at_ = clock_ + (options_.campaign_stagger * static_cast<int>(RankOf(self())));
  if (campaign_at_ == clock_) Campaign(Ballot::kPreVote);
}

void Raft::OnElectionTimeout() {
  // A slow disk would make the next election no faster than this one.
  if (!held_votes_.empty()) return;
  if (auto* follower = std::get_if<Follower>(&role_); follower != nullptr && follower->leader) {
    lost_leader_ = std::exchange(follower->leader, MemberId());
    hurry_until_ = clock_ + options_.election_timeout;
  }
  Campaign(Ballot::kPreVote);
}

void Raft::Campaign(Ballot ballot) {
  CHECK(!IsLeader());
  if (!MayCampaign()) return;
  const VoteRequest request{ballot, log_.last()};
  const Term next_term = term() + 1;
  role_ = Candidate{.request = request};
  ResetElectionTimer();
  for (const MemberId voter : configuration().voters) {
    if (voter != self()) Send(voter, next_term, request);
  }
  if (ballot == Ballot::kPreVote) {
    HandleVoteResponse(self(), next_term, {request, /*granted=*/true});
  } else {
    hard_state_.term = next_term;
    GrantVote(self(), request);
  }
}

void Raft::GrantVote(MemberId candidate, const VoteRequest& request) {
  CHECK(!IsLeader());
  // Also for its own vote: a log that is behind may lack committed entries.
  CHECK(IsUpToDate(request.last));
  hard_state_.vote = candidate;
  write_due_ = true;
  held_votes_.push_back(
      {last_sequence_ + 1, {self(), candidate, term(), VoteResponse{request, /*granted=*/true}}});
}

void Raft::HandlePreVoteRequest(MemberId from, Term term, const VoteRequest& request) {
  // A leader that asks for the next term has restarted or stepped down.
  if (term > this->term() && from == leader()) {
    lost_leader_ = std::exchange(std::get<Follower>(role_).leader, MemberId());
    hurry_until_ = clock_ + options_.election_timeout;
    ResetElectionTimer();
  }

  const bool granted = term > this->term() && !HearsLeader() && IsUpToDate(request.last);
  Send(from, granted ? term : this->term(), VoteResponse{request, granted});
  if (HearsLeader() || AwaitsVotes() || !held_votes_.empty()) return;

  if (request.last < log_.last()) {
    // The candidate cannot have this vote, and may need it. This replica can have the candidate's.
    Campaign(Ballot::kPreVote);
  } else if (granted && (request.last > log_.last() || RankOf(from) < RankOf(self()))) {
    // Stand back, or both would win their pre-votes and then split the vote.
    if (role() == Role::kCandidate) role_ = Follower{};
    campaign_at_ = std::max(campaign_at_, clock_ + options_.campaign_stagger);
  }
}

void Raft::HandleVoteRequest(MemberId from, Term term, const VoteRequest& request) {
  if (term > this->term()) {
    if (request.ballot != Ballot::kTransfer && HearsLeader()) return;
    BecomeFollower(term);
  }
  const bool free = hard_state_.vote ? hard_state_.vote == from : !leader();
  if (term < this->term() || !free || !IsUpToDate(request.last)) {
    Send(from, this->term(), VoteResponse{request, /*granted=*/false});
    return;
  }
  if (role() == Role::kCandidate) role_ = Follower{};
  hurry_until_ = {};
  ResetElectionTimer();
  GrantVote(from, request);
}

void Raft::HandleVoteResponse(MemberId from, Term term, const VoteResponse& response) {
  if (!response.granted) {
    if (term > this->term()) BecomeFollower(term);
    return;
  }
  auto* candidate = std::get_if<Candidate>(&role_);
  const bool pre_vote = response.request.ballot == Ballot::kPreVote;
  if (candidate == nullptr || candidate->request != response.request ||
      term != (pre_vote ? this->term() + 1 : this->term())) {
    return;
  }
  std::vector<MemberId>& votes = candidate->votes;
  if (std::ranges::count(votes, from) == 0) votes.push_back(from);

  // Without its own vote on disk, a leader that crashed could win the same term again.
  if (std::ranges::count(votes, self()) == 0) return;
  const size_t count =
      std::ranges::count_if(votes, [&](MemberId voter) { return configuration().IsVoter(voter); });
  if (count <= configuration().voters.size() / 2) return;

  if (pre_vote) {
    Campaign(Ballot::kVote);
  } else {
    hurry_until_ = {};
    lost_leader_ = MemberId();
    CHECK(hard_state_.vote == self() && written_hard_state_ == hard_state_);
    // The votes were given for this very log.
    CHECK(candidate->request.last == log_.last());
    role_.emplace<Leader>(context(), term);
  }
}

}  // namespace quorate::raft
