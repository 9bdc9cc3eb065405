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

void StreamClient::Advance() {
  if (socket_ == nullptr && !std::exchange(is_dialing_, true)) {
    dialer_.Dial({}, lifetime_.Guard([this](absl::StatusOr<net::Dialed> dialed) {
      is_dialing_ = false;
      if (!dialed.ok()) return;
      socket_ = std::move(dialed->socket);
      socket_->Start(*this);
      LogIn();
    }));
  }
  if (is_open_) OnStep();
  if (socket_ != nullptr) OnWritable();
}

stream::FrameWriter StreamClient::Request(Key key) {
  stream::FrameWriter frame = Send(key);
  frame.Put(uint32_t{0});
  return frame;
}

void StreamClient::LogIn() {
  constexpr std::string_view kCredentials("\0guest\0guest", 12);
  Request(Key::kSaslAuthenticate).Put("PLAIN").PutCount(kCredentials.size()).PutRaw(kCredentials);
  Send(Key::kTune).Put(stream::kOfferedFrameSize).Put(uint32_t{0});
  Request(Key::kOpen).Put(kStreamsVhost);
  OnWritable();
}

void StreamClient::OnRead(std::string_view bytes) {
  input_.append(bytes);
  std::string_view rest = input_;
  for (size_t size = 0; !hangs_up_ && rest.size() >= (size = stream::SizeOfFrame(rest));
       rest.remove_prefix(size))
    Handle(stream::FrameReader(rest.substr(0, size)));
  input_.erase(0, input_.size() - rest.size());
  OnWritable();
}

void StreamClient::Handle(stream::FrameReader frame) {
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

void StreamClient::OnWritable() {
  if (hangs_up_) return OnDisconnected();
  if (!output_.empty()) output_.erase(0, socket_->Write(output_));
}

void StreamClient::OnDisconnected() {
  socket_.reset();
  input_.clear();
  output_.clear();
  is_open_ = hangs_up_ = false;
  OnClosed();
}

}  // namespace quorate::simulation
