#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "fleet.h"
#include "judge.h"

// The modes in which the clients subscribe, and one more publishes to them.
namespace mqttload {

// How many clients connect at a time, when they are not meant to storm the broker.
inline constexpr size_t kCalmJoins = 200;

// On RabbitMQ a subscription may be granted before the publisher's node knows of it.
inline void let_subscriptions_spread(Fleet& fleet) { fleet.run_for(kSecond); }

inline void time_joining(Fleet& fleet, const Options& o, size_t at_once, Nanos from, Json& json) {
  fleet.join(at_once);
  const Nanos until = read_clock();
  json.add("rate", o.clients / amqpload::to_seconds(until - from)).add("retries", fleet.retries());
  json.add("measured_from", amqpload::to_seconds(from));
  json.add("measured_until", amqpload::to_seconds(until));
}

// Sends each client a message on its own topic.
inline void call_the_roll(Fleet& fleet, const Options& o, Judge& judge) {
  constexpr uint32_t kWindow = 2000;
  const size_t caller = fleet.add("");
  fleet.join(1);
  let_subscriptions_spread(fleet);
  std::vector<uint64_t> next(o.clients);
  uint32_t called = 0, acknowledged = 0, present = 0;
  fleet.on_puback = [&](size_t, uint16_t) {
    ++acknowledged;
    fleet.note_progress();
  };
  fleet.on_message = [&](size_t client, std::string_view topic, std::string_view payload) {
    const auto id = judge.identify(payload);
    if (!id) return;
    if (id->publisher != client || topic != o.own_topic(client))
      ++judge.misrouted;
    else if (judge.advance(next[client], id->sequence, 1))
      ++present;
    fleet.note_progress();
  };
  fleet.run_until([&] {
    for (; called < o.clients && called - acknowledged < kWindow; ++called) {
      fleet.send(caller,
                 publish_packet(o.own_topic(called), 1, called, judge.payload_of({called, 0})));
    }
    return present == o.clients && acknowledged == o.clients;
  });
  judge.lost += o.clients - present;
  judge.unconfirmed += called - acknowledged;
}

inline void run_idle(Fleet& fleet, const Options& o, Judge& judge, Json& json) {
  for (size_t i = 0; i < o.clients; ++i) fleet.add(o.own_topic(i));
  time_joining(fleet, o, kCalmJoins, read_clock(), json);
  std::puts(json.text().c_str());
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  call_the_roll(fleet, o, judge);
}

inline void run_reconnect(Fleet& fleet, const Options& o, Judge& judge, Json& json) {
  for (size_t i = 0; i < o.clients; ++i) fleet.add(o.own_topic(i));
  fleet.join(kCalmJoins);
  fleet.run_for(amqpload::to_nanos(o.warmup));
  const Nanos from = read_clock();
  for (size_t i = 0; i < o.clients; ++i) fleet.drop(i);
  time_joining(fleet, o, o.clients, from, json);
  call_the_roll(fleet, o, judge);
}

inline void run_fanout(Fleet& fleet, const Options& o, Judge& judge, Json& json) {
  constexpr size_t kLoneMessages = 9;
  for (size_t i = 0; i < o.clients; ++i) fleet.add(o.name);
  const size_t publisher = fleet.add("");
  fleet.join(kCalmJoins);
  let_subscriptions_spread(fleet);

  std::vector<uint64_t> next(o.clients);
  std::deque<uint32_t> due;  // how many clients lack each message, from the oldest that any lacks
  uint64_t sent = 0, delivered = 0;
  const auto publish = [&] {
    fleet.send(publisher, publish_packet(o.name, o.qos, sent, judge.payload_of({0, sent})));
    ++sent;
    due.push_back(o.clients);
  };
  fleet.on_message = [&](size_t client, std::string_view topic, std::string_view payload) {
    const auto id = judge.identify(payload);
    if (!id) return;
    if (client == publisher || topic != o.name) {
      ++judge.misrouted;
      return;
    }
    const uint64_t expected = next[client];
    if (!judge.advance(next[client], id->sequence, sent)) return;
    for (uint64_t each = expected; each <= id->sequence; ++each) --due[each + due.size() - sent];
    while (!due.empty() && due.front() == 0) due.pop_front();
    ++delivered;
    fleet.note_progress();
  };

  amqpload::Histogram times;
  bool is_moving = true;
  while (is_moving && sent < kLoneMessages) {
    const Nanos from = read_clock();
    publish();
    is_moving = fleet.run_until([&] { return due.empty(); });
    times.record(read_clock() - from);
  }
  Meter meter(o);
  fleet.run_until([&] {
    if (!is_moving) return true;
    if (meter.is_over(delivered)) return due.empty();
    while (due.size() < o.window) publish();
    return false;
  });
  for (const uint32_t clients : due) judge.lost += clients;
  meter.describe(json);
  json.raw("lone_message_ms", times.json());
}

}  // namespace mqttload
