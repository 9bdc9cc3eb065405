#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/fifo.h"
#include "broker/session/limits.h"

namespace quorate::stomp {

// The receipts that a client is owed, in the order of its frames. Each waits for every message
// that was published before it, so it covers those too.
class Receipts {
 public:
  // With this much waiting, no more input is handled.
  static constexpr size_t kMostBytes = 1 << 20;

  // Its memory is counted in `total`.
  explicit Receipts(size_t& total) : bytes_(total) {}

  bool full() const { return bytes_.amount() >= kMostBytes; }

  // Call it before publishing them.
  void CountMessages(uint64_t count) { published_ += count; }
  // It is that of the message which was counted last.
  void AddOfMessage(std::string id) { Add({std::move(id), published_, 0, true}); }
  // With `awaits_barrier` it also waits for the next barrier to be passed.
  void Add(std::string id, bool awaits_barrier) {
    Add({std::move(id), published_, awaits_barrier ? barriers_begun_ + 1 : 0, false});
  }

  uint64_t BeginBarrier() { return ++barriers_begun_; }
  void PassBarrier(uint64_t barrier) { barriers_passed_ = barrier; }
  // The messages up to number `last` are safe.
  void Confirm(uint64_t last);
  // The message after those was refused, so nothing from there on gets a receipt. Returns the one
  // that was asked for it.
  std::optional<std::string> Refuse();

  std::optional<std::string> TakeDue();
  // Frees the memory that it is not using.
  void Shrink() {
    if (waiting_.empty()) waiting_.clear();
  }

 private:
  struct Receipt {
    std::string id;
    uint64_t after_message = 0;
    uint64_t after_barrier = 0;
    bool is_of_message = false;
  };

  void Add(Receipt receipt);

  Fifo<Receipt> waiting_;
  session::Share bytes_;
  uint64_t published_ = 0;
  uint64_t confirmed_ = 0;
  bool has_refused_ = false;
  uint64_t barriers_begun_ = 0;
  uint64_t barriers_passed_ = 0;
};

}  // namespace quorate::stomp
