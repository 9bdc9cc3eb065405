#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/lifetime.h"
#include "base/on_demand.h"
#include "base/segment.h"
#include "base/time.h"

namespace quorate::session {

class Consumer;

// Deliveries to one consumer whose tags and numbers are both consecutive.
struct TagRun {
  uint64_t first_tag = 0;
  uint64_t count = 0;
  // Null once the deliveries have timed out, which leaves only their tags to be settled.
  Consumer* consumer = nullptr;
  uint64_t first_number = 0;
  Instant deadline = Instant::max();

  bool operator==(const TagRun&) const = default;
};

// The delivery tags that a channel's client has yet to settle. Its size follows the number of runs,
// not the distance between the oldest tag and the newest.
class UnackedTags {
 public:
  using Visitor = absl::FunctionRef<void(const TagRun&)>;

  // The tags are new, or are a run that Take() gave.
  void Add(const TagRun& run);

  // Removes `tag`, and with `multiple` every tag before it, and gives them to `taken` in order.
  // With `multiple`, tag zero means all. Returns false, changing nothing, if `tag` is not here.
  bool Take(uint64_t tag, bool multiple, Visitor taken);
  // The same for these tags, up to the first that is not here.
  void TakeRange(IdRange tags, Visitor taken);

  // No deadline is earlier, though perhaps none is this early.
  Instant earliest_deadline() const { return earliest_deadline_; }
  // For each consumer that has missed a deadline, gives all its runs to `expired` in order, and
  // keeps only their tags.
  void Expire(Instant now, Visitor expired);

  uint64_t CountTags() const;
  size_t run_count() const { return runs_.size(); }

 private:
  using Runs = absl::btree_map<uint64_t, TagRun>;

  // The run that has the tag, or the end.
  Runs::iterator Find(uint64_t tag);
  // Takes those of the tags that the run has, starting with the first, and returns the next.
  uint64_t TakeFrom(Runs::iterator place, IdRange tags, Visitor taken);

  // A key is at most its run's first tag, and above the tags of the run before. So the usual
  // changes, growing at the back and shrinking at the front, move nothing.
  Runs runs_;
  Instant earliest_deadline_ = Instant::max();
};

// A channel's limit on the unsettled deliveries of all its consumers together. Their queues are in
// different shards, so it lends its spare credit to those that have messages waiting, in turn.
class GlobalPrefetch {
 public:
  struct Loan {
    ConsumerId consumer;
    uint32_t credit = 0;

    bool operator==(const Loan&) const = default;
  };

  // Zero means no limit.
  void set_limit(uint32_t limit) { limit_ = limit; }
  uint32_t limit() const { return limit_; }
  bool limited() const { return limit_ != 0; }

  // Deliveries count even while there is no limit, since one may be set later.
  void OnDelivered() { ++unsettled_; }
  void OnSettled(uint64_t count) { unsettled_ -= count; }

  // As in RabbitMQ, a consumer whose deliveries do not count still waits while the limit is
  // reached.
  void OnHungry(ConsumerId consumer, bool counts = true);
  // The deliveries that a loan caused have been counted by now.
  void OnLoanEnded(ConsumerId consumer, uint32_t credit);
  // Takes back whatever was lent to a consumer that will say no more.
  void Forget(ConsumerId consumer);

  // Shares out the spare credit.
  [[nodiscard]] std::vector<Loan> Lend();

 private:
  // In the order of their arrival, each once.
  class Line {
   public:
    size_t size() const { return places_.size(); }
    void Add(ConsumerId consumer);
    void Remove(ConsumerId consumer);
    ConsumerId TakeFirst();

   private:
    absl::btree_map<uint64_t, ConsumerId> by_place_;
    absl::btree_map<ConsumerId, uint64_t> places_;
    uint64_t last_place_ = 0;
  };

  struct Borrowers {
    absl::btree_map<ConsumerId, uint64_t> lent;
    uint64_t all_lent = 0;
    Line hungry;
    Line hungry_uncounted;
  };

  uint32_t limit_ = 0;
  uint64_t unsettled_ = 0;
  OnDemand<Borrowers> borrowers_;
};

// Consecutive deliveries to one consumer, on their way to the socket.
struct WrittenRun {
  uint64_t first_number = 0;
  uint64_t count = 0;
  uint64_t cost = 0;
  // Their size in the output, if the consumer's window bounds it.
  size_t windowed_bytes = 0;
};

// How far some bytes for a client have got.
struct OutputSize {
  uint64_t written = 0;
  size_t unwritten = 0;
};

// Tells consumers when their deliveries have left a connection's output. Positions count from the
// connection's first byte.
class UnwrittenDeliveries {
 public:
  // The output now ends, at `end`, with these deliveries. A consumer that has gone is not told.
  void Add(Consumer& consumer, const Lifetime& lifetime, uint64_t end, const WrittenRun& run);
  void OnWritten(uint64_t position);
  // Frees the memory that it is not using.
  void Shrink() {
    if (markers_.empty()) markers_.clear();
  }

 private:
  struct Marker {
    uint64_t end = 0;
    WrittenRun run;
    WeakRef<Consumer> consumer;
  };

  Fifo<Marker> markers_;
};

// A way to the socket that keeps its own order, for deliveries that can be held back while the rest
// of their connection's output goes on. Its owner keeps `size` up, and tells `deliveries`.
struct Outlet {
  OutputSize size;
  UnwrittenDeliveries deliveries;
};

}  // namespace quorate::session
