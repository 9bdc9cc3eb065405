#pragma once

#include <string>

#include "broker/stream/host.h"

namespace quorate::stream {

// The frames that are about the connection itself: greeting, login, limits and virtual host.
class Handshake {
 public:
  Handshake(Host& host, auth::Gatekeeper& gatekeeper, Task on_open)
      : host_(host), gatekeeper_(gatekeeper), on_open_(std::move(on_open)) {}

  // Returns false if the frame is none of those, or comes out of turn.
  bool Handle(FrameReader& frame);

  // No frame may be handled meanwhile.
  bool waiting() const { return waiting_; }
  void End() { waiting_ = false; }

  // The client's last word on both. Zero is for none.
  uint32_t frame_max() const { return frame_max_; }
  uint32_t heartbeat_seconds() const { return heartbeat_seconds_; }
  bool takes_deliver_2() const { return takes_deliver_2_; }

 private:
  void Greet(FrameReader& frame);
  void ListMechanisms(FrameReader& frame);
  void Authenticate(FrameReader& frame);
  void Renew(uint32_t correlation, std::string_view mechanism, std::string_view response);
  void RefuseLogin(uint32_t correlation, Code code, std::string_view reason);
  void Tune(FrameReader& frame);
  void Open(FrameReader& frame);
  void ExchangeVersions(FrameReader& frame);

  Host& host_;
  auth::Gatekeeper& gatekeeper_;
  Task on_open_;
  bool waiting_ = false;
  bool is_logged_in_ = false;
  // As the client gave it, which with a token need not be the user's.
  std::string login_name_;
  uint32_t frame_max_ = kOfferedFrameSize;
  uint32_t heartbeat_seconds_ = 0;
  bool takes_deliver_2_ = false;
};

}  // namespace quorate::stream
