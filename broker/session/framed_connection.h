#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "broker/net/byte_queue.h"
#include "broker/net/socket.h"
#include "broker/session/connection.h"
#include "broker/session/limits.h"

namespace quorate::session {

// A connection whose input is frames that begin with their size. It keeps the socket, joins frames
// that straddle two reads, and drops a client that has stopped. It has no timer of its own.
class FramedConnection : public Connection, private net::SocketObserver {
 public:
  FramedConnection(LoopClients& clients, std::unique_ptr<net::Socket> socket, net::Link link);

  OutputSize output_size() const override { return {written_, output_.size()}; }
  TimeSlice& slice() { return slice_; }
  // Writes now what it can of the output.
  void Flush();
  // The same for these parts, which follow an empty output. The caller must add the rest of the
  // part at which that ends to the output.
  size_t WriteParts(std::span<const std::string_view> parts);

 protected:
  // --- What a front end provides.
  // Of the frame that begins so, or how many bytes it takes to tell.
  virtual size_t SizeOfNextFrame(std::string_view start) const = 0;
  // Handles the whole frames at the start of `bytes`, and returns their size. It sets
  // `has_frames_waiting_` if it leaves one.
  virtual size_t Parse(std::string_view bytes) = 0;
  virtual bool MayRead() const = 0;
  virtual void BeforeInput() = 0;
  virtual void Close() = 0;

  // --- What it may use.
  // `received` is what has been read from the socket already.
  void Start(std::string_view received = "");
  // Call it in each turn.
  void ResumeInput();
  // Call it at the end of each turn. Returns whether ResumeInput() has work now.
  bool UpdateReading();
  // Call it in each tick. Returns false if the socket has gone.
  bool CountTick();
  // The same while it waits for the client to hang up, and may close the socket.
  void CheckLingering(Duration time_lingering, bool has_failed);
  // Otherwise this. Returns false if it has ended a connection whose client is late or gone.
  bool CheckClient(bool is_in_handshake, Duration time_in_state, Duration heartbeat);
  void Drop(std::string_view reason);

  // Null once it is closed.
  std::unique_ptr<net::Socket> socket_;
  net::ByteQueue input_;
  net::ByteQueue output_;
  uint64_t bytes_received_ = 0;
  uint64_t written_ = 0;
  // Whether input_ may hold more than the start of one frame.
  bool has_frames_waiting_ = false;
  bool reading_ = true;
  bool is_socket_full_ = false;
  Duration time_since_read_{0};
  Duration time_since_write_{0};
  TimeSlice slice_;

 private:
  void OnRead(std::string_view bytes) final;
  void OnWritable() final;
  void OnDisconnected() final;
};

}  // namespace quorate::session
