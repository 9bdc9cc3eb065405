#include "broker/management/json/entity_json.h"

#include <utility>

#include "broker/auth/password.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/arguments/resource_limits.h"

namespace quorate::management {
namespace {

std::string NameIn(JsonObject& object, std::string_view member) {
  return std::string(object.Name(member).value_or(""));
}

std::string StringIn(JsonObject& object, std::string_view member) {
  return std::string(object.String(member).value_or(""));
}

std::string TableIn(JsonObject& object, std::string_view member) {
  return std::string(object.Table(member).value_or(fields::TableView()).bytes());
}

std::string ReadAlgorithm(JsonObject& user, std::string_view hash) {
  // Of a salt and an MD5 digest, in base64. Before 3.6 there was no other kind, and no name.
  constexpr size_t kMd5Size = 28;
  const std::string_view name =
      user.String("hashing_algorithm").value_or(hash.size() == kMd5Size ? "MD5" : "SHA256");
  if (name == "MD5") return std::string(auth::kRabbitMqMd5);
  if (name == "SHA256" || name == "SHA-256") return std::string(auth::kRabbitMqSha256);
  if (name == "SHA512" || name == "SHA-512") return std::string(auth::kRabbitMqSha512);
  return std::string(name);
}

// RabbitMQ has kept these beside the name, under `metadata`, and in both places.
void ReadVhostMetadata(JsonObject& object, VhostSettings& settings) {
  proto::VhostDefinition& vhost = settings.definition;
  if (const auto protection = object.Bool("protected_from_deletion")) {
    settings.protected_from_deletion = protection;
  }
  if (const auto description = object.String("description")) {
    vhost.set_description(std::string(*description));
  }
  if (const auto tags = object.Words("tags"))
    vhost.mutable_tags()->Assign(tags->begin(), tags->end());
  // The second is what RabbitMQ's own web page sends.
  for (const std::string_view member : {"default_queue_type", "defaultqueuetype"}) {
    if (const auto type = object.String(member); type && *type != "undefined") {
      vhost.set_default_queue_type(std::string(*type));
    }
  }
}

}  // namespace

VhostSettings ReadVhost(JsonObject& object) {
  VhostSettings vhost;
  vhost.definition.set_name(NameIn(object, "name"));
  vhost.tracing = object.Bool("tracing");
  ReadVhostMetadata(object, vhost);
  if (const auto table = object.Table("metadata")) {
    JsonObject metadata(*table);
    ReadVhostMetadata(metadata, vhost);
    if (!metadata.status().ok()) {
      object.Refuse("metadata", "is invalid: " + std::string(metadata.status().message()));
    }
  }
  return vhost;
}

UserSettings ReadUser(JsonObject& object) {
  UserSettings settings;
  proto::UserDefinition& user = settings.definition;
  user.set_name(NameIn(object, "name"));
  if (const auto tags = object.Words("tags")) {
    user.mutable_tags()->Assign(tags->begin(), tags->end());
    settings.has_tags = true;
  } else if (const auto administrator = object.Bool("administrator")) {
    // What RabbitMQ had before tags, and still takes.
    if (*administrator) user.add_tags(std::string(catalog::kAdministratorTag));
    settings.has_tags = true;
  }

  const std::optional<std::string_view> password = object.String("password");
  const std::optional<std::string_view> hash = object.String("password_hash");
  if (password && !password->empty()) {
    if (hash && !hash->empty()) object.Refuse("password", "cannot be given with 'password_hash'");
    settings.password = *password;
  } else if (password || hash) {
    user.set_password_hash(std::string(hash.value_or("")));
    user.set_hashing_algorithm(ReadAlgorithm(object, user.password_hash()));
  }
  return settings;
}

proto::PermissionDefinition ReadPermission(JsonObject& object) {
  object.Require({"configure", "write", "read"});
  proto::PermissionDefinition permission;
  permission.set_user(NameIn(object, "user"));
  permission.set_vhost(NameIn(object, "vhost"));
  permission.set_configure(StringIn(object, "configure"));
  permission.set_write(StringIn(object, "write"));
  permission.set_read(StringIn(object, "read"));
  return permission;
}

proto::TopicPermissionDefinition ReadTopicPermission(JsonObject& object) {
  object.Require({"exchange", "write", "read"});
  proto::TopicPermissionDefinition permission;
  permission.set_user(NameIn(object, "user"));
  permission.set_vhost(NameIn(object, "vhost"));
  permission.set_exchange(NameIn(object, "exchange"));
  permission.set_write(StringIn(object, "write"));
  permission.set_read(StringIn(object, "read"));
  return permission;
}

proto::PolicyDefinition ReadPolicy(JsonObject& object, bool all_queue_types) {
  object.Require({"pattern", "definition"});
  proto::PolicyDefinition policy;
  policy.set_vhost(NameIn(object, "vhost"));
  policy.set_name(NameIn(object, "name"));
  policy.set_pattern(StringIn(object, "pattern"));
  policy.set_apply_to(StringIn(object, "apply-to"));
  policy.set_priority(object.Integer("priority").value_or(0));
  policy.set_definition(TableIn(object, "definition"));
  policy.set_spares_other_types(!object.Bool(kAllQueueTypesMember).value_or(all_queue_types) &&
                                catalog::SparingMatters(policy.apply_to(), policy.definition()));
  return policy;
}

std::vector<proto::TopologyCommand> ReadLimits(JsonObject& object, std::string_view member,
                                               const proto::TopologyCommand::SetLimit& subject) {
  // No subject has so many, and each read searches them all.
  constexpr size_t kMaxLimits = 16;
  const fields::TableView limits = object.Table(member).value_or(fields::TableView());
  std::vector<proto::TopologyCommand> commands;
  for (const auto& [name, value] : limits) {
    if (commands.size() == kMaxLimits) {
      object.Refuse(member, "has too many limits");
      break;
    }
    const std::optional<int64_t> number = JsonObject(limits).Integer(name);
    if (!number) object.Refuse(name, "must be a whole number");
    auto& limit = *commands.emplace_back().mutable_set_limit() = subject;
    limit.set_name(std::string(name));
    limit.set_value(number.value_or(0));
    if (const Refusal refusal = catalog::CheckLimitName(limit)) {
      object.Refuse(member, "has an " + refusal->text);
    }
  }
  return commands;
}

proto::QueueDefinition ReadQueue(JsonObject& object) {
  proto::QueueDefinition queue;
  queue.set_vhost(NameIn(object, "vhost"));
  queue.set_name(NameIn(object, "name"));
  queue.set_durable(object.Bool("durable").value_or(false));
  queue.set_auto_delete(object.Bool("auto_delete").value_or(false));
  queue.set_arguments(TableIn(object, "arguments"));
  return queue;
}

proto::ExchangeDefinition ReadExchange(JsonObject& object) {
  proto::ExchangeDefinition exchange;
  exchange.set_vhost(NameIn(object, "vhost"));
  exchange.set_name(NameIn(object, "name"));
  exchange.set_type(std::string(object.Name("type").value_or("direct")));
  exchange.set_durable(object.Bool("durable").value_or(false));
  exchange.set_auto_delete(object.Bool("auto_delete").value_or(false));
  exchange.set_internal(object.Bool("internal").value_or(false));
  exchange.set_arguments(TableIn(object, "arguments"));
  return exchange;
}

proto::BindingDefinition ReadBinding(JsonObject& object) {
  proto::BindingDefinition binding;
  binding.set_vhost(NameIn(object, "vhost"));
  binding.set_source(NameIn(object, "source"));
  binding.set_destination(NameIn(object, "destination"));
  binding.set_to_exchange(object.Choice("destination_type", {"queue", "exchange"}) == 1);
  binding.set_routing_key(NameIn(object, "routing_key"));
  binding.set_arguments(TableIn(object, "arguments"));
  return binding;
}

proto::GlobalParameter ReadGlobalParameter(JsonObject& object) {
  object.Require({"value"});
  proto::GlobalParameter parameter;
  parameter.set_name(NameIn(object, "name"));
  object.Find("value").value_or(fields::FieldView()).AppendTo(*parameter.mutable_value());
  return parameter;
}

void WriteVhost(JsonWriter& out, const catalog::Vhost& vhost) {
  const auto write_metadata = [&] {
    out.Member("description", vhost.description);
    out.Member("tags", vhost.tags);
    out.Member("default_queue_type", vhost.default_queue_type);
    if (vhost.protected_from_deletion) out.Member("protected_from_deletion", true);
  };
  out.Member("name", vhost.name);
  write_metadata();
  out.Member("metadata", write_metadata);
}

void WriteUser(JsonWriter& out, const catalog::User& user) {
  out.Member("name", user.name);
  out.Member("password_hash", user.password.text);
  out.Member("hashing_algorithm", user.password.algorithm);
  out.Member("tags", user.tags);
  out.Member("limits", fields::TableView(user.limits.table));
}

void WritePermission(JsonWriter& out, std::string_view user, std::string_view vhost,
                     const catalog::Permission& permission) {
  out.Member("user", user);
  out.Member("vhost", vhost);
  out.Member("configure", permission.configure.text());
  out.Member("write", permission.write.text());
  out.Member("read", permission.read.text());
}

void WriteTopicPermission(JsonWriter& out, std::string_view user, std::string_view vhost,
                          std::string_view exchange, const catalog::TopicPermission& permission) {
  out.Member("user", user);
  out.Member("vhost", vhost);
  out.Member("exchange", exchange);
  out.Member("write", permission.write);
  out.Member("read", permission.read);
}

void WritePolicy(JsonWriter& out, const catalog::Policy& policy) {
  out.Member("pattern", policy.pattern.text());
  out.Member("apply-to", policy.apply_to);
  out.Member("definition", fields::TableView(policy.definition));
  out.Member("priority", policy.priority);
}

void WriteQueue(JsonWriter& out, const catalog::Queue& queue) {
  out.Member("name", queue.name);
  out.Member("type", catalog::NameOf(queue.type()));
  out.Member("durable", queue.durable());
  out.Member("auto_delete", queue.auto_delete());
  out.Member("arguments", fields::TableView(queue.arguments()));
}

void WriteExchange(JsonWriter& out, const catalog::Exchange& exchange) {
  out.Member("name", exchange.name);
  out.Member("type", exchange.type);
  out.Member("durable", exchange.durable);
  out.Member("auto_delete", exchange.auto_delete);
  out.Member("internal", exchange.internal);
  out.Member("arguments", fields::TableView(exchange.arguments));
}

void WriteBinding(JsonWriter& out, const catalog::Binding& binding) {
  out.Member("source", binding.source);
  out.Member("destination", binding.destination);
  out.Member("destination_type", binding.to_exchange ? "exchange" : "queue");
  out.Member("routing_key", binding.routing_key);
  out.Member("arguments", fields::TableView(binding.arguments));
}

void WriteGlobalParameter(JsonWriter& out, const catalog::GlobalParameter& parameter) {
  ByteReader value(parameter.value);
  out.Member("name", parameter.name);
  out.Member("value", fields::FieldView::Read(value));
}

}  // namespace quorate::management
