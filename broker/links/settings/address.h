#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "broker/net/dialer.h"

namespace quorate::links {

// Where one end of a link is, from a URI in RabbitMQ's form.
struct Address {
  // No error quotes the URI, which may hold a password.
  static absl::StatusOr<Address> Parse(std::string_view uri, std::string_view default_vhost);

  // A URI without a host stands for this cluster.
  bool is_local() const { return place.endpoint.host.empty(); }

  net::Destination place;
  std::string vhost;
  std::string user = "guest";
  std::string password = "guest";
  // It logs in by its certificate.
  bool is_external = false;
  uint16_t heartbeat_seconds = 10;
  // The URI without its credentials and its query.
  std::string shown;
};

inline constexpr std::string_view kHiddenPassword = "****";

// With kHiddenPassword in place of each password, and of all of a URI that cannot be read.
std::string HidePasswords(std::string_view uri);

}  // namespace quorate::links
