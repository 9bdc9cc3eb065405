#pragma once

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "options.h"
#include "wire.h"

namespace streamload {

// An open connection without heartbeats. What it returns is valid until the next exchange().
class Connection {
 public:
  static constexpr size_t kBatchBytes = 256 << 10;

  Connection(const Address& address, const Options& o) : timeout_(o.timeout) {
    dial(address);
    call(kPeerProperties, Writer().u32(1).string("product").string("streamload"), "greeting");
    call(kSaslHandshake, Writer(), "listing mechanisms");
    call(kSaslAuthenticate, Writer().string("PLAIN").sized('\0' + o.user + '\0' + o.password),
         "logging in");
    if (const uint32_t offered = await(kTune).u32()) frame_max_ = std::min(offered, frame_max_);
    send(kResponse | kTune, Writer().u32(frame_max_).u32(0));
    call(kOpen, Writer().string(o.vhost), "opening the virtual host");
  }
  Connection(const Connection&) = delete;
  ~Connection() { ::close(fd_); }

  uint32_t frame_max() const { return frame_max_; }
  int descriptor() const { return fd_; }
  Buffer& out() { return out_; }

  void send(uint16_t key, const Writer& fields) {
    out_.append(Writer().sized(Writer().u16(key).u16(1).raw(fields.bytes()).bytes()).bytes());
  }

  // Returns what follows the response's correlation id.
  Reader request(Key key, const Writer& fields) {
    send(key, Writer().u32(++correlation_).raw(fields.bytes()));
    Reader response = await(kResponse | key);
    if (response.u32() != correlation_) fail("response to another request");
    return response;
  }

  // Repeats the request while the stream is not available, as a new one may not be on every node.
  void call(Key key, const Writer& fields, const std::string& purpose) {
    const double deadline = read_clock() + timeout_;
    uint16_t code = 0;
    while ((code = request(key, fields).u16()) == kStreamNotAvailable && read_clock() < deadline)
      usleep(50'000);
    if (code != kOk) fail(purpose + " failed with response code " + std::to_string(code));
  }

  void close() { call(kClose, Writer().u16(kOk).string("done"), "closing"); }

  // Returns whether the socket took anything.
  bool flush() {
    if (!out_.size()) return false;
    const ssize_t sent = ::send(fd_, out_.view().data(), out_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) fail_errno("send");
    if (sent > 0) out_.consume(static_cast<size_t>(sent));
    return sent > 0;
  }

  void receive() {
    const ssize_t received = recv(fd_, in_.reserve(kBatchBytes), kBatchBytes, MSG_DONTWAIT);
    if (received > 0)
      in_.commit(static_cast<size_t>(received));
    else if (received == 0)
      fail("the broker dropped the connection");
    else if (errno != EAGAIN)
      fail_errno("recv");
  }

  // Writes what the socket takes, waits briefly for it to be ready again, and reads what has come.
  void exchange() {
    if (flush()) return receive();  // The caller may have more to send.
    pollfd watch{fd_, static_cast<short>(POLLIN | (out_.size() ? POLLOUT : 0)), 0};
    if (poll(&watch, 1, 100) > 0) receive();
  }

  std::optional<Frame> next_frame() {
    const std::string_view bytes = in_.view();
    if (bytes.size() < 4) return std::nullopt;
    const size_t size = Reader(bytes).u32();  // RabbitMQ's Deliver frames ignore the frame limit.
    if (bytes.size() - 4 < size) return std::nullopt;
    in_.consume(4 + size);
    Reader fields(bytes.substr(4, size));
    const uint16_t key = fields.u16();
    if (fields.u16() != 1) fail("frame of a version that was not offered");
    if (key == kMetadataUpdate) fail("the stream became unavailable");
    if (key == kClose) {
      fields.u32();
      fail("closed by the broker with code " + std::to_string(fields.u16()));
    }
    return Frame{key, fields};
  }

 private:
  // Skips traffic still under way.
  Reader await(uint16_t key) {
    const double deadline = read_clock() + timeout_;
    for (; read_clock() < deadline; exchange()) {
      while (const auto frame = next_frame()) {
        if (frame->key == key) return frame->fields;
      }
    }
    fail("no reply to command " + std::to_string(key & ~kResponse) + " from the broker");
  }

  void dial(const Address& address) {
    addrinfo hints{}, *found = nullptr;
    hints.ai_socktype = SOCK_STREAM;
    if (getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &found)) {
      fail("cannot resolve " + address.text());
    }
    for (const addrinfo* candidate = found; candidate && fd_ < 0; candidate = candidate->ai_next) {
      const int fd = socket(candidate->ai_family, SOCK_STREAM, 0);
      if (fd < 0) break;
      if (connect(fd, candidate->ai_addr, candidate->ai_addrlen) == 0)
        fd_ = fd;
      else
        ::close(fd);
    }
    freeaddrinfo(found);
    if (fd_ < 0) fail_errno("connect to " + address.text());
    const int on = 1;
    setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  double timeout_;
  int fd_ = -1;
  uint32_t frame_max_ = 1 << 20, correlation_ = 0;
  Buffer in_, out_;
};

struct Members {
  Address leader;
  std::vector<Address> replicas;
};

inline std::optional<Members> query_members(Connection& locator, const std::string& stream) {
  Reader response = locator.request(kMetadata, Writer().u32(1).string(stream));
  std::map<uint16_t, Address> nodes;
  for (uint32_t left = response.u32(); left > 0; --left) {
    Address& node = nodes[response.u16()];
    node.host = response.string();
    node.port = std::to_string(response.u32());
  }
  if (response.u32() != 1 || response.string() != stream) fail("metadata for another stream");
  const uint16_t code = response.u16(), leader = response.u16();
  if (code != kOk || !nodes.contains(leader)) return std::nullopt;
  Members members{nodes[leader], {}};
  for (uint32_t left = response.u32(); left > 0; --left) {
    if (const auto node = nodes.find(response.u16()); node != nodes.end())
      members.replicas.push_back(node->second);
  }
  return members;
}

inline Members find_members(Connection& locator, const Options& o) {
  for (const double deadline = read_clock() + o.timeout; read_clock() < deadline; usleep(50'000)) {
    if (const auto members = query_members(locator, o.name)) return *members;
  }
  fail("the stream has no leader");
}

}  // namespace streamload
