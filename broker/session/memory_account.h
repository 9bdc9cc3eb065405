#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/lifetime.h"
#include "base/loop.h"
#include "base/on_demand.h"
#include "broker/session/limits.h"
#include "broker/session/memory_pool.h"

namespace quorate::session {

// What all the connections of a node may hold together. The rest of the limit is for storage,
// definitions and the HTTP API.
struct MemoryBudget {
  explicit MemoryBudget(size_t memory_limit, size_t disk_free_limit = SIZE_MAX)
      : publishing(memory_limit / 8, kMaxTransactionSize + Options::kLargestMessageSize),
        delivering(memory_limit / 8, /*overdraft=*/0),
        sending(SendingBytes(memory_limit, disk_free_limit), /*overdraft=*/0, /*units=*/32),
        most_object_bytes(memory_limit / 16) {}

  static size_t SendingBytes(size_t memory_limit, size_t disk_free_limit) {
    const size_t least = std::min(memory_limit / 16, 2 * kMebibyte);
    return std::clamp(memory_limit / 256, least, std::max(disk_free_limit / 8, kMaxUnappliedBytes));
  }

  // The parts of the limit add up to more than the whole, since they are seldom full together. When
  // the node nears it, those that clients can be made to wait for shrink.
  void SetTight(bool tight) {
    if (is_tight.exchange(tight) == tight) return;
    publishing.SetTight(tight);
    delivering.SetTight(tight);
  }

  // Unfinished messages, open transactions, and what the shards have yet to apply.
  MemoryPool publishing;
  // What the sockets have yet to take.
  MemoryPool delivering;
  // The part of `publishing` that the shards have yet to apply. See Sluice. Every replica holds
  // that several times over, and everyone else's messages queue behind it.
  MemoryPool sending;
  // Channels and consumers. Nothing would end a wait for these, so more are refused.
  const size_t most_object_bytes;
  std::atomic<size_t> object_bytes = 0;
  std::atomic<bool> is_tight = false;
  // Whether this node has a memory alarm.
  std::atomic<bool> is_node_full = false;
};

// One connection's part of the budget.
class MemoryAccount {
 public:
  // `on_room` runs on `loop`, and should lead to Update().
  MemoryAccount(MemoryBudget& budget, Loop& loop, Task on_room)
      : budget_(budget), loop_(loop), on_room_(std::move(on_room)) {}
  ~MemoryAccount() { budget_.object_bytes -= object_bytes_; }

  void CountObjects(size_t channels, const Usage& usage);
  // Whether it may have another channel or consumer. A connection with few always may.
  Refusal CheckRoomToGrow() const;

  // Returns why the connection must close, if it must.
  std::optional<std::string> Update(const Usage& usage, size_t unwritten);
  // No input may be read meanwhile.
  bool waits_to_publish() const { return stake_ && stake_->publishing.waiting(); }

  // Whether a delivery may join the output.
  bool AdmitDelivery(size_t bytes, size_t unwritten);
  // After one that may not. `retry` runs once there is room for it, unless `waiter` has ended.
  void AwaitRoom(size_t bytes, const Lifetime& waiter, Task retry);
  // Runs every such `retry` now.
  void StopWaiting();
  // The same for a delivery that cannot wait.
  bool HasRoomForReply(size_t unwritten) const;

  // `heard` is how long the client has been free to send since the last call. Returns why the
  // connection must close, if it must.
  std::optional<std::string> Tick(Duration heard, uint64_t bytes_received);
  bool needs_ticks() const { return stake_ && (stake_->promised > 0 || stake_->unfinished > 0); }
  // Whether a client that has taken none of its output for that long must go.
  bool MustDropReader(Duration silence) const;

 private:
  struct TurnedAway {
    size_t bytes = 0;
    WeakRef<const Lifetime> waiter;
    Task retry;
  };

  // Its part in the pools, which do not notice a connection that has only ever held little.
  struct Stake {
    explicit Stake(MemoryAccount& account);

    Lifetime lifetime;
    MemoryPool::Claim publishing;
    MemoryPool::Claim delivering;
    size_t unfinished = 0;
    // For how long others have waited for what is unfinished, and how much of that its client
    // idled.
    Duration held_up{0};
    Duration idle{0};
    uint64_t received_when_busy = 0;
    std::list<TurnedAway> turned_away;
    // Room for a delivery that has been asked for again. It lapses, since another consumer may have
    // taken the message.
    size_t promised = 0;
    uint32_t promise_ticks = 0;
  };

  Task WakerFor(const Lifetime& lifetime);
  // These two need a stake.
  void UpdateDeliveries(size_t unwritten);
  bool AskToDeliver(size_t bytes, size_t unwritten);

  MemoryBudget& budget_;
  Loop& loop_;
  Task on_room_;
  size_t object_bytes_ = 0;
  OnDemand<Stake> stake_;
};

}  // namespace quorate::session
