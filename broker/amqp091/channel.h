#pragma once

#include <cstdint>
#include <memory>

#include "base/time.h"
#include "broker/amqp091/channel_host.h"
#include "broker/amqp091/codec/frame.h"
#include "broker/net/byte_queue.h"

namespace quorate::amqp091 {

class OpenChannel;

// One channel number of a connection: its opening and closing, and the order of its frames. While
// it waits for the cluster its frames are deferred, and the other channels go on.
class Channel {
 public:
  Channel(ChannelHost& host, uint16_t number);
  // Tells the cluster nothing: see End().
  ~Channel();

  // Handles the frame, or keeps a copy until it can.
  void Receive(const Frame& frame);

  // The connection is closing. The channel handles the frames that it has, and then closes without
  // a word to the client.
  void End();

  // Does what it can now. Returns false if that leaves frames only for want of `may_handle_input`.
  [[nodiscard]] bool Advance(bool may_handle_input);

  // Whether it is closed, with nothing left to do.
  bool finished() const { return state_ == State::kClosed && deferred_.empty(); }

  // Frees the memory that it is not using.
  void Shrink();

  // For the connection, to list it only once for a turn.
  bool woken = false;

 private:
  enum class State { kClosed, kOpen, kReleasing, kAwaitingCloseOk };

  bool ready_for_frame() const;
  void Handle(const Frame& frame);
  void HandleWhileClosed(const Frame& frame);
  void HandleDeferred();
  void FinishClosing();

  ChannelHost& host_;
  const uint16_t number_;
  State state_ = State::kClosed;
  bool ending_ = false;
  // Set while open or releasing.
  std::unique_ptr<OpenChannel> open_;
  net::ByteQueue deferred_;
  session::Share deferred_bytes_;
};

}  // namespace quorate::amqp091
