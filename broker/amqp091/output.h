#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/fifo.h"
#include "broker/net/byte_queue.h"
#include "broker/net/socket.h"

namespace quorate::amqp091 {

// What a connection has yet to write.
class Output {
 public:
  // Only for appending.
  std::string& buffer() { return bytes_.back(); }
  // Frames `body` only as the socket takes it, so that many outputs can wait on one copy.
  void AppendBody(uint16_t channel, SharedBytes body, size_t frame_max);
  size_t size() const { return earlier_size_ + bytes_.size(); }
  uint64_t written() const { return written_; }

  // Writes what the socket takes, and returns how much that was.
  size_t WriteTo(net::Socket& socket);
  // Forgets everything.
  void Discard();
  // Frees the memory that it is not using.
  void Shrink();

 private:
  // Bytes, and then the rest of a body.
  struct Part {
    net::ByteQueue bytes;
    SharedBytes body;
    uint16_t channel = 0;
    size_t frame_max = 0;
  };

  // Returns whether the socket took all.
  bool Write(net::ByteQueue& bytes, net::Socket& socket);
  bool WriteEarlierParts(net::Socket& socket);

  Fifo<Part> earlier_;
  size_t earlier_size_ = 0;
  net::ByteQueue bytes_;
  uint64_t written_ = 0;
};

}  // namespace quorate::amqp091
