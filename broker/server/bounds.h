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

// Past these the channel is closed with 406.
inline constexpr size_t kMaxBodySize = 16 * kMebibyte;
inline constexpr size_t kMaxTransactionSize = 64 * kMebibyte;

// Of the unfinished messages and open transactions on all its channels. Pausing would keep those
// from ever completing, so past this the connection is closed with 506.
inline constexpr size_t kMaxUnfinishedBytes = 256 * kMebibyte;

// Past this much unwritten output, direct replies are dropped.
inline constexpr size_t kMaxOutputForReplies = 64 * kMebibyte;

// A connection's totals, in bytes.
struct Usage {
  // Published, and not yet applied or confirmed.
  size_t unapplied = 0;
  // Frames of channels that are waiting.
  size_t deferred = 0;
  size_t unfinished = 0;
};

// One holder's part of a total, which is taken out again when the holder goes.
class Share {
 public:
  explicit Share(size_t& total) : total_(total) {}
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { Set(0); }

  size_t bytes() const { return bytes_; }

  void Set(size_t bytes) {
    total_ = total_ - bytes_ + bytes;
    bytes_ = bytes;
  }
  void Add(size_t bytes) { Set(bytes_ + bytes); }
  void Remove(size_t bytes) { Set(bytes_ - bytes); }

 private:
  size_t& total_;
  size_t bytes_ = 0;
};

}  // namespace quorate::server
