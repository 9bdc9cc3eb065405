#pragma once

#include <initializer_list>
#include <memory>
#include <string_view>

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
  void ConnectForAmqp10(session::testing::Wire& wire);
  void ConnectForStomp(session::testing::Wire& wire);
  void ConnectForMqtt(session::testing::Wire& wire);
  // Gives it the bytes if it is reading, and a moment to act on them.
  void Feed(session::testing::Wire& wire, std::string_view bytes);
  // Every connection must then end.
  void HangUp(std::initializer_list<session::testing::Wire*> wires);
  void Elapse(Duration span = {}) { loop_.RunFor(span); }
  size_t connection_count();

 private:
  session::testing::ManualLoop loop_;
  storage::MemoryDisk disk_;
  std::unique_ptr<cluster::Node> node_;
  std::unique_ptr<session::Clients> clients_;
};

}  // namespace quorate::fuzzing
