#pragma once

#include <memory>

#include "broker/cluster/node.h"
#include "broker/session/clients.h"
#include "broker/session/testing/doubles.h"
#include "storage/memory_disk.h"

namespace quorate::fuzzing {

// A whole broker of one node on the calling thread, with no real socket, disk or clock.
class LoneNode {
 public:
  // Returns once it is ready.
  LoneNode();

  // `wire` must outlive the node.
  void Connect(session::testing::Wire& wire);
  void ConnectForStreams(session::testing::Wire& wire);
  void Elapse(Duration span = {}) { loop_.RunFor(span); }
  size_t connection_count();

 private:
  session::testing::ManualLoop loop_;
  storage::MemoryDisk disk_;
  std::unique_ptr<cluster::Node> node_;
  std::unique_ptr<session::Clients> clients_;
};

}  // namespace quorate::fuzzing
