#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "broker/net/dialer.h"

namespace quorate::links {

// Where one end of a link is, from a URI in RabbitMQ's form.
struct Address {
  enum class Protocol : uint8_t { kAmqp091, kAmqp10 };

  // What its open says, and how it logs in.
  struct Amqp10 {
    std::string hostname;
    std::string container_id;
    uint32_t max_frame_size = 131072;
    // It is given up after twice as long. Zero for never.
    Duration idle_time_out{0};
    bool is_anonymous = false;
  };

  // No error quotes the URI, which may hold a password.
  static absl::StatusOr<Address> Parse(std::string_view uri, std::string_view default_vhost,
                                       Protocol protocol = Protocol::kAmqp091);

  // A URI without a host stands for this cluster.
  bool is_local() const { return place.endpoint.host.empty(); }
  bool is_amqp10() const { return protocol == Protocol::kAmqp10; }

  net::Destination place;
  std::string vhost;
  std::string user = "guest";
  std::string password = "guest";
  // It logs in by its certificate.
  bool is_external = false;
  uint16_t heartbeat_seconds = 10;
  // The URI without its credentials, and of its query only `hostname`.
  std::string shown;
  Protocol protocol = Protocol::kAmqp091;
  Amqp10 amqp10;
};

inline constexpr std::string_view kHiddenPassword = "****";

// With kHiddenPassword in place of each password, and of all of a URI that cannot be read.
std::string HidePasswords(std::string_view uri);

}  // namespace quorate::links
