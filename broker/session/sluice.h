#pragma once

#include <cstddef>
#include <cstdint>
#include <list>

#include "absl/functional/any_invocable.h"
#include "base/lifetime.h"
#include "broker/session/backoff.h"
#include "broker/session/clients.h"
#include "broker/session/limits.h"
#include "broker/session/memory_pool.h"

namespace quorate::session {

// Lets one session's messages into the shards. Whatever is on its way there will be written, in
// spite of any alarm, and once for each shard. So a node's sessions queue for a pool that the disks
// have room for, and what is large waits here through a disk alarm.
class Sluice {
 public:
  enum class Cargo : uint8_t {
    kMessage,
    // It is held up only when the disk is nearly full, so that it is seldom left half done.
    kCommit,
  };
  // Gets false if it is never to be sent, because its client has gone and the disk is nearly full.
  using Callback = absl::AnyInvocable<void(bool is_admitted)>;

  // `on_room` runs when waits() may have ended.
  Sluice(LoopClients& clients, const Usage& usage, Task on_room);

  // Whether that much may be sent now, to so many shards in all.
  bool Admits(size_t bytes, size_t shards, Cargo cargo);
  // Otherwise this, for one shard at a time. `done` never runs inside the call, or once `waiter`
  // has ended.
  void Await(size_t bytes, Cargo cargo, const Lifetime& waiter, Callback done);

  // Call it after sending, and after something has been applied.
  void Update();
  // No input may be read meanwhile.
  bool waits() const { return claim_.waiting(); }
  bool holds_messages() const { return !waiters_.empty(); }

  void OnApplied();
  // Its client has gone or is being sent away, and waits for no alarm to end.
  void Hurry();

 private:
  struct Waiter {
    size_t bytes = 0;
    Cargo cargo = Cargo::kMessage;
    WeakRef<const Lifetime> owner;
    Callback done;
  };

  bool IsShut(Cargo cargo) const;
  bool Ask(size_t bytes);
  void TimeShards();
  void WatchForStuckBytes();
  void Pump();
  void RetryLater();

  LoopClients& clients_;
  const Usage& usage_;
  Task on_room_;
  Lifetime lifetime_;
  MemoryPool::Claim claim_;
  Deferred pump_;
  std::list<Waiter> waiters_;
  MemoryPool::Holding asked_;
  Backoff backoff_;
  // Applied, but it keeps its room for now.
  size_t resting_ = 0;
  // In the period that is being watched, and in the last one.
  size_t least_unapplied_ = 0;
  size_t stuck_ = 0;
  bool is_watching_ = false;
  bool is_hurried_ = false;
  bool will_retry_ = false;
};

}  // namespace quorate::session
