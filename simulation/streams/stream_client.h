#pragma once

#include <memory>
#include <string>

#include "base/lifetime.h"
#include "broker/net/dialer.h"
#include "broker/session/clients.h"
#include "broker/stream/codec/frames.h"

namespace quorate::simulation {

inline constexpr const char* kStreamsVhost = "streams";

// An application that speaks the stream protocol, and connects again when it must.
class StreamClient : private net::SocketObserver {
 public:
  // The other end, for a SimulatedDialer.
  static void Serve(session::LoopClients& clients, std::unique_ptr<net::Socket> socket);

  explicit StreamClient(net::Dialer& dialer) : dialer_(dialer) {}

  // Call it often, from the loop.
  void Advance();

 protected:
  stream::FrameWriter Send(stream::Key key, bool is_response = false) {
    return {output_, key, is_response};
  }
  stream::FrameWriter Request(stream::Key key);
  void HangUp() { hangs_up_ = true; }

  virtual void OnOpened() = 0;
  virtual void OnStep() = 0;
  // A request that is refused ends the connection instead.
  virtual void OnResponse(stream::FrameReader& frame) = 0;
  virtual void OnFrame(stream::FrameReader& frame) = 0;
  virtual void OnRefused(stream::Key /*key*/, stream::Code /*code*/) {}
  virtual void OnClosed() {}

 private:
  void LogIn();
  void Handle(stream::FrameReader frame);
  void OnRead(std::string_view bytes) override;
  void OnWritable() override;
  void OnDisconnected() override;

  net::Dialer& dialer_;
  std::unique_ptr<net::Socket> socket_;
  bool is_dialing_ = false;
  bool is_open_ = false;
  bool hangs_up_ = false;
  std::string input_;
  std::string output_;
  Lifetime lifetime_;
};

}  // namespace quorate::simulation
