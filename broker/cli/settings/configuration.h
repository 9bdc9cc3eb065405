#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/log.h"
#include "base/log_format.h"
#include "broker/amqp091/options.h"
#include "broker/auth/options.h"
#include "broker/cli/settings/values.h"
#include "broker/cluster/context/options.h"
#include "broker/mqtt/options.h"
#include "broker/net/tls/server_context.h"
#include "broker/session/limits.h"
#include "broker/stomp/options.h"
#include "raft/grpc/grpc_network.h"

namespace quorate::cli {

inline constexpr char kDefaultDataDirectory[] = "quorate-data";
inline constexpr size_t kLargestDefinitions = size_t{64} << 20;

// Who takes guest's place when a cluster first starts. All is empty if nobody does.
struct Administrator {
  std::string user;
  std::string password;
  std::string password_file;
  std::string vhost;
};

// All that `quorate serve` can be told, with the defaults. settings.cc names the fields.
struct Configuration {
  std::string data_directory = kDefaultDataDirectory;

  // An absent listener is off.
  std::optional<Address> amqp_listen = Address{"127.0.0.1", 5672};
  std::optional<Address> amqps_listen;
  std::optional<Address> stream_listen;
  std::optional<Address> streams_listen;
  // What their clients are told, without and with TLS.
  std::optional<Address> stream_advertise;
  std::optional<Address> streams_advertise;
  std::optional<Address> mqtt_listen;
  std::optional<Address> mqtts_listen;
  std::optional<Address> stomp_listen;
  std::optional<Address> stomps_listen;
  std::optional<Address> web_mqtt_listen;
  std::optional<Address> web_mqtts_listen;
  std::optional<Address> web_stomp_listen;
  std::optional<Address> web_stomps_listen;
  std::optional<Address> http_listen = Address{"127.0.0.1", 15672};
  std::optional<Address> https_listen;
  std::optional<Address> metrics_listen = Address{"127.0.0.1", 15692};
  bool metrics_tls = false;
  // A path, "off", or empty for the usual place.
  std::string local_socket;
  std::optional<Address> cluster_listen;

  cluster::NodeOptions node;
  std::string cluster_secret_file;
  raft::Encryption cluster_encryption = raft::Encryption::kOn;
  tls::Files cluster_tls;
  Duration stop_wait{};

  tls::Files client_tls;
  std::optional<tls::ClientCertificate> client_certificate;
  session::Options clients;
  amqp091::Options amqp;
  mqtt::Options mqtt;
  stomp::Options stomp;
  // Empty allows all.
  std::vector<std::string> websocket_origins;

  Administrator administrator;
  auth::Options sign_on;
  std::string ldap_password_file;
  std::string oauth_secret_file;
  std::string definitions_file;
  // What that file holds.
  std::string definitions;

  std::optional<uint32_t> loops;
  std::optional<uint64_t> memory_limit;
  std::optional<uint64_t> disk_free_limit;

  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

// Checks the settings against each other, reads the password and the definitions, and fills in what
// follows from the rest: the node's name and addresses, `loops`, `client_certificate` and the
// administrator.
absl::Status Complete(Configuration& configuration);

}  // namespace quorate::cli
