#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../amqpload/speaker091.h"
#include "fleet.h"
#include "judge.h"
#include "subscribers.h"

namespace mqttload {

// Many publishers at QoS 1, and one consumer of the queue that gets all their messages.
inline void run_ingest(Fleet& fleet, const Options& o, Judge& judge, Json& json) {
  struct Publisher {
    std::string topic;
    uint64_t sent = 0, acknowledged = 0, consumed = 0;
  };
  std::vector<Publisher> publishers;
  publishers.reserve(o.clients);
  while (publishers.size() < o.clients) publishers.push_back({o.own_topic(fleet.add(""))});
  fleet.join(kCalmJoins);

  amqpload::Options reading;
  reading.name = o.name;
  reading.prefetch = 2000;
  reading.ack_every = 100;
  reading.timeout = o.timeout;
  amqpload::Speaker091 consumer(o.consume_urls[0], reading, judge.bodies());
  consumer.subscribe({0});

  Meter meter(o);
  uint64_t sent = 0, acknowledged = 0, consumed = 0;
  bool is_over = false;
  const auto top_up = [&](uint32_t client) {
    Publisher& p = publishers[client];
    while (!is_over && p.sent - p.acknowledged < o.window && p.sent - p.consumed < 2 * o.window) {
      fleet.send(client, publish_packet(p.topic, 1, p.sent, judge.payload_of({client, p.sent})));
      ++p.sent;
      ++sent;
    }
    fleet.note_progress();
  };
  fleet.on_puback = [&](size_t client, uint16_t packet_id) {
    Publisher& p = publishers[client];
    if (p.acknowledged == p.sent) fail("a PUBACK answers nothing");
    judge.reordered += packet_id != packet_id_of(p.acknowledged++);
    ++acknowledged;
    top_up(client);
  };
  const auto on_body = [&](uint32_t, std::string_view body) {
    const auto id = judge.identify(body);
    if (!id) return;
    if (id->publisher >= o.clients) {
      ++judge.corrupt;
      return;
    }
    Publisher& p = publishers[id->publisher];
    const uint64_t before = p.consumed;
    judge.advance(p.consumed, id->sequence, p.sent);
    consumed += p.consumed - before;
    top_up(id->publisher);
  };
  const auto consume = [&] {
    consumer.dispatch([](auto...) { fail("the consumer got a confirm"); }, on_body);
    consumer.socket().flush();
  };
  consume();
  fleet.watch(consumer.socket().fd(), [&] {
    consumer.socket().receive();
    consume();
  });

  for (uint32_t client = 0; client < o.clients; ++client) top_up(client);
  fleet.run_until([&] {
    is_over = meter.is_over(acknowledged);
    return is_over && acknowledged == sent && consumed == sent;
  });
  consumer.close();
  judge.lost += sent - consumed;
  judge.unconfirmed += sent - acknowledged;
  meter.describe(json);
}

}  // namespace mqttload
