#pragma once

#include <string_view>
#include <utility>

#include "base/loop.h"
#include "broker/amqp091/channel_host.h"
#include "broker/auth/gatekeeper.h"

namespace quorate::amqp091 {

// The methods from connection.start to connection.open-ok. It answers and fails through the host.
class Handshake {
 public:
  // Fills in `agreed` as it goes. `on_open` runs when connection.open-ok has been sent.
  // Without a gatekeeper, the host knows already who its client is.
  Handshake(ChannelHost& host, auth::Gatekeeper* gatekeeper, Agreement& agreed, Task on_open)
      : host_(host), gatekeeper_(gatekeeper), agreed_(agreed), on_open_(std::move(on_open)) {}

  // Answers the protocol header.
  void Start();
  // For a password to be checked, or for the other nodes to count their connections.
  bool waiting() const { return waiting_; }
  // Takes the payload of a method frame, unless it is waiting.
  void Handle(std::string_view payload);
  // The same for connection.update-secret, once the connection is open.
  void UpdateSecret(std::string_view payload);
  // The connection is closing.
  void End() { waiting_ = false; }

 private:
  void LogIn(const ConnectionStartOk& method);
  void OfferLimits();
  void Tune(const ConnectionTuneOk& method);
  void Open(const ConnectionOpen& method);
  bool CheckRange(std::string_view name, uint32_t value, uint32_t least, uint32_t most);

  ChannelHost& host_;
  auth::Gatekeeper* const gatekeeper_;
  Agreement& agreed_;
  Task on_open_;
  MethodId expected_ = ConnectionStartOk::kId;
  bool waiting_ = false;
};

}  // namespace quorate::amqp091
