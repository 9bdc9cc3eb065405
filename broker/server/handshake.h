#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/amqp/error.h"
#include "broker/amqp/methods.h"
#include "broker/server/client.h"

namespace quorate::catalog {
class Topology;
}  // namespace quorate::catalog

namespace quorate::server {

// The methods from connection.start to connection.open-ok.
class Handshake {
 public:
  // Fills in `client` as it goes, and appends its frames to `out`.
  Handshake(Client& client, std::string& out) : client_(client), out_(out) {}

  // Answers the protocol header.
  void Start();

  // Takes the payload of a method frame. An error ends the connection.
  std::optional<amqp::Error> Handle(std::string_view payload, const catalog::Topology& topology);

  bool done() const { return expected_ == 0; }

 private:
  std::optional<amqp::Error> LogIn(const amqp::ConnectionStartOk& method);
  std::optional<amqp::Error> Tune(const amqp::ConnectionTuneOk& method);
  std::optional<amqp::Error> Open(const amqp::ConnectionOpen& method,
                                  const catalog::Topology& topology);

  Client& client_;
  std::string& out_;
  amqp::MethodId expected_ = amqp::ConnectionStartOk::kId;
};

}  // namespace quorate::server
