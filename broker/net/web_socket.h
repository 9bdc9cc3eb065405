#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/loop.h"
#include "broker/net/socket.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}  // namespace boost::asio

namespace quorate::net {

// How one protocol travels in WebSockets.
struct WebSocketOptions {
  // The first of these that the client offers is chosen.
  std::vector<std::string> subprotocols;
  bool needs_subprotocol = false;
  bool accepts_text = false;
  // If this is set, each frame that is written is one message, and a text message if it is UTF-8.
  // It gives the size of the frame at the start of the bytes, and a write must hold whole frames.
  // Otherwise messages are binary, and cut anywhere.
  size_t (*size_of_frame)(std::string_view bytes) = nullptr;
  // The pages that may connect, as NormalizeOrigin() spells them. Empty allows all.
  std::vector<std::string> origins;
  // From accepting a socket until its request is whole, TLS included.
  Duration upgrade_timeout{};
};

// The names are in lower case.
using UpgradeHeaders = std::vector<std::pair<std::string, std::string>>;
using OnUpgraded = absl::AnyInvocable<void(std::unique_ptr<Socket>, const UpgradeHeaders&)>;

// Answers the HTTP upgrade on an accepted socket. Unless that is refused or late, `on_upgraded`
// gets a socket that carries a byte stream in WebSocket messages.
//
// `context` runs the socket's loop, `options` outlives that, and `peer` is for the log.
void AcceptWebSocket(boost::asio::io_context& context, std::unique_ptr<Socket> socket,
                     const WebSocketOptions& options, std::string peer, OnUpgraded on_upgraded);

}  // namespace quorate::net
