#include "broker/server/client.h"

#include "proto/clients.pb.h"

namespace quorate::server {

void Describe(const Client& client, proto::ConnectionReport& report) {
  report.set_name(client.name);
  report.set_peer_host(client.link.peer.host);
  report.set_peer_port(client.link.peer.port);
  report.set_host(client.link.local.host);
  report.set_port(client.link.local.port);
  report.set_number(client.number);
  report.set_user(client.user);
  report.set_vhost(client.vhost);
  report.set_mechanism(client.mechanism);
  report.set_client_properties(client.properties);
  report.set_frame_max(client.frame_max);
  report.set_channel_max(client.channel_max);
  report.set_heartbeat_seconds(client.heartbeat_seconds);
  report.set_connected_at_ms(client.connected_at.time_since_epoch().count());
  if (!client.tls) return;
  proto::ConnectionReport::Tls& tls = *report.mutable_tls();
  tls.set_protocol(client.tls->protocol);
  tls.set_cipher(client.tls->cipher);
  tls.set_peer_subject(client.tls->peer_subject);
  tls.set_peer_issuer(client.tls->peer_issuer);
}

}  // namespace quorate::server
