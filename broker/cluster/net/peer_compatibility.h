#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "broker/cluster/context/loop_context.h"
#include "raft/network.h"
#include "storage/disk.h"

namespace quorate::cluster {

// Decides whether the network still deals with releases that neither encrypt nor prove themselves.
// Once the cluster has none, that is stored, so that nothing can talk the node into it again. The
// roster would not do: it reaches the disk late, and a new member starts from the founding one.
class Changeover {
 public:
  explicit Changeover(LoopContext& context) : context_(context) {}

  // Only for a member, once its roster is loaded.
  void Open(const storage::DiskView& view);
  // Call it before the network accepts anything. `network` may be null.
  void Start(raft::Network* network);
  // For the write that makes this node a member of a cluster at `version`.
  void Adopt(uint32_t version, storage::DiskBatch& batch);
  // Only for a member.
  void Tick();

 private:
  void Expect(raft::OldPeers old_peers);

  LoopContext& context_;
  raft::Network* network_ = nullptr;
  raft::OldPeers old_peers_ = raft::OldPeers::kUnknown;
  Lifetime lifetime_;
};

// Tells of peers that will not work with this node. If most of them will not and the node is only
// starting, the fault is its own, and it exits; a running node only logs it.
class Refusals {
 public:
  explicit Refusals(LoopContext& context) : context_(context), started_at_(context.loop.Now()) {}

  void OnLinkEvent(const std::string& address, raft::LinkEvent event);
  void OnOtherCluster(const std::string& address);

 private:
  void Note(const std::string& address, std::string_view cause);

  LoopContext& context_;
  const Instant started_at_;
  // By address.
  absl::btree_map<std::string, std::string_view> causes_;
};

}  // namespace quorate::cluster
