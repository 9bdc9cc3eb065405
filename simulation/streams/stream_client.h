#pragma once

#include <memory>
#include <string>

#include "base/lifetime.h"
#include "broker/net/dialer.h"
#include "broker/session/clients.h"
#include "broker/stream/codec/frames.h"
#include "simulation/links/dialing_client.h"

namespace quorate::simulation {

inline constexpr const char* kStreamsVhost = "streams";

// An application that speaks the stream protocol.
class StreamClient : public DialingClient {
 public:
  // The other end, for a SimulatedDialer.
  static void Serve(session::LoopClients& clients, std::unique_ptr<net::Socket> socket);

  using DialingClient::DialingClient;

 protected:
  stream::FrameWriter Send(stream::Key key, bool is_response = false) {
    return {output_, key, is_response};
  }
  stream::FrameWriter Request(stream::Key key);

  virtual void OnOpened() = 0;

  // A request that is refused ends the connection instead.
  virtual void OnResponse(stream::FrameReader& frame) = 0;
  virtual void OnFrame(stream::FrameReader& frame) = 0;
  virtual void OnRefused(stream::Key /*key*/, stream::Code /*code*/) {}

 private:
  void OnConnected() final;
  size_t SizeOfNextFrame(std::string_view start) const final { return stream::SizeOfFrame(start); }
  void OnBytes(std::string_view bytes) final;
};

}  // namespace quorate::simulation
