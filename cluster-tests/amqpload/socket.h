#pragma once

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>

#include "options.h"
#include "wire.h"

namespace amqpload {

// A buffered connection, plain or TLS. Once it is made, only exchange() blocks.
class Socket {
 public:
  static constexpr size_t kBatchBytes = 256 << 10;

  explicit Socket(const Url& url) {
    dial(url);
    if (url.tls) start_tls();
  }
  Socket(const Socket&) = delete;
  ~Socket() { ::close(fd_); }

  int fd() const { return fd_; }
  Buffer& in() { return in_; }
  Buffer& out() { return out_; }

  // Sends what it can, and waits briefly for something to receive.
  void exchange() {
    flush();
    pollfd watch{fd_, static_cast<short>(POLLIN | (out_.size() ? POLLOUT : 0)), 0};
    if (poll(&watch, 1, 100) > 0) receive();
  }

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

  int fd_ = -1;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
  Buffer in_, out_;
};

}  // namespace amqpload
