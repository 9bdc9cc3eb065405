#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/fifo.h"
#include "broker/cluster/client/batch_sender.h"
#include "broker/cluster/client/feed.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/queue/model/batch.h"

namespace quorate::cluster {

// See Gateway::HasEnded().
bool HasEndedShard(const proto::Roster& roster, GroupId shard);

// Makes the command name that queue, if it is of a kind that names one.
void SetQueue(proto::ShardCommand& command, QueueId queue);

// One sender's dealings with one shard: it gathers commands into batches, and hands the shard's
// events to those who wait for them.
class ShardClient {
 public:
  // What the clients of one sender share.
  struct Shared {
    Leaders leaders;
    // The shards of which this node has a replica that keeps up and is not moving away.
    absl::btree_set<GroupId> current_here;
    bool serving = false;
    // While it is not zero, what is added is one transaction, and stays in one batch.
    uint64_t commit = 0;
    // Of shards that have left a batch unanswered for long.
    mutable Sighting stalled_shards;
    // Sends a command again, to wherever its queue is by then.
    Gateway* gateway = nullptr;
  };

  ShardClient(LoopContext& context, const Shared& shared, GroupId shard);

  void Call(proto::ShardCommand command, Gateway::ReplyCallback done);
  void Settle(ConsumerId consumer, IdRange numbers, proto::ShardCommand::Settle::Outcome outcome);
  void AcknowledgeSoon(ConsumerId consumer, uint64_t number);
  // Returns the bytes that the message takes. `mark` is null unless it comes from an outbox.
  // `charged` is what its publisher has been told already, if anything.
  size_t Publish(std::span<const QueueId> queues, const message::Record& record,
                 const WeakRef<Publisher>& publisher, uint64_t tag, const queue::ForwardMark* mark,
                 std::optional<size_t> charged = std::nullopt);

  void AddConsumer(ConsumerId id, Consumer* consumer) { consumers_[id] = consumer; }
  void RemoveConsumer(ConsumerId id) { consumers_.erase(id); }

  // For those whose queue is gone, in case the shard does not know them.
  void CancelAfterReplies(std::vector<ConsumerId> consumers);

  void HandleFeed(const PeerMessage& feed);
  // Chooses the feed's source anew, and retries what is overdue.
  void Tick();
  // Whether it can be destroyed, being for a shard that has ended.
  bool IsSpent() const { return HasShardEnded() && !IsBusy(); }

  bool IsBusy() const;
  BatchSender& batches() { return batches_; }

 private:
  // Consecutive messages of one publisher.
  struct Run {
    WeakRef<Publisher> publisher;
    uint64_t first_tag = 0;
    uint32_t count = 0;
    size_t bytes = 0;
  };

  struct Sealed {
    std::vector<Run> runs;
    // Requests that were sent atomically with messages are answered before those are confirmed.
    bool needs_replies = false;
    Instant time;
  };

  struct Request {
    Gateway::ReplyCallback done;
    // Kept if the answer can be RECALLING.
    std::unique_ptr<proto::ShardCommand> command;
  };

  bool HasShardEnded() const { return HasEndedShard(context_.roster(), shard_); }
  bool IsFull() const;
  bool HasNewPublisher() const;
  void BeforeAdding();
  void OnAdded();
  void Flush();
  void Seal();
  void FollowBestSource();
  void AnswerForEndedShard();

  void HandleEvent(const proto::ShardEvent& event);
  void HandleApplied(const proto::ShardEvent::Applied& applied);
  void HandleReply(const proto::ShardReply& reply);
  void Deliver(const proto::ShardEvent::Deliveries& event, DeliveryReader deliveries);
  Consumer* FindConsumer(uint64_t id) const;
  static void Report(const std::vector<Run>& runs, std::span<const uint32_t> refused);

  LoopContext& context_;
  const Shared& shared_;
  const GroupId shard_;
  BatchSender batches_;
  Subscriber subscriber_;
  Deferred flush_;

  queue::BatchBuilder open_;
  std::vector<Run> open_runs_;
  bool open_needs_replies_ = false;
  // For each of its messages, the queues after the first.
  size_t open_copies_ = 0;
  // It has nothing but acknowledgements that may wait, and their time is not up.
  bool may_linger_ = false;
  // The transaction that the last addition was part of, if any.
  uint64_t commit_ = 0;
  // One for each unanswered batch.
  Fifo<Sealed> sealed_;
  uint64_t last_request_ = 0;
  absl::btree_map<uint64_t, Request> requests_;
  // Those to send again at the next tick.
  std::vector<Request> recalling_;
  absl::btree_map<ConsumerId, Consumer*> consumers_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
