#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/any_invocable.h"
#include "base/bytes.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/lifetime.h"
#include "broker/session/memory_pool.h"

namespace quorate::cluster {
struct Delivery;
class Gateway;
}  // namespace quorate::cluster

namespace quorate::session {

// A node's side of one consumer's look-ahead. It keeps the messages that the shard has reserved,
// so that an acknowledgement is answered with the next one at once, and not after its commit.
class LookAhead {
 public:
  using Receiver = absl::AnyInvocable<void(const cluster::Delivery&)>;

  // A consumer with more shares its commits among enough messages.
  static constexpr uint32_t kLargestPrefetch = 8;

  // `receiver` gets each message that is handed on, and may call any method.
  LookAhead(cluster::Gateway& gateway, MemoryPool& memory, QueueRef queue, ConsumerId consumer,
            Receiver receiver);

  // Asks the shard for a reserve of this size, if the node has memory to spare.
  void Want(uint32_t count);
  // Takes a reserved delivery.
  void Keep(const cluster::Delivery& delivery);
  // Call it while the client has room. Returns false if there is nothing that it may be given.
  bool HandNext();
  // The shard counts all that is kept as delivered.
  void HandAll();
  // Whether enough is kept that the shard need not hear of this acknowledgement yet.
  bool MayDelayAcknowledgement();

  // Another consumer is idle.
  void Hurry() { is_hurried_ = true; }
  // Returns the reserve, and asks for no more until the next Want().
  void End();
  // The same, and nothing more is handed on.
  void Abandon();

 private:
  enum class State : uint8_t { kOff, kOn, kReturning };

  struct Kept {
    uint64_t number = 0;
    uint64_t cost = 0;
    uint64_t arrived_at_tick = 0;
    uint32_t delivery_count = 0;
    bool redelivered = false;
    SharedBytes record;
  };

  void HandFirst();
  void OnReturned(uint64_t from);
  void ScheduleTick();
  void Tick();

  cluster::Gateway& gateway_;
  MemoryPool& memory_;
  MemoryPool::Claim claim_;
  const QueueRef queue_;
  const ConsumerId consumer_;
  Receiver receiver_;

  State state_ = State::kOff;
  Fifo<Kept> kept_;
  uint64_t handed_ = 0;
  uint32_t wanted_ = 0;
  // Since the last Want().
  bool has_received_ = false;
  bool is_hurried_ = false;
  size_t delayed_acknowledgements_ = 0;
  // Time is counted in ticks, so that a stalled process blames no client.
  uint64_t ticks_ = 0;
  uint64_t used_at_tick_ = 0;
  // Reset by End(), which so stops the ticks.
  Lifetime lifetime_;
};

}  // namespace quorate::session
