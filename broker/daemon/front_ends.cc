#include "broker/daemon/front_ends.h"

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "broker/amqp091/connection.h"
#include "broker/amqp10/connection.h"
#include "broker/management/http/forwarding.h"
#include "broker/mqtt/connection.h"
#include "broker/stomp/codec/frame.h"
#include "broker/stomp/connection.h"
#include "broker/stream/connection.h"

namespace quorate::daemon {
namespace {

stream::Options StreamOptions(const cli::Configuration& configuration,
                              const std::optional<cli::Address>& advertised) {
  stream::Options options{configuration.amqp.heartbeat_seconds};
  if (advertised) options.advertised = {advertised->host, advertised->port};
  return options;
}

}  // namespace

FrontEnds::FrontEnds(const cli::Configuration& configuration, std::span<AsioLoop> loops,
                     auth::Gatekeeper& gatekeeper, const std::unique_ptr<session::Clients>& clients)
    : configuration_(configuration),
      loops_(loops),
      gatekeeper_(gatekeeper),
      clients_(clients),
      stream_(StreamOptions(configuration, configuration.stream_advertise)),
      secure_stream_(StreamOptions(configuration, configuration.streams_advertise)),
      web_mqtt_{.subprotocols = {"mqtt", "mqttv3.1"},
                .needs_subprotocol = true,
                .origins = configuration.websocket_origins,
                .upgrade_timeout = configuration.clients.handshake_timeout},
      web_stomp_{.subprotocols = {"v12.stomp", "v11.stomp", "v10.stomp"},
                 .accepts_text = true,
                 .size_of_frame = stomp::SizeOfWrittenFrame,
                 .origins = configuration.websocket_origins,
                 .upgrade_timeout = configuration.clients.handshake_timeout} {}

std::vector<net::Listener::Port> FrontEnds::Ports(const tls::ServerContext& tls) {
  std::vector<net::Listener::Port> ports;
  for (const cli::ClientPort& port : cli::kClientPorts) {
    const std::optional<cli::Address>& address = configuration_.*port.address;
    if (!address) continue;
    ports.push_back(
        {std::string(port.title), address->host, address->port,
         std::bind_front(port.is_web() ? &FrontEnds::Upgrade : &FrontEnds::Accept, this, port),
         port.is_secure ? &tls : nullptr});
  }
  return ports;
}

void FrontEnds::Upgrade(const cli::ClientPort& port, size_t loop,
                        std::unique_ptr<net::Socket> socket, net::Link link) {
  link.is_web = true;
  const std::string peer = link.peer.ToText();
  net::AcceptWebSocket(
      loops_[loop].context(), std::move(socket),
      port.protocol == cli::ClientPort::Protocol::kWebMqtt ? web_mqtt_ : web_stomp_, peer,
      [this, port, loop, link = std::move(link)](std::unique_ptr<net::Socket> upgraded,
                                                 const net::UpgradeHeaders& headers) mutable {
        // Otherwise a proxy on this machine would let the whole world in as guest.
        if (const auto host =
                link.loopback ? management::FindForwardedHost(headers) : std::nullopt) {
          link.loopback = false;
          if (!host->empty()) link.peer.host = *host;
        }
        Accept(port, loop, std::move(upgraded), std::move(link));
      });
}

void FrontEnds::Accept(const cli::ClientPort& port, size_t loop,
                       std::unique_ptr<net::Socket> socket, net::Link link) {
  using enum cli::ClientPort::Protocol;
  session::LoopClients& clients = clients_->on_loop(loop);
  switch (port.protocol) {
    case kAmqp:
      return AcceptAmqp(clients, std::move(socket), std::move(link));
    case kMqtt:
    case kWebMqtt:
      return mqtt::Connection::Accept(clients, gatekeeper_, configuration_.mqtt, std::move(socket),
                                      std::move(link));
    case kStream:
      return stream::Connection::Accept(clients, gatekeeper_,
                                        port.is_secure ? secure_stream_ : stream_,
                                        std::move(socket), std::move(link));
    case kStomp:
    case kWebStomp:
      return stomp::Connection::Accept(clients, gatekeeper_, configuration_.stomp,
                                       std::move(socket), std::move(link));
  }
}

void FrontEnds::AcceptAmqp(session::LoopClients& clients, std::unique_ptr<net::Socket> socket,
                           net::Link link) {
  const auto hand_over = [this, &clients](std::unique_ptr<net::Socket> handed, net::Link its_link,
                                          std::string_view received) {
    const amqp091::Options& shared = configuration_.amqp;
    amqp10::Connection::Accept(clients, gatekeeper_,
                               {shared.heartbeat_seconds, shared.frame_max, shared.channel_max},
                               std::move(handed), std::move(its_link), received);
  };
  amqp091::Connection::Accept(clients, gatekeeper_, configuration_.amqp, std::move(socket),
                              std::move(link), hand_over);
}

}  // namespace quorate::daemon
