#include "broker/net/transport.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "base/client_log.h"
#include "base/log.h"

namespace quorate::net {
namespace {

class PlainTransport final : public Transport {
 public:
  explicit PlainTransport(int descriptor) : descriptor_(descriptor) {}

  Progress Read(std::span<char> buffer) override {
    return Conclude(recv(descriptor_, buffer.data(), buffer.size(), 0), Next::kReadable);
  }

  Progress Write(std::string_view bytes) override {
    return Conclude(send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL), Next::kWritable);
  }

  Progress WriteParts(std::span<const std::string_view> parts) override {
    std::vector<iovec> vectors;
    vectors.reserve(parts.size());
    for (const std::string_view part : parts)
      vectors.push_back({const_cast<char*>(part.data()), part.size()});
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
    return Conclude(sendmsg(descriptor_, &message, MSG_NOSIGNAL), Next::kWritable);
  }

 private:
  static Progress Conclude(ssize_t result, Next next) {
    if (result > 0) return {static_cast<size_t>(result), next};
    return {0, result < 0 && (errno == EAGAIN || errno == EINTR) ? next : Next::kEnded};
  }

  const int descriptor_;
};

// The handshake happens within the first reads. OpenSSL moves one record for each call.
class SecureTransport final : public Transport {
 public:
  SecureTransport(int descriptor, tls::Session session, std::string peer)
      : session_(std::move(session)), peer_(std::move(peer)) {
    CHECK(SSL_set_fd(session_.get(), descriptor) == 1);
  }

  ~SecureTransport() override {
    if (!broken_ && SSL_is_init_finished(session_.get()) == 1) SSL_shutdown(session_.get());
    ERR_clear_error();
  }

  Progress Read(std::span<char> buffer) override {
    size_t total = 0;
    while (!broken_ && buffer.size() - total >= SSL3_RT_MAX_PLAIN_LENGTH) {
      size_t size = 0;
      ERR_clear_error();
      if (SSL_read_ex(session_.get(), &buffer[total], buffer.size() - total, &size) != 1) {
        return {total, Diagnose()};
      }
      total += size;
    }
    return {total, broken_ ? Next::kEnded : Next::kReadable};
  }

  Progress Write(std::string_view bytes) override {
    size_t total = 0;
    while (!write_failed_ && !broken_ && total < bytes.size()) {
      size_t size = 0;
      ERR_clear_error();
      if (SSL_write_ex(session_.get(), &bytes[total], bytes.size() - total, &size) != 1) {
        // Acknowledgements may still be waiting to be read from a socket that takes no more.
        write_failed_ = SSL_get_error(session_.get(), 0) != SSL_ERROR_WANT_WRITE;
        break;
      }
      total += size;
    }
    return {total, write_failed_ || broken_ ? Next::kEnded : Next::kWritable};
  }

  Progress WriteParts(std::span<const std::string_view> parts) override {
    Progress total;
    for (const std::string_view part : parts) {
      const Progress step = Write(part);
      total = {total.bytes + step.bytes, step.next};
      if (step.bytes < part.size()) break;
    }
    return total;
  }

  std::optional<tls::SessionInfo> DescribeTls() const override { return tls::Describe(*session_); }

 private:
  // After a read that gave nothing.
  Next Diagnose() {
    const int error = SSL_get_error(session_.get(), 0);
    if (error == SSL_ERROR_WANT_READ) return Next::kReadable;
    if (error == SSL_ERROR_WANT_WRITE) return Next::kWritable;
    if (error == SSL_ERROR_SSL) {
      LogOfClient(LogLevel::kWarning, "connection from ", peer_,
                  ": TLS failed: ", tls::FailureOf(*session_));
    }
    broken_ = error != SSL_ERROR_ZERO_RETURN;
    return Next::kEnded;
  }

  const tls::Session session_;
  const std::string peer_;
  bool broken_ = false;
  bool write_failed_ = false;
};

}  // namespace

std::unique_ptr<Transport> Transport::Plain(int descriptor) {
  return std::make_unique<PlainTransport>(descriptor);
}

std::unique_ptr<Transport> Transport::Secure(int descriptor, tls::Session session,
                                             std::string peer) {
  return std::make_unique<SecureTransport>(descriptor, std::move(session), std::move(peer));
}

}  // namespace quorate::net
