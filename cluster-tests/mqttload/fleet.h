#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "options.h"
#include "wire.h"

namespace mqttload {

using amqpload::fail_errno;
using amqpload::kSecond;
using amqpload::Nanos;
using amqpload::read_clock;

// Many MQTT clients on one epoll. Those that are not busy hold no buffer.
class Fleet {
 public:
  std::function<void(size_t client, std::string_view topic, std::string_view payload)> on_message =
      [](auto...) { fail("a message arrived that nobody had sent"); };
  std::function<void(size_t client, uint16_t packet_id)> on_puback = [](auto...) {};

  explicit Fleet(const Options& options) : o_(options) {
    if (epoll_ < 0) fail_errno("epoll_create1");
  }
  Fleet(const Fleet&) = delete;
  ~Fleet() {
    for (Client& client : clients_) hang_up(client);
    close(epoll_);
  }

  uint64_t retries() const { return retries_; }

  // The client subscribes to `filter` unless that is empty.
  size_t add(std::string filter) {
    clients_.push_back({.filter = std::move(filter), .node = clients_.size()});
    absent_.emplace_back(0, clients_.size() - 1);
    return clients_.size() - 1;
  }

  // As if its network had failed. It will join the next node.
  void drop(size_t index) {
    hang_up(clients_[index]);
    ++clients_[index].node;
    absent_.emplace_back(0, index);
  }

  // Returns when every client is connected and subscribed.
  void join(size_t at_once) {
    is_joining_ = true;
    run_until([&] {
      // Answers are read in between, so that no connection waits long for its CONNECT.
      for (int i = 0; i < kDialsPerTurn && !absent_.empty(); ++i) {
        if (clients_.size() - ready_ - absent_.size() >= at_once) break;
        if (absent_.front().first > read_clock()) break;
        const size_t index = absent_.front().second;
        absent_.pop_front();
        dial(index);
      }
      return ready_ == clients_.size();
    });
    if (ready_ < clients_.size()) {
      fail(std::to_string(clients_.size() - ready_) + " clients could not join; " + last_failure_);
    }
    is_joining_ = false;
  }

  void send(size_t index, std::string_view bytes) {
    if (clients_[index].out.empty()) unflushed_.push_back(index);
    clients_[index].out += bytes;
  }

  // `on_ready` is called when a socket that is not a client's has input.
  void watch(int fd, std::function<void()> on_ready) {
    on_other_ = std::move(on_ready);
    add_to_epoll(fd, EPOLLIN, kOther);
  }

  void note_progress() { has_progressed_ = true; }

  // Returns false if there was no progress for the timeout.
  bool run_until(const auto& is_done) {
    Nanos last_progress = read_clock();
    while (!is_done()) {
      poll();
      const Nanos now = read_clock();
      if (std::exchange(has_progressed_, false)) last_progress = now;
      if (now - last_progress > amqpload::to_nanos(o_.timeout)) return false;
    }
    return true;
  }

  void run_for(Nanos duration) {
    for (const Nanos end = read_clock() + duration; read_clock() < end;) poll();
  }

 private:
  static constexpr int kDialsPerTurn = 64;
  static constexpr size_t kClientsPerSourceAddress = 4096;
  static constexpr uint64_t kOther = UINT64_MAX;

  struct Client {
    std::string filter, in, out;
    size_t node = 0;
    int fd = -1;
    bool is_ready = false;
  };

  void add_to_epoll(int fd, uint32_t events, uint64_t tag) const {
    epoll_event event{.events = events, .data = {.u64 = tag}};
    if (epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) != 0) fail_errno("epoll_ctl");
  }

