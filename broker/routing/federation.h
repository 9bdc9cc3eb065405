#pragma once

#include <cstdint>
#include <string_view>

#include "broker/fields/field_table.h"

namespace quorate::routing {

// What federation's links and exchanges agree on with RabbitMQ's.

// A fanout that keeps a message from a site that it has been at, or is too far from.
inline constexpr std::string_view kFederationUpstreamType = "x-federation-upstream";
inline constexpr std::string_view kMaxHopsArgument = "x-max-hops";
inline constexpr std::string_view kDownstreamNameArgument = "x-downstream-name";
inline constexpr std::string_view kDownstreamVhostArgument = "x-downstream-vhost";
// Marks the exchanges and queues that a link has made upstream.
inline constexpr std::string_view kPurposeArgument = "x-internal-purpose";
inline constexpr std::string_view kFederationPrefix = "federation: ";
// An array with a table for each site that a message has come from, the latest first.
inline constexpr std::string_view kReceivedFromHeader = "x-received-from";

struct Site {
  std::string_view cluster;
  std::string_view vhost;
};

bool HasVisited(fields::ArrayView trail, Site site);
// Whether a message with those headers may go there.
bool MayTravel(fields::TableView headers, int64_t max_hops, Site site);

}  // namespace quorate::routing
