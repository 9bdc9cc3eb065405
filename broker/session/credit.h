#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "base/ids.h"
#include "base/lifetime.h"
#include "base/segment.h"
#include "broker/session/limits.h"

namespace quorate::cluster {
class Gateway;
}  // namespace quorate::cluster

namespace quorate::session {

class StreamFeed;

// How many more messages one consumer may be given. A shard enforces that by delivery numbers, and
// a stream's feed by asking. What the shard has dealt before it hears of less credit still arrives.
class Credit {
 public:
  // Gets how many more messages there are.
  using Callback = absl::AnyInvocable<void(uint64_t available)>;

  // The `credit_end` of a consumer that has just begun.
  static constexpr uint64_t kNone = 1;

  // `feed` is null unless the queue is a stream. `unwritten` is the consumer's part of the output.
  Credit(cluster::Gateway& gateway, QueueRef queue, ConsumerId consumer, StreamFeed* feed,
         const Share& unwritten)
      : gateway_(gateway), queue_(queue), consumer_(consumer), feed_(feed), unwritten_(unwritten) {}

  uint32_t left() const { return left_; }
  // Neither may be called while a query is unanswered.
  void Set(uint32_t credit);
  // `done` runs after the deliveries that the credit has bought so far. With `drains` it first buys
  // all that it can, and then none is left.
  void Query(bool drains, Callback done);

  // --- What happens to the consumer.
  void Use() { left_ -= left_ > 0 ? 1 : 0; }
  // The shard's delivery of that number has been given to the client, or sent back.
  void OnArrived(uint64_t number);
  void OnWritten();
  void OnFed();
  // No callback runs from now on.
  void Stop() {
    lifetime_.Reset();
    done_ = nullptr;
  }

 private:
  // Sends the shard its limit, if that has changed and not too many are on their way.
  void Tell(bool is_urgent);
  void Ask();
  void OnHeldUp();
  void Finish(uint64_t available);

  cluster::Gateway& gateway_;
  const QueueRef queue_;
  const ConsumerId consumer_;
  StreamFeed* const feed_;
  const Share& unwritten_;
  uint32_t left_ = 0;
  uint64_t last_number_ = 0;
  // What the shard has been told, and how many such commands it has yet to answer.
  uint64_t told_ = kNone;
  uint32_t unanswered_ = 0;

  // Of the query, while there is one.
  Callback done_;
  bool drains_ = false;
  uint64_t asked_after_ = 0;
  bool asks_once_written_ = false;
  // The offsets that the stream had.
  std::optional<IdRange> offsets_;
  Lifetime lifetime_;
};

}  // namespace quorate::session
