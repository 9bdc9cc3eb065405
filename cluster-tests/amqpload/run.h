#pragma once

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bodies.h"
#include "connection.h"
#include "report.h"
#include "topology.h"

namespace amqpload {

// What is known of one publisher's messages. Message s takes route s mod routes.
struct Ledger {
  struct Route {
    std::string frames;  // basic.publish and the content header
    uint32_t queue;
  };
  struct Message {
    Nanos sent_at;
    uint32_t copies_due;
    bool confirm_due, nacked;
    bool settled() const { return !confirm_due && (nacked || copies_due == 0); }
  };

  std::vector<Route> routes;
  std::vector<Message> ring;                     // messages [first_unsettled, sent)
  std::vector<std::vector<uint64_t>> delivered;  // a bitmap of sequence numbers per copy
  uint64_t quota = std::numeric_limits<uint64_t>::max();
  uint64_t sent = 0, first_unsettled = 0, first_unconfirmed = 0, unconfirmed = 0;

  const Route& route(uint64_t sequence) const { return routes[sequence % routes.size()]; }
  Message& message(uint64_t sequence) { return ring[sequence & (ring.size() - 1)]; }

  bool mark_delivered(uint32_t copy, uint64_t sequence) {
    std::vector<uint64_t>& bitmap = delivered[copy];
    if (sequence / 64 >= bitmap.size()) bitmap.resize(sequence / 32 + 1);
    const uint64_t bit = uint64_t{1} << sequence % 64;
    const bool fresh = !(bitmap[sequence / 64] & bit);
    bitmap[sequence / 64] |= bit;
    return fresh;
  }
};

struct Client {
  struct Subscription {
    uint32_t queue;
    std::vector<uint64_t> highest;  // sequence number seen, per publisher
  };

  Client(const Url& url, double timeout) : connection(url, timeout) {}

  Connection connection;
  bool socket_full = false;

  std::optional<uint32_t> publisher;

  std::vector<Subscription> subscriptions;  // indexed by consumer tag
  Subscription* arriving = nullptr;         // set between basic.deliver and the end of its body
  uint64_t delivery_tag = 0, body_size = 0, unacked = 0, ack_tag = 0;
  std::string partial_body;
};

class Run {
 public:
  explicit Run(const Options& options) : o_(options), bodies_(options.size) {
    if (epoll_ < 0) fail_errno("epoll_create1");
    for (uint32_t i = 0; i < o_.publishers; ++i) add_ledger(i);
    for (uint32_t i = 0; o_.publishes() && i < o_.publishers; ++i) add_publisher(i);
    for (uint32_t i = 0; o_.consumes() && i < o_.consumers; ++i) add_consumer(i);
  }
  Run(const Run&) = delete;
  ~Run() { close(epoll_); }

  void execute() {
    const Nanos cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    start_ = now_ = last_progress_ = read_clock();
    measure_from_ = o_.count ? start_ : start_ + to_nanos(o_.warmup);
    measure_until_ = o_.count ? kNever : measure_from_ + to_nanos(o_.seconds);
    while (true) {
      Nanos wake_at = now_ + kSecond / 100;
      for (Client& client : clients_) {
        if (client.socket_full) continue;
        if (client.publisher) wake_at = std::min(wake_at, publish(client));
        flush(client);
      }
      if (finished()) break;
      wait_and_receive(wake_at);
    }
    if (o_.count) measure_until_ = std::max(last_progress_, start_ + 1);
    cpu_ = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    for (Client& client : clients_) {
      if (client.unacked) acknowledge(client);
      if (!stalled_) client.connection.close();
    }
  }

  bool stalled() const { return stalled_; }

