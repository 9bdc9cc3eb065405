#pragma once

#include <cstddef>
#include <cstdint>

// What one connection may make the broker hold, and what happens at each bound.

namespace quorate::server {

inline constexpr size_t kMebibyte = size_t{1} << 20;

// Past any of these the socket is not read, and its heartbeat timeout pauses.
inline constexpr size_t kMaxUnappliedBytes = 8 * kMebibyte;
inline constexpr size_t kMaxDeferredBytes = 1 * kMebibyte;
inline constexpr size_t kMaxUnwindowedOutput = 8 * kMebibyte;

// Each may bring a message of the largest size. At this many, further frames wait.
inline constexpr size_t kMaxPendingGets = 16;

// A connection's nth consumer may run an nth of this ahead of the socket, so that all that it can
// have come to less than 11 times as much. Each may still get one message of any size.
inline constexpr size_t kWindowsToShare = 16 * kMebibyte;

// Past this the channel is closed with 406.
inline constexpr size_t kMaxTransactionSize = 64 * kMebibyte;

// Of the unfinished messages and open transactions on all its channels. Pausing would keep those
// from ever completing, so past this the connection is closed with 506.
inline constexpr size_t kMaxUnfinishedBytes = 256 * kMebibyte;

// Past this much unwritten output, direct replies are dropped.
inline constexpr size_t kMaxOutputForReplies = 64 * kMebibyte;

// With more unwritten output than this, a client that stops reading is soon dropped.
inline constexpr size_t kMaxStalledOutput = 64 * kMebibyte;

// Past this the connection is closed with 530. A cancelled consumer or a basic.get counts for as
// long as it holds a message.
inline constexpr size_t kMaxConsumers = 100'000;
// The same for the arguments of them all.
inline constexpr size_t kMaxConsumerArguments = 64 * kMebibyte;

// Past this many unacknowledged deliveries, consumers pause as if at their prefetch. Those that
// hold few go on, since the client may need their messages to finish with the others.
inline constexpr size_t kMaxUnacknowledged = 1'000'000;
inline constexpr size_t kFewUnacknowledged = 1000;

// The process's limit on file descriptors, less a reserve for its storage and its peers. Sockets
// past this are closed at once.
size_t MaxSockets();
// Leaves some of those for clients that are being told that there is no room.
inline size_t MaxConnections() { return MaxSockets() / 16 * 15; }

// A connection's totals.
struct Usage {
  size_t consumers = 0;
  // Those of them that are no basic.get.
  size_t windows = 0;
  size_t pending_gets = 0;
  size_t unacknowledged = 0;
  // The rest are bytes. Published, and not yet applied or confirmed.
  size_t unapplied = 0;
  // Frames of channels that are waiting.
  size_t deferred = 0;
  size_t unfinished = 0;
  size_t consumer_arguments = 0;
  // The part of the output that the windows of its present consumers bound.
  size_t windowed_output = 0;
};

// One holder's part of a total, which is taken out again when the holder goes.
class Share {
 public:
  explicit Share(size_t& total, size_t amount = 0) : total_(total) { Set(amount); }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { Set(0); }

  size_t amount() const { return amount_; }

  void Set(size_t amount) {
    total_ = total_ - amount_ + amount;
    amount_ = amount;
  }
  void Add(size_t amount) { Set(amount_ + amount); }
  void Remove(size_t amount) { Set(amount_ - amount); }

 private:
  size_t& total_;
  size_t amount_ = 0;
};

}  // namespace quorate::server
