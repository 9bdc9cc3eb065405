#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "broker/stomp/codec/destination.h"
#include "broker/stomp/declared_queues.h"
#include "broker/stomp/work.h"

namespace quorate::stomp {

// A connection's subscriptions, those of its temporary queues included, and the deliveries that
// each has yet to settle.
class Subscriptions final : private session::Consumer::Observer {
 public:
  // The deliveries that one ACK or NACK is about.
  struct Settlement {
    std::string consumer_tag;
    std::vector<uint64_t> tags;
  };

  Subscriptions(Work& work, DeclaredQueues& declared) : work_(work), declared_(declared) {}

  void Subscribe(const Frame& frame);
  void Unsubscribe(const Frame& frame);

  // The name of the queue behind "/temp-queue/NAME". If it has none yet, the channel waits for one.
  std::optional<std::string_view> EnsureTempQueue(std::string_view destination);

  // Fails the channel if it returns nothing. The deliveries must go on to Settle(), to a
  // transaction or to PutBack().
  std::optional<Settlement> Take(const Frame& frame);
  void Settle(std::span<const uint64_t> tags, session::Outcome outcome);
  // Their transaction has been rolled back.
  void PutBack(const Settlement& settlement);

  // For closing. The channel waits while the queue of a subscription that never began is deleted.
  void DeleteAbandonedQueue();

 private:
  enum class AckMode : uint8_t { kAuto, kClient, kClientIndividual };

  struct Subscription {
    std::optional<std::string> id;
    std::string queue;
    AckMode ack_mode = AckMode::kAuto;
    bool is_of_topic = false;
    bool has_plain_slashes = false;
    // Earlier deliveries under its consumer tag were those of another subscription.
    uint64_t first_tag = 0;
    absl::btree_set<uint64_t> unsettled;
  };

  // A subscription on its way to its first delivery.
  struct Plan {
    Subscription subscription;
    std::string consumer_tag;
    std::string arguments;
    uint32_t prefetch = 0;
    // Whether its start is the end of the frame's work.
    bool finishes_frame = true;
  };

  static AckMode ReadAckMode(HeaderReader& headers);
  void DeclareAndBind(catalog::QueueDeclaration declaration, const Destination& destination,
                      Plan plan);
  void Consume(Plan plan);
  void FinishUnsubscribing(const std::string& consumer_tag, bool deletes_queue);
  // Null if the delivery's subscription has ended.
  Subscription* FindHolder(std::string_view consumer_tag, uint64_t tag);
  void CountInSlice(const Settlement& settlement);

  void OnDelivery(const session::Delivery& delivery) override;
  void OnCancelled(std::string_view consumer_tag) override;
  void OnTimedOut(std::string_view reason) override { work_.host().Fail({std::string(reason)}); }

  Work& work_;
  DeclaredQueues& declared_;
  // By consumer tag.
  std::map<std::string, Subscription, std::less<>> subscriptions_;
  uint64_t last_tag_ = 0;
  // The channel's, for its next consumer.
  uint32_t prefetch_ = 0;
  // It was made for the subscription that is beginning.
  std::string new_queue_;
};

}  // namespace quorate::stomp
