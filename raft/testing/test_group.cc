#include "raft/testing/test_group.h"

#include <algorithm>

#include "base/log.h"
#include "raft/wire.h"

namespace quorate::raft {
namespace {

template <typename T>
T TakeFront(std::deque<T>& items) {
  T item = std::move(items.front());
  items.pop_front();
  return item;
}

}  // namespace

bool TestGroup::Disk::Holds(Position position) const {
  if (position.index <= base.index) return true;
  const uint64_t offset = position.index - base.index - 1;
  return offset < entries.size() && entries[offset].term == position.term;
}

void TestGroup::Disk::DropThrough(Position position) {
  while (!entries.empty() && entries.front().index <= position.index) entries.pop_front();
  base = position;
}

TestGroup::TestGroup(int voters, int spares, const Options& options) : options_(options) {
  for (int id = 1; id <= voters; ++id) founding_.voters.emplace_back(id);
  committed_configuration_ = founding_;
  for (int id = 1; id <= voters + spares; ++id) {
    hosts_[MemberId(id)].disk.configuration = founding_;
    Restart(MemberId(id));
  }
}

std::vector<MemberId> TestGroup::members() const {
  std::vector<MemberId> ids;
  ids.reserve(hosts_.size());
  for (const auto& [id, each] : hosts_) ids.push_back(id);
  return ids;
}

MemberId TestGroup::Leader() const {
  const Raft* best = nullptr;
  for (const auto& [id, each] : hosts_) {
    if (!each.raft || !each.raft->IsLeader()) continue;
    if (best == nullptr || each.raft->term() > best->term()) best = &*each.raft;
  }
  return best == nullptr ? MemberId() : best->self();
}

void TestGroup::Settle() {
  for (bool busy = true; busy;) {
    busy = false;
    for (auto& [id, each] : hosts_) {
      if (!each.raft) continue;
      Flush(id);
      while ((!each.stalled && FinishWrite(id)) || FinishLogRead(id)) busy = true;
    }
    for (; !messages_.empty(); busy = true) Deliver(TakeFront(messages_));
    for (; !snapshots_.empty(); busy = true) Deliver(TakeFront(snapshots_));
  }
}

void TestGroup::Run(Duration duration) {
  constexpr Duration kStep{25};
  Settle();
  for (Duration passed{}; passed < duration; passed += kStep) {
    Tick(kStep);
    Settle();
  }
}

void TestGroup::Propose(MemberId member, std::string command) {
  Require((*this)[member].Propose(SharedBytes(std::move(command)), WallTime()).ok(),
          "the test proposes only at a leader");
  Settle();
}

void TestGroup::Tick(Duration step) {
  now_ += step;
  for (auto& [id, each] : hosts_) {
    if (each.raft) each.raft->Tick(now_);
  }
}

void TestGroup::Flush(MemberId member) {
  Host& owner = host(member);
  CheckLeader(owner);
  Ready ready = owner.raft->TakeReady();
  if (ready.write) QueueWrite(owner, *std::move(ready.write));
  for (Message& message : ready.messages) {
    CheckVote(owner, message);
    messages_.push_back(std::move(message));
  }
  for (const Entry& entry : ready.committed) Apply(owner, entry);
  for (const ConfirmedRead& read : ready.reads) {
    Require(read.index >= reads_.at(read.token), "a read sees all that was committed before it");
    Require(read.index <= owner.applied.index, "a read's index has been handed out");
    confirmed_reads_.insert(read.token);
  }
  owner.log_reads.insert(owner.log_reads.end(), ready.log_reads.begin(), ready.log_reads.end());
  for (const SnapshotNeeded& needed : ready.snapshots) {
    snapshots_.push_back({needed.peer, owner.applied, owner.applied_configuration});
  }
  owner.flushed_configuration = owner.raft->configuration();
}

void TestGroup::QueueWrite(Host& owner, LogWrite write) {
  const uint64_t sequence = write.sequence;
  auto change = [this, write = std::move(write)](Disk& disk) {
    if (write.hard_state) {
      const HardState& old = disk.hard_state;
      Require(
          write.hard_state->term > old.term || (write.hard_state->term == old.term &&
                                                (!old.vote || old.vote == write.hard_state->vote)),
          "terms never go back, and a vote never changes");
      disk.hard_state = *write.hard_state;
    }
    while (write.truncate_from && !disk.entries.empty() &&
           disk.entries.back().index >= write.truncate_from) {
      disk.entries.pop_back();
    }
    for (const Entry& entry : write.entries) {
      const Position last = disk.entries.empty() ? disk.base : disk.entries.back().position();
      Require(entry.index == last.index + 1, "a stored log has no gap");
      const std::pair link(entry, last.term);
      Require(stored_.try_emplace(entry.position(), link).first->second == link, "log matching");
      disk.entries.push_back(entry);
    }
  };
  owner.writes.push_back({sequence, std::move(change)});
}

void TestGroup::Apply(Host& owner, const Entry& entry) {
  Require(entry.index == owner.applied.index + 1, "entries are applied once and in order");
  owner.applied = entry.position();
  if (entry.kind == EntryKind::kConfiguration) {
    owner.applied_configuration = *DecodeConfiguration(entry.data.view());
  }
  if (entry.index <= committed()) {
    Require(committed_[entry.index.value() - 1].entry == entry, "state machine safety");
    return;
  }
  Require(IsOnMajority(owner.raft->configuration(), entry.position()) ||
              IsOnMajority(owner.flushed_configuration, entry.position()),
          "a committed entry is on the disks of a majority");
  committed_.push_back({entry, owner.raft->term()});
  committed_configuration_ = owner.applied_configuration;
}

bool TestGroup::IsOnMajority(const Configuration& configuration, Position position) const {
  const size_t count = std::ranges::count_if(configuration.voters, [&](MemberId voter) {
    const Disk& disk = hosts_.at(voter).disk;
    return disk.Holds(position) || disk.vote_floor >= position;
  });
  return count > configuration.voters.size() / 2;
}

void TestGroup::CheckLeader(const Host& owner) {
  const Raft& raft = *owner.raft;
  if (!raft.IsLeader()) return;
  const std::pair identity(raft.self(), owner.starts);
  Require(leaders_.try_emplace(raft.term(), identity).first->second == identity, "election safety");
  // By log matching, the last such entry stands for all before it.
  const auto last = std::find_if(committed_.rbegin(), committed_.rend(),
                                 [&](const Committed& one) { return one.in_term <= raft.term(); });
  if (last == committed_.rend() || last->entry.index < raft.base().index) return;
  Require(raft.TermAt(last->entry.index) == last->entry.term, "leader completeness");
}

void TestGroup::CheckVote(const Host& owner, const Message& message) {
  const auto* vote = std::get_if<VoteResponse>(&message.body);
  if (vote == nullptr || !vote->granted || vote->request.ballot == Ballot::kPreVote) return;
  const HardState& stored = owner.disk.hard_state;
  Require(stored.term > message.term || stored == HardState{message.term, message.to},
          "a vote is on disk before it is sent");
}

bool TestGroup::FinishWrite(MemberId member) {
  Host& owner = host(member);
  if (owner.writes.empty()) return false;
  const Write write = TakeFront(owner.writes);
  write.change(owner.disk);
  if (write.sequence != 0) owner.raft->OnPersisted(write.sequence);
  return true;
}

bool TestGroup::FinishLogRead(MemberId member) {
  Host& owner = host(member);
  if (owner.log_reads.empty()) return false;
  const LogRead read = TakeFront(owner.log_reads);
  std::vector<Entry> found;
  size_t bytes = 0;
  for (const Entry& entry : owner.disk.entries) {
    if (entry.index != read.first + found.size() || entry.index > read.last) continue;
    bytes += WeightOf(entry);
    if (found.empty() || bytes <= read.max_bytes) found.push_back(entry);
  }
  owner.raft->OnLogRead(read.peer, found);
  return true;
}

void TestGroup::Deliver(const Message& message) {
  if (!IsUp(message.to) || cut_.contains({message.from, message.to})) return;
  proto::RaftMessage header;
  std::vector<SharedBytes> payloads;
  EncodeMessage(message, header, payloads);
  const absl::StatusOr<Message> decoded = DecodeMessage(header, payloads);
  Require(decoded.ok() && *decoded == message, "a message survives the wire");
  (*this)[message.to].Step(message);
}

void TestGroup::Deliver(const Snapshot& snapshot) {
  if (!IsUp(snapshot.to)) return;
  Host& owner = host(snapshot.to);
  const SnapshotOutcome outcome =
      owner.raft->RestoreSnapshot(snapshot.position, snapshot.configuration);
  if (outcome == SnapshotOutcome::kRejected) return;
  ++snapshots_installed_;
  owner.applied = snapshot.position;
  owner.applied_configuration = snapshot.configuration;
  owner.writes.push_back({.change = [snapshot, outcome](Disk& disk) {
    if (outcome == SnapshotOutcome::kLogDropped) disk.entries.clear();
    disk.DropThrough(snapshot.position);
    disk.applied = snapshot.position.index;
    disk.configuration = snapshot.configuration;
  }});
}

void TestGroup::Compact(MemberId member, uint64_t kept) {
  Flush(member);
  Host& owner = host(member);
  const Index applied = owner.applied.index;
  owner.raft->Compact(applied - std::min(kept, applied.value()));
  owner.raft->ReleaseEntries(applied);
  owner.writes.push_back({.change = [applied, base = owner.raft->base(),
                                     configuration = owner.applied_configuration](Disk& disk) {
    disk.DropThrough(base);
    disk.applied = applied;
    disk.configuration = configuration;
  }});
}

uint64_t TestGroup::Read(MemberId member) {
  reads_.push_back(committed());
  (*this)[member].ReadIndex(reads_.size() - 1);
  return reads_.size() - 1;
}

void TestGroup::Isolate(MemberId member) {
  for (const MemberId other : members()) {
    Cut(member, other);
    Cut(other, member);
  }
}

void TestGroup::Crash(MemberId member, size_t surviving_writes) {
  Host& owner = host(member);
  for (; surviving_writes > 0 && !owner.writes.empty(); --surviving_writes) {
    TakeFront(owner.writes).change(owner.disk);
  }
  owner.writes.clear();
  owner.log_reads.clear();
  owner.raft.reset();
}

void TestGroup::Restart(MemberId member) {
  Host& owner = host(member);
  const Disk& disk = owner.disk;
  StoredState stored{.hard_state = disk.hard_state,
                     .base = disk.base,
                     .applied = disk.applied,
                     .configuration = disk.configuration,
                     .vote_floor = disk.vote_floor};
  owner.applied = disk.base;
  for (const Entry& entry : disk.entries) {
    if (stored.terms.empty() || stored.terms.back().term != entry.term) {
      stored.terms.push_back({entry.index, entry.term});
    }
    if (entry.index > disk.applied) {
      stored.entries.push_back(entry);
    } else {
      owner.applied = entry.position();
    }
  }
  owner.applied_configuration = disk.configuration;
  Options options = options_;
  options.self = member;
  options.seed += ++owner.starts;
  absl::StatusOr<Raft> raft = Raft::Create(options, std::move(stored));
  Require(raft.ok(), "whatever a crash leaves can be loaded");
  if (raft.ok()) owner.raft.emplace(*std::move(raft));
}

void TestGroup::Discard(MemberId member) {
  Flush(member);
  Host& owner = host(member);
  const Position last = owner.raft->last();
  Crash(member, owner.writes.size());
  owner.disk = {.hard_state = owner.disk.hard_state,
                .configuration = founding_,
                .vote_floor = std::max(last, owner.disk.vote_floor)};
  Restart(member);
}

std::vector<std::string> TestGroup::Applied(MemberId member) const {
  std::vector<std::string> commands;
  for (const Committed& one : committed_) {
    if (one.entry.kind == EntryKind::kCommand &&
        one.entry.index <= hosts_.at(member).applied.index) {
      commands.emplace_back(one.entry.data.view());
    }
  }
  return commands;
}

void TestGroup::Require(bool holds, std::string_view property) {
  if (!holds && violation_.empty()) violation_ = Text("broken: ", property);
}

}  // namespace quorate::raft
