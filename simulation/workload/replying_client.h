#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "simulation/workload/client.h"

namespace quorate::simulation {

// Has a direct reply-to address, and sends replies to those of the others like it.
class ReplyingClient final : public Client, public cluster::ReplyConsumer {
 public:
  ReplyingClient(Stage& stage, Frontend& frontend);

  void OnReply(const queue::Record& record) override;
  void OnDisconnected() override;

 private:
  void Step() override;
  void OnClosing() override { Forget(); }
  void ReplyTo(const ReplyingClient& other);
  void Forget();

  // Empty while it takes no replies.
  std::string address_;
  std::set<std::string> received_;
};

}  // namespace quorate::simulation
