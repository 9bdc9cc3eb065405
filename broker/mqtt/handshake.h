#pragma once

#include <optional>
#include <string>

#include "broker/mqtt/flows/flows.h"
#include "broker/mqtt/options.h"

namespace quorate::mqtt {

// From a CONNECT to its CONNACK: the login, the claim on the session, and what becomes of the last
// connection's queues. What goes wrong fails the host.
class Handshake {
 public:
  // `packet` is all of the CONNECT.
  Handshake(Host& host, const Options& options, std::string_view packet)
      : host_(host), options_(options), packet_(packet) {}

  // Whether enough of the packet could be read to refuse it in the client's own version.
  bool can_answer() const { return connect_.version.has_value(); }

  // `done` runs once the host has a session of the session layer. Without a gatekeeper, the host
  // must have a principal.
  void LogIn(auth::Gatekeeper* gatekeeper, Task done);
  // Then this. `done` runs once the CONNACK has been written, and may destroy the handshake.
  void TakeSession(Flows& flows, Task done);

 private:
  Verdict Agree();
  Verdict CheckVhost(const std::string& vhost) const;
  void Claim();
  void TidyUp();
  void AwaitWills(uint64_t begin, Duration pause);
  void Accept();

  Host& host_;
  const Options& options_;
  const std::string packet_;
  Connect connect_;
  Flows* flows_ = nullptr;
  proto::RegistryReply claim_;
  Task done_;
};

}  // namespace quorate::mqtt
