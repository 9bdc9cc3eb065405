#include "raft/leader.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "base/log.h"

namespace quorate::raft {

Leader::Leader(const Context& context, Term term)
    : term_(term), first_index_(context.log.last().index + 1), heartbeat_due_(true) {
  CHECK(context.log.last().term < term);
  // Most followers have the same log as the one they elected, so the no-op goes out unprobed.
  AddPeers(context, context.log.configuration(), Flow::kStreaming);
  AddPeers(context, context.log.committed_configuration(), Flow::kStreaming);
  context.log.Put({.term = term, .index = first_index_, .kind = EntryKind::kNoOp});
}

void Leader::AddPeers(const Context& context, const Configuration& configuration, Flow flow) {
  for (const std::vector<MemberId>* members : {&configuration.voters, &configuration.learners}) {
    for (const MemberId member : *members) {
      if (member == context.options.self || Find(member) != nullptr) continue;
      peers_.push_back({.member = member,
                        .flow = flow,
                        .next = context.log.last().index + 1,
                        .attempt = ++attempts_,
                        .heard_at = context.clock,
                        .probe_due = flow == Flow::kProbing});
    }
  }
}

void Leader::OnConfigurationAppended(const Context& context) {
  AddPeers(context, context.log.configuration(), Flow::kProbing);
  AdvanceCommit(context);
}

Leader::Peer* Leader::Find(MemberId member) {
  const auto peer = std::ranges::find(peers_, member, &Peer::member);
  return peer == peers_.end() ? nullptr : &*peer;
}

Leader::Peer* Leader::Hear(const Context& context, MemberId member) {
  Peer* peer = Find(member);
  if (peer == nullptr) return nullptr;
  if (!peer->reachable && peer->flow != Flow::kStreaming) peer->probe_due = true;
  peer->reachable = true;
  peer->heard_at = context.clock;
  return peer;
}

void Leader::Handle(const Context& context, MemberId from, const AppendAccepted& accepted) {
  Peer* peer = Hear(context, from);
  if (peer == nullptr || accepted.received > context.log.last().index) return;
  peer->next = std::max(peer->next, accepted.received + 1);
  if (peer->next > context.log.base().index) peer->flow = Flow::kStreaming;

  const Index durable = std::min(accepted.durable, accepted.received);
  peer->match = std::max(peer->match, durable);
  while (!peer->in_flight.empty() && peer->in_flight.front().last <= durable) {
    CHECK(peer->in_flight_bytes >= peer->in_flight.front().bytes);
    peer->in_flight_bytes -= peer->in_flight.front().bytes;
    peer->in_flight.pop_front();
  }
  AdvanceCommit(context);
}

void Leader::Handle(const Context& context, MemberId from, const AppendRejected& rejected) {
  Peer* peer = Hear(context, from);
  if (peer == nullptr || rejected.attempt != peer->attempt) return;
  const Position shared = context.log.LastPossibleMatch(rejected.hint);
  if (shared.index < context.log.base().index) {
    peer->flow = Flow::kSnapshot;
  } else {
    peer->flow = shared == rejected.hint ? Flow::kStreaming : Flow::kProbing;
  }
  peer->probe_due = peer->flow == Flow::kProbing;
  // It goes down only for a member that discarded its log and was then added again.
  peer->match = std::min(peer->match, shared.index);
  peer->next = shared.index + 1;
  peer->attempt = ++attempts_;
  peer->in_flight.clear();
  peer->in_flight_bytes = 0;
}

void Leader::Handle(const Context& context, MemberId from, const HeartbeatResponse& response) {
  Peer* peer = Hear(context, from);
  if (peer == nullptr || response.round > round_) return;
  peer->round = std::max(peer->round, response.round);
  if (response.received < peer->match && peer->in_flight.empty()) peer->probe_due = true;
}

void Leader::OnLogRead(const Context& context, MemberId member, std::span<const Entry> entries) {
  Peer* peer = Find(member);
  if (peer == nullptr) return;
  peer->reading_log = false;
  if (peer->flow != Flow::kStreaming) return;
  if (entries.empty()) {
    // Going round by the peer keeps the same read from being repeated in a tight loop.
    peer->flow = Flow::kProbing;
    return;
  }
  // Entries leave the cache only once committed, so even a read from an earlier term is good.
  if (entries.front().index == peer->next && peer->next > context.log.base().index &&
      context.log.Contains(entries.back().position())) {
    SendEntries(context, *peer, entries);
  }
}

void Leader::OnPeerLost(MemberId member) {
  Peer* peer = Find(member);
  if (peer == nullptr) return;
  peer->reachable = false;
  if (peer->flow == Flow::kStreaming) peer->flow = Flow::kProbing;
  if (transfer_target() == member) transfer_.reset();
}

void Leader::OnPeerBack(MemberId member) {
  if (Peer* peer = Find(member)) peer->probe_due = true;
}

void Leader::OnHeartbeatDue(const Context& context) {
  heartbeat_due_ = true;
  for (Peer& peer : peers_) {
    if (context.clock - peer.heard_at > context.options.election_timeout) OnPeerLost(peer.member);
    // A probe queues behind the appends, so a slow peer accepts it and one that lost some does not.
    const bool stalled = peer.match + 1 < peer.next && peer.match == peer.match_at_heartbeat;
    if (stalled || peer.flow != Flow::kStreaming) peer.probe_due = true;
    peer.match_at_heartbeat = peer.match;
  }
  if (transfer_) {
    transfer_->told = false;
    if (context.clock >= transfer_->deadline) transfer_.reset();
  }
}

void Leader::OnAwaitedAt(const Context& context, MemberId member) {
  if (Peer* peer = Find(member))
    peer->awaited_until = context.clock + context.options.awaited_period;
}

uint64_t Leader::QuorumValue(const Context& context, uint64_t own,
                             absl::FunctionRef<uint64_t(const Peer&)> value_of) const {
  const Configuration& configuration = context.log.configuration();
  absl::InlinedVector<uint64_t, 8> values;
  if (configuration.IsVoter(context.options.self)) values.push_back(own);
  for (const Peer& peer : peers_) {
    if (configuration.IsVoter(peer.member)) values.push_back(value_of(peer));
  }
  // A voter without a peer would shrink the quorum.
  CHECK(values.size() == configuration.voters.size());
  std::ranges::sort(values, std::greater());
  return values[values.size() / 2];
}

void Leader::AdvanceCommit(const Context& context) {
  const Index replicated(QuorumValue(context, context.log.durable().value(),
                                     [](const Peer& peer) { return peer.match.value(); }));
  // Counting replicas commits only entries of this term (section 5.4.2 of the paper).
  if (replicated >= first_index_ && context.log.CommitTo(replicated)) {
    CHECK(context.log.TermAt(context.log.commit()) == term_);
    CHECK(IsOnMajority(context, context.log.commit()));
  }
}

bool Leader::IsOnMajority(const Context& context, Index index) const {
  const Configuration& configuration = context.log.configuration();
  size_t count = std::ranges::count_if(peers_, [&](const Peer& peer) {
    return peer.match >= index && configuration.IsVoter(peer.member);
  });
  if (context.log.durable() >= index && configuration.IsVoter(context.options.self)) ++count;
  return 2 * count > configuration.voters.size();
}

bool Leader::HearsQuorum(const Context& context) const {
  const Duration heard_at(QuorumValue(context, context.clock.count(),
                                      [](const Peer& peer) { return peer.heard_at.count(); }));
  return context.clock - heard_at <
         context.options.election_timeout + context.options.election_jitter;
}

void Leader::Read(uint64_t token) { reads_.push_back({token, round_ + 1}); }

void Leader::ConfirmReads(const Context& context) {
  // Until then the commit index may lag behind an earlier leader's.
  if (reads_.empty() || !HasCommittedInTerm(context.log)) return;
  const uint64_t round = QuorumValue(context, round_, [](const Peer& peer) { return peer.round; });
  // Only an answer to a heartbeat that was sent proves anything.
  CHECK(round <= round_);
  for (; !reads_.empty() && reads_.front().round <= round; reads_.pop_front()) {
    context.ready.reads.push_back({reads_.front().token, context.log.commit()});
  }
}

void Leader::StartTransfer(const Context& context, MemberId target) {
  if (transfer_target() == target) return;
  transfer_ = Transfer{target, context.clock + context.options.transfer_timeout};
}

void Leader::StartTransferToAnyone(const Context& context) {
  const Peer* best = nullptr;
  for (const MemberId voter : context.log.configuration().voters) {
    const Peer* peer = Find(voter);
    if (peer != nullptr && (best == nullptr || peer->match > best->match)) best = peer;
  }
  if (best != nullptr) StartTransfer(context, best->member);
}

void Leader::Flush(const Context& context, Index retain_from) {
  SendHeartbeats(context, retain_from);
  ConfirmReads(context);
  const bool may_hold_back = MayHoldBack(context);
  const Peer* spare = may_hold_back ? FindSpare(context) : nullptr;
  holds_back_ = held_is_due_ = false;
  for (Peer& peer : peers_) {
    Replicate(context, peer, &peer == spare);
    NotifyOfCommit(context, peer, may_hold_back);
    if (transfer_ && transfer_->target == peer.member && !transfer_->told &&
        peer.match == context.log.last().index) {
      transfer_->told = true;
      Send(context, peer.member, TimeoutNow{});
    }
  }
  // A removed member is served until its removal commits, so that it usually learns of it.
  if (context.log.IsConfigurationCommitted()) {
    std::erase_if(peers_, [&](const Peer& peer) {
      return !context.log.configuration().Contains(peer.member);
    });
  }
}

void Leader::SendHeartbeats(const Context& context, Index retain_from) {
  const bool periodic = std::exchange(heartbeat_due_, false);
  if (!periodic && (reads_.empty() || reads_.back().round <= round_)) return;
  ++round_;
  for (const Peer& peer : peers_) {
    if (periodic || context.log.configuration().IsVoter(peer.member)) {
      Send(context, peer.member, Heartbeat{round_, context.log.commit(), retain_from});
    }
  }
}

bool Leader::MayHoldBack(const Context& context) const {
  const EntryLog& log = context.log;
  return context.options.most_held_bytes > 0 && !held_is_due_ && !transfer_ &&
         HasCommittedInTerm(log) && log.IsConfigurationCommitted() &&
         log.configuration().voters.size() == 3 && log.configuration().learners.empty() &&
         peers_.size() == 2;
}

const Leader::Peer* Leader::FindSpare(const Context& context) {
  const EntryLog& log = context.log;
  if (!std::ranges::all_of(peers_, [&](const Peer& peer) {
        return peer.flow == Flow::kStreaming && peer.reachable && peer.next >= log.first_cached();
      })) {
    return nullptr;
  }
  for (const auto& [spare, other] :
       {std::tie(peers_[1], peers_[0]), std::tie(peers_[0], peers_[1])}) {
    // One that has got ahead of another, even of the leader's disk, takes over from it.
    if (context.clock < spare.awaited_until || spare.match > std::min(other.match, log.durable())) {
      continue;
    }
    size_t bytes = other.in_flight_bytes;
    const bool is_small = std::ranges::all_of(log.CachedFrom(spare.next), [&](const Entry& entry) {
      return (bytes += WeightOf(entry)) <= context.options.most_held_bytes;
    });
    return is_small ? &spare : nullptr;
  }
  return nullptr;
}

void Leader::Replicate(const Context& context, Peer& peer, bool is_spare) {
  const EntryLog& log = context.log;
  CHECK(peer.match <= peer.next - 1 && peer.next <= log.last().index + 1);
  CHECK(peer.in_flight.empty() ? peer.in_flight_bytes == 0
                               : peer.in_flight.back().last < peer.next);
  if (peer.flow == Flow::kStreaming && peer.next <= log.base().index) {
    peer.flow = Flow::kProbing;
    peer.probe_due = true;
  }
  if (std::exchange(peer.probe_due, false)) {
    SendAppend(context, peer, std::max(peer.next - 1, log.base().index), {});
  }
  if (peer.flow == Flow::kSnapshot && peer.reachable && context.clock >= peer.remind_snapshot_at &&
      log.configuration().Contains(peer.member)) {
    peer.remind_snapshot_at = context.clock + context.options.snapshot_reminder_period;
    context.ready.snapshots.push_back({peer.member});
  }
  if (peer.flow != Flow::kStreaming) return;

  if (is_spare) {
    holds_back_ |= peer.next <= log.last().index;
  } else if (peer.next >= log.first_cached()) {
    SendEntries(context, peer, log.CachedFrom(peer.next));
  } else if (!peer.reading_log && peer.in_flight_bytes < context.options.window_bytes) {
    peer.reading_log = true;
    context.ready.log_reads.push_back(
        {peer.member, peer.next, log.first_cached() - 1, context.options.max_append_bytes});
  }
}

void Leader::NotifyOfCommit(const Context& context, Peer& peer, bool may_hold_back) {
  const Index commit = context.log.commit();
  if (peer.flow != Flow::kStreaming || peer.commit_sent >= std::min(commit, peer.next - 1)) return;
  if (may_hold_back && context.clock >= peer.awaited_until) {
    holds_back_ = true;
    return;
  }
  peer.commit_sent = commit;
  Send(context, peer.member, CommitNotice{commit});
}

void Leader::SendEntries(const Context& context, Peer& peer, std::span<const Entry> entries) {
  // The term of the entry before must still be known.
  CHECK(peer.next > context.log.base().index);
  while (!entries.empty() && peer.in_flight_bytes < context.options.window_bytes) {
    size_t count = 1;
    size_t bytes = WeightOf(entries.front());
    while (count < entries.size() &&
           bytes + WeightOf(entries[count]) <= context.options.max_append_bytes) {
      bytes += WeightOf(entries[count++]);
    }
    SendAppend(context, peer, peer.next - 1, entries.first(count));
    peer.next = peer.next + count;
    peer.in_flight.push_back({peer.next - 1, bytes});
    peer.in_flight_bytes += bytes;
    entries = entries.subspan(count);
  }
}

void Leader::SendAppend(const Context& context, Peer& peer, Index previous,
                        std::span<const Entry> entries) {
  // The wire carries no indexes, so the peer numbers the entries from `previous`.
  CHECK(entries.empty() || (entries.front().index == previous + 1 &&
                            entries.back().index == previous + entries.size()));
  peer.commit_sent = context.log.commit();
  Send(context, peer.member,
       Append{.previous = {context.log.TermAt(previous).value_or(Term()), previous},
              .entries = {entries.begin(), entries.end()},
              .commit = context.log.commit(),
              .attempt = peer.attempt});
}

void Leader::Send(const Context& context, MemberId to, Message::Body body) const {
  context.ready.messages.push_back({context.options.self, to, term_, std::move(body)});
}

Index Leader::RetainFrom(const EntryLog& log, Index previous) const {
  Index lowest = log.durable() + 1;
  for (const Peer& peer : peers_) {
    lowest = std::min(lowest, peer.match ? peer.match + 1 : std::min(previous, peer.next));
  }
  return std::max(lowest, Index(1));
}

std::vector<PeerProgress> Leader::Progress(const Options& options, Duration clock) const {
  std::vector<PeerProgress> progress;
  progress.reserve(peers_.size());
  for (const Peer& peer : peers_) {
    progress.push_back({peer.member, peer.match,
                        peer.reachable && clock - peer.heard_at <= options.election_timeout,
                        peer.flow == Flow::kSnapshot});
  }
  return progress;
}

}  // namespace quorate::raft
