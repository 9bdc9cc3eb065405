#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/shared.h"
#include "base/time.h"
#include "broker/auth/pattern.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

inline constexpr std::string_view kDefaultVhost = "/";
inline constexpr std::string_view kDelayedExchangeType = "x-delayed-message";
// The broker publishes to the first two in the default virtual host, and to the third in each.
inline constexpr std::string_view kEventExchange = "amq.rabbitmq.event";
inline constexpr std::string_view kLogExchange = "amq.rabbitmq.log";
inline constexpr std::string_view kTraceExchange = "amq.rabbitmq.trace";

// From this version of the roster, the catalog keeps an audit trail, has the event exchange, and
// knows which virtual hosts are traced. Single messages can be moved, copied and deleted.
inline constexpr uint32_t kAuditVersion = 6;

// From this one there are shovels, federation and bridges, and messages have receipts.
inline constexpr uint32_t kLinksVersion = 7;

// From this one there are streams.
inline constexpr uint32_t kStreamsVersion = 8;
// From this one there are messages of AMQP 1.0, annotations, and consumers with credit.
inline constexpr uint32_t kAmqp10Version = 9;
// From this one there are messages of MQTT, and registries.
inline constexpr uint32_t kMqttVersion = 10;
// While a virtual host is bridged to RabbitMQ, what its clients publish waits here. No policy
// applies to it, and only administrators may use it.
inline constexpr std::string_view kBridgeQueue = "amq.quorate.bridge";

// Names that only the broker may give.
inline bool IsReserved(std::string_view name) { return name.starts_with("amq."); }

// RabbitMQ drops line breaks from the names in declarations, deletions and bindings.
inline std::string CleanName(std::string_view name) {
  std::string clean(name);
  std::erase_if(clean, [](char c) { return c == '\n' || c == '\r'; });
  return clean;
}

// A connection, as the owner of exclusive queues.
struct Owner {
  SenderId sender;
  uint64_t connection = 0;

  auto operator<=>(const Owner&) const = default;
};

// Each `arguments` below is the fields of a valid AMQP table, without the table's length.

// What a virtual host or a user may have at once.
struct Limits {
  // As they were set: the fields of an AMQP table, such as {"max-queues": 10}.
  std::string table;
  std::optional<uint64_t> max_connections;
  std::optional<uint64_t> max_channels;
  std::optional<uint64_t> max_queues;
  std::optional<uint64_t> max_stored_bytes;
  // Messages per second.
  std::optional<uint64_t> max_publish_rate;
};

struct Vhost {
  std::string name;
  // Tells it from a deleted one of the same name.
  uint64_t serial = 0;
  std::string description;
  std::vector<std::string> tags;
  // "classic" or "quorum".
  std::string default_queue_type;
  Limits limits;
  bool protected_from_deletion = false;
  bool tracing = false;
  // Present while it has a bridge that is not paused.
  std::optional<proto::LinkDefinition::Phase> bridge;
};

// Whether RabbitMQ routes what is published there.
inline bool IsDiverted(const Vhost& vhost) {
  return vhost.bridge >= proto::LinkDefinition::BRIDGING &&
         vhost.bridge <= proto::LinkDefinition::HOLDING;
}

enum class PolicyKind { kUser, kOperator };

struct Policy {
  std::string_view vhost;
  std::string name;
  PolicyKind kind = PolicyKind::kUser;
  auth::Pattern pattern;
  std::string apply_to;
  int64_t priority = 0;
  // The fields of a valid AMQP table.
  std::string definition;
  // As in RabbitMQ, it passes over the queues whose type lacks one of its keys there.
  bool spares_other_types = false;
};

// What policies say about a queue or an exchange.
struct AppliedPolicies {
  // Each is a name, or empty for none.
  std::string policy;
  std::string operator_policy;
  // Both definitions, merged: the fields of a canonical AMQP table.
  std::string definition;

  bool operator==(const AppliedPolicies&) const = default;
};

// From this version of the roster, queues choose their number of replicas and move between shards,
// and a shard that has lost its majority can be rebuilt.
inline constexpr uint32_t kMovesVersion = 5;

inline constexpr uint32_t kUsualReplicas = 3;
inline constexpr uint32_t kMostReplicas = 7;
// The global parameter for the queues that ask for no number.
inline constexpr std::string_view kDefaultReplicasParameter = "default_queue_replicas";
// An even number would survive no more failures than the odd one below it.
constexpr uint32_t RoundReplicas(int64_t asked) {
  return static_cast<uint32_t>(std::clamp<int64_t>(asked, kUsualReplicas, kMostReplicas)) | 1U;
}

// See proto::QueueMove.
struct Move {
  QueueRef to;
  bool frozen = false;
  uint64_t freezes = 0;

  bool has_begun() const { return static_cast<bool>(to.id); }
  bool operator==(const Move&) const = default;
};

// As it was declared. The first two differ only in their defaults.
enum class QueueType : uint8_t { kClassic, kQuorum, kStream };

// As in the argument x-queue-type.
constexpr std::string_view NameOf(QueueType type) {
  if (type == QueueType::kStream) return "stream";
  return type == QueueType::kQuorum ? "quorum" : "classic";
}

