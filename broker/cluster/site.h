#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/loop.h"
#include "broker/cluster/checkpoint_pacer.h"
#include "broker/cluster/message.h"
#include "broker/cluster/options.h"
#include "broker/cluster/status.h"
#include "raft/network.h"
#include "storage/disk.h"

namespace quorate::cluster {

// What all the loops of a node share. Apart from the thread-safe parts, it is constant once they
// run.
class Site {
 public:
  NodeOptions options;
  MemberId self;
  std::vector<Loop*> loops;
  storage::Disk* disk = nullptr;
  std::function<void(const absl::Status&)> on_exit;
  std::map<Subject, Responder> responders;
  // Runs on the loop that it is given.
  std::function<void(uint32_t loop, Message&)> handle;

  // Null until the node starts, and for a node without a cluster listener.
  std::atomic<raft::Network*> network = nullptr;
  // Zero until the node belongs to a cluster.
  std::atomic<uint64_t> cluster = 0;
  mutable CheckpointPacer checkpoints;

  proto::Profile Profile() const;
  uint32_t LoopOf(GroupId group) const;

  // Hands each message to the loop that it is for, in order. Thread-safe.
  void Deliver(std::vector<Message> messages) const;
};

}  // namespace quorate::cluster
