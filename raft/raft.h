#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/fifo.h"
#include "raft/host.h"
#include "raft/leader.h"
#include "raft/log.h"
#include "raft/types.h"

namespace quorate::raft {

// A replica that is only asking for pre-votes is a candidate too.
enum class Role : uint8_t { kFollower, kCandidate, kLeader };

enum class SnapshotOutcome : uint8_t {
  kRejected,    // the replica has committed that far, or leads; install nothing
  kLogKept,     // delete the stored entries up to the snapshot's index
  kLogDropped,  // delete every stored entry
};

// One replica of one Raft group. It does no I/O and reads no clock: the same calls give the same
// results. Not thread-safe.
//
// Inputs only change its state. After any number of them, call TakeReady() and do what it says;
// the fewer the calls, the more the appends, acknowledgements and commit notices coalesce.
class Raft {
 public:
  // Returns DataLoss if `stored` contradicts itself. A sole voter leads once its first write is
  // persisted.
  static absl::StatusOr<Raft> Create(const Options& options, StoredState stored);

  // Call it about every 25 ms. A long gap counts only as `longest_tick`, so that a host that was
  // frozen reads its messages before it suspects anyone.
  void Tick(Instant now);

  // Messages may be lost, repeated and reordered. Those for another member are ignored.
  void Step(Message message);

  // Returns the entry's index. It may still be lost with this replica's leadership. Returns
  // Unavailable, and appends nothing, unless AcceptsProposals().
  absl::StatusOr<Index> Propose(SharedBytes data, WallTime stamp);

  // The configuration takes effect as soon as it is appended. It may change any learners but only
  // one voter, or the result is InvalidArgument. Returns Unavailable unless AcceptsProposals(),
  // HasCommittedInTerm() and IsConfigurationCommitted(). A leader that is no longer a voter hands
  // over once the change commits.
  absl::StatusOr<Index> ProposeConfiguration(const Configuration& configuration, WallTime stamp);

  // Refuses proposals until `target` has taken over or the transfer times out. Returns Unavailable
  // on all but the leader, and InvalidArgument unless `target` is another voter.
  absl::Status TransferLeadership(MemberId target);

  // Asks a quorum whether this replica still leads; `token` returns in Ready::reads if so, and
  // never if it stops leading first. Returns false, doing nothing, on all but the leader.
  bool ReadIndex(uint64_t token);

  // The stream to `member` broke. Report every failed dial too: a message that was already on its
  // way can make a follower believe in a dead leader again.
  void OnPeerLost(MemberId member);
  void OnPeerBack(MemberId member);

  // A commit needs only two of three voters. So while it is small, a leader holds back what the
  // third would get, and tells a member of a commit only with its next entries, unless clients
  // await the group there. Such members then take several entries in one message and one sync.
  bool HoldsBack() const;
  // Call it a few milliseconds after HoldsBack() has become true. A tick does it too.
  void SendHeldBack();
  void OnAwaitedAt(MemberId member);

  [[nodiscard]] Ready TakeReady();

  // Every LogWrite up to `sequence` is on disk.
  void OnPersisted(uint64_t sequence);

  // Answers a LogRead, with no entries if they have been compacted since.
  void OnLogRead(MemberId peer, std::span<const Entry> entries);

  // Frees the data of applied entries up to `index`, each as soon as it is on disk.
  void ReleaseEntries(Index index) { log_.Release(index); }

  // The stored log now starts after `index`, which has been applied.
  void Compact(Index index) { log_.Compact(index); }

  // Offers a snapshot of committed state. Unless it is rejected, queue the write that installs it
  // before the next TakeReady(), whose LogWrite stands for both. Applying resumes after `position`.
  SnapshotOutcome RestoreSnapshot(Position position, Configuration configuration);

  MemberId self() const { return options_.self; }
  Role role() const;
  bool IsLeader() const { return std::holds_alternative<Leader>(role_); }
  Term term() const { return hard_state_.term; }
  const HardState& hard_state() const { return hard_state_; }
  // Zero if none is known.
  MemberId leader() const;

