#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace quorate::catalog {
class Topology;
}  // namespace quorate::catalog

namespace quorate::proto {
class ClientsReport;
class MessageCounts;
}  // namespace quorate::proto

// What clients have done, counted on their loop without locks. See proto/clients.proto.

namespace quorate::session {

struct MessageTally {
  using Counter = uint64_t MessageTally::*;

  void Add(const MessageTally& other);
  void Describe(proto::MessageCounts& counts) const;
  bool operator==(const MessageTally&) const = default;

  uint64_t received = 0;
  uint64_t received_confirm = 0;
  uint64_t confirmed = 0;
  uint64_t routed = 0;
  uint64_t unroutable_dropped = 0;
  uint64_t unroutable_returned = 0;
  uint64_t delivered_consume_manual_ack = 0;
  uint64_t delivered_consume_auto_ack = 0;
  uint64_t delivered_get_manual_ack = 0;
  uint64_t delivered_get_auto_ack = 0;
  uint64_t redelivered = 0;
  uint64_t acknowledged = 0;
  uint64_t get_empty = 0;
};

struct ExchangeTally {
  uint64_t received = 0;
  uint64_t routed = 0;
};

struct ProtocolTally {
  MessageTally messages;
  size_t consumers = 0;
  size_t publishers = 0;
};

struct VhostTally {
  void Add(const VhostTally& other);

  MessageTally messages;
  uint64_t connections_opened = 0;
  uint64_t channels_opened = 0;
  uint64_t queues_declared = 0;

  // Those that there are now.
  size_t connections = 0;
  size_t channels = 0;
  size_t consumers = 0;
  size_t publishers = 0;
  // The part of the above that the stream protocol has.
  MessageTally stream_messages;
  size_t stream_consumers = 0;
  size_t stream_publishers = 0;
  // The part that AMQP 1.0 has, and its own.
  MessageTally amqp10_messages;
  size_t amqp10_consumers = 0;
  size_t amqp10_publishers = 0;
  size_t amqp10_sessions = 0;
  size_t amqp10_links = 0;
  bool has_had_amqp10 = false;
  // The parts that MQTT and STOMP have, by their labels.
  std::map<std::string, ProtocolTally, std::less<>> protocols;
  // By name. Whoever has just published to one may hold on to it.
  absl::flat_hash_map<std::string, std::shared_ptr<ExchangeTally>> exchanges;
};

class Tallies {
 public:
  std::shared_ptr<VhostTally> ForVhost(const std::string& vhost);
  // Merges those of deleted virtual hosts, once nobody holds them, into the one named "".
  void RetireDeleted(const catalog::Topology& topology);

  void CountBody(size_t size) {
    size_t bucket = 0;
    while (size > kSizeBounds[bucket]) ++bucket;
    ++sizes_[bucket];
    size_sum_ += size;
  }
  void CountRefusedLogin() { ++logins_refused_; }

  void Add(const Tallies& other);
  void Describe(proto::ClientsReport& report) const;
  // Forgets those that have been deleted. Other loops may name the same ones again.
  void DescribeExchanges(const catalog::Topology& topology, proto::ClientsReport& report);

 private:
  // RabbitMQ's. No message may be larger than the last.
  static constexpr std::array<size_t, 8> kSizeBounds{
      100, 1'000, 10'000, 100'000, 1'000'000, 10'000'000, 50'000'000, 100'000'000};

  std::map<std::string, std::shared_ptr<VhostTally>> vhosts_;
  std::array<uint64_t, kSizeBounds.size()> sizes_{};
  uint64_t size_sum_ = 0;
  uint64_t logins_refused_ = 0;
};

}  // namespace quorate::session
