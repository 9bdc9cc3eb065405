#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/catalog/entities.h"
#include "broker/catalog/user.h"
#include "broker/management/json_input.h"
#include "broker/management/json_writer.h"
#include "proto/topology.pb.h"

// The catalog's entities as JSON objects, in the shapes that routes and definitions share.
//
// A reader leaves its faults in the object. It takes the names (`name`, `vhost`, `user`, `source`
// and so on) if they are there and requires none, because a route has them in its path.
//
// A writer writes members into an open object. Those for what lies within one virtual host leave
// `vhost` to the caller.

namespace quorate::management {

struct UserSettings {
  proto::UserDefinition definition;
  // Still to be hashed.
  std::optional<std::string> password;
};

proto::VhostDefinition ReadVhost(JsonObject& object);
UserSettings ReadUser(JsonObject& object);
proto::PermissionDefinition ReadPermission(JsonObject& object);
proto::TopicPermissionDefinition ReadTopicPermission(JsonObject& object);
proto::PolicyDefinition ReadPolicy(JsonObject& object);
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
