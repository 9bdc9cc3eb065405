#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "broker/fields/field_table.h"
#include "broker/routing/federation.h"

// What the import and the export of definitions share.

namespace quorate::management {

// Limits and operator policies travel as `parameters` of these components.
inline constexpr std::string_view kVhostLimitsComponent = "vhost-limits";
inline constexpr std::string_view kOperatorPolicyComponent = "operator_policy";

// RabbitMQ refuses a whole file for an Argon2id hash in `password_hash`, and ignores this member.
inline constexpr std::string_view kArgon2idMember = "argon2id_hash";

// Quorate's exports have this member since they tell which policies reach every type of queue.
// In earlier ones, all do.
inline constexpr std::string_view kFormatMember = "quorate_definition_format";
inline constexpr int kFormat = 2;

// Beside a link's value, where RabbitMQ ignores them. The maker has a `user`, and `scopes` unless
// that is in the catalog.
inline constexpr std::string_view kPausedMember = "paused";
inline constexpr std::string_view kMakerMember = "maker";

// Whether a link of another cluster has made that exchange here. A copy would only fill up its
// queue.
inline bool IsOfFederation(std::string_view exchange, bool may_be_internal) {
  return may_be_internal && exchange.starts_with(routing::kFederationPrefix);
}

// Whether an argument, without its "x-", is only for RabbitMQ's other type of queue.
inline bool RabbitMqLacks(std::string_view setting, bool quorum) {
  constexpr auto kClassicOnly =
      std::to_array<std::string_view>({"max-priority", "queue-mode", "queue-master-locator"});
  constexpr auto kQuorumOnly = std::to_array<std::string_view>(
      {"delivery-limit", "dead-letter-strategy", "quorum-initial-group-size",
       "max-in-memory-length", "max-in-memory-bytes"});
  return (quorum ? std::ranges::count(kClassicOnly, setting)
                 : std::ranges::count(kQuorumOnly, setting)) > 0;
}

// A policy that loses every key must still outrank others, so it gets one that changes nothing.
inline std::string WithoutPolicyKeys(std::string_view definition,
                                     absl::FunctionRef<bool(std::string_view key)> drops) {
  fields::Table kept;
  for (const auto& [key, value] : fields::TableView(definition)) {
    if (!drops(key)) kept.Set(key, value);
  }
  if (kept.view().empty() && !definition.empty()) {
    kept.Set("queue-version", fields::FieldValue::Integer(2));
  }
  return kept.bytes();
}

// Leaves arguments that name a type as they are.
inline std::string WithQueueType(std::string_view arguments, std::string_view type) {
  fields::Table table{fields::TableView(arguments)};
  if (!table.view().Find("x-queue-type"))
    table.Set("x-queue-type", fields::FieldValue::String(type));
  return table.bytes();
}

}  // namespace quorate::management
