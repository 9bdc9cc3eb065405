#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/loop.h"

namespace quorate::session {

// A part of a node's memory, for which the connections of all its loops queue. Thread-safe.
//
// Some of what a connection holds only its client can finish. If all holders waited for each other
// none would, so one at a time may borrow beyond the pool's size.
class MemoryPool {
 public:
  struct Holding {
    size_t total = 0;
    // The part that is freed without the client's help.
    size_t in_flight = 0;

    size_t awaiting_client() const { return total - in_flight; }
    bool operator==(const Holding&) const = default;
  };

  enum class Answer : uint8_t { kGranted, kWait, kRefused };

  // One connection's part. Use it only from that connection's loop.
  class Claim {
   public:
    // `wake` runs on any thread, once it is worth asking again. It must not use the pool.
    Claim(MemoryPool& pool, Task wake) : pool_(pool), wake_(std::move(wake)) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { Report({}); }

    // Each replaces the last holding. To ask again keeps the claim's place in the queue.
    Answer Ask(Holding wanted) { return Update(wanted, /*is_taken=*/false); }
    void Report(Holding taken) { Update(taken, /*is_taken=*/true); }

    // As of the last of those calls.
    bool waiting() const { return answer_ == Answer::kWait; }
    // Whether it is among those whose clients have yet to free most of the pool.
    bool Crowds() const;
    // Whether, beyond that, it holds much and others wait.
    bool HoldsOthersUp() const;

   private:
    friend class MemoryPool;

    Answer Update(Holding holding, bool is_taken);

    MemoryPool& pool_;
    Task wake_;
    Answer answer_ = Answer::kGranted;

    // These change only under the pool's mutex, and the first only on the claim's loop.
    Holding wanted_;
    Holding granted_;
    // Zero unless it is in the queue.
    uint64_t ticket_ = 0;
  };

  // The borrower may go on growing until it is refused, with the pool `overdraft` beyond its size.
  // With none, it gets what it first asked for and then waits like any other.
  // A claim counts in `units` of the size, of 128 KiB at most.
  MemoryPool(size_t size, size_t overdraft, size_t units = 512);

  size_t size() const { return size_; }
  // While the node's memory is tight, it grants only a quarter of its size.
  void SetTight(bool is_tight);
  // Holdings are rounded down to this, so that a client with little never waits or takes the mutex.
  size_t unit() const { return unit_; }
  size_t used() const;
  size_t waiting() const;

 private:
  Answer Update(Claim& claim, Holding wanted, bool is_taken);
  void Repay(Holding before, Holding after);
  void Grant(Claim& claim, Holding holding);
  void LeaveQueue(Claim& claim);
  // `caller` needs no waking.
  void ServeQueue(const Claim* caller);
  bool IsCrowdedBy(const Claim& claim) const;

  const size_t size_;
  const size_t overdraft_;
  const size_t unit_;

  mutable std::mutex mutex_;
  size_t room_ = size_;
  Holding used_;
  absl::btree_map<uint64_t, Claim*> queue_;
  uint64_t last_ticket_ = 0;
  const Claim* borrower_ = nullptr;
  size_t debt_ = 0;
};

}  // namespace quorate::session
