#pragma once

#include <arpa/inet.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "../amqpload/options.h"

namespace mqttload {

using amqpload::fail;

inline constexpr char kUsage[] = R"(usage: mqttload idle|fanout|ingest|reconnect [options]

  idle        Clients subscribe to a topic each. Prints a line, and waits for the end of its input.
  fanout      One publisher sends to a topic to which all clients subscribe.
  ingest      Clients publish at QoS 1 to NAME/NUMBER. An AMQP 0-9-1 consumer drains the queue NAME-0,
              which must be bound to amq.topic with the key NAME.*
  reconnect   Clients subscribe to a topic each, lose their connections, and all connect to the next
              node and subscribe again. One that is refused or dropped tries again after a second.

  --addresses A,B   IPV4:PORT; client i connects to address i mod n (default: $MQTT_ADDRESSES)
  --consume-url U   for ingest (default: the first of $AMQP_URLS)
  --clients N       (1000)
  --qos N           of subscriptions and the messages to them, 0 or 1 (0)
  --lasting         sessions outlast their connections
  --size BYTES      payload size, at least 8 (100)
  --window N        fanout: messages that have not reached everyone; ingest: messages of a client
                    without a PUBACK, and half of those that it may have unconsumed (20)
  --seconds S       measure for this long (10) ...
  --warmup S        ... after this long (2)
  --timeout S       give up after this long without progress (15)
  --name NAME       the start of client ids and topics (mqttload)

Speaks MQTT 3.1.1 as guest, and prints one line of JSON at the end. Every byte of every delivery is
checked. idle and reconnect end by sending each client a message, to show that it is subscribed.

Exit status: 0 verified; 1 messages lost, corrupt, repeated, out of order or never acknowledged; 2 any
other error.
)";

enum class Mode { kIdle, kFanout, kIngest, kReconnect };

struct Options {
  Mode mode = Mode::kIdle;
  std::vector<sockaddr_in> addresses;
  std::vector<amqpload::Url> consume_urls;
  uint32_t clients = 1000, qos = 0, size = 100, window = 20;
  double seconds = 10, warmup = 2, timeout = 15;
  std::string name = "mqttload";
  bool lasting = false;

  std::string own_topic(size_t client) const { return name + "/" + std::to_string(client); }
};

inline std::vector<sockaddr_in> parse_addresses(std::string_view list) {
  std::vector<sockaddr_in> addresses;
  while (!list.empty()) {
    std::string_view rest = amqpload::take_until(list, ',');
    const std::string host(amqpload::take_until(rest, ':'));
    sockaddr_in& address = addresses.emplace_back();
    address.sin_family = AF_INET;
    address.sin_port = htons(amqpload::parse_number<uint16_t>(rest));
    if (inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1) fail("bad address " + host);
  }
  return addresses;
}

inline Options parse_options(int argc, char** argv) {
  using amqpload::parse_number;
  Options o;
  if (argc < 2) fail("name a mode; try --help");
  amqpload::parse_choice(o.mode, argv[1], {"idle", "fanout", "ingest", "reconnect"});
  if (const char* list = std::getenv("MQTT_ADDRESSES")) o.addresses = parse_addresses(list);
  if (const char* list = std::getenv("AMQP_URLS")) o.consume_urls = amqpload::parse_urls(list);
  for (int i = 2; i < argc; ++i) {
    const std::string flag = argv[i];
    const auto value = [&]() -> std::string_view {
      if (++i == argc) fail(flag + " needs a value");
      return argv[i];
    };
    if (flag == "--addresses")
      o.addresses = parse_addresses(value());
    else if (flag == "--consume-url")
      o.consume_urls = amqpload::parse_urls(value());
    else if (flag == "--clients")
      o.clients = parse_number<uint32_t>(value());
    else if (flag == "--qos")
      o.qos = parse_number<uint32_t>(value());
    else if (flag == "--lasting")
      o.lasting = true;
    else if (flag == "--size")
      o.size = parse_number<uint32_t>(value());
    else if (flag == "--window")
      o.window = parse_number<uint32_t>(value());
    else if (flag == "--seconds")
      o.seconds = parse_number<double>(value());
    else if (flag == "--warmup")
      o.warmup = parse_number<double>(value());
    else if (flag == "--timeout")
      o.timeout = parse_number<double>(value());
    else if (flag == "--name")
      o.name = value();
    else
      fail("unknown option " + flag + "; try --help");
  }
  if (o.addresses.empty()) fail("no broker: pass --addresses or set MQTT_ADDRESSES");
  if (o.mode == Mode::kIngest && o.consume_urls.empty())
    fail("no consumer: pass --consume-url or set AMQP_URLS");
  if (o.clients == 0 || o.seconds == 0) fail("--clients and --seconds must be above 0");
  if (o.qos > 1) fail("--qos must be 0 or 1");
  if (o.size < 8 || o.size > 1'000'000) fail("--size must be from 8 to 1000000");
  if (o.window == 0 || o.window > 10'000) fail("--window must be from 1 to 10000");
  return o;
}

}  // namespace mqttload
