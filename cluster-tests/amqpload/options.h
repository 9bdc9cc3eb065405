#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "basics.h"

namespace amqpload {

inline constexpr char kUsage[] = R"(usage: amqpload [options]

  --publish-urls A,B   publisher i connects to URL i mod n (default: $AMQP_URLS)
  --consume-urls A,B   the same for consumers (default: the publish URLs);
                       amqps:// speaks TLS, and accepts any certificate
  --protocol P         amqp091 | amqp10, for publishers and consumers (amqp091)
  --mode M             both | publish | consume | declare (both)
  --queues N           (1)
  --publishers N       one connection each; they share out the queues or bindings (1)
  --consumers N        one connection each; they share out the queues (1)
  --queue-kind K       transient | durable | quorum; messages are persistent unless transient (quorum)
  --exchange E         default | fanout | topic (default)
  --bindings N         topic bindings, exact and wildcard; a message matches one (one per queue)
  --size BYTES         body size, at least 16 (1024)
  --window N           unconfirmed messages per publisher; 0 turns confirms off (1000)
  --in-flight N        how far a publisher may run ahead of its oldest unconsumed message (20000)
  --prefetch N         per subscription; 0 is unlimited (1000)
  --ack-every N        one ack per N deliveries; 0 is auto-ack (1)
  --rate N             messages per second in total; latency then runs from the intended send time
  --seconds S          measure for this long (10) ...
  --warmup S           ... after this long (2)
  --count N            instead, measure exactly N messages from first to last
  --timeout S          give up after this long without progress (15)
  --name PREFIX        of the queues and the exchange (amqpload)
  --existing           do not declare anything (implied by --mode consume)
  --keep               do not delete the queues (implied unless the run drains them)

Prints one line of JSON. A message counts towards "rate" once it is confirmed and every queue it
was routed to has delivered it intact. To check a backlog, run --mode publish and then --mode consume
with the same --count, topology and size. --mode declare times queue.declare and queue.bind, one
at a time.

Over amqp10, any outcome but "accepted" is a nack, and --window 0 and --ack-every 0 mean settled
transfers. --prefetch is a link's credit, topped up at half. A publisher with several queues or
bindings has one link without a target, and addresses each message. Queues are still declared,
counted and deleted over 0-9-1.

Exit status: 0 verified; 1 messages lost, corrupt, misrouted or never confirmed; 2 any other error.
)";

enum class Protocol { kAmqp091, kAmqp10 };
enum class Mode { kBoth, kPublish, kConsume, kDeclare };
enum class QueueKind { kTransient, kDurable, kQuorum };
enum class Exchange { kDefault, kFanout, kTopic };

template <typename T, typename... Base>
T parse_number(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  if (error != std::errc{} || end != text.end() || !(value >= 0 && value <= 1e9)) {
    fail("bad number '" + std::string(text) + "'");
  }
  return value;
}

template <typename Enum>
void parse_choice(Enum& field, std::string_view text,
                  std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) fail("bad choice '" + std::string(text) + "'");
  field = static_cast<Enum>(found - names.begin());
}

// Removes and returns what precedes the first `separator`, or all of `text` if there is none.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

inline std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '%';
    decoded +=
        escaped ? static_cast<char>(parse_number<uint8_t>(text.substr(i + 1, 2), 16)) : text[i];
    if (escaped) i += 2;
  }
  return decoded;
}

struct Url {
  std::string user = "guest", password = "guest", host, port = "5672", vhost = "/";
  bool tls = false;
};

inline std::vector<Url> parse_urls(std::string_view list) {
  std::vector<Url> urls;
  while (!list.empty()) {
    std::string_view rest = take_until(list, ',');
    const bool tls = rest.starts_with("amqps://");
    if (!tls && !rest.starts_with("amqp://"))
      fail("URLs look like amqp://user:password@host:port/vhost");
    rest.remove_prefix(rest.find("//") + 2);
    std::string_view authority = take_until(rest, '/');
    Url& url = urls.emplace_back();
    url.tls = tls;
    if (authority.find('@') != std::string_view::npos) {
      std::string_view login = take_until(authority, '@');
      url.user = percent_decode(take_until(login, ':'));
      url.password = percent_decode(login);
    }
    url.host = take_until(authority, ':');
    if (!authority.empty()) url.port = authority;
    if (!rest.empty()) url.vhost = percent_decode(rest);
  }
  return urls;
}

