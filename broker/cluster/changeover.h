#pragma once

#include <cstdint>

#include "base/lifetime.h"
#include "broker/cluster/context.h"
#include "raft/network.h"
#include "storage/disk.h"

namespace quorate::cluster {

// Decides whether the network still deals with releases that neither encrypt nor prove themselves.
// Once the cluster has none, that is stored, so that nothing can talk the node into it again. The
// roster would not do: it reaches the disk late, and a new member starts from the founding one.
class Changeover {
 public:
  explicit Changeover(Context& context) : context_(context) {}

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

  Context& context_;
  raft::Network* network_ = nullptr;
  raft::OldPeers old_peers_ = raft::OldPeers::kUnknown;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
