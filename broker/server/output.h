#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/fifo.h"
#include "broker/server/byte_queue.h"
#include "broker/server/socket.h"

namespace quorate::server {

// What a connection has yet to write, and whom to tell when deliveries have left.
class Output {
 public:
  // Consecutive deliveries to one consumer.
  struct Deliveries {
    uint64_t first_number = 0;
    uint64_t count = 0;
    uint64_t cost = 0;
    // Their size here, if a consumer's window bounds it.
    size_t windowed_bytes = 0;
  };

  // Must be owned by a shared_ptr. One that has gone is not told.
  class Observer : public std::enable_shared_from_this<Observer> {
   public:
    virtual ~Observer() = default;
    virtual void OnWritten(const Deliveries& deliveries) = 0;
  };

  // Only for appending.
  std::string& buffer() { return bytes_.back(); }
  // Frames `body` only as the socket takes it, so that many outputs can wait on one copy.
  void AppendBody(uint16_t channel, SharedBytes body, size_t frame_max);
  size_t size() const { return earlier_size_ + bytes_.size(); }
  uint64_t written() const { return written_; }

  // Says that the buffer now ends with these deliveries.
  void Mark(Observer& observer, const Deliveries& deliveries);

  // Writes what the socket takes, and returns how much that was.
  size_t WriteTo(Socket& socket);
  // Forgets everything, and tells nobody.
  void Discard();
  // Frees the memory that it is not using.
  void Shrink();

 private:
  struct Marker {
    // Counted, like written_, from the connection's first byte.
    uint64_t end = 0;
    Deliveries deliveries;
    std::weak_ptr<Observer> observer;
    // Compares faster than `observer`.
    const Observer* identity = nullptr;
  };

  // Bytes, and then the rest of a body.
  struct Part {
    ByteQueue bytes;
    SharedBytes body;
    uint16_t channel = 0;
    size_t frame_max = 0;
  };

  // Returns whether the socket took all.
  bool Write(ByteQueue& bytes, Socket& socket);
  bool WriteEarlierParts(Socket& socket);

  Fifo<Part> earlier_;
  size_t earlier_size_ = 0;
  ByteQueue bytes_;
  uint64_t written_ = 0;
  Fifo<Marker> markers_;
};

}  // namespace quorate::server
