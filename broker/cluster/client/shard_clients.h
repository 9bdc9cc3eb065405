#pragma once

#include <memory>

#include "absl/container/btree_map.h"
#include "broker/cluster/client/shard_client.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// One sender's clients of the shards that it has dealt with.
class ShardClients {
 public:
  ShardClients(LoopContext& context, const ShardClient::Shared& shared)
      : context_(context), shared_(shared) {}

  ShardClient& Of(GroupId shard) {
    std::unique_ptr<ShardClient>& client = clients_[shard];
    if (client == nullptr) client = std::make_unique<ShardClient>(context_, shared_, shard);
    return *client;
  }

  // Null if there is none.
  ShardClient* Find(GroupId shard) const {
    const auto found = clients_.find(shard);
    return found == clients_.end() ? nullptr : found->second.get();
  }

  void ForgetSpent() {
    absl::erase_if(clients_, [](const auto& entry) { return entry.second->IsSpent(); });
  }

  // A tick may add a client.
  void Tick() {
    for (auto next = clients_.begin(); next != clients_.end();) {
      const GroupId shard = next->first;
      next->second->Tick();
      next = clients_.upper_bound(shard);
    }
  }

 private:
  LoopContext& context_;
  const ShardClient::Shared& shared_;
  absl::btree_map<GroupId, std::unique_ptr<ShardClient>> clients_;
};

}  // namespace quorate::cluster
