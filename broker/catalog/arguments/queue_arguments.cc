#include "broker/catalog/arguments/queue_arguments.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "base/log.h"
#include "broker/catalog/arguments/arguments.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/arguments/stream_arguments.h"
#include "broker/message/mqtt_topics.h"

namespace quorate::catalog {
namespace {

using Config = proto::QueueConfig;

// Ten years, as in RabbitMQ.
constexpr uint64_t kMaxMilliseconds = 315'360'000'000;
constexpr uint64_t kMaxPriority = 255;
constexpr uint64_t kMaxCacheSize = 1'000'000;
constexpr uint64_t kQuorumMaxPriority = 31;
constexpr int64_t kQuorumDeliveryLimit = 20;

constexpr auto kComparedArguments = std::to_array<std::string_view>({
    "x-expires",
    "x-message-ttl",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-max-priority",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-single-active-consumer",
    "x-delivery-limit",
    "x-quorum-initial-group-size",
    "x-queue-leader-locator",
    "x-queue-master-locator",
    "x-delayed-retry-type",
    "x-delayed-retry-min",
    "x-delayed-retry-max",
    "x-message-deduplication",
    "x-cache-size",
    "x-cache-ttl",
    "x-max-age",
    "x-stream-max-segment-size-bytes",
    "x-initial-cluster-size",
});

std::string_view ReadType(ArgumentReader& reader) {
  const std::string_view type = reader.String("x-queue-type").value_or("classic");
  // Definitions exported by some versions of RabbitMQ say this.
  return type == "undefined" ? "classic" : type;
}

void CheckType(std::string_view type, const proto::QueueDefinition& definition,
               const Resource& resource, ArgumentReader& reader) {
  if (type == "quorum" || type == "stream") {
    // Either would keep it from being replicated, which is what the type asks for.
    if (definition.has_owner() || !definition.durable()) {
      reader.Refuse(PreconditionFailed(
          Text("invalid property '", definition.has_owner() ? "exclusive-owner" : "non-durable",
               "' for ", resource.ToText())));
    }
    if (type == "stream" && definition.auto_delete())
      reader.Refuse(
          PreconditionFailed(Text("invalid property 'auto-delete' for ", resource.ToText())));
  } else if (type != "classic") {
    reader.Refuse("x-queue-type", Text("unsupported queue type '", type, "'"));
  }
}

void RefuseUnimplemented(ArgumentReader& reader) {
  for (const std::string_view name : {"x-consumer-disconnected-timeout", "x-selector-fields",
                                      "x-deduplication-header", "x-delayed-retry-multiplier"}) {
    if (reader.Has(name)) reader.Refuse(name, "this argument is not implemented");
  }
}

// These tune RabbitMQ's storage and placement, and change nothing that a client can see.
void CheckHints(ArgumentReader& reader) {
  reader.Choice("x-queue-mode", {"default", "lazy"});
  reader.Positive("x-queue-version", 2);
  reader.NonNegative("x-max-in-memory-length");
  reader.NonNegative("x-max-in-memory-bytes");
  reader.Choice("x-queue-leader-locator", {"client-local", "balanced", "random", "least-leaders"});
}

// As in RabbitMQ, the largest wish counts.
uint32_t ReadReplicas(ArgumentReader& reader, std::string_view policy_definition) {
  const auto by_policy = fields::TableView(policy_definition).Find(kReplicasPolicyKey);
  int64_t asked = by_policy ? by_policy->AsInteger().value_or(0) : 0;
  for (const std::string_view name :
       {"x-quorum-initial-group-size", "x-quorum-target-group-size", "x-initial-cluster-size"}) {
    asked = std::max<int64_t>(asked,
                              std::min<uint64_t>(reader.Positive(name).value_or(0), kMostReplicas));
  }
  return asked > 0 ? RoundReplicas(asked) : 0;
}

void ReadLimits(ArgumentReader& reader, Config& config) {
  if (const auto ttl = reader.NonNegative("x-message-ttl", kMaxMilliseconds)) {
    config.set_message_ttl_ms(*ttl);
  }
  if (const auto idle = reader.Positive("x-expires", kMaxMilliseconds)) {
    config.set_expires_ms(*idle);
  }
  if (const auto length = reader.NonNegative("x-max-length")) config.set_max_length(*length);
  if (const auto bytes = reader.NonNegative("x-max-length-bytes")) {
    config.set_max_length_bytes(*bytes);
  }
  // In the order of Config::Overflow.
  config.set_overflow(static_cast<Config::Overflow>(
      reader.Choice("x-overflow", {"drop-head", "reject-publish", "reject-publish-dlx"})
          .value_or(Config::DROP_HEAD)));
}

void ReadDeadLettering(const Resource& queue, ArgumentReader& reader, Config& config) {
  const auto exchange = reader.Name("x-dead-letter-exchange");
  const auto key = reader.Name("x-dead-letter-routing-key");
  const bool at_least_once =
      reader.Choice("x-dead-letter-strategy", {"at-most-once", "at-least-once"}) == 1;
  if (!exchange) return;
  config.set_dead_letters(true);
  // A limit that makes room by dead-lettering would bound nothing if the letters stayed.
  const bool sheds = (config.has_max_length() || config.has_max_length_bytes()) &&
                     config.overflow() != Config::REJECT_PUBLISH;
  config.set_keeps_dead_letters(at_least_once && !sheds);
  Config::Route& route = *config.mutable_route();
  route.set_virtual_host(std::string(queue.vhost));
  route.set_queue(std::string(queue.name));
  route.set_exchange(std::string(*exchange));
  if (key) route.set_routing_key(std::string(*key));
}

void ReadDispatch(bool quorum, ArgumentReader& reader, Config& config) {
  config.set_max_priority(static_cast<uint32_t>(reader.NonNegative("x-max-priority", kMaxPriority)
                                                    .value_or(quorum ? kQuorumMaxPriority : 0)));
  config.set_single_active_consumer(reader.Bool("x-single-active-consumer").value_or(false));
  // A negative limit is none.
  const int64_t limit =
      reader.Integer("x-delivery-limit").value_or(quorum ? kQuorumDeliveryLimit : -1);
  if (limit >= 0) config.set_delivery_limit(static_cast<uint64_t>(limit));
}

void ReadDelayedRetry(ArgumentReader& reader, Config& config) {
  // In the order of Config::DelayedRetry.
  const auto type = static_cast<Config::DelayedRetry>(
      reader.Choice("x-delayed-retry-type", {"disabled", "all", "returned", "failed"})
          .value_or(Config::RETRY_DISABLED));
  const auto min = reader.NonNegative("x-delayed-retry-min", kMaxMilliseconds).value_or(0);
  const auto max = reader.NonNegative("x-delayed-retry-max", kMaxMilliseconds).value_or(min);
  if (type == Config::RETRY_DISABLED) return;
  if (min == 0) reader.Refuse("x-delayed-retry-min", "delayed retry needs a positive value");
  if (max < min) reader.Refuse("x-delayed-retry-max", "less than the minimum");
  config.set_delayed_retry(type);
  config.set_delayed_retry_min_ms(min);
  config.set_delayed_retry_max_ms(std::max(min, max));
}

void ReadDeduplication(ArgumentReader& reader, Config& config) {
  const auto ttl = reader.Positive("x-cache-ttl", kMaxMilliseconds);
  const auto size = reader.Positive("x-cache-size", kMaxCacheSize);
  if (!reader.Bool("x-message-deduplication").value_or(false)) return;
  config.set_deduplicate(true);
  if (ttl) config.set_deduplication_ttl_ms(*ttl);
  if (size) config.set_deduplication_size(*size);
}

// What a policy can set too.
void ReadBehaviour(const Resource& resource, ArgumentReader& reader, QueueSettings& settings) {
  ReadLimits(reader, settings.config);
  ReadDeadLettering(resource, reader, settings.config);
  ReadDispatch(settings.type == QueueType::kQuorum, reader, settings.config);
  ReadDelayedRetry(reader, settings.config);
  if (const auto timeout = reader.Positive("x-consumer-timeout", kMaxMilliseconds)) {
    settings.consumer_timeout = Duration(*timeout);
  }
}

}  // namespace

QueueSettings ReadQueueSettings(const proto::QueueDefinition& definition) {
  const Resource resource = Resource::OfQueue(definition.vhost(), definition.name());
  const std::string arguments =
      EffectiveArguments(definition.arguments(), definition.policies().definition());
  ArgumentReader reader(resource, arguments);
  QueueSettings settings;
  const std::string_view type = ReadType(reader);
  if (type == "quorum") settings.type = QueueType::kQuorum;
  if (type == "stream") settings.type = QueueType::kStream;
  CheckType(type, definition, resource, reader);
  RefuseUnimplemented(reader);
  CheckHints(reader);
  settings.replicas = ReadReplicas(reader, definition.policies().definition());

  if (settings.type == QueueType::kStream) {
    RefuseQueueArguments(reader);
    *settings.config.mutable_stream() = ReadRetention(reader);
    settings.refusal = reader.refusal();
    return settings;
  }
  RefuseStreamArguments(reader);
  settings.config.set_auto_delete(definition.auto_delete());
  ReadBehaviour(resource, reader, settings);
  if (reader.Has("x-dead-letter-routing-key") && !reader.Has("x-dead-letter-exchange")) {
    reader.Refuse("x-dead-letter-routing-key", "routing_key_but_no_dlx_defined");
  }
  ReadDeduplication(reader, settings.config);
  settings.refusal = reader.refusal();
  return settings;
}

bool DeclaresStream(const proto::QueueDefinition& definition) {
  const auto type = fields::TableView(definition.arguments()).Find("x-queue-type");
  return type && type->AsString() == NameOf(QueueType::kStream);
}

void AddDefaultQueueType(const Vhost* vhost, const Queue* current,
                         proto::QueueDefinition& definition) {
  if (vhost == nullptr || vhost->default_queue_type != "quorum") return;
  const fields::TableView arguments(definition.arguments());
  const bool can_be_quorum =
      current != nullptr ? current->is_quorum() : definition.durable() && !definition.auto_delete();
  if (!can_be_quorum || arguments.Find("x-queue-type")) return;
  definition.set_arguments(
      fields::Table(arguments).Set("x-queue-type", fields::FieldValue::String("quorum")).bytes());
}

Refusal CheckPolicyValues(const Resource& policy, std::string_view definition) {
  ArgumentReader reader = ArgumentReader::OfPolicy(policy, definition);
  QueueSettings settings;
  ReadBehaviour(policy, reader, settings);
  return reader.refusal();
}

Refusal CheckRetentionPolicy(const proto::PolicyDefinition& policy) {
  ArgumentReader reader =
      ArgumentReader::OfPolicy({"policy", policy.vhost(), policy.name()}, policy.definition());
  ReadRetention(reader);
  return reader.refusal();
}

proto::QueueConfig DelayedQueueConfig(std::string_view vhost, std::string_view exchange) {
  Config config;
  config.set_holds_delayed(true);
  config.mutable_route()->set_virtual_host(std::string(vhost));
  config.mutable_route()->set_exchange(std::string(exchange));
  return config;
}

proto::QueueConfig RegistryConfig(std::string_view vhost) {
  Config config = DelayedQueueConfig(vhost, message::kMqttExchange);
  config.set_is_registry(true);
  return config;
}

Refusal CheckEquivalent(const proto::QueueDefinition& received, const Queue& current) {
  const Resource resource = Resource::OfQueue(current.vhost(), current.name);
  const auto owner =
      received.has_owner() ? std::optional(FromProto(received.owner())) : std::nullopt;
  if (owner != current.owner()) return Locked(resource);

  Comparison comparison(resource, received.arguments(), current.arguments());
  comparison.Flags("durable", received.durable(), current.durable());
  comparison.Flags("auto_delete", received.auto_delete(), current.auto_delete());
  // Some clients redeclare before every publish.
  if (received.arguments() == current.arguments()) return comparison.refusal();

  for (const std::string_view name : kComparedArguments) comparison.Argument(name);
  ArgumentReader reader(resource, received.arguments());
  comparison.Strings("x-queue-type", ReadType(reader), NameOf(current.type()));
  return comparison.refusal() ? comparison.refusal() : ReadQueueSettings(received).refusal;
}

}  // namespace quorate::catalog
