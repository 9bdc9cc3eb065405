#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "base/time.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

inline constexpr std::string_view kDefaultVhost = "/";
inline constexpr std::string_view kDelayedExchangeType = "x-delayed-message";

// Names that only the broker may give.
inline bool IsReserved(std::string_view name) { return name.starts_with("amq."); }

// A connection, as the owner of exclusive queues.
struct Owner {
  StreamId stream;
  uint64_t connection = 0;

  auto operator<=>(const Owner&) const = default;
};

// Each `arguments` below is the fields of a valid AMQP table, without the table's length.

struct Queue {
  QueueRef ref;
  std::string_view vhost;
  // Empty for the hidden queue of a delayed exchange.
  std::string name;
  std::string arguments;
  // Present if it is exclusive.
  std::optional<Owner> owner;
  bool durable = false;
  bool auto_delete = false;

  // The rest is what `arguments` say.

  // Declared with the type `quorum`.
  bool quorum = false;
  std::optional<Duration> consumer_timeout;

  bool hidden() const { return name.empty(); }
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

inline Owner FromProto(const proto::QueueOwner& owner) {
  return {{Incarnation(owner.incarnation()), owner.loop()}, owner.connection()};
}

inline proto::QueueOwner ToProto(const Owner& owner) {
  proto::QueueOwner result;
  result.set_incarnation(owner.stream.incarnation.value());
  result.set_loop(owner.stream.loop);
  result.set_connection(owner.connection);
  return result;
}

}  // namespace quorate::catalog