struct Options {
  std::vector<Url> publish_urls, consume_urls;
  Protocol protocol = Protocol::kAmqp091;
  Mode mode = Mode::kBoth;
  QueueKind queue_kind = QueueKind::kQuorum;
  Exchange exchange = Exchange::kDefault;
  uint32_t queues = 1, publishers = 1, consumers = 1, bindings = 0, size = 1024;
  uint32_t window = 1000, in_flight = 20'000, ack_every = 1, count = 0;
  uint16_t prefetch = 1000;
  double rate = 0, seconds = 10, warmup = 2, timeout = 15;
  std::string name = "amqpload";
  bool existing = false, keep = false;

  bool publishes() const { return mode == Mode::kBoth || mode == Mode::kPublish; }
  bool consumes() const { return mode == Mode::kBoth || mode == Mode::kConsume; }
  bool drains() const { return mode == Mode::kBoth || (mode == Mode::kConsume && count > 0); }
  bool durable() const { return queue_kind != QueueKind::kTransient; }
  uint32_t copies() const { return exchange == Exchange::kFanout ? queues : 1; }
  std::string queue_name(uint32_t queue) const { return name + "-" + std::to_string(queue); }
  std::string exchange_name() const { return exchange == Exchange::kDefault ? "" : name; }
};

inline Options parse_options(int argc, char** argv) {
  Options o;
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    const auto value = [&]() -> std::string_view {
      if (++i == argc) fail(flag + " needs a value");
      return argv[i];
    };
    const auto number = [&]<typename T>(T& field) { field = parse_number<T>(value()); };
    if (flag == "--publish-urls")
      o.publish_urls = parse_urls(value());
    else if (flag == "--consume-urls")
      o.consume_urls = parse_urls(value());
    else if (flag == "--protocol")
      parse_choice(o.protocol, value(), {"amqp091", "amqp10"});
    else if (flag == "--mode")
      parse_choice(o.mode, value(), {"both", "publish", "consume", "declare"});
    else if (flag == "--queue-kind")
      parse_choice(o.queue_kind, value(), {"transient", "durable", "quorum"});
    else if (flag == "--exchange")
      parse_choice(o.exchange, value(), {"default", "fanout", "topic"});
    else if (flag == "--queues")
      number(o.queues);
    else if (flag == "--publishers")
      number(o.publishers);
    else if (flag == "--consumers")
      number(o.consumers);
    else if (flag == "--bindings")
      number(o.bindings);
    else if (flag == "--size")
      number(o.size);
    else if (flag == "--window")
      number(o.window);
    else if (flag == "--in-flight")
      number(o.in_flight);
    else if (flag == "--prefetch")
      number(o.prefetch);
    else if (flag == "--ack-every")
      number(o.ack_every);
    else if (flag == "--rate")
      number(o.rate);
    else if (flag == "--seconds")
      number(o.seconds);
    else if (flag == "--warmup")
      number(o.warmup);
    else if (flag == "--count")
      number(o.count);
    else if (flag == "--timeout")
      number(o.timeout);
    else if (flag == "--name")
      o.name = value();
    else if (flag == "--existing")
      o.existing = true;
    else if (flag == "--keep")
      o.keep = true;
    else
      fail("unknown option " + flag + "; try --help");
  }
  if (o.publish_urls.empty()) o.publish_urls = o.consume_urls;
  if (const char* urls = std::getenv("AMQP_URLS"); urls && o.publish_urls.empty())
    o.publish_urls = parse_urls(urls);
  if (o.consume_urls.empty()) o.consume_urls = o.publish_urls;
  if (o.bindings == 0 || o.exchange != Exchange::kTopic) o.bindings = o.queues;

  if (o.publish_urls.empty()) fail("no broker: pass --publish-urls or set AMQP_URLS");
  if (!o.queues || !o.publishers || !o.consumers || !o.seconds || !o.timeout) {
    fail("--queues, --publishers, --consumers, --seconds and --timeout must be positive");
  }
  if (o.size < 16) fail("--size must be at least 16");
  if (o.name.empty() || o.name.size() > 200) fail("--name must have 1 to 200 characters");
  if (o.in_flight < std::max(o.window, 1U))
    fail("--in-flight must be positive and at least --window");
  if (o.prefetch && o.ack_every > o.prefetch) fail("--ack-every must not exceed --prefetch");
  if (o.protocol == Protocol::kAmqp10) {
    if (o.mode == Mode::kDeclare) fail("--mode declare speaks only 0-9-1: drop --protocol amqp10");
    if (o.consumes() && !o.prefetch)
      fail("--prefetch must be positive over amqp10, which has no unlimited credit");
  }
  return o;
}

}  // namespace amqpload
