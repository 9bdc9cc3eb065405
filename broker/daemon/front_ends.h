#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "broker/auth/gatekeeper.h"
#include "broker/cli/settings/client_ports.h"
#include "broker/cli/settings/configuration.h"
#include "broker/daemon/asio_loop.h"
#include "broker/net/listener.h"
#include "broker/net/web_socket.h"
#include "broker/session/clients.h"
#include "broker/stream/host.h"

namespace quorate::daemon {

// Gives each socket that a client opens to the front end of its port.
class FrontEnds {
 public:
  // `clients` must be set before the ports accept.
  FrontEnds(const cli::Configuration& configuration, std::span<AsioLoop> loops,
            auth::Gatekeeper& gatekeeper, const std::unique_ptr<session::Clients>& clients);

  // Those that the settings turn on.
  std::vector<net::Listener::Port> Ports(const tls::ServerContext& tls);

 private:
  void Accept(const cli::ClientPort& port, size_t loop, std::unique_ptr<net::Socket> socket,
              net::Link link);
  void Upgrade(const cli::ClientPort& port, size_t loop, std::unique_ptr<net::Socket> socket,
               net::Link link);
  void AcceptAmqp(session::LoopClients& clients, std::unique_ptr<net::Socket> socket,
                  net::Link link);

  const cli::Configuration& configuration_;
  const std::span<AsioLoop> loops_;
  auth::Gatekeeper& gatekeeper_;
  const std::unique_ptr<session::Clients>& clients_;
  const stream::Options stream_;
  const stream::Options secure_stream_;
  const net::WebSocketOptions web_mqtt_;
  const net::WebSocketOptions web_stomp_;
};

}  // namespace quorate::daemon
