#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "broker/cli/settings/configuration.h"

namespace quorate::cli {

// A listener for messaging clients.
struct ClientPort {
  enum class Protocol { kAmqp, kStream, kMqtt, kStomp, kWebMqtt, kWebStomp };

  bool is_web() const { return protocol == Protocol::kWebMqtt || protocol == Protocol::kWebStomp; }

  std::string_view setting;
  std::optional<Address> Configuration::*address;
  Protocol protocol;
  bool is_secure;
  // What RabbitMQ's HTTP API calls it.
  std::string_view api_name;
  // For the log.
  std::string_view title;
};

inline constexpr auto kClientPorts = [] {
  using enum ClientPort::Protocol;
  using To = Configuration;
  return std::to_array<ClientPort>({
      {"amqp-listen", &To::amqp_listen, kAmqp, false, "amqp", "AMQP"},
      {"amqps-listen", &To::amqps_listen, kAmqp, true, "amqp/ssl", "AMQPS"},
      {"stream-listen", &To::stream_listen, kStream, false, "stream", "streams"},
      {"streams-listen", &To::streams_listen, kStream, true, "stream/ssl", "streams with TLS"},
      {"mqtt-listen", &To::mqtt_listen, kMqtt, false, "mqtt", "MQTT"},
      {"mqtts-listen", &To::mqtts_listen, kMqtt, true, "mqtt/ssl", "MQTT with TLS"},
      {"stomp-listen", &To::stomp_listen, kStomp, false, "stomp", "STOMP"},
      {"stomps-listen", &To::stomps_listen, kStomp, true, "stomp/ssl", "STOMP with TLS"},
      {"web-mqtt-listen", &To::web_mqtt_listen, kWebMqtt, false, "http/web-mqtt", "Web MQTT"},
      {"web-mqtts-listen", &To::web_mqtts_listen, kWebMqtt, true, "https/web-mqtt",
       "Web MQTT with TLS"},
      {"web-stomp-listen", &To::web_stomp_listen, kWebStomp, false, "http/web-stomp", "Web STOMP"},
      {"web-stomps-listen", &To::web_stomps_listen, kWebStomp, true, "https/web-stomp",
       "Web STOMP with TLS"},
  });
}();

}  // namespace quorate::cli
