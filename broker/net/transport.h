#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "broker/net/tls/session.h"

namespace quorate::net {

// Moves bytes over a socket that does not block, as they are or in TLS. It does not own the socket,
// and must go before that is closed.
class Transport {
 public:
  // What the next call should wait for.
  enum class Next { kReadable, kWritable, kEnded };

  struct Progress {
    size_t bytes = 0;
    Next next = Next::kEnded;
  };

  static std::unique_ptr<Transport> Plain(int descriptor);
  // A failure is logged under `peer`.
  static std::unique_ptr<Transport> Secure(int descriptor, tls::Session session, std::string peer);

  virtual ~Transport() = default;

  // Keeps nothing back: whatever it has not given is still in the socket. `buffer` has room for at
  // least one TLS record.
  virtual Progress Read(std::span<char> buffer) = 0;
  // The next call must start with the bytes that this one did not take.
  virtual Progress Write(std::string_view bytes) = 0;
  // The same for these parts, joined.
  virtual Progress WriteParts(std::span<const std::string_view> parts) = 0;

  virtual std::optional<tls::SessionInfo> DescribeTls() const { return std::nullopt; }
};

}  // namespace quorate::net
