#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/bytes.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "broker/amqp10/codec/performatives.h"
#include "broker/amqp10/wire/host.h"
#include "broker/amqp10/wire/incoming_window.h"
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
  uint32_t incoming_window() const { return incoming_.left(); }

  void Add(const Message& message);
  // Both fill in the session's part. The second follows the deliveries that are held.
  void SendFlow(Flow flow = {});
  void AddFlow(const Flow& flow);
  // Drops what is held for the link.
  void Forget(uint32_t handle);

  // --- What the client says.
  void OnFlow(const Flow& flow);
  void OnTransfer(size_t bytes);
  // While it is held, the client can only use up the window that it has.
  void HoldWindow(bool is_held);
  // Takes that back too, while it is held.
  void ShutWindow() {
    if (incoming_.Shut()) SendFlow();
  }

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
  void Remove(uint64_t number);
  void MarkFramed(uint64_t own);
  void AskToBeServed();

  Host& host_;
  const uint16_t channel_;
  session::Outlet outlet_;
  Unsettled unsettled_;
  // By their numbers, which rise.
  absl::btree_map<uint64_t, std::unique_ptr<Held>> held_;
  // The handle and the number of each.
  absl::btree_set<std::pair<uint32_t, uint64_t>> held_by_handle_;
  uint64_t last_held_ = 0;
  session::Share held_bytes_;
  Fifo<Mark> marks_;
  bool is_served_ = false;

  uint32_t next_outgoing_id_ = 0;
  // How many more frames the client takes, and has said that it may send.
  uint32_t remote_incoming_window_;
  uint32_t remote_outgoing_window_;
  IncomingWindow incoming_;
  Lifetime lifetime_;
};

// The broker sends as much as its client takes.
inline constexpr uint32_t kOutgoingWindow = INT32_MAX;

}  // namespace quorate::amqp10
