#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "broker/amqp10/codec/performatives.h"
#include "broker/amqp10/wire/host.h"

namespace quorate::amqp10 {

// All from the first protocol header to the broker's open. It answers and fails through the host.
class Handshake {
 public:
  // `on_open` runs when the open has been sent. Without a gatekeeper, the host knows already who
  // its client is.
  Handshake(Host& host, auth::Gatekeeper* gatekeeper, Task on_open)
      : host_(host), gatekeeper_(gatekeeper), on_open_(std::move(on_open)) {}

  // For a password to be checked, or for the other nodes to count their connections.
  bool waiting() const { return waiting_; }
  bool expects_header() const {
    return step_ == Step::kFirstHeader || step_ == Step::kSecondHeader;
  }
  // These two are for while it is not waiting.
  void HandleHeader(std::string_view header);
  void Handle(const Frame& frame);
  // The connection is closing.
  void End() { waiting_ = false; }
  // Returns false if it has not come far enough for a close. That needs an open before it.
  bool PrepareToClose();

  // What the client has asked for.
  const std::string& container_id() const { return container_id_; }
  uint16_t channel_max() const { return channel_max_; }
  // Zero for none.
  Duration idle_time_out() const { return idle_time_out_; }

 private:
  enum class Step : uint8_t { kFirstHeader, kInit, kResponse, kSecondHeader, kOpen, kDone };

  void LogIn(std::string_view response);
  void Conclude(const Refusal& refusal);
  void TakeOpen(const Open& open);
  void SendOpen(bool is_refusal);

  Host& host_;
  auth::Gatekeeper* const gatekeeper_;
  Task on_open_;
  Step step_ = Step::kFirstHeader;
  bool waiting_ = false;
  std::string mechanism_;
  std::string container_id_;
  uint16_t channel_max_ = 0;
  Duration idle_time_out_{0};
};

}  // namespace quorate::amqp10
