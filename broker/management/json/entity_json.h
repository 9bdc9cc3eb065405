#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/catalog/access/user.h"
#include "broker/catalog/model/entities.h"
#include "broker/management/json/json_input.h"
#include "broker/management/json/json_writer.h"
#include "proto/topology.pb.h"

// The catalog's entities as JSON objects, in the shapes that routes and definitions share.
//
// A reader leaves its faults in the object. It takes the names (`name`, `vhost`, `user`, `source`
// and so on) if they are there and requires none, because a route has them in its path.
//
// A writer writes members into an open object. Those for what lies within one virtual host leave
// `vhost` to the caller.

namespace quorate::management {

// Says of a policy whether it also reaches the queues that RabbitMQ would spare.
inline constexpr std::string_view kAllQueueTypesMember = "all_queue_types";

struct VhostSettings {
  proto::VhostDefinition definition;
  // Each is absent to leave it as it is.
  std::optional<bool> protected_from_deletion;
  std::optional<bool> tracing;
};

struct UserSettings {
  proto::UserDefinition definition;
  // Still to be hashed.
  std::optional<std::string> password;
  bool has_tags = false;
};

VhostSettings ReadVhost(JsonObject& object);
UserSettings ReadUser(JsonObject& object);
proto::PermissionDefinition ReadPermission(JsonObject& object);
proto::TopicPermissionDefinition ReadTopicPermission(JsonObject& object);
// `all_queue_types` counts if the object does not say.
proto::PolicyDefinition ReadPolicy(JsonObject& object, bool all_queue_types);
// One for each member of the object `member`. Each is `subject` with a name and a value.
std::vector<proto::TopologyCommand> ReadLimits(JsonObject& object, std::string_view member,
                                               const proto::TopologyCommand::SetLimit& subject);
proto::QueueDefinition ReadQueue(JsonObject& object);
proto::ExchangeDefinition ReadExchange(JsonObject& object);
proto::BindingDefinition ReadBinding(JsonObject& object);
proto::GlobalParameter ReadGlobalParameter(JsonObject& object);

void WriteVhost(JsonWriter& out, const catalog::Vhost& vhost);
void WriteUser(JsonWriter& out, const catalog::User& user);
void WritePermission(JsonWriter& out, std::string_view user, std::string_view vhost,
                     const catalog::Permission& permission);
void WriteTopicPermission(JsonWriter& out, std::string_view user, std::string_view vhost,
                          std::string_view exchange, const catalog::TopicPermission& permission);
// Without `name` too: a parameter has that beside the policy.
void WritePolicy(JsonWriter& out, const catalog::Policy& policy);
void WriteQueue(JsonWriter& out, const catalog::Queue& queue);
void WriteExchange(JsonWriter& out, const catalog::Exchange& exchange);
void WriteBinding(JsonWriter& out, const catalog::Binding& binding);
void WriteGlobalParameter(JsonWriter& out, const catalog::GlobalParameter& parameter);

}  // namespace quorate::management
