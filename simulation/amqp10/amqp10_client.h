#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "broker/amqp10/codec/frame.h"
#include "broker/amqp10/codec/performatives.h"
#include "simulation/links/dialing_client.h"
#include "simulation/world/world.h"

namespace quorate::session {
class LoopClients;
}  // namespace quorate::session

namespace quorate::simulation {

inline constexpr const char* kAmqp10Vhost = "amqp10";

// An application that speaks AMQP 1.0, with one session and one link at a time.
class Amqp10Client : public DialingClient {
 public:
  // The other end, for a SimulatedDialer.
  static void Serve(session::LoopClients& clients, std::unique_ptr<net::Socket> socket);

  Amqp10Client(World& world, net::Dialer& dialer, amqp10::Role role)
      : DialingClient(dialer), world_(world), role_(role) {}

 protected:
  template <typename Performative>
  void Send(const Performative& performative) {
    amqp10::AppendFrame(output_, 0, performative);
  }
  // Both fill in the session's part. The first opens the window anew.
  void SendFlow(amqp10::Flow flow = {});
  void SendTransfer(const amqp10::Transfer& transfer, std::string_view payload);
  // Detaches, and attaches again without waiting for the answer.
  void Reattach();

  // `is_open_` has just become true.
  virtual void OnAttached() = 0;
  virtual void OnFlow(const amqp10::Flow& flow) = 0;
  virtual void OnTransfer(const amqp10::Transfer& /*transfer*/, std::string_view /*payload*/) {
    world_.Fail("a sender got a transfer");
  }
  virtual void OnDisposition(const amqp10::Disposition& /*disposition*/) {}

  World& world_;

 private:
  void OnConnected() final;
  size_t SizeOfNextFrame(std::string_view start) const final {
    return start.starts_with("AMQP") ? amqp10::kAmqpHeader.size() : amqp10::SizeOfFrame(start);
  }
  void OnBytes(std::string_view bytes) final;
  void SendAttach();

  const amqp10::Role role_;
  uint32_t frame_max_ = 0;
  uint32_t window_ = 0;
  uint32_t next_incoming_id_ = 0;
  // The broker may send no transfer with this id.
  uint32_t window_end_ = 0;
  uint32_t next_outgoing_id_ = 0;
};

}  // namespace quorate::simulation
