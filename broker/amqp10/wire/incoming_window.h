#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace quorate::amqp10 {

// How many frames of transfers a session's client may send. It widens as it is used, up to a few
// megabytes of frames like the last ones.
//
// What has been offered is taken back only as a last resort: a client that has frames on their way
// would count its window below zero, which Qpid Proton takes for a very wide one.
class IncomingWindow {
 public:
  explicit IncomingWindow(uint32_t next_id) : next_id_(next_id) {}

  uint32_t next_id() const { return next_id_; }
  uint32_t left() const { return left_; }
  // While it is held, it is not renewed.
  bool is_held() const { return is_held_; }
  void set_held(bool is_held) { is_held_ = is_held; }
  // Returns whether there was any to take back.
  bool Shut() { return std::exchange(left_, 0) > 0; }

  // Returns whether it is time to renew it.
  bool OnFrame(size_t bytes) {
    ++next_id_;
    left_ -= left_ > 0 ? 1 : 0;
    ++frames_;
    bytes_ += bytes;
    return !is_held_ && left_ <= size_ / 2;
  }

  // Returns what the client is to be told.
  uint32_t Renew() {
    if (is_held_) return left_;
    if (2 * frames_ >= size_) {
      const uint64_t fitting = kBytes / (1 + (bytes_ / frames_));
      size_ = std::clamp<uint64_t>(fitting, kNarrowest, std::min(2 * size_, kWidest));
      frames_ = bytes_ = 0;
    }
    return left_ = std::max(left_, size_);
  }

 private:
  static constexpr uint32_t kNarrowest = 32;
  static constexpr uint32_t kWidest = 2048;
  static constexpr size_t kBytes = 4 << 20;

  uint32_t next_id_;
  uint32_t size_ = kNarrowest;
  uint32_t left_ = kNarrowest;
  bool is_held_ = false;
  // Since its size was last chosen.
  uint64_t frames_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace quorate::amqp10
