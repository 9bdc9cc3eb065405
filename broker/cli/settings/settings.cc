#include "broker/cli/settings/settings.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "broker/cli/settings/control_group.h"
#include "broker/cli/settings/mqtt_and_stomp_settings.h"
#include "broker/cli/settings/setting_makers.h"
#include "broker/cli/settings/sign_on_settings.h"
#include "broker/cli/settings/values.h"
#include "broker/fields/strings.h"

namespace quorate::cli {
namespace {

using Kind = Setting::Kind;

constexpr uint64_t kSmallestFrameMax = 4096;
constexpr uint64_t kLargestFrameMax = 1 << 20;

Setting AlsoFrom(std::string_view rabbitmq_variable, Setting setting) {
  setting.rabbitmq_variable = rabbitmq_variable;
  return setting;
}

absl::StatusOr<uint64_t> ParseMemory(std::string_view text) {
  if (!text.ends_with('%')) return ParseSize(text, 0, UINT64_MAX);
  double percent = 0;
  if (absl::SimpleAtod(ToAbsl(text.substr(0, text.size() - 1)), &percent) && percent >= 0 &&
      percent <= 100) {
    return static_cast<uint64_t>(static_cast<double>(AllowedMemory()) * percent / 100);
  }
  return Invalid("'", text, "' is not a share of memory from 0% to 100%");
}

std::vector<Setting> NodeSettings(Configuration& to) {
  return {
      Parsed("data-dir", "DIR", to.data_directory, AnyText,
             WithDefault("Where the node keeps its data; made if missing", to.data_directory),
             Kind::kPath),
      Parsed("node-name", "NAME", to.node.name, ParseNodeName,
             "Unique in the cluster and fixed for the data's life (default: quorate)"),
      Parsed("memory-limit", "SIZE", to.memory_limit, ParseMemory,
             "Block publishers above this, such as 2GiB or 40% (default: 60% of memory)",
             Kind::kNumber),
      Size("disk-free-limit", to.disk_free_limit, 0, UINT64_MAX,
           "Block publishers below this (default: 10% of the disk, 256MiB to 1GiB)"),
      Count("loops", to.loops, 1, kMaxLoops,
            "Threads for clients and queues (default: one per core, at most 8)"),
      OneOf<LogLevel>("log-level", to.log_level,
                      {{"info", LogLevel::kInfo},
                       {"debug", LogLevel::kDebug},
                       {"warning", LogLevel::kWarning},
                       {"error", LogLevel::kError}},
                      "The least that is logged"),
      OneOf<LogFormat>("log-format", to.log_format,
                       {{"text", LogFormat::kText}, {"json", LogFormat::kJson}},
                       "Of each line on standard error"),
  };
}

std::vector<Setting> ListenerSettings(Configuration& to) {
  Setting http = Listener("http-listen", to.http_listen, "For the HTTP API, /livez and /readyz");
  // Whoever moves one port may be running several nodes, whose other ports would clash.
  http.set = [&to, set = std::move(http.set)](std::string_view text) {
    to.metrics_listen.reset();
    return set(text);
  };
  return {
      Listener("amqp-listen", to.amqp_listen, "For AMQP 0-9-1 clients"),
      Listener("amqps-listen", to.amqps_listen, "For AMQP 0-9-1 clients, with TLS"),
      Listener("stream-listen", to.stream_listen, "For clients of the stream protocol"),
      Listener("streams-listen", to.streams_listen, "The same, with TLS"),
      Parsed("stream-advertise", "HOST:PORT", to.stream_advertise, ParseAddress,
             "What those clients dial, such as a load balancer (default: this node)"),
      Parsed("streams-advertise", "HOST:PORT", to.streams_advertise, ParseAddress,
             "The same, with TLS"),
      Listener("mqtt-listen", to.mqtt_listen, "For MQTT clients"),
      Listener("mqtts-listen", to.mqtts_listen, "The same, with TLS"),
      Listener("stomp-listen", to.stomp_listen, "For STOMP clients"),
      Listener("stomps-listen", to.stomps_listen, "The same, with TLS"),
      Listener("web-mqtt-listen", to.web_mqtt_listen, "For MQTT over WebSockets"),
      Listener("web-mqtts-listen", to.web_mqtts_listen, "The same, with TLS"),
      Listener("web-stomp-listen", to.web_stomp_listen, "For STOMP over WebSockets"),
      Listener("web-stomps-listen", to.web_stomps_listen, "The same, with TLS"),
      std::move(http),
      Listener("https-listen", to.https_listen, "The same, with TLS"),
      Listener("metrics-listen", to.metrics_listen,
               "For Prometheus; off if only --http-listen is given"),
      OneOf<bool>("metrics-tls", to.metrics_tls, {{"off", false}, {"on", true}},
                  "Whether that uses --tls-cert-file"),
      Parsed("local-socket", "FILE", to.local_socket, AnyText,
             "For rabbitmqctl on this machine, or off (default: under /dev/shm)"),
  };
}

std::vector<Setting> ClusterSettings(Configuration& to) {
  return {
      Parsed("peers", "NAME=HOST:PORT,...", to.node.peers, ParsePeers,
             "The founding nodes' cluster addresses; a node not named joins through them",
             Kind::kList),
      Parsed("cluster-listen", "HOST:PORT", to.cluster_listen, ParseAddress,
             "For other nodes (default: the advertised address)"),
      Parsed("cluster-advertise", "HOST:PORT", to.node.address, ParseDialledAddress,
             "What other nodes dial (default: its entry in --peers, or --cluster-listen)"),
      File("cluster-secret-file", to.cluster_secret_file,
           "Holds the secret that all nodes share; needed beyond loopback"),
      OneOf<raft::Encryption>("cluster-encryption", to.cluster_encryption,
                              {{"on", raft::Encryption::kOn},
                               {"upgrading", raft::Encryption::kUpgrading},
                               {"off", raft::Encryption::kOff}},
                              "TLS between nodes beyond loopback"),
      File("cluster-tls-cert-file", to.cluster_tls.certificate,
           "This node's certificate for other nodes; it names the advertised host"),
      File("cluster-tls-key-file", to.cluster_tls.key, "Its private key"),
      File("cluster-tls-ca-file", to.cluster_tls.authorities, "Who signs nodes' certificates"),
      Parsed("zone", "NAME", to.node.zone, ShortString, "A queue's replicas are spread over zones"),
      Size("retained-log", to.node.retained_log_bytes, 0, UINT64_MAX,
           WithDefault("Log kept per group for an absent replica",
                       FormatSize(to.node.retained_log_bytes))),
      Time("stop-wait", to.stop_wait, Duration(0),
           "The longest to serve on after SIGTERM while other nodes need this one"),
  };
}

std::vector<Setting> ClientTlsSettings(Configuration& to) {
  return {
      File("tls-cert-file", to.client_tls.certificate, "The certificate for clients and HTTPS"),
      File("tls-key-file", to.client_tls.key, "Its private key"),
      File("tls-client-ca-file", to.client_tls.authorities,
           "Ask messaging clients for a certificate signed by one of these"),
      OneOf<tls::ClientCertificate>("tls-client-certificate", to.client_certificate,
                                    {{"required", tls::ClientCertificate::kRequired},
                                     {"optional", tls::ClientCertificate::kOptional}},
                                    "Whether they must then show one"),
      OneOf<session::CertificateLogin>(
          "tls-certificate-login", to.clients.certificate_login,
          {{"distinguished-name", session::CertificateLogin::kDistinguishedName},
           {"common-name", session::CertificateLogin::kCommonName}},
          "The user's name, for a login by certificate"),
  };
}

std::vector<Setting> UserSettings(Configuration& to) {
  Administrator& admin = to.administrator;
  return {
      AlsoFrom("RABBITMQ_DEFAULT_USER",
               Parsed("admin-user", "NAME", admin.user, ShortString,
                      "The administrator that a new cluster gets instead of guest")),
      File("admin-password-file", admin.password_file, "Holds that user's password"),
      AlsoFrom("RABBITMQ_DEFAULT_PASS",
               Parsed("admin-password", "TEXT", admin.password, AnyText,
                      "The password itself; as a flag, it shows in ps", Kind::kPassword)),
      AlsoFrom("RABBITMQ_DEFAULT_VHOST", Parsed("admin-vhost", "NAME", admin.vhost, ShortString,
                                                "That user's virtual host (default: /)")),
      File("definitions", to.definitions_file, "Definitions in JSON, applied when they change"),
      OneOf<auth::Hashing>(
          "password-hashing", to.sign_on.hashing,
          {{"argon2id", auth::Hashing::kArgon2id}, {"sha256", auth::Hashing::kSha256}},
          "For new passwords"),
      OneOf<bool>("guest-from", to.sign_on.guest_from_anywhere,
                  {{"loopback", false}, {"anywhere", true}},
                  "Where the user guest may log in from"),
      OneOf<bool>("built-in-logins", to.sign_on.built_in_logins, {{"on", true}, {"off", false}},
                  "Whether the passwords that the cluster holds count"),
  };
}

std::vector<Setting> AmqpSettings(Configuration& configuration) {
  amqp091::Options& amqp = configuration.amqp;
  session::Options& to = configuration.clients;
  return {
      Count("heartbeat", amqp.heartbeat_seconds, 0, UINT16_MAX,
            WithDefault("Seconds offered to clients; 0 offers none", Text(amqp.heartbeat_seconds))),
      Size("frame-max", amqp.frame_max, kSmallestFrameMax, kLargestFrameMax,
           WithDefault("The largest frame", FormatSize(amqp.frame_max))),
      Count("channel-max", amqp.channel_max, 0, UINT16_MAX,
            WithDefault("Channels or sessions per connection; 0 is no limit",
                        Text(amqp.channel_max))),
      Size("max-message-size", to.max_message_size, 1, session::Options::kLargestMessageSize,
           WithDefault("The largest body", FormatSize(to.max_message_size))),
      Count("max-connections", to.max_connections, 0, UINT32_MAX,
            "On this node (default: 0, as many as its file descriptors allow)"),
      Time("consumer-timeout", to.consumer_timeout, Duration(0),
           "To acknowledge a delivery from a quorum queue; 0 is no limit"),
      Time("handshake-timeout", to.handshake_timeout, Duration(1),
           "To open a connection, TLS included"),
      Parsed("product-name", "NAME", to.product, ShortString,
             WithDefault("What clients are told that the broker is; a few insist on RabbitMQ",
                         to.product)),
  };
}

}  // namespace

std::string Setting::Flag() const { return Text("--", name); }

std::string Setting::Variable() const {
  return "QUORATE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(ToAbsl(name), {{"-", "_"}}));
}

std::vector<Setting> SettingsOf(Configuration& configuration) {
  std::vector<Setting> all;
  for (const auto& [group, settings_of] :
       {std::pair("Node", &NodeSettings),
        std::pair("Listeners (each may be off)", &ListenerSettings),
        std::pair("Cluster", &ClusterSettings), std::pair("TLS for clients", &ClientTlsSettings),
        std::pair("Users and definitions", &UserSettings),
        std::pair("OAuth 2 and OpenID Connect", &TokenSettings),
        std::pair("LDAP", &DirectorySettings), std::pair("AMQP", &AmqpSettings),
        std::pair("MQTT and STOMP", &MqttAndStompSettings)}) {
    for (Setting& setting : settings_of(configuration)) {
      setting.group = group;
      all.push_back(std::move(setting));
    }
  }
  return all;
}

}  // namespace quorate::cli
