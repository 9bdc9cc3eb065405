#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/lifetime.h"
#include "broker/net/dialer.h"

namespace quorate::simulation {

// An application with a socket, which connects again when it must.
class DialingClient : private net::SocketObserver {
 public:
  explicit DialingClient(net::Dialer& dialer) : dialer_(dialer) {}

  // Call it often, from the loop.
  void Advance();

 protected:
  virtual void OnConnected() = 0;
  virtual size_t SizeOfNextFrame(std::string_view start) const = 0;
  virtual void OnBytes(std::string_view frame) = 0;
  // While `is_open_`.
  virtual void OnStep() = 0;
  virtual void OnClosed() {}

  void HangUp() { hangs_up_ = true; }

  std::string output_;
  bool is_open_ = false;

 private:
  void OnRead(std::string_view bytes) final;
  void OnWritable() final;
  void OnDisconnected() final;

  net::Dialer& dialer_;
  std::unique_ptr<net::Socket> socket_;
  bool is_dialing_ = false;
  bool hangs_up_ = false;
  std::string input_;
  Lifetime lifetime_;
};

}  // namespace quorate::simulation