// What queues often have in common. Every loop of every node has each queue, and there may be one
// for each of a fleet's devices, so those that are alike share these.
struct QueueTraits {
  // Null once it has been deleted.
  Vhost* host = nullptr;
  std::string arguments;
  // Present if it is exclusive.
  std::optional<SenderId> owners_sender;
  // The user who created it, if that is known.
  std::string declared_by;
  bool durable = false;
  bool auto_delete = false;
  // It has its virtual host's MQTT sessions and retained messages: see proto/registry.proto.
  bool is_registry = false;
  AppliedPolicies policies;
  // Absent while it is where it was declared.
  std::optional<QueueRef> origin;
  std::optional<Move> move;

  // The rest is what `arguments` and `policies` say.
  QueueType type = QueueType::kClassic;
  std::optional<Duration> consumer_timeout;
  std::optional<uint64_t> delivery_limit;
  bool delays_retries = false;
  bool has_dead_letter_exchange = false;
  // Zero for the cluster's default.
  uint32_t replicas = 0;

  bool operator==(const QueueTraits&) const = default;
};

struct Queue {
  // Empty once the virtual host has been deleted.
  std::string_view vhost() const {
    return traits->host != nullptr ? traits->host->name : std::string_view();
  }
  // Where it was declared, which tells it from other queues of its name wherever it moves.
  QueueRef origin() const { return traits->origin.value_or(ref); }
  // Present if it is exclusive.
  std::optional<Owner> owner() const {
    if (!traits->owners_sender) return std::nullopt;
    return Owner{*traits->owners_sender, owners_connection};
  }
  const std::string& arguments() const { return traits->arguments; }
  const std::string& declared_by() const { return traits->declared_by; }
  bool durable() const { return traits->durable; }
  bool auto_delete() const { return traits->auto_delete; }
  bool is_registry() const { return traits->is_registry; }
  const AppliedPolicies& policies() const { return traits->policies; }
  const std::optional<Move>& move() const { return traits->move; }
  QueueType type() const { return traits->type; }
  std::optional<Duration> consumer_timeout() const { return traits->consumer_timeout; }
  std::optional<uint64_t> delivery_limit() const { return traits->delivery_limit; }
  bool delays_retries() const { return traits->delays_retries; }
  bool has_dead_letter_exchange() const { return traits->has_dead_letter_exchange; }
  uint32_t replicas() const { return traits->replicas; }

  bool hidden() const { return name.empty(); }
  bool is_quorum() const { return type() == QueueType::kQuorum; }
  bool is_stream() const { return type() == QueueType::kStream; }

  QueueRef ref;
  // Empty for a hidden queue: that of a delayed exchange, a registry, one of a deleted virtual
  // host, or the other end of a move.
  std::string name;
  uint64_t owners_connection = 0;
  Shared<QueueTraits> traits;
};

struct Exchange {
  std::string_view vhost;
  // Empty for the default exchange.
  std::string name;
  std::string type;
  std::string arguments;
  bool durable = false;
  bool auto_delete = false;
  bool internal = false;
  // Where the messages of an x-delayed-message exchange wait.
  std::optional<QueueRef> delayed_queue;
  AppliedPolicies policies;
};

struct Binding {
  std::string_view vhost;
  std::string_view source;
  std::string_view destination;
  // Otherwise the destination is a queue.
  bool to_exchange = false;
  std::string_view routing_key;
  // In canonical form.
  std::string_view arguments;
  // Empty unless they differ from that and came by AMQP 1.0, whose clients look for their own
  // types.
  std::string_view declared_arguments;
};

struct GlobalParameter {
  std::string_view name;
  // For fields::FieldView::Read().
  std::string_view value;
};

inline QueueRef FromProto(const proto::QueueAddress& address) {
  return {GroupId(address.shard()), QueueId(address.id())};
}

inline proto::QueueAddress ToProto(QueueRef ref) {
  proto::QueueAddress address;
  address.set_shard(ref.shard.value());
  address.set_id(ref.id.value());
  return address;
}

inline proto::TopologyCommand MoveCommand(proto::TopologyCommand::MoveQueue::Step step,
                                          QueueRef queue, const Move& move) {
  proto::TopologyCommand command;
  proto::TopologyCommand::MoveQueue& request = *command.mutable_move_queue();
  *request.mutable_queue() = ToProto(queue);
  *request.mutable_to() = ToProto(move.to);
  request.set_step(step);
  request.set_freeze(move.freezes);
  return command;
}

inline proto::TopologyCommand WishCommand(QueueRef queue, GroupId shard) {
  return MoveCommand(proto::TopologyCommand::MoveQueue::WISH, queue, {.to = {shard}});
}

inline Owner FromProto(const proto::QueueOwner& owner) {
  return {{Incarnation(owner.incarnation()), owner.loop()}, owner.connection()};
}

inline proto::QueueOwner ToProto(const Owner& owner) {
  proto::QueueOwner result;
  result.set_incarnation(owner.sender.incarnation.value());
  result.set_loop(owner.sender.loop);
  result.set_connection(owner.connection);
  return result;
}

inline AppliedPolicies FromProto(const proto::AppliedPolicies& policies) {
  return {policies.policy(), policies.operator_policy(), policies.definition()};
}

inline proto::AppliedPolicies ToProto(const AppliedPolicies& policies) {
  proto::AppliedPolicies result;
  result.set_policy(policies.policy);
  result.set_operator_policy(policies.operator_policy);
  result.set_definition(policies.definition);
  return result;
}

}  // namespace quorate::catalog
