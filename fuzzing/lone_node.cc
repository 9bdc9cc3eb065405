#include "fuzzing/lone_node.h"

#include "base/log.h"
#include "broker/amqp091/connection.h"
#include "broker/amqp10/connection.h"
#include "broker/auth/gatekeeper.h"
#include "broker/mqtt/connection.h"
#include "broker/stomp/connection.h"
#include "broker/stream/connection.h"

namespace quorate::fuzzing {

namespace {

constexpr Duration kMoment{20};

// It has a thread, which is too slow to start for each input.
auth::Gatekeeper& SharedGatekeeper() {
  static auth::Gatekeeper gatekeeper({.hashing = auth::Hashing::kSha256});
  return gatekeeper;
}

net::Link LoopbackLink() { return {{"client", 1}, {"broker", 2}, /*loopback=*/true}; }

}  // namespace

LoneNode::LoneNode() {
  // Checkpoints are frequent, so that messages are read back from segments.
  const cluster::NodeOptions options{
      .name = "fuzz", .seed = 1, .shards_per_member = 2, .checkpoint_bytes = 64};
  node_ = cluster::Node::Open(options, {&loop_}, disk_, [](const absl::Status& reason) {
            FailCheck(__FILE__, __LINE__, reason.ToString().c_str());
          }).value();
  clients_ = std::make_unique<session::Clients>(*node_, 1, session::Options());
  node_->Start(/*network=*/nullptr);
  while (!node_->ready()) Elapse(Duration(25));
}

void LoneNode::Connect(session::testing::Wire& wire) {
  static constexpr amqp091::Options kOptions;
  amqp091::Connection::Accept(clients_->on_loop(0), SharedGatekeeper(), kOptions,
                              std::make_unique<session::testing::FakeSocket>(wire), LoopbackLink());
}

void LoneNode::ConnectForStreams(session::testing::Wire& wire) {
  stream::Connection::Accept(clients_->on_loop(0), SharedGatekeeper(), {},
                             std::make_unique<session::testing::FakeSocket>(wire), LoopbackLink());
}

void LoneNode::ConnectForAmqp10(session::testing::Wire& wire) {
  amqp10::Connection::Accept(clients_->on_loop(0), SharedGatekeeper(), {},
                             std::make_unique<session::testing::FakeSocket>(wire), LoopbackLink());
}

void LoneNode::ConnectForStomp(session::testing::Wire& wire) {
  stomp::Connection::Accept(clients_->on_loop(0), SharedGatekeeper(), {},
                            std::make_unique<session::testing::FakeSocket>(wire), LoopbackLink());
}

void LoneNode::ConnectForMqtt(session::testing::Wire& wire) {
  static const mqtt::Options kOptions;
  mqtt::Connection::Accept(clients_->on_loop(0), SharedGatekeeper(), kOptions,
                           std::make_unique<session::testing::FakeSocket>(wire), LoopbackLink());
}

void LoneNode::Feed(session::testing::Wire& wire, std::string_view bytes) {
  if (wire.observer != nullptr && wire.reading) wire.observer->OnRead(bytes);
  Elapse(kMoment);
}

void LoneNode::HangUp(std::initializer_list<session::testing::Wire*> wires) {
  for (Duration waited{}; connection_count() > 0; waited += kMoment) {
    CHECK(waited < std::chrono::seconds(15));
    for (session::testing::Wire* wire : wires) {
      wire->peer_gone = true;
      if (wire->observer != nullptr && wire->reading) wire->observer->OnDisconnected();
    }
    Elapse(kMoment);
  }
}

size_t LoneNode::connection_count() { return clients_->on_loop(0).connection_count(); }

}  // namespace quorate::fuzzing
