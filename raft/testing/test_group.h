#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "raft/raft.h"

namespace quorate::raft {

// The replicas of one group, with disks and a network that move only when a test says so. It hosts
// them as ready.h asks, and checks the safety properties of the Raft paper at every step.
class TestGroup {
 public:
  struct Snapshot {
    MemberId to;
    Position position;
    Configuration configuration;
  };

  // Members are numbered from 1. The first `voters` found the group; the spares are outside it.
  explicit TestGroup(int voters, int spares = 0, const Options& options = {});

  Raft& operator[](MemberId member) { return *host(member).raft; }
  std::vector<MemberId> members() const;
  bool IsUp(MemberId member) const { return hosts_.at(member).raft.has_value(); }
  // The running leader with the highest term, or zero.
  MemberId Leader() const;

  // --- Running with a prompt disk and network.

  // Does all that can be done without time passing.
  void Settle();
  void Run(Duration duration);
  // Proposes `command` at `member`, which must accept it, and settles.
  void Propose(MemberId member, std::string command);

  // --- Single steps.

  void Tick(Duration step);
  void Flush(MemberId member);
  // These return false if nothing was waiting.
  bool FinishWrite(MemberId member);
  bool FinishLogRead(MemberId member);
  // Through the wire format. Both are dropped if they cannot reach their member.
  void Deliver(const Message& message);
  void Deliver(const Snapshot& snapshot);
  std::deque<Message>& messages() { return messages_; }
  std::deque<Snapshot>& snapshots() { return snapshots_; }

  // Checkpoints what is applied, and keeps `kept` entries before that.
  void Compact(MemberId member, uint64_t kept = 0);
  // Returns the read's token.
  uint64_t Read(MemberId member);

  // --- Faults.

  void Cut(MemberId from, MemberId to) { cut_.emplace(from, to); }
  void Isolate(MemberId member);
  void Heal() { cut_.clear(); }
  // Settle() finishes no write of a stalled disk.
  void StallDisk(MemberId member, bool stalled) { host(member).stalled = stalled; }
  // The first `surviving_writes` of the unfinished ones reach the disk.
  void Crash(MemberId member, size_t surviving_writes = 0);
  void Restart(MemberId member);
  // As a host does with a replica that was removed: only the vote and a vote floor remain.
  void Discard(MemberId member);

  // --- What happened.

  // The commands that `member` has applied, itself or through a snapshot.
  std::vector<std::string> Applied(MemberId member) const;
  bool IsConfirmed(uint64_t token) const { return confirmed_reads_.contains(token); }
  Index committed() const { return Index(committed_.size()); }
  const Configuration& committed_configuration() const { return committed_configuration_; }
  size_t snapshots_installed() const { return snapshots_installed_; }
  size_t terms_led() const { return leaders_.size(); }
  // The first safety property that was broken; empty if none was.
  const std::string& violation() const { return violation_; }

 private:
  struct Disk {
    bool Holds(Position position) const;
    void DropThrough(Position position);

    HardState hard_state;
    Position base;
    std::deque<Entry> entries;
    Index applied;
    Configuration configuration;
    Position vote_floor;
  };
  struct Write {
    // Zero for a checkpoint or a snapshot.
    uint64_t sequence = 0;
    std::function<void(Disk&)> change;
  };
  struct Host {
    std::optional<Raft> raft;
    uint64_t starts = 0;
    Disk disk;
    bool stalled = false;
    std::deque<Write> writes;
    std::deque<LogRead> log_reads;
    Position applied;
    Configuration applied_configuration;
    Configuration flushed_configuration;
  };
  struct Committed {
    Entry entry;
    Term in_term;
  };

  Host& host(MemberId member) { return hosts_.at(member); }
  void Require(bool holds, std::string_view property);
  void QueueWrite(Host& owner, LogWrite write);
  void Apply(Host& owner, const Entry& entry);
  void CheckLeader(const Host& owner);
  void CheckVote(const Host& owner, const Message& message);
  bool IsOnMajority(const Configuration& configuration, Position position) const;

  Options options_;
  Configuration founding_;
  std::map<MemberId, Host> hosts_;
  Instant now_;
  std::deque<Message> messages_;
  std::deque<Snapshot> snapshots_;
  std::set<std::pair<MemberId, MemberId>> cut_;

  // A member that restarts may not lead the same term again, so its start is noted too.
  std::map<Term, std::pair<MemberId, uint64_t>> leaders_;
  // Every entry that was ever stored, and the term of the one before it.
  std::map<Position, std::pair<Entry, Term>> stored_;
  std::vector<Committed> committed_;
  Configuration committed_configuration_;
  // By token, what had been committed when each read began.
  std::vector<Index> reads_;
  std::set<uint64_t> confirmed_reads_;
  size_t snapshots_installed_ = 0;
  std::string violation_;
};

}  // namespace quorate::raft
