#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/fifo.h"
#include "raft/host.h"
#include "raft/log.h"
#include "raft/types.h"

namespace quorate::raft {

struct PeerProgress {
  MemberId member;
  // The peer has the leader's log on disk up to here.
  Index match;
  // It answered within an election timeout, and has not been reported lost since.
  bool recently_active = false;
  bool needs_snapshot = false;
};

// The leader's part of the protocol for one term: replication, commitment, reads and transfer.
// Hosts use it through Raft.
class Leader {
 public:
  // The parts of the replica that a leader works on, lent for one call.
  struct Context {
    const Options& options;
    EntryLog& log;
    Ready& ready;
    Duration clock;
  };

  // Appends the term's no-op.
  Leader(const Context& context, Term term);

  void Handle(const Context& context, MemberId from, const AppendAccepted& accepted);
  void Handle(const Context& context, MemberId from, const AppendRejected& rejected);
  void Handle(const Context& context, MemberId from, const HeartbeatResponse& response);
  void OnLogRead(const Context& context, MemberId member, std::span<const Entry> entries);
  void OnPeerLost(MemberId member);
  void OnPeerBack(MemberId member);
  void OnHeartbeatDue(const Context& context);
  void OnAwaitedAt(const Context& context, MemberId member);
  void SendHeldBack() { held_is_due_ = holds_back_; }

  void OnConfigurationAppended(const Context& context);
  void AdvanceCommit(const Context& context);
  void Read(uint64_t token);
  void StartTransfer(const Context& context, MemberId target);
  // Starts a transfer to the voter that is best placed to take over, if there is one.
  void StartTransferToAnyone(const Context& context);

  // Sends all that has become due since the last call.
  void Flush(const Context& context, Index retain_from);

  bool holds_back() const { return holds_back_; }
  bool HearsQuorum(const Context& context) const;
  bool HasCommittedInTerm(const EntryLog& log) const { return log.commit() >= first_index_; }
  MemberId transfer_target() const { return transfer_ ? transfer_->target : MemberId(); }
  // The lowest index that a replica needs. A peer yet to answer is taken to need `previous`.
  Index RetainFrom(const EntryLog& log, Index previous) const;
  std::vector<PeerProgress> Progress(const Options& options, Duration clock) const;

 private:
  enum class Flow : uint8_t {
    kStreaming,  // entries are sent as the window allows
    kProbing,    // only probes are sent, until one is accepted
    kSnapshot,   // as kProbing, and the peer is known to be behind the log's base
  };
  struct InFlight {
    Index last;
    size_t bytes = 0;
  };
  struct Peer {
    MemberId member;
    Flow flow = Flow::kStreaming;
    Index match;
    Index next;
    uint64_t attempt = 0;
    Fifo<InFlight> in_flight;
    size_t in_flight_bytes = 0;
    Index commit_sent;
    Index match_at_heartbeat;
    uint64_t round = 0;
    // Starts as the time at which the peer was added, which gives it a timeout to answer.
    Duration heard_at{};
    bool reachable = false;
    bool probe_due = false;
    bool reading_log = false;
    Duration remind_snapshot_at{};
    Duration awaited_until{};
  };
  struct PendingRead {
    uint64_t token = 0;
    uint64_t round = 0;
  };
  struct Transfer {
    MemberId target;
    Duration deadline{};
    bool told = false;
  };

  Peer* Find(MemberId member);
  Peer* Hear(const Context& context, MemberId member);
  // The highest value that a majority of the voters have reached.
  uint64_t QuorumValue(const Context& context, uint64_t own,
                       absl::FunctionRef<uint64_t(const Peer&)> value_of) const;
  // Counts without QuorumValue(), as a check on it.
  bool IsOnMajority(const Context& context, Index index) const;

  void AddPeers(const Context& context, const Configuration& configuration, Flow flow);
  void SendHeartbeats(const Context& context, Index retain_from);
  bool MayHoldBack(const Context& context) const;
  // The voter without which the next commit is just as quick, if there is one.
  const Peer* FindSpare(const Context& context);
  void Replicate(const Context& context, Peer& peer, bool is_spare);
  void NotifyOfCommit(const Context& context, Peer& peer, bool may_hold_back);
  void SendEntries(const Context& context, Peer& peer, std::span<const Entry> entries);
  void SendAppend(const Context& context, Peer& peer, Index previous,
                  std::span<const Entry> entries);
  void ConfirmReads(const Context& context);
  void Send(const Context& context, MemberId to, Message::Body body) const;

  Term term_;
  Index first_index_;
  std::vector<Peer> peers_;
  uint64_t attempts_ = 0;
  // The last round of heartbeats that was sent.
  uint64_t round_ = 0;
  bool heartbeat_due_ = false;
  bool holds_back_ = false;
  bool held_is_due_ = false;
  Fifo<PendingRead> reads_;
  std::optional<Transfer> transfer_;
};

}  // namespace quorate::raft
