#pragma once

#include <unistd.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "connection.h"
#include "options.h"

namespace amqpload {

// Worker `index` of `workers` takes every workers-th item, or shares one when items are scarce.
inline std::vector<uint32_t> share(uint32_t index, uint32_t workers, uint32_t items) {
  std::vector<uint32_t> mine;
  for (uint32_t item = index % items; item < items; item += workers) mine.push_back(item);
  return mine;
}

// Binding b leads to queue b mod queues, and routing_key(b) matches binding_key(b) and no other.
inline std::string routing_key(const Options& o, uint32_t binding) {
  if (o.exchange == Exchange::kDefault) return o.queue_name(binding);
  if (o.exchange == Exchange::kFanout) return "";
  return "site" + std::to_string(binding % 97) + ".device" + std::to_string(binding) + ".reading";
}

inline std::string binding_key(const Options& o, uint32_t binding) {
  std::string key = routing_key(o, binding);
  if (o.exchange != Exchange::kTopic || binding % 4 == 0) return key;
  if (binding % 4 == 1) return "*" + key.substr(key.find('.'));
  return key.substr(0, key.rfind('.')) + (binding % 4 == 2 ? ".*" : ".#");
}

class Topology {
 public:
  explicit Topology(const Options& options) : o_(options) {
    for (const Url& url : o_.publish_urls) nodes_.emplace_back(url, o_.timeout);
  }

  void declare() {
    const bool binds = o_.exchange != Exchange::kDefault;
    if (binds) {
      const char* type = o_.exchange == Exchange::kFanout ? "fanout" : "topic";
      const uint8_t flags = o_.durable() ? kDurable : 0;
      nodes_[0].call(method(kExchangeDeclare)
                         .u16(0)
                         .short_string(o_.name)
                         .short_string(type)
                         .u8(flags)
                         .empty_table());
    }
    for (uint32_t queue = 0; queue < o_.queues; ++queue) {
      if (declare_queue(queue, o_.durable() ? kDurable : 0) > 0)
        fail(o_.queue_name(queue) + " is not empty");
      if (binds && queue < o_.bindings) home(queue).call(bind(queue));
    }
    if (o_.bindings > o_.queues) bind_remaining();
  }

  uint64_t count_messages() {
    uint64_t total = 0;
    for (uint32_t queue = 0; queue < o_.queues; ++queue) total += declare_queue(queue, kPassive);
    return total;
  }

  void remove() {
    for (uint32_t queue = 0; queue < o_.queues; ++queue) {
      home(queue).call(method(kQueueDelete).u16(0).short_string(o_.queue_name(queue)).u8(0));
    }
    if (o_.exchange != Exchange::kDefault)
      nodes_[0].call(method(kExchangeDelete).u16(0).short_string(o_.name).u8(0));
  }

  void close() {
    for (Connection& node : nodes_) node.close();
  }

 private:
  static constexpr uint8_t kPassive = 1, kDurable = 2;

  // Brokers place a queue's leader where it was declared, so declare it where its publisher
  // connects.
  Connection& home(uint32_t queue) { return nodes_[queue % o_.publishers % nodes_.size()]; }

  uint32_t declare_queue(uint32_t queue, uint8_t flags) {
    Writer table;
    if (o_.queue_kind == QueueKind::kQuorum)
      table.short_string("x-queue-type").u8('S').long_string("quorum");
    Reader reply = home(queue).call(method(kQueueDeclare)
                                        .u16(0)
                                        .short_string(o_.queue_name(queue))
                                        .u8(flags)
                                        .long_string(table.bytes()));
    reply.short_string();
    return reply.u32();
  }

  Writer bind(uint32_t binding) const {
    Writer request = method(kQueueBind).u16(0).short_string(o_.queue_name(binding % o_.queues));
    return request.short_string(o_.name).short_string(binding_key(o_, binding)).u8(0).empty_table();
  }

  // Uses several channels at once, so that thousands of bindings do not cost a disk sync each.
  void bind_remaining() {
    constexpr uint16_t kChannels = 32;
    Connection& node = nodes_[0];
    for (uint16_t channel = 2; channel <= kChannels; ++channel) node.open_channel(channel);
    for (uint32_t binding = o_.queues; binding < o_.bindings;) {
      uint16_t busy = 0;
      while (busy < kChannels && binding < o_.bindings) node.send(bind(binding++), ++busy);
      for (; busy > 0; --busy) node.await(kQueueBind + 1);
    }
  }

  const Options& o_;
  std::deque<Connection> nodes_;
};

}  // namespace amqpload
