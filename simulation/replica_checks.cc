#include "simulation/replica_checks.h"

#include <string_view>
#include <vector>

#include "broker/queue/shard/shard.h"
#include "raft/types.h"
#include "storage/group_log.h"

namespace quorate::simulation {
namespace {

// Room for each group's vote and a few entries.
constexpr size_t kIdleLogBytes = 4096;
constexpr Micros kWatchPeriod = 100ms;

template <typename Visit>
void ForEachDigest(const Fleet& fleet, Visit visit) {
  for (Machine* machine : fleet.machines()) {
    for (size_t loop = 0; loop < machine->client_hosts().size(); ++loop) {
      for (const cluster::ReplicaDigest& digest : machine->node()->Digests(loop)) {
        if (!IsLocalShard(digest.group)) visit(*machine, digest);
      }
    }
  }
}

template <typename Visit>
void ForEachGroup(const Fleet& fleet, Visit visit) {
  for (Machine* machine : fleet.machines()) {
    for (size_t loop = 0; loop < machine->client_hosts().size(); ++loop) {
      machine->node()->VisitGroups(
          loop, [&](const cluster::GroupView& group) { visit(*machine, group); });
    }
  }
}

template <typename Visit>
void ForEachShard(const Fleet& fleet, Visit visit) {
  ForEachGroup(fleet, [&](const Machine& machine, const cluster::GroupView& group) {
    if (group.shard != nullptr) visit(machine, *group.shard);
  });
}

}  // namespace

ReplicaChecks::ReplicaChecks(World& world, Fleet& fleet,
                             std::function<void(Machine&)> on_delicate_moment)
    : world_(world), fleet_(fleet), on_delicate_moment_(std::move(on_delicate_moment)) {
  fleet.network().SetTap(std::bind_front(&ReplicaChecks::Inspect, this));
  world.Every(400ms, [this] { CompareHashes(); });
  world.Every(kWatchPeriod, [this] {
    CheckVersions();
    NoticeBrakes();
  });
}

void ReplicaChecks::Inspect(const Port& from, const Port& to, const raft::Packet& packet) {
  const std::string_view header = packet.header.view();
  world_.Note(std::hash<std::string_view>()(header));
  if (!envelope_.ParseFromArray(header.data(), static_cast<int>(header.size()))) {
    world_.Fail("sent a packet that cannot be parsed");
  }
  if (envelope_.path() == proto::Envelope::RELAYED) {
    world_.Count("packets relayed");
    return;
  }
  if (envelope_.snapshot().has_chunk()) {
    world_.Count("snapshot chunks sent");
    on_delicate_moment_(fleet_.MachineAt(world_.OneIn(3) ? from : to));
  }
  if (!envelope_.has_raft()) return;
  if (std::exchange(cluster_, envelope_.cluster()) != envelope_.cluster() && !leaders_.empty()) {
    world_.Fail("a second cluster was founded");
  }
  const GroupId group(envelope_.group());
  const proto::RaftMessage& message = envelope_.raft();
  if (message.has_heartbeat() || message.has_append()) {
    const auto [leader, is_new] =
        leaders_.try_emplace({group, Term(message.term())}, message.from());
    if (is_new) world_.Count("elections won");
    if (leader->second != message.from()) {
      world_.Fail("group ", group, " has two leaders in term ", message.term());
    }
  } else if (message.vote_response().granted() &&
             message.vote_response().request().ballot() !=
                 static_cast<uint32_t>(raft::Ballot::kPreVote)) {
    CheckVote(fleet_.MachineAt(from), group, message);
  }
}

void ReplicaChecks::CheckVote(Machine& voter, GroupId group, const proto::RaftMessage& vote) {
  const raft::HardState cast{Term(vote.term()), MemberId(vote.to())};
  if (votes_.try_emplace({group, cast.term, vote.from()}, vote.to()).first->second != vote.to()) {
    world_.Fail("voted twice in term ", cast.term, " of group ", group);
  }
  const absl::StatusOr<raft::HardState> stored =
      storage::ReadHardState(voter.disk().synced(), group);
  if (!stored.ok() || (stored->term <= cast.term && *stored != cast)) {
    world_.Fail("a power cut would forget the vote in term ", cast.term, " of group ", group);
  }
  on_delicate_moment_(voter);
}

void ReplicaChecks::CompareHashes() {
  uint64_t compared = 0;
  ForEachDigest(fleet_, [&](const Machine& machine, const cluster::ReplicaDigest& digest) {
    if (digest.group == fleet_.corrupted_group()) return;
    const auto [known, is_new] = hashes_.try_emplace({digest.group, digest.applied}, digest.hash);
    if (!is_new) ++compared;
    if (digest.diverged || known->second != digest.hash) {
      world_.Fail(machine.name(), " has diverged in group ", digest.group, " by index ",
                  digest.applied);
    }
  });
  world_.Count("state hashes compared", compared);
  ForEachShard(fleet_, [&](const Machine& /*machine*/, const queue::Shard& shard) {
    if (shard.stalled()) return;
    const std::vector<LiveIds> lanes = shard.AllLiveIds();
    if (!lanes.empty() && IsSharedLane(lanes.front().lane)) {
      world_.Count("state hashes compared of shards that have shared records");
    }
  });
}

// The entry that raises the version is the last that such a replica may touch.
void ReplicaChecks::CheckVersions() const {
  ForEachGroup(fleet_, [&](const Machine& machine, const cluster::GroupView& group) {
    if (group.shard != nullptr && group.shard->version() > machine.running_version() &&
        !group.is_stalled) {
      world_.Fail(machine.name(), " runs a shard at version ", group.shard->version(),
                  ", which its release does not support");
    }
  });
}

void ReplicaChecks::NoticeBrakes() const {
  ForEachGroup(fleet_, [&](const Machine& /*leader*/, const cluster::GroupView& group) {
    if (!group.is_braking) return;
    world_.Count("tenths of a second with publishers slowed for a replica");
    for (Machine* machine : fleet_.machines()) machine->braked_until = world_.now() + kWatchPeriod;
  });
}

bool ReplicaChecks::IsForwarding() const {
  bool found = false;
  ForEachShard(fleet_, [&](const Machine& /*machine*/, const queue::Shard& shard) {
    found = found || shard.stalled() || !shard.QueuesWithOutbox().empty();
  });
  return found;
}

void ReplicaChecks::ForgetHistory() {
  leaders_.clear();
  votes_.clear();
  hashes_.clear();
}

std::string ReplicaChecks::FindLaggingReplica() {
  CompareHashes();
  std::map<GroupId, Index> applied;
  std::string lagging;
  ForEachDigest(fleet_, [&](const Machine& machine, const cluster::ReplicaDigest& digest) {
    const Index elsewhere = applied.try_emplace(digest.group, digest.applied).first->second;
    if (elsewhere == digest.applied) return;
    lagging = Text(machine.name(), " has applied group ", digest.group, " up to ", digest.applied,
                   ", and another replica up to ", elsewhere);
  });
  return lagging;
}

std::string ReplicaChecks::FindCorruptReplica() const {
  std::vector<uint64_t> hashes;
  ForEachDigest(fleet_, [&](const Machine& /*machine*/, const cluster::ReplicaDigest& digest) {
    if (digest.group == fleet_.corrupted_group()) hashes.push_back(digest.hash);
  });
  // Of two, neither is the odd one.
  if (fleet_.machines().size() < 3 || hashes.empty()) return "";
  return hashes == std::vector(std::max<size_t>(hashes.size(), 3), hashes.front())
             ? ""
             : Text("the replicas of group ", fleet_.corrupted_group(), " still differ");
}

std::string ReplicaChecks::FindUnreleasedSpace() const {
  for (Machine* machine : fleet_.machines()) {
    const storage::MemoryImage& contents = machine->disk().contents();
    if (const size_t bytes = contents.Bytes(storage::Space::kSegments); bytes > 0) {
      return Text(machine->name(), " keeps ", bytes, " bytes of segments");
    }
    if (const size_t bytes = contents.Bytes(storage::Space::kLog); bytes > kIdleLogBytes) {
      return Text(machine->name(), " keeps ", bytes, " bytes of log");
    }
  }
  std::string overcount;
  ForEachShard(fleet_, [&](const Machine& machine, const queue::Shard& shard) {
    shard.VisitStoredBytes([&](QueueId queue, uint64_t bytes) {
      overcount = Text(machine.name(), " counts ", bytes, " stored bytes for queue ", queue);
    });
  });
  return overcount;
}

}  // namespace quorate::simulation
