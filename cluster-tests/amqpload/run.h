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
#include <optional>
#include <string_view>
#include <vector>

#include "bodies.h"
#include "ledger.h"
#include "report.h"
#include "socket.h"
#include "topology.h"

namespace amqpload {

// Paces, checks and times the messages. Speaker is Speaker091 or Speaker10, and carries them.
template <typename Speaker>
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
    for (Client& client : clients_) dispatch(client);  // What came with the last reply.
    while (true) {
      Nanos wake_at = now_ + kSecond / 100;
      for (Client& client : clients_) {
        if (client.socket_full) continue;
        if (client.publisher) wake_at = std::min(wake_at, publish(client));
        client.speaker.keep_alive(now_);
        flush(client);
      }
      if (finished()) break;
      wait_and_receive(wake_at);
    }
    if (o_.count) measure_until_ = std::max(last_progress_, start_ + 1);
    cpu_ = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    if (stalled_) return;
    for (Client& client : clients_) client.speaker.close();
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
  struct Subscription {
    uint32_t queue;
    std::vector<uint64_t> highest;  // sequence number seen, per publisher
  };

  struct Client {
    Client(const Url& url, const Options& options, const Bodies& bodies)
        : speaker(url, options, bodies) {}

    Speaker speaker;
    bool socket_full = false;
    std::optional<uint32_t> publisher;
    std::vector<Subscription> subscriptions;
  };

  void add_ledger(uint32_t publisher) {
    Ledger& ledger = ledgers_.emplace_back();
    for (const uint32_t binding : share(publisher, o_.publishers, o_.bindings))
      ledger.queues.push_back(binding % o_.queues);
    if (o_.publishes()) ledger.ring.resize(std::bit_ceil(o_.in_flight));
    ledger.delivered.resize(o_.copies());
    if (o_.count) ledger.quota = (o_.count + o_.publishers - 1 - publisher) / o_.publishers;
  }

  Client& add_client(const std::vector<Url>& urls, uint32_t index) {
    Client& client = clients_.emplace_back(urls[index % urls.size()], o_, bodies_);
    watch(client, EPOLL_CTL_ADD);
    return client;
  }

  void add_publisher(uint32_t index) {
    Client& client = add_client(o_.publish_urls, index);
    client.publisher = index;
    client.speaker.start_publishing(share(index, o_.publishers, o_.bindings));
  }

  void add_consumer(uint32_t index) {
    Client& client = add_client(o_.consume_urls, index);
    const std::vector<uint32_t> queues = share(index, o_.consumers, o_.queues);
    client.speaker.subscribe(queues);
    for (const uint32_t queue : queues)
      client.subscriptions.push_back({queue, std::vector<uint64_t>(o_.publishers)});
  }

  void watch(Client& client, int operation) {
    epoll_event event{client.socket_full ? EPOLLIN | EPOLLOUT : EPOLLIN, {.ptr = &client}};
    if (epoll_ctl(epoll_, operation, client.speaker.socket().fd(), &event)) fail_errno("epoll_ctl");
  }

  void flush(Client& client) {
    client.speaker.socket().flush();
    const bool full = client.speaker.socket().out().size() > 0;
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
        client.speaker.socket().receive();
        now_ = read_clock();
        dispatch(client);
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
    const Buffer& out = client.speaker.socket().out();
    while ((!o_.window || ledger.unconfirmed < o_.window) &&
           ledger.sent - ledger.first_unsettled < o_.in_flight && client.speaker.may_send()) {
      const Nanos due = next_send_time(publisher);
      if (due > now_ || out.size() >= Socket::kBatchBytes) return due;
      const uint64_t sequence = ledger.sent++;
      client.speaker.send({publisher, sequence});
      ledger.message(sequence) = {due, o_.consumes() ? o_.copies() : 0, o_.window > 0, false};
      if (o_.window) ++ledger.unconfirmed;
      on_progress(ledger, ledger.message(sequence));
    }
    return kNever;
  }

  void dispatch(Client& client) {
    client.speaker.dispatch(
        [&](uint64_t first, uint64_t end, bool nack) {
          if (!client.publisher || !o_.window) fail("a confirm that was not asked for");
          on_confirm(ledgers_[*client.publisher], first, end, nack);
        },
        [&](size_t subscription, std::string_view body) {
          verify(client.subscriptions[subscription], body);
        });
  }

  // Of the messages [first, end).
  void on_confirm(Ledger& ledger, uint64_t first, uint64_t end, bool nack) {
    if (first >= end || end > ledger.sent) fail("confirm for a message that was not sent");
    for (uint64_t sequence = std::max(first, ledger.first_unconfirmed); sequence < end;
         ++sequence) {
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

  void verify(Subscription& subscription, std::string_view body) {
    const std::optional<MessageId> id = bodies_.check(body);
    Ledger* ledger = id && id->publisher < o_.publishers ? &ledgers_[id->publisher] : nullptr;
    const bool fanout = o_.exchange == Exchange::kFanout;
    if (!ledger || id->sequence >= (o_.publishes() ? ledger->sent : ledger->quota)) {
      ++corrupt_;
    } else if (!fanout && ledger->queue(id->sequence) != subscription.queue) {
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
  std::vector<Ledger> ledgers_;
  std::deque<Client> clients_;

  Nanos now_ = 0, start_ = 0, measure_from_ = 0, measure_until_ = 0, last_progress_ = 0, cpu_ = 0;
  bool stalled_ = false;
  uint64_t measured_ = 0, delivered_ = 0;
  uint64_t corrupt_ = 0, misrouted_ = 0, duplicated_ = 0, reordered_ = 0, nacked_ = 0;
  Histogram confirm_latency_, end_to_end_latency_;
};

}  // namespace amqpload
