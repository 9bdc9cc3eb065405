#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "broker/cluster/node.h"
#include "storage/rocks/rocks_disk.h"

namespace quorate::daemon {

// Looks after what lies around a node's store: its format, and data that has been set aside.
class DataKeeper {
 public:
  explicit DataKeeper(std::filesystem::path directory) : directory_(std::move(directory)) {}

  bool HasSetAside() const;
  // The store must be closed.
  absl::Status SetAside(const absl::Status& verdict) const;

  // Call it often, from a thread that may block.
  void Tend(cluster::Node& node, storage::RocksDisk& disk);

 private:
  void DisposeOfSetAside(storage::Disk& disk) const;

  const std::filesystem::path directory_;
  bool has_disposed_ = false;
  // The member that this node was before has left the roster, so no group lacks its replica.
  const std::shared_ptr<std::atomic<bool>> is_replaced_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace quorate::daemon
