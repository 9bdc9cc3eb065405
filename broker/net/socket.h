#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "broker/net/tls/session.h"

namespace quorate::net {

// Hears from a socket, on its loop, and never inside a call to that socket.
class SocketObserver {
 public:
  virtual ~SocketObserver() = default;

  // `bytes` is valid only during the call.
  virtual void OnRead(std::string_view bytes) = 0;
  virtual void OnWritable() = 0;
  // The peer has closed the socket or it has broken, and all that could be read has been.
  virtual void OnDisconnected() = 0;
};

struct Endpoint {
  // "127.0.0.1:40312", "[::1]:5672"
  std::string ToText() const {
    return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" +
           std::to_string(port);
  }

  std::string host;
  uint16_t port = 0;
};

// The two ends of a socket.
struct Link {
  Endpoint peer;
  Endpoint local;
  bool loopback = false;
  // Its bytes travel in WebSocket messages.
  bool is_web = false;
};

// A client's byte stream. Destroying it closes it, after what was written, and is allowed within
// a call to its observer.
class Socket {
 public:
  virtual ~Socket() = default;

  // Starts reading. A second call puts another observer in place of the first.
  virtual void Start(SocketObserver& observer) = 0;

  // Takes what it can without waiting, and returns how much. If that is not all, OnWritable()
  // follows when there is room, unless the socket has broken.
  virtual size_t Write(std::string_view bytes) = 0;
  // The same for these parts, joined. The next write must begin with the rest of the part at which
  // this one stopped.
  virtual size_t WriteParts(std::span<const std::string_view> parts) {
    size_t written = 0;
    for (const std::string_view part : parts) {
      const size_t taken = Write(part);
      written += taken;
      if (taken < part.size()) break;
    }
    return written;
  }

  // While this is off, neither OnRead() nor OnDisconnected() is called.
  virtual void SetReading(bool reading) = 0;

  // Whether the peer has closed or the socket has broken, even if there is more to read.
  virtual bool IsPeerGone() = 0;

  // Nothing for a plain socket. Ask only after something has been read.
  virtual std::optional<tls::SessionInfo> DescribeTls() const = 0;
};

// The process's limit on file descriptors, less a reserve for its storage and its peers. Sockets
// past this are closed at once.
size_t MaxSockets();

}  // namespace quorate::net
