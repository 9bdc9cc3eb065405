#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "base/lifetime.h"
#include "base/loop.h"
#include "broker/amqp/error.h"
#include "broker/amqp/methods.h"
#include "broker/auth/authenticator.h"
#include "broker/server/channel_host.h"

namespace quorate::server {

// The methods from connection.start to connection.open-ok: who the client is, and whether there is
// room for it. It answers and fails through the host.
class Handshake {
 public:
  // Fills in `client` as it goes. `on_open` runs when connection.open-ok has been sent.
  Handshake(ChannelHost& host, Client& client, Task on_open)
      : host_(host), client_(client), on_open_(std::move(on_open)) {}

  // Answers the protocol header.
  void Start();

  // For a password to be checked, or for the other nodes to count their connections.
  bool waiting() const { return waiting_; }
  // Takes the payload of a method frame, unless it is waiting.
  void Handle(std::string_view payload);

  // The connection is closing. It stops waiting, and counts toward no limit from now on.
  void End();

 private:
  const catalog::Topology& topology() { return host_.services().gateway.topology(); }
  void Fail(amqp::Error error) { host_.Fail({std::move(error), expected_}); }

  void LogIn(const amqp::ConnectionStartOk& method);
  void CheckPassword(const catalog::User* user, std::string_view password);
  void OnVerdict(auth::Verdict verdict);
  void RefuseLogin(std::string_view detail);

  void Tune(const amqp::ConnectionTuneOk& method);

  void Open(const amqp::ConnectionOpen& method);
  // `counts` is of the whole cluster.
  void Admit(const proto::CensusAnswer& counts);
  // Why the connection may not be opened, if there is a reason.
  std::optional<std::string> FindObstacle(const proto::CensusAnswer& counts);

  ChannelHost& host_;
  Client& client_;
  Task on_open_;
  amqp::MethodId expected_ = amqp::ConnectionStartOk::kId;
  bool waiting_ = false;
  // Of the user whose password was checked.
  uint64_t user_serial_ = 0;
  std::optional<Census::Seat> seat_;
  Lifetime lifetime_;
};

}  // namespace quorate::server