  // Adds the results to `json` and returns whether the broker kept its promises.
  bool report(Json& json) {
    uint64_t published = 0, unconfirmed = 0;
    std::optional<uint64_t> lost;  // Unknown unless the queues were drained.
    if (o_.drains())
      lost = o_.mode == Mode::kConsume ? uint64_t{o_.count} * o_.copies() - delivered_ : 0;
    for (Ledger& ledger : ledgers_) {
      published += ledger.sent;
      unconfirmed += ledger.unconfirmed;
      for (uint64_t sequence = ledger.first_unsettled; lost && sequence < ledger.sent; ++sequence) {
        const Ledger::Message& message = ledger.message(sequence);
        if (!message.confirm_due && !message.nacked) *lost += message.copies_due;
      }
    }
    const uint64_t messages = o_.publishes() ? measured_ : measured_ / o_.copies();
    const double rate = static_cast<double>(messages) / to_seconds(measure_until_ - measure_from_);
    const uint64_t handled = std::max({published, delivered_ / o_.copies(), uint64_t{1}});
    json.add("rate", rate)
        .add("delivery_rate", o_.consumes() ? rate * o_.copies() : 0.0)
        .add("messages", messages);
    json.add("measured_from", to_seconds(measure_from_))
        .add("measured_until", to_seconds(measure_until_));
    json.raw("confirm_ms", confirm_latency_.json())
        .raw("end_to_end_ms", end_to_end_latency_.json());
    json.add("published", published)
        .add("delivered", delivered_)
        .add("lost", lost)
        .add("corrupt", corrupt_);
    json.add("misrouted", misrouted_)
        .add("unconfirmed", unconfirmed)
        .add("duplicated", duplicated_);
    json.add("reordered", reordered_).add("nacked", nacked_);
    json.add("own_cpu_us", to_seconds(cpu_) * 1e6 / static_cast<double>(handled));
    return !stalled_ && lost.value_or(0) + corrupt_ + misrouted_ + unconfirmed == 0;
  }

 private:
  void add_ledger(uint32_t publisher) {
    constexpr uint16_t kBasicClass = 60, kHasDeliveryMode = 0x1000;
    Writer header = Writer()
                        .u16(kBasicClass)
                        .u16(0)
                        .u64(o_.size)
                        .u16(kHasDeliveryMode)
                        .u8(o_.durable() ? 2 : 1);
    Ledger& ledger = ledgers_.emplace_back();
    for (const uint32_t binding : share(publisher, o_.publishers, o_.bindings)) {
      Writer request = method(kBasicPublish).u16(0).short_string(o_.exchange_name());
      request.short_string(routing_key(o_, binding)).u8(0);
      ledger.routes.push_back({request.frame() + header.frame(kHeaderFrame), binding % o_.queues});
    }
    if (o_.publishes()) ledger.ring.resize(std::bit_ceil(o_.in_flight));
    ledger.delivered.resize(o_.copies());
    if (o_.count) ledger.quota = (o_.count + o_.publishers - 1 - publisher) / o_.publishers;
  }

  Client& add_client(const std::vector<Url>& urls, uint32_t index) {
    Client& client = clients_.emplace_back(urls[index % urls.size()], o_.timeout);
    watch(client, EPOLL_CTL_ADD);
    return client;
  }

  void add_publisher(uint32_t index) {
    Client& client = add_client(o_.publish_urls, index);
    client.publisher = index;
    if (o_.window) client.connection.call(method(kConfirmSelect).u8(0));
  }

  void add_consumer(uint32_t index) {
    constexpr uint8_t kNoAck = 2, kNoWait = 8;
    Client& client = add_client(o_.consume_urls, index);
    if (o_.ack_every) client.connection.call(method(kBasicQos).u32(0).u16(o_.prefetch).u8(0));
    // On a filled queue deliveries start at once, so there the request is held until the clock
    // starts.
    const bool held = o_.mode == Mode::kConsume;
    for (const uint32_t queue : share(index, o_.consumers, o_.queues)) {
      Writer request = method(kBasicConsume).u16(0).short_string(o_.queue_name(queue));
      request.short_string(std::to_string(client.subscriptions.size()));
      request.u8((o_.ack_every ? 0 : kNoAck) | (held ? kNoWait : 0)).empty_table();
      if (held)
        client.connection.send(request);
      else
        client.connection.call(request);
      client.subscriptions.push_back({queue, std::vector<uint64_t>(o_.publishers)});
    }
  }

  void watch(Client& client, int operation) {
    epoll_event event{client.socket_full ? EPOLLIN | EPOLLOUT : EPOLLIN, {.ptr = &client}};
    if (epoll_ctl(epoll_, operation, client.connection.fd(), &event)) fail_errno("epoll_ctl");
  }

  void flush(Client& client) {
    client.connection.flush();
    const bool full = client.connection.out().size() > 0;
    if (full == client.socket_full) return;
    client.socket_full = full;
    watch(client, EPOLL_CTL_MOD);
  }

