#pragma once

#include <string_view>

#include "base/state_record.h"
#include "broker/catalog/topology/topology_state.h"

// How the topology is saved. A record's value is a definition from proto/topology.proto. Its key is
// a prefix below and then whatever identifies it, with each name behind a byte of length.

namespace quorate::catalog {

// Then the shard and the id, as 64-bit numbers.
inline constexpr std::string_view kQueueKeyPrefix = "tq";
// Then the virtual host and the name.
inline constexpr std::string_view kExchangeKeyPrefix = "te";
// Then the virtual host, the source, 'e' or 'q', the destination, the key and the arguments.
inline constexpr std::string_view kBindingKeyPrefix = "tb";
// Then the name.
inline constexpr std::string_view kVhostKeyPrefix = "tv";
inline constexpr std::string_view kUserKeyPrefix = "tu";
inline constexpr std::string_view kParameterKeyPrefix = "tg";
inline constexpr std::string_view kPolicyProgressKeyPrefix = "tk";
// Then the user and the virtual host.
inline constexpr std::string_view kPermissionKeyPrefix = "tr";
// Then the user, the virtual host and the exchange.
inline constexpr std::string_view kTopicPermissionKeyPrefix = "tt";
// Then the virtual host, 'o' for an operator's or else 'p', and the name.
inline constexpr std::string_view kPolicyKeyPrefix = "tp";
inline constexpr std::string_view kHeaderKey = "th";
inline constexpr std::string_view kImportHistoryKey = "ti";
// Then the entry's key, as a 64-bit number.
inline constexpr std::string_view kImportedEntryKeyPrefix = "tj";
// Then its number, in 64 bits.
inline constexpr std::string_view kActKeyPrefix = "ta";
// Then the user, without a length.
inline constexpr std::string_view kDirectorySessionsKeyPrefix = "ts";

// Then the virtual host, a byte for the component, and the name without a length.
inline constexpr std::string_view kLinkKeyPrefix = "tl";

proto::QueueDefinition DefinitionOf(const Queue& queue);
proto::VhostDefinition DefinitionOf(const Vhost& vhost);
proto::UserDefinition DefinitionOf(const User& user);

StateRecord RecordOf(const proto::TopologyHeader& header);
StateRecord RecordOf(const proto::VhostDefinition& vhost);
StateRecord RecordOf(const proto::UserDefinition& user);
StateRecord RecordOf(std::string_view user, std::string_view vhost, const Permission& permission);
StateRecord RecordOf(std::string_view user, std::string_view vhost, std::string_view exchange,
                     const TopicPermission& permission);
StateRecord RecordOf(const Policy& policy);
StateRecord RecordOf(const proto::PolicyProgress& progress);
StateRecord RecordOf(const GlobalParameter& parameter);
StateRecord RecordOf(const Queue& queue);
StateRecord RecordOf(const Exchange& exchange);
StateRecord RecordOf(const BindingNode& binding);

}  // namespace quorate::catalog
