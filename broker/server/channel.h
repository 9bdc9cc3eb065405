#pragma once

#include <cstdint>
#include <memory>

#include "base/time.h"
#include "broker/amqp/frame.h"
#include "broker/server/bounds.h"
#include "broker/server/byte_queue.h"
#include "broker/server/channel_host.h"

namespace quorate::server {

class OpenChannel;

// One channel number of a connection: its opening and closing, and the order of its frames. While
// it waits for the cluster its frames are deferred, and the other channels go on.
class Channel {
 public:
  Channel(ChannelHost& host, uint16_t number);
  // Tells the cluster nothing: see End().
  ~Channel();

  // Handles the frame, or keeps a copy until it can.
  void Receive(const amqp::Frame& frame);

  // The connection is closing. The channel handles the frames that it has, and then closes without
  // a word to the client.
  void End();

  // Does what it can now. Returns false if that leaves frames only for want of `may_handle_input`.
  [[nodiscard]] bool Advance(bool may_handle_input);

  // Whether it is closed, with nothing left to do.
  bool finished() const { return state_ == State::kClosed && deferred_.empty(); }

  void CheckDeadlines(Instant now);
  // Rights have changed.
  void CheckRights();
  // Frees the memory that it is not using.
  void Shrink();

  bool open() const { return state_ == State::kOpen; }
  bool ConsumesFrom(QueueRef queue) const;
  // Only while it is open.
  void Describe(proto::ChannelReport& report) const;

  // For the connection, to list it only once for a turn.
  bool woken = false;

 private:
  enum class State { kClosed, kOpen, kReleasing, kAwaitingCloseOk };

  bool ready_for_frame() const;
  void Handle(const amqp::Frame& frame);
  void HandleWhileClosed(const amqp::Frame& frame);
  void HandleDeferred();
  void FinishClosing();

  ChannelHost& host_;
  const uint16_t number_;
  State state_ = State::kClosed;
  bool ending_ = false;
  // Set while open or releasing.
  std::unique_ptr<OpenChannel> open_;
  ByteQueue deferred_;
  Share deferred_bytes_;
};

}  // namespace quorate::server
