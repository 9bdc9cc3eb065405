#include "broker/cli/settings/configuration.h"

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "broker/auth/authenticator.h"
#include "broker/cli/settings/client_ports.h"
#include "broker/cli/settings/control_group.h"
#include "broker/cli/settings/secrets.h"
#include "broker/cli/settings/sign_on_settings.h"
#include "broker/cli/settings/values.h"
#include "broker/management/definitions/definitions.h"

namespace quorate::cli {
namespace {

constexpr char kLoneNodeName[] = "quorate";
constexpr uint32_t kMostDefaultLoops = 8;

// The address that other nodes dial, when --cluster-advertise does not say.
absl::StatusOr<std::string> AdvertisedAddress(const Configuration& configuration) {
  const cluster::NodeOptions& node = configuration.node;
  const auto own = std::ranges::find(node.peers, node.name, &cluster::Peer::name);
  if (own != node.peers.end()) return own->address;
  const std::optional<Address>& listen = configuration.cluster_listen;
  if (!listen) {
    return Invalid("--peers does not name ", node.name, ", so it needs --cluster-listen to join");
  }
  if (listen->IsWildcard()) {
    return Invalid("other nodes cannot dial ", listen->ToString(), ". Add --cluster-advertise");
  }
  return listen->ToString();
}

absl::Status CompleteNode(Configuration& configuration) {
  cluster::NodeOptions& node = configuration.node;
  if (!node.peers.empty() && node.name.empty()) return Invalid("--peers needs --node-name");
  if (node.name.empty()) node.name = kLoneNodeName;
  std::optional<Address>& listen = configuration.cluster_listen;
  if (node.peers.empty() && node.address.empty() && !listen) return absl::OkStatus();

  if (node.address.empty()) {
    auto advertised = AdvertisedAddress(configuration);
    if (!advertised.ok()) return advertised.status();
    node.address = *std::move(advertised);
  }
  for (const cluster::Peer& peer : node.peers) {
    if (peer.address == node.address && peer.name != node.name) {
      return Invalid("--peers calls ", node.address, " ", peer.name, ", but --node-name is ",
                     node.name);
    }
  }
  if (!listen) listen = ParseAddress(node.address).value();
  if (configuration.cluster_secret_file.empty() && !listen->IsLoopback()) {
    return Invalid("a cluster listener beyond loopback (", listen->ToString(),
                   ") needs --cluster-secret-file, with the same secret on every node");
  }
  return absl::OkStatus();
}

// A lone node on every interface leaves it open, and tells each client the address that it reached.
absl::Status CompleteStreamAddress(std::string_view name, const std::optional<Address>& listen,
                                   const std::string& cluster_address,
                                   std::optional<Address>& advertise, std::string& for_peers) {
  if (advertise && (!listen || advertise->IsWildcard())) {
    return Invalid("--", name, "-advertise needs --", name,
                   "-listen, and an address that clients can dial");
  }
  if (!listen) return absl::OkStatus();
  if (!advertise && !listen->IsWildcard()) advertise = listen;
  if (!advertise && !cluster_address.empty())
    advertise = Address{ParseAddress(cluster_address).value().host, listen->port};
  if (advertise) for_peers = advertise->ToString();
  return absl::OkStatus();
}

absl::Status CompleteTls(Configuration& configuration) {
  const tls::Files& peers = configuration.cluster_tls;
  if (peers.certificate.empty() != peers.key.empty() ||
      peers.certificate.empty() != peers.authorities.empty()) {
    return Invalid(
        "a certificate for other nodes needs all of --cluster-tls-cert-file, "
        "--cluster-tls-key-file "
        "and "
        "--cluster-tls-ca-file");
  }
  if (!peers.certificate.empty() && configuration.cluster_encryption == raft::Encryption::kOff) {
    return Invalid("--cluster-encryption is off, so --cluster-tls-cert-file would not be used");
  }

  const tls::Files& clients = configuration.client_tls;
  const auto* secure = std::ranges::find_if(kClientPorts, [&](const ClientPort& port) {
    return port.is_secure && configuration.*port.address;
  });
  const bool serves_clients = secure != kClientPorts.end();
  const bool listens = serves_clients || configuration.https_listen || configuration.metrics_tls;
  if (listens && (clients.certificate.empty() || clients.key.empty())) {
    const char* other_user = configuration.https_listen ? "https-listen" : "metrics-tls";
    return Invalid("--", serves_clients ? secure->setting : other_user,
                   " needs --tls-cert-file and --tls-key-file");
  }
  // Otherwise someone may believe that the plain ports are protected.
  if (!listens && !(clients.certificate.empty() && clients.key.empty())) {
    return Invalid(
        "--tls-cert-file and --tls-key-file need --amqps-listen, --streams-listen or "
        "another listener with TLS");
  }
  if (!serves_clients && !clients.authorities.empty()) {
    return Invalid(
        "--tls-client-ca-file needs --amqps-listen, or another listener with TLS for messaging "
        "clients");
  }
  std::optional<tls::ClientCertificate>& demand = configuration.client_certificate;
  if (demand && clients.authorities.empty()) {
    return Invalid("--tls-client-certificate needs --tls-client-ca-file");
  }
  demand = demand.value_or(clients.authorities.empty() ? tls::ClientCertificate::kNone
                                                       : tls::ClientCertificate::kRequired);
  return absl::OkStatus();
}

absl::Status CompleteAdministrator(Administrator& administrator) {
  if (!administrator.password_file.empty()) {
    if (!administrator.password.empty()) {
      return Invalid("give --admin-password or --admin-password-file, not both");
    }
    auto password = ReadPassword(administrator.password_file);
    if (!password.ok()) return From("--admin-password-file", password.status());
    administrator.password = *std::move(password);
  }
  if (administrator.user.empty() != administrator.password.empty()) {
    return Invalid(
        "an administrator needs both a name (--admin-user, RABBITMQ_DEFAULT_USER) and a "
        "password (--admin-password-file, --admin-password, RABBITMQ_DEFAULT_PASS)");
  }
  // As in RabbitMQ, a virtual host alone is made for guest.
  if (administrator.user.empty() && !administrator.vhost.empty()) {
    administrator.user = auth::kGuest;
    administrator.password = auth::kGuest;
  }
  if (!administrator.user.empty() && administrator.vhost.empty()) administrator.vhost = "/";
  return absl::OkStatus();
}

absl::Status ReadDefinitions(Configuration& configuration) {
  const std::string& file = configuration.definitions_file;
  if (file.empty()) return absl::OkStatus();
  absl::StatusOr<std::string> text = ReadTextFile(file, kLargestDefinitions);
  if (!text.ok()) return From("--definitions", text.status());
  configuration.definitions = *std::move(text);
  return From(file, management::CheckDefinitions(configuration.definitions));
}

}  // namespace

absl::Status Complete(Configuration& configuration) {
  if (!configuration.loops) configuration.loops = std::min(AllowedCores(), kMostDefaultLoops);
  if (!configuration.amqp_listen && !configuration.amqps_listen) {
    return Invalid("--amqp-listen is off, so it needs --amqps-listen");
  }
  absl::Status status = CompleteNode(configuration);
  cluster::NodeOptions& node = configuration.node;
  status.Update(CompleteStreamAddress("stream", configuration.stream_listen, node.address,
                                      configuration.stream_advertise, node.stream_address));
  status.Update(CompleteStreamAddress("streams", configuration.streams_listen, node.address,
                                      configuration.streams_advertise, node.streams_address));
  status.Update(CompleteTls(configuration));
  status.Update(CompleteAdministrator(configuration.administrator));
  status.Update(CompleteSignOn(configuration));
  status.Update(ReadDefinitions(configuration));
  return status;
}

}  // namespace quorate::cli
