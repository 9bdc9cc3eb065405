#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "broker/cluster/context/node_context.h"
#include "broker/cluster/membership/bootstrap.h"
#include "broker/cluster/membership/membership.h"
#include "broker/cluster/net/peer_compatibility.h"
#include "broker/cluster/shard/loop_host.h"

namespace quorate::cluster {

// Takes a node from its first start into a cluster, and handles the messages that are for the node
// as a whole. It runs on the first loop.
class Coordinator {
 public:
  Coordinator(NodeContext& node, const LoopHosts& hosts, proto::Identity identity);

  // Before the loops run.
  absl::Status Open(const storage::DiskView& view);
  void Attach(raft::Network* network) { changeover_.Start(network); }

  void Start(raft::Network* network);

  void Handle(PeerMessage& message);
  void OnLinkEvent(const std::string& address, raft::LinkEvent event);
  void SetAlarm(Alarm alarm);

  // Null until the node belongs to a cluster.
  Membership* membership() { return membership_.get(); }
  // Thread-safe.
  bool ready() const { return context_.loop.Now() < ready_until_.load(); }
  void OnStopping();

 private:
  void Tick();
  void Adopt(uint64_t cluster, proto::Roster founding, uint64_t since, uint32_t version);
  absl::Status Enter(absl::StatusOr<StoredReplica> catalog);
  void HandleStranger(const PeerMessage& message);

  NodeContext& node_;
  const LoopHosts& hosts_;
  LoopContext& context_;
  proto::Identity identity_;
  // What to write before the node speaks.
  storage::DiskBatch first_write_;
  Changeover changeover_{context_};
  std::optional<Refusals> refusals_;
  std::optional<Bootstrap> bootstrap_;
  std::unique_ptr<Membership> membership_;
  Alarm alarm_;
  bool is_stopping_ = false;
  // A time, so that a process that wakes from a pause does not repeat its last answer.
  std::atomic<Instant> ready_until_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