  void wait_and_receive(Nanos wake_at) {
    std::array<epoll_event, 256> events;
    const timespec timeout{0, std::max<Nanos>(wake_at - read_clock(), 0)};
    const int ready = epoll_pwait2(epoll_, events.data(), events.size(), &timeout, nullptr);
    if (ready < 0 && errno != EINTR) fail_errno("epoll_pwait2");
    for (int i = 0; i < ready; ++i) {
      Client& client = *static_cast<Client*>(events[i].data.ptr);
      if (events[i].events & ~EPOLLOUT) {
        client.connection.receive();
        now_ = read_clock();
        while (const auto frame = client.connection.next_frame()) on_frame(client, *frame);
      }
      if (!client.socket_full || events[i].events & EPOLLOUT) flush(client);
    }
    now_ = read_clock();
  }

  bool finished() {
    if (o_.mode == Mode::kConsume) {
      if (!o_.count) return now_ >= measure_until_;
      if (delivered_ == uint64_t{o_.count} * o_.copies()) return true;
    } else {
      bool settled = true, more = false;
      for (uint32_t i = 0; i < o_.publishers; ++i) {
        settled &= ledgers_[i].first_unsettled == ledgers_[i].sent;
        more |= next_send_time(i) != kNever;
      }
      if (settled && !more) return true;
    }
    stalled_ = now_ - last_progress_ > to_nanos(o_.timeout);
    return stalled_;
  }

  // At a fixed rate, messages that fell due are still sent after the end, so their delay is
  // counted.
  Nanos next_send_time(uint32_t publisher) const {
    const Ledger& ledger = ledgers_[publisher];
    if (ledger.sent == ledger.quota || now_ - to_nanos(o_.timeout) > measure_until_) return kNever;
    const auto position = static_cast<double>(ledger.sent * o_.publishers + publisher);
    const Nanos time = o_.rate > 0 ? start_ + to_nanos(position / o_.rate) : now_;
    return time < measure_until_ ? time : kNever;
  }

  // Buffers a batch of messages and returns when to come back, unless the broker must answer first.
  Nanos publish(Client& client) {
    const uint32_t publisher = *client.publisher;
    Ledger& ledger = ledgers_[publisher];
    Buffer& out = client.connection.out();
    const size_t chunk = (client.connection.frame_max() - kFrameOverhead) / 8 * 8;
    while ((!o_.window || ledger.unconfirmed < o_.window) &&
           ledger.sent - ledger.first_unsettled < o_.in_flight) {
      const Nanos due = next_send_time(publisher);
      if (due > now_ || out.size() >= Connection::kBatchBytes) return due;
      const uint64_t sequence = ledger.sent++;
      out.append(ledger.route(sequence).frames);
      for (size_t offset = 0; offset < o_.size; offset += chunk) {
        const size_t size = std::min(chunk, o_.size - offset);
        char* frame = out.reserve(size + kFrameOverhead);
        store_big_endian(frame, uint64_t{kBodyFrame} << 48 | uint64_t{1} << 32 | size, kFrameHead);
        bodies_.fill({publisher, sequence}, offset, size, frame + kFrameHead);
        frame[kFrameHead + size] = kFrameEnd;
        out.commit(size + kFrameOverhead);
      }
      ledger.message(sequence) = {due, o_.consumes() ? o_.copies() : 0, o_.window > 0, false};
      if (o_.window) ++ledger.unconfirmed;
      on_progress(ledger, ledger.message(sequence));
    }
    return kNever;
  }

  void on_frame(Client& client, const Frame& frame) {
    Reader reader(frame.payload);
    if (frame.type == kMethodFrame) {
      const uint32_t id = reader.u32();
      if (id == kBasicDeliver && !client.arriving) {
        const auto subscription = parse_number<uint32_t>(reader.short_string());
        if (subscription >= client.subscriptions.size())
          fail("delivery for an unknown consumer tag");
        client.arriving = &client.subscriptions[subscription];
        client.delivery_tag = reader.u64();
      } else if ((id == kBasicAck || id == kBasicNack) && client.publisher && o_.window) {
        const uint64_t tag = reader.u64();
        on_confirm(ledgers_[*client.publisher], tag, reader.u8() & 1, id == kBasicNack);
      } else {
        fail_on_method(id, reader);
      }
    } else if (frame.type == kHeaderFrame && client.arriving) {
      reader.u32();
      client.body_size = reader.u64();
      if (client.body_size == 0) on_delivery(client, {});
    } else if (frame.type == kBodyFrame && client.arriving) {
      const bool whole = client.partial_body.empty() && frame.payload.size() >= client.body_size;
      const std::string_view body =
          whole ? frame.payload : std::string_view(client.partial_body += frame.payload);
      if (body.size() >= client.body_size) on_delivery(client, body);
    } else if (frame.type == kHeaderFrame || frame.type == kBodyFrame) {
      fail("content frame outside a delivery");
    }
  }

