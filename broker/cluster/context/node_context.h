#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/loop.h"
#include "broker/cluster/context/checkpoint_pacer.h"
#include "broker/cluster/context/disk_history.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/context/peer_message.h"
#include "broker/cluster/context/status.h"
#include "broker/cluster/context/witness.h"
#include "raft/network.h"
#include "storage/disk.h"

namespace quorate::cluster {

// Whether something has been seen within the last second. Thread-safe.
class Sighting {
 public:
  void Note(Instant now) {
    // Loops that all wrote it for each message would fight over its cache line.
    if (until_.load() < now + kPeriod) until_ = now + kPeriod;
  }
  bool IsRecent(Instant now) const { return now < until_.load(); }

 private:
  static constexpr Duration kPeriod{1000};

  std::atomic<Instant> until_;
};

// What all the loops of a node share. Apart from the thread-safe parts, it is constant once they
// run.
class NodeContext {
 public:
  NodeOptions options;
  MemberId self;
  std::vector<Loop*> loops;
  storage::Disk* disk = nullptr;
  std::function<void(const absl::Status&)> on_exit;
  std::map<Subject, Responder> responders;
  // Runs on the loop that it is given.
  std::function<void(uint32_t loop, PeerMessage&)> handle;

  // Null until the node starts, and for a node without a cluster listener.
  std::atomic<raft::Network*> network = nullptr;
  // Zero until the node belongs to a cluster.
  std::atomic<uint64_t> cluster = 0;
  std::atomic<uint32_t> version = 0;
  mutable CheckpointPacer checkpoints;
  mutable OwnHistory history;
  mutable Witness witness{history};
  // Its data counts for nothing, and it is about to end.
  mutable std::atomic<bool> is_condemned = false;
  // From the monotonic clock to the wall time that most members show.
  mutable std::atomic<Duration> wall_offset;
  // How far this node's wall clock is ahead of that. Zero unless it is clearly wrong.
  mutable std::atomic<Duration> clock_error;
  // See Node::SetDiskRoom().
  mutable std::atomic<uint64_t> disk_room = UINT64_MAX;
  // See Gateway::NoteQuietClient().
  mutable Sighting own_quiet_clients;
  mutable Sighting other_quiet_clients;

  proto::Profile Profile() const;
  uint32_t LoopOf(GroupId group) const;
  WallTime WallNow() const;

  // Hands each message to the loop that it is for, in order. Thread-safe.
  void Deliver(std::vector<PeerMessage> messages) const;
};

}  // namespace quorate::cluster
