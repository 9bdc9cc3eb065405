#pragma once

#include <set>
#include <string>
#include <vector>

#include "simulation/workload/client.h"

namespace quorate::simulation {

// Has a direct reply-to address, and sends replies to those of the others like it.
class ReplyingClient final : public Client, private session::Consumer::Observer {
 public:
  ReplyingClient(Stage& stage, ClientHost& host);

 private:
  void Step() override;
  void OnClosing() override { address_.clear(); }
  void OnDelivery(const session::Delivery& delivery) override;

  std::vector<const ReplyingClient*> FindListening() const;
  void ReplyTo(const ReplyingClient& other);

  // Empty while it takes no replies.
  std::string address_;
  std::set<std::string> received_;
};

}  // namespace quorate::simulation
