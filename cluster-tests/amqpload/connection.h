#pragma once

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "options.h"
#include "wire.h"

namespace amqpload {

// An open connection with channel 1 open. call() and await() block; the rest does not.
class Connection {
 public:
  static constexpr size_t kBatchBytes = 256 << 10;

  Connection(const Url& url, double timeout) : timeout_(timeout) {
    dial(url);
    if (url.tls) start_tls();
    out_.append({"AMQP\0\0\x09\x01", 8});
    await(kConnectionStart);
    const std::string login = '\0' + url.user + '\0' + url.password;
    send(method(kConnectionStartOk)
             .empty_table()
             .short_string("PLAIN")
             .long_string(login)
             .short_string("en_US"),
         0);
    Reader tune = await(kConnectionTune);
    const uint16_t channel_max = tune.u16();
    if (const uint32_t offered = tune.u32()) frame_max_ = std::clamp(offered, 4096U, frame_max_);
    send(method(kConnectionTuneOk).u16(channel_max).u32(frame_max_).u16(0), 0);
    call(method(kConnectionOpen).short_string(url.vhost).short_string("").u8(0), 0);
    open_channel(1);
  }
  Connection(const Connection&) = delete;
  ~Connection() { ::close(fd_); }

  int fd() const { return fd_; }
  uint32_t frame_max() const { return frame_max_; }
  Buffer& out() { return out_; }

  void open_channel(uint16_t channel) { call(method(kChannelOpen).short_string(""), channel); }
  void send(const Writer& request, uint16_t channel = 1) {
    out_.append(request.frame(kMethodFrame, channel));
  }

  Reader call(const Writer& request, uint16_t channel = 1) {
    send(request, channel);
    return await(Reader(request.bytes()).u32() + 1);
  }

  // Skips traffic still under way. The result is valid until the next receive().
  Reader await(uint32_t expected) {
    const Nanos deadline = read_clock() + to_nanos(timeout_);
    while (read_clock() < deadline) {
      while (const auto frame = next_frame()) {
        if (frame->type != kMethodFrame) continue;
        Reader arguments(frame->payload);
        const uint32_t id = arguments.u32();
        if (id == expected) return arguments;
        if (id != kBasicDeliver && id != kBasicAck && id != kBasicNack)
          fail_on_method(id, arguments);
      }
      flush();
      pollfd watch{fd_, static_cast<short>(POLLIN | (out_.size() ? POLLOUT : 0)), 0};
      if (poll(&watch, 1, 100) > 0) receive();
    }
    fail("no reply " + std::to_string(expected >> 16) + "." + std::to_string(expected & 0xFFFF) +
         " from the broker");
  }

  void close() { call(method(kConnectionClose).u16(200).short_string("").u32(0), 0); }

  void flush() {
    if (!out_.size()) return;
    if (tls_) return flush_tls();
    const ssize_t sent = ::send(fd_, out_.view().data(), out_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
      out_.consume(static_cast<size_t>(sent));
    else if (errno != EAGAIN)
      fail_errno("send");
  }

  void receive() {
    if (tls_) return receive_tls();
    const ssize_t received = recv(fd_, in_.reserve(kBatchBytes), kBatchBytes, MSG_DONTWAIT);
    if (received > 0)
      in_.commit(static_cast<size_t>(received));
    else if (received == 0)
      fail("the broker dropped the connection");
    else if (errno != EAGAIN)
      fail_errno("recv");
  }

  std::optional<Frame> next_frame() {
    const std::string_view bytes = in_.view();
    if (bytes.size() < kFrameOverhead) return std::nullopt;
    const size_t size = Reader({bytes.data() + 3, 4}).u32();
    if (size + kFrameOverhead > frame_max_) fail("frame larger than frame-max");
    if (bytes.size() < size + kFrameOverhead) return std::nullopt;
    if (bytes[kFrameHead + size] != kFrameEnd) fail("bad frame end");
    in_.consume(size + kFrameOverhead);
    return Frame{static_cast<uint8_t>(bytes[0]), {bytes.data() + kFrameHead, size}};
  }

 private:
  void dial(const Url& url) {
    addrinfo hints{}, *found = nullptr;
    hints.ai_socktype = SOCK_STREAM;
    if (getaddrinfo(url.host.c_str(), url.port.c_str(), &hints, &found))
      fail("cannot resolve " + url.host);
    for (const addrinfo* address = found; address && fd_ < 0; address = address->ai_next) {
      const int fd = socket(address->ai_family, SOCK_STREAM, 0);
      if (fd < 0) break;
      if (connect(fd, address->ai_addr, address->ai_addrlen) == 0)
        fd_ = fd;
      else
        ::close(fd);
    }
    freeaddrinfo(found);
    if (fd_ < 0) fail_errno("connect to " + url.host + ":" + url.port);
    const int on = 1;
    setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  void start_tls() {
    static SSL_CTX* const context = SSL_CTX_new(TLS_client_method());
    tls_.reset(SSL_new(context));
    SSL_set_mode(tls_.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_set_fd(tls_.get(), fd_);
    if (SSL_connect(tls_.get()) != 1) fail("the TLS handshake failed");
    fcntl(fd_, F_SETFL, O_NONBLOCK);
  }

  // Returns false if the socket was not ready.
  bool check_tls(int result) const {
    const int error = SSL_get_error(tls_.get(), result);
    if (result <= 0 && error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
      fail("the broker dropped the TLS connection");
    return result > 0;
  }

  void flush_tls() {
    size_t sent = 0;
    while (out_.size() &&
           check_tls(SSL_write_ex(tls_.get(), out_.view().data(), out_.size(), &sent)))
      out_.consume(sent);
  }

  // Each read takes one whole record, so none stays where epoll cannot see it.
  void receive_tls() {
    constexpr size_t kRecordBytes = 16 << 10;
    size_t received = 0;
    for (size_t total = 0; total < kBatchBytes; total += received) {
      const int result =
          SSL_read_ex(tls_.get(), in_.reserve(kRecordBytes), kRecordBytes, &received);
      if (result <= 0 && total > 0) return;
      if (!check_tls(result)) return;
      in_.commit(received);
    }
  }

  double timeout_;
  int fd_ = -1;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
  uint32_t frame_max_ = 128 << 10;
  Buffer in_, out_;
};

}  // namespace amqpload
