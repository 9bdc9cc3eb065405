#include "simulation/workload/replying_client.h"

#include <memory>
#include <utility>
#include <vector>

#include "simulation/machine.h"

namespace quorate::simulation {

ReplyingClient::ReplyingClient(Stage& stage, Frontend& frontend)
    : Client(stage, frontend, Role::kReplier, stage.scenario.time_between_publishes) {}

void ReplyingClient::Step() {
  if (address_.empty()) address_ = gateway_.AddReplyConsumer(this);
  std::vector<const ReplyingClient*> listening;
  for (const Frontend* frontend : stage_.frontends()) {
    for (const auto& client : frontend->clients()) {
      const auto* other = dynamic_cast<const ReplyingClient*>(client.get());
      if (other != nullptr && !other->address_.empty()) listening.push_back(other);
    }
  }
  ReplyTo(*world_.Pick(listening));
  if (world_.OneIn(30)) RequestClose();
}

void ReplyingClient::ReplyTo(const ReplyingClient& other) {
  const auto on_answer = [this, &other, kept = other.shared_from_this(), address = other.address_,
                          asked_at = world_.now()](bool found) {
    if (found) {
      const std::string body = Text(++stage_.last_number);
      gateway_.SendReply(address, {.routing_key = address, .body = body});
    } else if (!other.address_.empty() && other.frontend_.machine().spared_since <= asked_at &&
               frontend_.machine().spared_since <= asked_at) {
      world_.Fail("client ", number_, " did not find the reply address of client ", other.number_);
    }
  };
  gateway_.FindReplyConsumer(other.address_, Request("a reply address", on_answer));
}

void ReplyingClient::OnReply(const queue::Record& record) {
  if (record.routing_key != address_) world_.Fail("client ", number_, " got another's reply");
  if (!received_.emplace(record.body).second) world_.Fail("client ", number_, " got a reply twice");
  world_.Count("direct replies");
}

void ReplyingClient::OnDisconnected() {
  Client::OnDisconnected();
  Forget();
}

void ReplyingClient::Forget() {
  if (!address_.empty()) gateway_.RemoveReplyConsumer(std::exchange(address_, ""));
}

}  // namespace quorate::simulation
