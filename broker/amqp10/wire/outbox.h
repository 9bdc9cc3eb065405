#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "broker/amqp10/codec/performatives.h"
#include "broker/amqp10/wire/host.h"
#include "broker/amqp10/wire/unsettled.h"
#include "broker/session/deliveries.h"
#include "proto/clients.pb.h"

namespace quorate::amqp10 {

// The transfers and flows of one session, and its two windows, which count the frames of transfers.
//
// A delivery is held here while the client's window is shut. A large one is framed only as the
// socket takes it, so that many outputs can wait on one copy.
class Outbox {
 public:
  struct Message {
    uint32_t handle = 0;
    uint64_t tag = 0;
    // Null if it is sent settled.
    const WeakRef<Unsettled::Holder>* holder = nullptr;
    // Its bytes, in two parts. `shared` is empty, or has the second.
    std::string_view head;
    std::string_view rest;
    SharedBytes shared;
  };

  Outbox(Host& host, uint16_t channel, const Begin& begin);

  session::Outlet& outlet() { return outlet_; }
  Unsettled& unsettled() { return unsettled_; }
  uint32_t next_outgoing_id() const { return next_outgoing_id_; }

  void Add(const Message& message);
  // Both fill in the session's part. The second follows the deliveries that are held.
  void SendFlow(Flow flow = {});
  void AddFlow(const Flow& flow);
  // Drops what is held for the link.
  void Forget(uint32_t handle);

  // --- What the client says.
  void OnFlow(const Flow& flow);
  void OnTransfer();
  // While it is shut, the client may send no transfers.
  void SetShut(bool is_shut);

  // --- For the host.
  void FrameHeld();
  bool can_frame() const;
  // Returns false once it is idle.
  bool OnWritten(uint64_t position);
  void Describe(proto::SessionReport& report) const;
  // Frees the memory that it is not using.
  void Shrink();

 private:
  struct Held {
    uint32_t handle = 0;
    // In place of a delivery.
    std::optional<Flow> flow;
    uint64_t tag = 0;
    std::optional<WeakRef<Unsettled::Holder>> holder;
    std::string head;
    SharedBytes rest;
    // How much of those two has been framed.
    size_t framed = 0;
    // In the outlet.
    uint64_t end = 0;

    size_t bytes_left() const { return sizeof(Held) + head.size() + rest.size() - framed; }
  };
  // The outlet has reached `own` once the connection has written up to `end`.
  struct Mark {
    uint64_t end = 0;
    uint64_t own = 0;
  };

  // Without an id, it continues the last delivery.
  void WriteTransfer(uint32_t handle, std::optional<uint32_t> id, uint64_t tag, bool is_settled,
                     bool more, std::string_view head, std::string_view rest);
  // Returns whether that was its last frame.
  bool FrameNext(Held& held);
  uint64_t Enter(size_t bytes);
  void Hold(Held held);
  void MarkFramed(uint64_t own);
  void AskToBeServed();

  Host& host_;
  const uint16_t channel_;
  session::Outlet outlet_;
  Unsettled unsettled_;
  Fifo<Held> held_;
  session::Share held_bytes_;
  Fifo<Mark> marks_;
  bool is_served_ = false;

  uint32_t next_outgoing_id_ = 0;
  // How many more frames the client takes, and has said that it may send.
  uint32_t remote_incoming_window_;
  uint32_t remote_outgoing_window_;
  uint32_t next_incoming_id_;
  // Since the client was last told.
  uint32_t transfers_unannounced_ = 0;
  bool is_shut_ = false;
  Lifetime lifetime_;
};

// The broker sends as much as its client takes.
inline constexpr uint32_t kOutgoingWindow = INT32_MAX;

}  // namespace quorate::amqp10
