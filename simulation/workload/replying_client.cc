#include "simulation/workload/replying_client.h"

#include <algorithm>

#include "broker/message/properties.h"
#include "broker/routing/envelope.h"
#include "simulation/machine.h"

namespace quorate::simulation {

ReplyingClient::ReplyingClient(Stage& stage, ClientHost& host)
    : Client(stage, host, Role::kReplier, stage.scenario.time_between_publishes) {}

void ReplyingClient::Step() {
  if (address_.empty()) {
    channel().consumers().Subscribe({.queue = std::string(routing::kReplyQueue), .no_ack = true},
                                    *this, [](std::string_view /*tag*/) {});
    address_ = channel().consumers().reply_to();
  }
  // Not even this one is listed once its machine has been taken out of the fleet.
  if (const auto listening = FindListening(); !listening.empty()) ReplyTo(*world_.Pick(listening));
  if (world_.OneIn(30)) RequestClose();
}

std::vector<const ReplyingClient*> ReplyingClient::FindListening() const {
  std::vector<const ReplyingClient*> listening;
  for (const ClientHost* host : stage_.client_hosts()) {
    for (const Client* client : host->clients()) {
      const auto* other = dynamic_cast<const ReplyingClient*>(client);
      if (other != nullptr && !other->address_.empty()) listening.push_back(other);
    }
  }
  return listening;
}

void ReplyingClient::ReplyTo(const ReplyingClient& other) {
  const auto on_answer = [this, address = other.address_,
                          asked_at = world_.now()](const AdminResult& result) {
    if (!result.error) {
      const std::string body = Text(++stage_.last_number);
      session::Publication reply{.record = {"", address, message::kNoProperties, body}};
      Route(reply);
      return channel().Publish(reply);
    }
    for (const ReplyingClient* each : FindListening()) {
      if (each->address_ == address && each->host_.machine().spared_since <= asked_at &&
          host_.machine().spared_since <= asked_at) {
        world_.Fail("client ", serial_, " did not find the reply address of client ",
                    each->serial_);
      }
    }
  };
  session().FindReplyQueue(other.address_, Request("a reply address", on_answer));
}

void ReplyingClient::OnDelivery(const session::Delivery& delivery) {
  if (delivery.record.routing_key != address_) {
    world_.Fail("client ", serial_, " got another's reply");
  }
  if (!received_.emplace(delivery.record.body).second) {
    world_.Fail("client ", serial_, " got a reply twice");
  }
  world_.Count("direct replies");
}

}  // namespace quorate::simulation
