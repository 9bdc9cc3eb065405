#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/fifo.h"
#include "base/loop.h"
#include "broker/cluster/client/gateway.h"

namespace quorate::cluster {

// How far the messages of one outbox have got: which is sent next, and which have reached all their
// targets. A message's tag is its number. After a refusal it goes back to the first that has not.
class OutboxProgress final : public Publisher {
 public:
  // Bounds what a target has to remember of this outbox.
  static constexpr size_t kWindowMessages = 4096;
  static constexpr size_t kWindowBytes = size_t{2} << 20;

  // A message that goes back to its queue.
  struct Return {
    // Its share of bytes_in_flight().
    size_t cost() const { return record.size() + (kWindowBytes / kWindowMessages); }

    uint64_t number = 0;
    SharedBytes record;
  };

  explicit OutboxProgress(Task on_answer) : on_answer_(std::move(on_answer)) {}

  // What waits for an answer on its behalf must not outlive this.
  const Lifetime& lifetime() const { return lifetime_; }
  const WeakRef<Publisher>& ref() const { return ref_; }

  // Every message with a lower number is done with.
  uint64_t floor() const { return floor_; }
  // The same, but for those whose return has yet to be applied. A new leader would send such a one
  // again, and a target that had been told a higher floor would drop it as a repeat.
  uint64_t floor_for_targets() const;
  uint64_t next() const { return floor_ + sent_.size(); }
  size_t bytes_in_flight() const { return bytes_in_flight_; }
  bool idle() const { return sent_.empty(); }

  // How many more messages may be sent now.
  size_t Room(Instant now);
  // Only while idle: the outbox has nothing below `number`.
  void SkipTo(uint64_t number) { floor_ = number; }
  // Message next() has been sent, or had nowhere to go.
  void OnSent(Gateway::Ticket ticket);
  // Message next() has nowhere to go, and is to be stored again as `record`.
  void OnStranded(SharedBytes record);
  // Those of them that the floor has passed. They are in flight until OnReturned() gets their cost.
  std::vector<Return> TakeReturns();
  void OnReturned(size_t cost);

  void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) override;

 private:
  struct Sent {
    uint32_t answers_awaited = 0;
    bool refused = false;
  };

  void RaiseFloor();

  Task on_answer_;
  uint64_t floor_ = 0;
  // From the floor on.
  Fifo<Sent> sent_;
  Fifo<Return> returns_;
  // The lowest number from each TakeReturns() that awaits its OnReturned().
  Fifo<uint64_t> returning_;
  uint64_t answers_awaited_ = 0;
  size_t bytes_in_flight_ = 0;
  // It shrinks to one at a refusal, so that asking a full queue again costs little.
  size_t window_ = kWindowMessages;
  bool refused_ = false;
  Duration pause_{0};
  Instant resume_at_;
  Lifetime lifetime_;
  const WeakRef<Publisher> ref_ = lifetime_.Refer<Publisher>(*this);
};

}  // namespace quorate::cluster
