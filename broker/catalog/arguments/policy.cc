#include "broker/catalog/arguments/policy.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "broker/catalog/arguments/arguments.h"
#include "broker/catalog/arguments/queue_arguments.h"
#include "broker/fields/field_table.h"

namespace quorate::catalog {
namespace {

constexpr size_t kMaxDefinitionSize = 16 << 10;

struct Key {
  enum Use {
    // Stands for the queue argument "x-<name>", which beats it.
    kSetting,
    // The same, but it beats the argument of a quorum queue.
    kQuorumOverride,
    // The same, but it beats the argument.
    kOverride,
    // The same, but of two values the smaller counts.
    kWait,
    // So too, and an operator policy may have it.
    kLimit,
    // The same for a stream alone, whose argument it beats.
    kRetention,
    kExchangeSetting,
    kFederation,
    // It stands for no argument, and an operator policy may have it.
    kPlacement,
    kIdle,
  };

  std::string_view name;
  Use use = kSetting;
  std::string_view why_idle;
};

constexpr std::string_view kReplicated = "every durable queue is replicated";
constexpr std::string_view kPlaced = "the cluster places and balances queues itself";
constexpr std::string_view kPaged = "every queue keeps its backlog on disk";

constexpr auto kKeys = std::to_array<Key>({
    {"message-ttl", Key::kLimit},
    {"expires", Key::kLimit},
    {"max-length", Key::kLimit},
    {"max-length-bytes", Key::kLimit},
    {"delivery-limit", Key::kLimit},
    {"overflow", Key::kQuorumOverride},
    {"dead-letter-exchange"},
    {"dead-letter-routing-key"},
    {"dead-letter-strategy"},
    {"consumer-timeout", Key::kWait},
    {"delayed-retry-type", Key::kOverride},
    {"delayed-retry-min", Key::kWait},
    {"delayed-retry-max", Key::kWait},
    {"max-age", Key::kRetention},
    {"stream-max-segment-size-bytes", Key::kRetention},
    {"stream-filter-size-bytes", Key::kRetention},
    {"initial-cluster-size", Key::kRetention},
    {"alternate-exchange", Key::kExchangeSetting},
    {kUpstreamKey, Key::kFederation},
    {kUpstreamSetKey, Key::kFederation},
    {kUpstreamPatternKey, Key::kFederation},
    {kReplicasPolicyKey, Key::kPlacement},
    {"ha-mode", Key::kIdle, kReplicated},
    {"ha-params", Key::kIdle, kReplicated},
    {"ha-sync-mode", Key::kIdle, kReplicated},
    {"ha-sync-batch-size", Key::kIdle, kReplicated},
    {"ha-promote-on-shutdown", Key::kIdle, kReplicated},
    {"ha-promote-on-failure", Key::kIdle, kReplicated},
    {"queue-leader-locator", Key::kIdle, kPlaced},
    {"queue-master-locator", Key::kIdle, kPlaced},
    {"queue-mode", Key::kIdle, kPaged},
    {"queue-version", Key::kIdle, kPaged},
    {"max-in-memory-length", Key::kIdle, kPaged},
    {"max-in-memory-bytes", Key::kIdle, kPaged},
});

constexpr auto kUnimplementedKeys = std::to_array<std::pair<std::string_view, std::string_view>>({

    {"consumer-disconnected-timeout", "it is not implemented"},
});

// What RabbitMQ has for one type of queue only. Replicas must agree on these.
constexpr auto kClassicKeys = std::to_array<std::string_view>(
    {"queue-mode", "queue-master-locator", "ha-mode", "ha-params", "ha-sync-mode",
     "ha-promote-on-shutdown", "ha-promote-on-failure"});
constexpr auto kQuorumKeys = std::to_array<std::string_view>(
    {"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes",
     "target-group-size"});
constexpr auto kStreamKeys = std::to_array<std::string_view>(
    {"max-age", "stream-max-segment-size-bytes", "initial-cluster-size"});

const Key* FindKey(std::string_view name) {
  const auto* found = std::ranges::find(kKeys, name, &Key::name);
  return found == kKeys.end() ? nullptr : found;
}

bool HasUse(std::string_view name, Key::Use use) {
  const Key* key = FindKey(name);
  return key != nullptr && key->use == use;
}

bool IsOnlyForStreams(std::string_view name) { return std::ranges::count(kStreamKeys, name) > 0; }

// A policy that is meant for queues must never shorten a stream.
bool StreamsLack(std::string_view name) {
  const Key* key = FindKey(name);
  return key != nullptr && key->use != Key::kRetention && key->use != Key::kExchangeSetting &&
         name != "max-length-bytes" && name != "queue-leader-locator" && name != "queue-version";
}

bool SparesStreams(const proto::PolicyDefinition& policy) {
  for (const auto& [name, value] : fields::TableView(policy.definition())) {
    if (StreamsLack(name) && !(name == kReplicasPolicyKey && policy.apply_to() == "streams"))
      return true;
  }
  return false;
}

// A negative limit is none, which makes it the largest.
bool IsSmaller(fields::FieldView a, fields::FieldView b) {
  return static_cast<uint64_t>(a.AsInteger().value_or(-1)) <
         static_cast<uint64_t>(b.AsInteger().value_or(-1));
}

// `argument` is the queue's own value, if it has one.
bool PolicyCounts(const Key& key, fields::FieldView value,
                  std::optional<fields::FieldView> argument, QueueType type) {
  // A stream cannot be declared anew without losing its messages, so only a policy can lift a
  // limit.
  if (type == QueueType::kStream)
    return key.use == Key::kRetention || key.name == "max-length-bytes";
  if (key.use >= Key::kRetention) return false;
  if (!argument || key.use == Key::kOverride) return true;
  if (key.use == Key::kLimit || key.use == Key::kWait) return IsSmaller(value, *argument);
  return key.use == Key::kQuorumOverride && type == QueueType::kQuorum;
}

void CheckKey(std::string_view name, PolicyKind kind, ArgumentReader& reader) {
  const Key* key = FindKey(name);
  if (key == nullptr) {
    const std::string_view why = WhyPolicyKeyIsUnimplemented(name);
    reader.Refuse(name, why.empty() ? "not a recognised policy setting" : why);
  } else if (kind == PolicyKind::kOperator && key->use != Key::kLimit &&
             key->use < Key::kPlacement && name != "overflow") {
    reader.Refuse(name, "not a setting of operator policies");
  } else if (name == kUpstreamPatternKey) {
    const auto pattern = auth::Pattern::Compile(reader.Name(name).value_or(""));
    if (!pattern.ok()) reader.Refuse(name, FromAbsl(pattern.status().message()));
  } else if (key->use == Key::kExchangeSetting || key->use == Key::kFederation) {
    reader.Name(name);
  }
}

// An exchange has no type.
bool Covers(std::string_view apply_to, std::optional<QueueType> type) {
  if (apply_to.empty() || apply_to == "all") return true;
  if (!type) return apply_to == "exchanges";
  constexpr auto kNames =
      std::to_array<std::string_view>({"classic_queues", "quorum_queues", "streams"});
  return apply_to == "queues" || apply_to == kNames[static_cast<size_t>(*type)];
}

// May be shorter than it could be.
std::string LiteralPrefixOf(std::string_view pattern) {
  if (!pattern.starts_with('^') || pattern.find('|') != std::string_view::npos) return "";
  std::string prefix;
  for (pattern.remove_prefix(1); !pattern.empty(); pattern.remove_prefix(1)) {
    if (pattern.starts_with("\\.")) {
      pattern.remove_prefix(1);
    } else if (!absl::ascii_isalnum(pattern[0]) && pattern[0] != '-' && pattern[0] != '_') {
      break;
    }
    prefix.push_back(pattern[0]);
  }
  // What follows may make the last character optional.
  if (!prefix.empty() && !pattern.empty() && pattern != "$") prefix.pop_back();
  return prefix;
}

}  // namespace

bool MayApply(const PolicyNode& policy, PolicyTarget target) {
  if (!target.name.starts_with(policy.prefix) || target.name == kBridgeQueue) return false;
  const bool is_spared = target.queue_type ? policy.spares[static_cast<size_t>(*target.queue_type)]
                                           : policy.kind == PolicyKind::kOperator;
  return !is_spared && Covers(policy.apply_to, target.queue_type);
}

AppliedPolicies Merge(const Policy* policy, const Policy* ceiling) {
  AppliedPolicies applied;
  fields::Table definition;
  if (policy != nullptr) {
    applied.policy = policy->name;
    definition = fields::Table(fields::TableView(policy->definition));
  }
  if (ceiling != nullptr) {
    applied.operator_policy = ceiling->name;
    for (const auto& [name, value] : fields::TableView(ceiling->definition)) {
      const auto own = definition.view().Find(name);
      if (!own || !HasUse(name, Key::kLimit) || IsSmaller(value, *own)) definition.Set(name, value);
    }
  }
  applied.definition = definition.view().Canonical();
  return applied;
}

Refusal CheckPolicy(const proto::PolicyDefinition& definition) {
  const Resource resource{definition.is_operator() ? "operator policy" : "policy",
                          definition.vhost(), definition.name()};
  const auto invalid = [&](std::string_view reason) {
    return PreconditionFailed(Text("invalid ", resource.ToText(), ": ", reason));
  };
  if (const auto pattern = auth::Pattern::Compile(definition.pattern()); !pattern.ok()) {
    return invalid(FromAbsl(pattern.status().message()));
  }
  constexpr auto kTargets = std::to_array<std::string_view>(
      {"", "all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"});
  if (std::ranges::find(kTargets, definition.apply_to()) == kTargets.end()) {
    return invalid(
        Text("apply-to '", definition.apply_to(),
             "' is not one of all, exchanges, queues, classic_queues, quorum_queues, streams"));
  }
  if (definition.definition().empty()) return invalid("its definition is empty");
  if (definition.definition().size() > kMaxDefinitionSize) {
    return invalid(Text("its definition is larger than ", kMaxDefinitionSize, " bytes"));
  }
  ArgumentReader reader(resource, definition.definition());
  for (const fields::TableEntry& entry : fields::TableView(definition.definition())) {
    // Even an operator policy may have those.
    if (definition.spares_other_types() && IsOnlyForStreams(entry.name)) continue;
    CheckKey(entry.name, KindOf(definition), reader);
    if (HasUse(entry.name, Key::kFederation) &&
        FindFederation(definition.definition())->name != entry.name) {
      return invalid(
          "cannot specify federation-upstream, federation-upstream-set or "
          "federation-upstream-pattern together");
    }
  }
  return reader.refusal() ? reader.refusal() : CheckPolicyValues(resource, definition.definition());
}

std::string_view WhyPolicyKeyIsIdle(std::string_view name) {
  const Key* key = FindKey(name);
  return key == nullptr ? "" : key->why_idle;
}

std::string_view WhyPolicyKeyIsUnimplemented(std::string_view name) {
  for (const auto& [key, why] : kUnimplementedKeys) {
    if (key == name) return why;
  }
  return "";
}

std::optional<fields::TableEntry> FindFederation(std::string_view definition) {
  for (const fields::TableEntry& entry : fields::TableView(definition)) {
    if (entry.name.starts_with(kUpstreamKey)) return entry;
  }
  return std::nullopt;
}

bool NeedsStreams(const proto::PolicyDefinition& definition) {
  for (const auto& [name, value] : fields::TableView(definition.definition())) {
    if (HasUse(name, Key::kRetention) &&
        !(definition.spares_other_types() && IsOnlyForStreams(name)))
      return true;
  }
  return false;
}

std::string_view KeyThatTypeLacks(std::string_view definition, QueueType type) {
  for (const auto& [name, value] : fields::TableView(definition)) {
    const auto is_others = type == QueueType::kQuorum ? std::ranges::count(kClassicKeys, name)
                                                      : std::ranges::count(kQuorumKeys, name);
    if (type == QueueType::kStream ? StreamsLack(name) : is_others > 0 || IsOnlyForStreams(name))
      return name;
  }
  return "";
}

bool CoversQueues(std::string_view apply_to, QueueType type) { return Covers(apply_to, type); }

bool SparingMatters(std::string_view apply_to, std::string_view definition) {
  for (const auto& [name, value] : fields::TableView(definition)) {
    if (IsOnlyForStreams(name)) return true;
  }
  return std::ranges::any_of(
      std::array{QueueType::kClassic, QueueType::kQuorum}, [&](QueueType type) {
        return CoversQueues(apply_to, type) && !KeyThatTypeLacks(definition, type).empty();
      });
}

PolicyNode PolicyOf(const proto::PolicyDefinition& definition) {
  Policy policy{.vhost = definition.vhost(),
                .name = definition.name(),
                .kind = KindOf(definition),
                .pattern = auth::Pattern::Compile(definition.pattern()).value_or(auth::Pattern()),
                .apply_to = definition.apply_to().empty() ? "all" : definition.apply_to(),
                .priority = definition.priority(),
                .definition = fields::TableView(definition.definition()).Canonical(),
                .spares_other_types = definition.spares_other_types()};
  const auto spares = [&](QueueType type) {
    if (type == QueueType::kStream) return SparesStreams(definition);
    return definition.spares_other_types() &&
           !KeyThatTypeLacks(definition.definition(), type).empty();
  };
  return {std::move(policy),
          LiteralPrefixOf(definition.pattern()),
          {spares(QueueType::kClassic), spares(QueueType::kQuorum), spares(QueueType::kStream)}};
}

std::string EffectiveArguments(std::string_view arguments, std::string_view policy_definition) {
  fields::Table effective{fields::TableView(arguments)};
  const auto named = effective.view().Find("x-queue-type").value_or(fields::FieldView()).AsString();
  QueueType type = named == "quorum" ? QueueType::kQuorum : QueueType::kClassic;
  if (named == "stream") type = QueueType::kStream;
  for (const auto& [name, value] : fields::TableView(policy_definition)) {
    const Key* key = FindKey(name);
    const std::string argument = Text("x-", name);
    if (key != nullptr && PolicyCounts(*key, value, effective.view().Find(argument), type)) {
      effective.Set(argument, value);
    }
  }
  return effective.bytes();
}

}  // namespace quorate::catalog
