#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/ids.h"
#include "base/time.h"
#include "broker/server/channel_context.h"
#include "broker/server/global_prefetch.h"
#include "broker/server/unacked_tags.h"

namespace quorate::server {

using Outcome = proto::ShardCommand::Settle::Outcome;

// What the subscriptions of a channel keep together.
struct DeliveryLedger {
  UnackedTags unacked;
  GlobalPrefetch global_prefetch;
  // The consumers that the client knows of, by tag.
  absl::btree_map<std::string, Subscription*, std::less<>> running;
  // Those that have stopped and hold nothing, for their owner to destroy.
  std::vector<ConsumerId> finished;
  // One of them has kept its window shut, for kMaxUnacknowledged.
  bool withholding = false;
};

// A channel's side of one consumer in a shard, made by a basic.consume or a basic.get. It lasts
// until it has stopped and all its deliveries are settled.
class Subscription final : public cluster::Consumer, public Output::Observer {
 public:
  struct Terms {
    QueueRef queue;
    std::string queue_name;
    // Empty for a basic.get.
    std::string tag;
    bool no_ack = false;
    bool exclusive = false;
    // Zero means no limit.
    uint32_t prefetch = 0;
    // The fields of a valid AMQP table, and the timeout among them.
    std::string arguments;
    std::optional<Duration> own_timeout;
  };

  // Call Consume() or Get() next.
  Subscription(ChannelContext& context, DeliveryLedger& ledger, Terms terms);

  ConsumerId id() const { return id_; }
  const Terms& terms() const { return terms_; }
  bool running() const { return state_ == State::kRunning; }
  bool consuming() const { return !is_get() && state_ <= State::kRunning; }
  catalog::Resource resource() const {
    return catalog::Resource::OfQueue(context_.client().vhost, terms_.queue_name);
  }
  std::optional<Duration> timeout() const { return timeout_; }
  void Describe(proto::ConsumerReport& report) const;
  // Whether the shard has forgotten it, or is about to.
  bool gone() const { return gone_; }

  // These answer the client, and the channel waits until they have.
  void Consume(int64_t priority, bool no_wait);
  void Get();
  void Cancel(bool no_wait);

  // Tells the shard of a new prefetch, or that the global one was turned on or off.
  void UpdateLimits(uint32_t prefetch);
  void Lend(uint32_t credit);
  // Lets the shard send as much again as the socket has taken.
  void ReopenWindow();

  void Settle(const TagRun& run, Outcome outcome);
  // Stops a running consumer that the client did not ask to stop, and tells the client.
  void Evict();
  // The channel is closing: stops, and gives back all that it holds.
  void Release();

  void OnDelivery(const cluster::Delivery& delivery) override;
  void OnCancelled() override;
  void OnHungry() override;
  void OnLoanUsed(uint32_t lent, uint32_t used) override;
  void OnWritten(const Output::Deliveries& deliveries) override;

 private:
  enum class State {
    kStarting,
    kRunning,
    // Deliveries still on their way go to the client.
    kCancelling,
    // Deliveries still on their way go back to the queue.
    kEvicting,
    // The same, as if they had never left, because one did not fit a frame.
    kRefusing,
    kStopped,
  };

  // What a basic.get found, kept until the shard has said how many messages are left.
  struct Found {
    cluster::Delivery delivery;
    SharedBytes record;
  };

  bool is_get() const { return terms_.tag.empty(); }
  bool counts_globally() const { return !is_get() && !terms_.no_ack; }

  void FillLimits(proto::ShardCommand::Limits& limits) const;
  void Announce();
  void Refuse(const proto::ShardReply& reply);
  void OnGetReply(const proto::ShardReply& reply);
  // `then` runs when the shard has stopped it, and a queue that went with it has left the catalog.
  void SendCancel(bool release, Task then);
  void NotifyCancel();

  // Sends `method` with the message, and keeps track of the delivery.
  template <typename Method>
  void Deliver(const cluster::Delivery& delivery, Method method);
  // Why the client cannot be given it, if so.
  std::optional<amqp::Error> CheckFits(const queue::Record& record) const;
  void GiveBackUnseen(const cluster::Delivery& delivery);
  void RefuseDelivery(const cluster::Delivery& delivery, amqp::Error error);
  void Count(const cluster::Delivery& delivery);
  // Takes up what the queue's arguments and policies say now.
  void ReadQueueSettings();
  Instant Deadline();
  void SettleNumbers(uint64_t first, uint64_t count, Outcome outcome);
  void Stop();
  void FinishIfDone();

  ChannelContext& context_;
  DeliveryLedger& ledger_;
  Terms terms_;
  const ConsumerId id_;
  State state_ = State::kStarting;
  bool no_wait_ = false;
  bool gone_ = false;
  bool warned_of_hoarding_ = false;
  Share unsettled_;
  uint64_t window_ = 0;
  Share unwritten_;
  // The cost of the deliveries written since the last Drained.
  uint64_t drained_ = 0;
  std::unique_ptr<Found> found_;

  uint64_t settings_read_at_tick_ = 0;
  std::optional<Duration> timeout_;
  bool shows_delivery_count_ = false;

  // Each is one until it has finished.
  Share of_connection_;
  Share of_windows_;
  // One while a basic.get waits for its reply.
  Share of_gets_;
  Share arguments_size_;
  // One while it is running.
  Share of_vhost_;
};

}  // namespace quorate::server
