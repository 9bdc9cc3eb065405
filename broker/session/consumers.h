#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/session/consumer.h"

namespace quorate::proto {
class ChannelReport;
}  // namespace quorate::proto

namespace quorate::session {

// A channel's consumers, with their prefetch limits, unsettled deliveries and timeouts. What goes
// wrong fails the channel, and then no callback runs.
class Consumers {
 public:
  // Whose unsettled deliveries a prefetch limits.
  enum class Scope : uint8_t {
    kEachNewConsumer,
    kEachConsumer,
    // Those of all the channel's consumers together. Either of the others lifts this one.
    kAllTogether,
  };

  explicit Consumers(Channel& channel);
  ~Consumers();

  // Zero means no limit.
  void SetPrefetch(uint32_t count, Scope scope, Task done);
  // `started` runs before the first delivery. The queue may be that of direct replies.
  void Subscribe(Consumer::Terms terms, Consumer::Observer& observer,
                 absl::AnyInvocable<void(std::string_view tag)> started);
  // Gives `observer` one message, or runs `on_empty`.
  void Get(std::string_view queue, bool no_ack, Consumer::Observer& observer, Task on_empty);
  // What the consumer holds stays unsettled. An unknown tag is no error.
  void Cancel(std::string_view tag, Task done);
  // Null unless it is running.
  Consumer* Find(std::string_view tag) const;
  // Outside any transaction, and up to the first that is not unsettled. See message/annotations.h.
  void SettleRange(IdRange tags, Outcome outcome, std::string_view annotations);
  uint64_t CountUnsettled() const { return book_.unacked.CountTags(); }
  // Requeues every unsettled delivery, outside any transaction.
  void ReturnAll();

  // What servers publish this channel's direct replies to; empty while it consumes none.
  std::string_view reply_to() const;

  // --- For the rest of the session layer.

  // Gives `taken` the deliveries that a settlement names. Each run must go on to Settle() or
  // Restore(), unless the channel closes first.
  void Take(uint64_t tag, bool multiple, UnackedTags::Visitor taken);
  void Settle(const TagRun& run, Outcome outcome, std::string_view annotations = "");
  void Restore(const TagRun& run) { book_.unacked.Add(run); }
  // Makes the channel wait until the shard has applied all that was sent to it.
  void AwaitShard(GroupId shard);

  // Wakes the channel if a delivery may have timed out, and resumes consumers that held too much.
  void CheckDeadlines(Instant now);
  bool await_settlement() const { return book_.unacked.run_count() > 0; }
  // Fails the channel if it consumes from a queue that its user may no longer read.
  void CheckRights();
  bool ReadFrom(const absl::btree_set<QueueRef>& queues) const;
  void Describe(proto::ChannelReport& report) const;

  // Does what events have left to do: reserved deliveries, loans, timeouts, and destroying finished
  // consumers.
  void Advance();
  // Release() will follow, so nothing is handed on from a reserve any more.
  void BeginClosing() { book_.is_closing = true; }
  // Stops every consumer and requeues what is unsettled. The channel waits for that, and for all
  // earlier acknowledgements.
  void Release();

 private:
  class Replies;

  // Each fails the channel if it returns nothing or false.
  const catalog::Queue* FindQueueToRead(std::string_view name);
  bool ReadArguments(const Consumer::Terms& terms, int64_t& priority,
                     std::optional<Duration>& timeout);
  bool SubscribeToReplies(const Consumer::Terms& terms, Consumer::Observer& observer);

  Refusal CheckStreamTerms(const catalog::Queue& queue, const Consumer::Terms& terms,
                           StreamWish& wish) const;
  bool HasTag(std::string_view tag) const;
  Consumer& Add(std::unique_ptr<Consumer> consumer);
  void StopReplies();
  void DestroyFinished();

  Channel& channel_;
  DeliveryBook book_;
  absl::btree_map<ConsumerId, std::unique_ptr<Consumer>> consumers_;
  // Null unless it consumes direct replies.
  std::unique_ptr<Replies> replies_;
  // Shards that may not have applied the acknowledgements of consumers now destroyed.
  absl::btree_set<GroupId> settling_shards_;
  // For consumers started from now on.
  uint32_t prefetch_ = 0;
  bool timeout_due_ = false;
};

}  // namespace quorate::session
