#pragma once

#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "broker/cluster/context.h"
#include "raft/network.h"

namespace quorate::cluster {

// Tells of peers that will not work with this node. If most of them will not and the node is only
// starting, the fault is its own, and it exits; a running node only logs it.
class Refusals {
 public:
  explicit Refusals(Context& context) : context_(context), started_at_(context.loop.Now()) {}

  void OnLinkEvent(const std::string& address, raft::LinkEvent event);
  void OnOtherCluster(const std::string& address);

 private:
  void Note(const std::string& address, std::string_view cause);

  Context& context_;
  const Instant started_at_;
  // By address.
  absl::btree_map<std::string, std::string_view> causes_;
};

}  // namespace quorate::cluster