  Index commit() const { return log_.commit(); }
  Index durable() const { return log_.durable(); }
  Index last_index() const { return log_.last().index; }
  Position last() const { return log_.last(); }
  // The entry just before the first stored one.
  Position base() const { return log_.base(); }
  // Absent outside [base, last].
  std::optional<Term> TermAt(Index index) const { return log_.TermAt(index); }
  size_t cached_bytes() const { return log_.cached_bytes(); }

  // The highest commit index that this replica has heard of, which may be past its log.
  Index leader_commit() const { return std::max(leader_commit_, commit()); }
  // Whether it has a leader, and has committed an entry of that leader's and all it has heard of.
  bool IsCaughtUp() const;
  // The lowest index that some replica still needs, as the leader last said; zero before that.
  Index retain_from() const { return retain_from_; }

  const Configuration& configuration() const { return log_.configuration(); }
  const Configuration& committed_configuration() const { return log_.committed_configuration(); }
  bool IsConfigurationCommitted() const { return log_.IsConfigurationCommitted(); }

  // These are false, zero or empty on all but the leader.
  bool AcceptsProposals() const;
  bool HasCommittedInTerm() const;
  MemberId transfer_target() const;
  std::vector<PeerProgress> Progress() const;

 private:
  struct Follower {
    MemberId leader;
    Duration heard_at{};
    // The log equals the leader's up to here.
    Index received;
    Index acknowledged;
    bool answer_due = false;
  };
  struct Candidate {
    VoteRequest request;
    std::vector<MemberId> votes;
  };
  // A vote, for this replica or another, that counts only once a write is on disk.
  struct HeldVote {
    uint64_t sequence = 0;
    Message message;
  };

  Raft(const Options& options, HardState hard_state, Position vote_floor, EntryLog log);

  Leader::Context context() { return {options_, log_, ready_, clock_}; }
  void Send(MemberId to, Term term, Message::Body body);
  absl::StatusOr<Index> AppendEntry(EntryKind kind, SharedBytes data, WallTime stamp);
  void BecomeFollower(Term term);

  void FlushLeader(Leader& leading);
  void StepInTerm(MemberId from, Message::Body body);

  // Following.
  Follower& Follow(MemberId leader);
  void HandleAppend(MemberId from, Append append);
  void LearnCommit(const Follower& follower, Index commit);
  void Acknowledge(Follower& follower);

  // Elections, in election.cc.
  bool MayCampaign() const;
  bool HearsLeader() const;
  size_t RankOf(MemberId member) const;
  void ResetElectionTimer();
  void Hurry();
  void OnElectionTimeout();
  bool IsHurrying() const { return clock_ < hurry_until_; }
  bool AwaitsVotes() const;
  bool IsUpToDate(Position last) const { return last >= log_.last() && last >= vote_floor_; }
  void Campaign(Ballot ballot);
  void HandleVoteRequest(MemberId from, Term term, const VoteRequest& request);
  void HandlePreVoteRequest(MemberId from, Term term, const VoteRequest& request);
  void HandleVoteResponse(MemberId from, Term term, const VoteResponse& response);
  void GrantVote(MemberId candidate, const VoteRequest& request);

  Options options_;
  HardState hard_state_;
  Position vote_floor_;
  EntryLog log_;
  std::variant<Follower, Candidate, Leader> role_;
  Index leader_commit_;
  Index retain_from_;

  Ready ready_;
  HardState written_hard_state_;
  bool write_due_ = false;
  uint64_t last_sequence_ = 0;
  Fifo<HeldVote> held_votes_;

  // Time as the ticks have shown it, without the long gaps.
  Duration clock_{};
  std::optional<Instant> last_tick_;
  Duration campaign_at_{};
  // Until then the group is known to lack a leader, and campaigns are repeated quickly.
  Duration hurry_until_{};
  MemberId lost_leader_;
  std::minstd_rand random_;
};

}  // namespace quorate::raft
