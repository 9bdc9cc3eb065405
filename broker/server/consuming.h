#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/amqp/methods.h"
#include "broker/server/channel_context.h"
#include "broker/server/direct_replies.h"
#include "broker/server/subscription.h"

namespace quorate::server {

// A channel's consumers, with their prefetch limits, acknowledgements and timeouts.
class Consuming {
 public:
  explicit Consuming(ChannelContext& context) : context_(context), replies_(context) {}

  // See DirectReplies.
  std::string_view reply_to() const { return replies_.reply_to(); }

  void Qos(const amqp::BasicQos& method);
  void Consume(const amqp::BasicConsume& method);
  void Cancel(const amqp::BasicCancel& method);
  void Get(const amqp::BasicGet& method);

  // Gives `taken` the deliveries that an ack, nack or reject names, or fails the channel. Each run
  // must go on to Settle() or Restore(), unless the channel closes first.
  void Take(uint64_t tag, bool multiple, UnackedTags::Visitor taken);
  void Settle(const TagRun& run, Outcome outcome);
  void Restore(const TagRun& run) { ledger_.unacked.Add(run); }

  // Makes the channel wait until the shard has applied all that was sent to it.
  void AwaitShard(GroupId shard);

  // Wakes the channel if a delivery may have timed out, and resumes consumers that held too much.
  void CheckDeadlines(Instant now);
  // Fails the channel if it consumes from a queue that its user may no longer read.
  void CheckRights();
  bool ConsumesFrom(QueueRef queue) const;
  void Describe(proto::ChannelReport& report) const;
  // Does what events have left to do: loans, timeouts, and destroying finished subscriptions.
  void Advance();
  // Stops every consumer and requeues what is unsettled. The channel waits for that, and for all
  // earlier acknowledgements.
  void Release();

 private:
  // Fails the channel if it returns nothing.
  std::optional<Subscription::Terms> TermsFor(std::string_view queue_name, bool no_ack);

  Subscription& AddSubscription(Subscription::Terms terms);
  void DestroyFinished();
  void TimeOut();

  ChannelContext& context_;
  DirectReplies replies_;
  DeliveryLedger ledger_;
  absl::btree_map<ConsumerId, std::shared_ptr<Subscription>> subscriptions_;
  // Shards that may not have applied the acknowledgements of subscriptions now destroyed.
  absl::btree_set<GroupId> settling_shards_;
  // For consumers started from now on.
  uint32_t prefetch_ = 0;
  bool timeout_due_ = false;
  bool released_ = false;
};

}  // namespace quorate::server
