#include "fuzzing/lone_node.h"

#include "base/log.h"
#include "broker/auth/authenticator.h"
#include "broker/server/connection_set.h"

namespace quorate::fuzzing {

LoneNode::LoneNode() {
  // It has a thread, which is too slow to start for each input.
  static auth::Authenticator authenticator(auth::Hashing::kSha256);
  // Checkpoints are frequent, so that messages are read back from segments.
  const cluster::NodeOptions options{
      .name = "fuzz", .seed = 1, .shards_per_member = 2, .checkpoint_bytes = 64};
  node_ = cluster::Node::Open(options, {&loop_}, disk_, [](const absl::Status& reason) {
            FailCheck(__FILE__, __LINE__, reason.ToString().c_str());
          }).value();
  clients_ = std::make_unique<server::Clients>(*node_, 1, authenticator, server::Options());
  node_->Start(/*network=*/nullptr);
  while (!node_->ready()) Elapse(Duration(25));
}

void LoneNode::Connect(server::testing::Wire& wire) {
  clients_->on_loop(0).Accept(std::make_unique<server::testing::FakeSocket>(wire),
                              {{"client", 1}, {"broker", 2}, /*loopback=*/true});
}

size_t LoneNode::connection_count() { return clients_->on_loop(0).size(); }

}  // namespace quorate::fuzzing