  void on_confirm(Ledger& ledger, uint64_t tag, bool multiple, bool nack) {
    if (multiple && tag == 0) tag = ledger.sent;
    if (tag == 0 || tag > ledger.sent) fail("confirm for a message that was not sent");
    const uint64_t first =
        multiple ? ledger.first_unconfirmed : std::max(ledger.first_unconfirmed, tag - 1);
    for (uint64_t sequence = first; sequence < tag; ++sequence) {
      Ledger::Message& message = ledger.message(sequence);
      if (!message.confirm_due) continue;
      message.confirm_due = false;
      message.nacked = nack;
      --ledger.unconfirmed;
      if (nack)
        ++nacked_;
      else if (message.sent_at >= measure_from_)
        confirm_latency_.record(now_ - message.sent_at);
      on_progress(ledger, message);
    }
    while (ledger.first_unconfirmed < ledger.sent &&
           !ledger.message(ledger.first_unconfirmed).confirm_due) {
      ++ledger.first_unconfirmed;
    }
  }

  void on_delivery(Client& client, std::string_view body) {
    verify(*client.arriving, body);
    client.arriving = nullptr;
    client.partial_body.clear();
    client.ack_tag = client.delivery_tag;
    if (o_.ack_every && ++client.unacked == o_.ack_every) acknowledge(client);
  }

  void acknowledge(Client& client) {
    store_big_endian(&ack_frame_[kFrameHead + 4], client.ack_tag, 8);
    client.connection.out().append(ack_frame_);
    client.unacked = 0;
  }

  void verify(Client::Subscription& subscription, std::string_view body) {
    const std::optional<MessageId> id = bodies_.check(body);
    Ledger* ledger = id && id->publisher < o_.publishers ? &ledgers_[id->publisher] : nullptr;
    const bool fanout = o_.exchange == Exchange::kFanout;
    if (!ledger || id->sequence >= (o_.publishes() ? ledger->sent : ledger->quota)) {
      ++corrupt_;
    } else if (!fanout && ledger->route(id->sequence).queue != subscription.queue) {
      ++misrouted_;
    } else if (!ledger->mark_delivered(fanout ? subscription.queue : 0, id->sequence)) {
      ++duplicated_;
    } else {
      uint64_t& highest = subscription.highest[id->publisher];
      if (id->sequence < highest)
        ++reordered_;
      else
        highest = id->sequence;
      ++delivered_;
      if (!o_.publishes()) {
        last_progress_ = now_;
        if (measuring()) ++measured_;
      } else if (id->sequence >=
                 ledger->first_unsettled) {  // Otherwise it was nacked, yet delivered.
        Ledger::Message& message = ledger->message(id->sequence);
        --message.copies_due;
        if (message.sent_at >= measure_from_) end_to_end_latency_.record(now_ - message.sent_at);
        on_progress(*ledger, message);
      }
    }
  }

  void on_progress(Ledger& ledger, const Ledger::Message& message) {
    last_progress_ = now_;
    if (!message.settled()) return;
    if (!message.nacked && measuring()) ++measured_;
    while (ledger.first_unsettled < ledger.sent &&
           ledger.message(ledger.first_unsettled).settled()) {
      ++ledger.first_unsettled;
    }
  }

  bool measuring() const { return now_ >= measure_from_ && now_ < measure_until_; }

  const Options& o_;
  const Bodies bodies_;
  const int epoll_ = epoll_create1(0);
  std::string ack_frame_ = method(kBasicAck).u64(0).u8(o_.ack_every > 1).frame();
  std::vector<Ledger> ledgers_;
  std::deque<Client> clients_;

  Nanos now_ = 0, start_ = 0, measure_from_ = 0, measure_until_ = 0, last_progress_ = 0, cpu_ = 0;
  bool stalled_ = false;
  uint64_t measured_ = 0, delivered_ = 0;
  uint64_t corrupt_ = 0, misrouted_ = 0, duplicated_ = 0, reordered_ = 0, nacked_ = 0;
  Histogram confirm_latency_, end_to_end_latency_;
};

}  // namespace amqpload