  void dial(size_t index) {
    Client& client = clients_[index];
    client.fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (client.fd < 0) fail_errno("socket");
    const int on = 1;
    const linger reset{.l_onoff = 1, .l_linger = 0};
    setsockopt(client.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(client.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    const sockaddr_in& node = o_.addresses[client.node % o_.addresses.size()];
    if (ntohl(node.sin_addr.s_addr) == INADDR_LOOPBACK) {
      // The kernel's search for a free port slows down as one address runs out of them.
      sockaddr_in source{.sin_family = AF_INET};
      source.sin_addr.s_addr = htonl(INADDR_LOOPBACK + index / kClientsPerSourceAddress);
      setsockopt(client.fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
      if (bind(client.fd, reinterpret_cast<const sockaddr*>(&source), sizeof source) != 0)
        fail_errno("bind");
    }
    if (connect(client.fd, reinterpret_cast<const sockaddr*>(&node), sizeof node) != 0 &&
        errno != EINPROGRESS)
      fail_errno("connect");
    add_to_epoll(client.fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, index);
    send(index, connect_packet(o_.name + "-" + std::to_string(index), o_.lasting));
  }

  void hang_up(Client& client) {
    if (client.fd >= 0) close(std::exchange(client.fd, -1));
    ready_ -= std::exchange(client.is_ready, false);
    client.in.clear();
    client.out.clear();
  }

  void on_failure(size_t index, const std::string& why) {
    last_failure_ = "client " + std::to_string(index) + ": " + why;
    if (!is_joining_) fail(last_failure_);
    hang_up(clients_[index]);
    absent_.emplace_back(read_clock() + kSecond, index);
    ++retries_;
  }

  void poll() {
    for (const size_t index : unflushed_) flush(index);
    unflushed_.clear();
    const int count = epoll_wait(epoll_, events_.data(), events_.size(), absent_.empty() ? 10 : 1);
    for (int i = 0; i < count; ++i) {
      const epoll_event event = events_[i];
      if (event.data.u64 == kOther) {
        on_other_();
        continue;
      }
      if (event.events & ~EPOLLOUT) receive(event.data.u64, event.events & EPOLLRDHUP);
      flush(event.data.u64);
    }
  }

  void flush(size_t index) {
    Client& client = clients_[index];
    if (client.out.empty()) return;
    const ssize_t sent = ::send(client.fd, client.out.data(), client.out.size(), MSG_NOSIGNAL);
    if (sent >= 0)
      client.out.erase(0, sent);
    else if (errno != EAGAIN)
      on_failure(index, std::strerror(errno));
  }

  void receive(size_t index, bool is_ending) {
    Client& client = clients_[index];
    while (client.fd >= 0) {
      const ssize_t size = recv(client.fd, buffer_.data(), buffer_.size(), 0);
      if (size < 0 && errno == EAGAIN) return;
      if (size <= 0)
        return on_failure(index, size ? std::strerror(errno) : "the broker closed the connection");
      std::string_view bytes(buffer_.data(), size);
      if (!client.in.empty()) bytes = client.in += bytes;
      while (const auto packet = take_packet(bytes)) {
        if (!handle(index, *packet)) return on_failure(index, "refused by the broker");
      }
      client.in = std::string(bytes);
      if (static_cast<size_t>(size) < buffer_.size() && !is_ending) return;
    }
  }

  // Returns false for a refusal.
  bool handle(size_t index, Packet packet) {
    Client& client = clients_[index];
    if (packet.type == kPublish) {
      const std::string_view topic = packet.take(packet.u16());
      if (packet.qos() != o_.qos) fail("a delivery has the wrong QoS");
      if (packet.qos()) send(index, encode(kPuback, 0, packet.take(2)));
      on_message(index, topic, packet.rest);
    } else if (packet.type == kPuback) {
      on_puback(index, packet.u16());
    } else if (packet.type == kConnack && !client.is_ready) {
      packet.u8();
      if (packet.u8() != 0) return false;
      if (client.filter.empty())
        mark_ready(client);
      else
        send(index, subscribe_packet(client.filter, o_.qos));
    } else if (packet.type == kSuback && !client.is_ready) {
      packet.u16();
      if (packet.u8() != o_.qos) return false;
      mark_ready(client);
    } else {
      fail("unexpected packet of type " + std::to_string(packet.type));
    }
    return true;
  }

  void mark_ready(Client& client) {
    client.is_ready = true;
    ++ready_;
    note_progress();
  }

  const Options& o_;
  int epoll_ = epoll_create1(0);
  std::vector<Client> clients_;
  std::deque<std::pair<Nanos, size_t>> absent_;  // with the time at which each may dial
  std::vector<size_t> unflushed_;
  size_t ready_ = 0;
  uint64_t retries_ = 0;
  bool is_joining_ = false, has_progressed_ = false;
  std::string last_failure_ = "the broker does not answer";
  std::function<void()> on_other_;
  std::array<epoll_event, 1024> events_{};
  std::vector<char> buffer_ = std::vector<char>(256 << 10);
};

}  // namespace mqttload
