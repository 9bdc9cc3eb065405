#include "simulation/streams/stream_client.h"

#include "broker/auth/gatekeeper.h"
#include "broker/stream/connection.h"

namespace quorate::simulation {

using stream::Code;
using stream::Key;

void StreamClient::Serve(session::LoopClients& clients, std::unique_ptr<net::Socket> socket) {
  // It judges such hashes inside the call, so its thread has no part in a run.
  static auth::Gatekeeper gatekeeper({.hashing = auth::Hashing::kSha256});
  stream::Connection::Accept(clients, gatekeeper, {}, std::move(socket), {.loopback = true});
}

stream::FrameWriter StreamClient::Request(Key key) {
  stream::FrameWriter frame = Send(key);
  frame.Put(uint32_t{0});
  return frame;
}

void StreamClient::OnConnected() {
  constexpr std::string_view kCredentials("\0guest\0guest", 12);
  Request(Key::kSaslAuthenticate).Put("PLAIN").PutCount(kCredentials.size()).PutRaw(kCredentials);
  Send(Key::kTune).Put(stream::kOfferedFrameSize).Put(uint32_t{0});
  Request(Key::kOpen).Put(kStreamsVhost);
}

void StreamClient::OnBytes(std::string_view bytes) {
  stream::FrameReader frame(bytes);
  if (frame.key() == Key::kClose) return HangUp();
  if (!frame.is_response()) return OnFrame(frame);
  frame.Fixed<uint32_t>();
  if (const auto code = static_cast<Code>(frame.Fixed<uint16_t>()); code != Code::kOk) {
    OnRefused(frame.key(), code);
    HangUp();
  } else if (frame.key() == Key::kOpen) {
    is_open_ = true;
    OnOpened();
  } else {
    OnResponse(frame);
  }
}

}  // namespace quorate::simulation
