#include "broker/cluster/feeder.h"

#include <string>
#include <utility>

#include "base/log.h"
#include "broker/cluster/feed_coding.h"

namespace quorate::cluster {
namespace {

constexpr size_t kFeedBytes = size_t{1} << 20;
// A record keeps its whole segment in memory. An event that needs more reads than this has its
// messages scattered over a backlog, so they are copied instead.
constexpr size_t kMostSharedLoads = 8;
constexpr Duration kSubscriptionLimit{5000};

}  // namespace

void Feeder::HandleSubscribe(const Message& message) {
  const proto::Subscribe& subscribe = message.envelope.subscribe();
  const StreamId stream = StreamOf(subscribe);
  Subscription& subscription = subscriptions_[stream];
  if (subscribe.epoch() < subscription.epoch) return;
  if (subscribe.end()) {
    subscriptions_.erase(stream);
    return;
  }
  const bool is_new = subscribe.epoch() > subscription.epoch;
  if (is_new) subscription = {message.from(), subscribe.epoch(), subscribe.next_event()};
  subscription.last_heard = context_.loop.Now();
  while (!subscription.unacknowledged.empty() &&
         subscription.unacknowledged.front().next_event <= subscribe.next_event()) {
    subscription.unacknowledged_cost -= subscription.unacknowledged.front().cost;
    subscription.unacknowledged.pop_front();
  }
  // An empty feed travels behind the others, and so shows the subscriber whether one was lost.
  if (subscribe.next_event() != subscription.next_event) {
    Send(subscription, StartFeed(stream, subscription));
  }
  Pump(stream, subscription);
}

void Feeder::SendNewEvents() {
  for (const StreamId stream : shard_.TakeStreamsWithNewEvents()) {
    const auto found = subscriptions_.find(stream);
    if (found != subscriptions_.end()) Pump(stream, found->second);
  }
}

void Feeder::Tick() {
  absl::erase_if(subscriptions_, [&](const auto& entry) {
    return context_.loop.Now() - entry.second.last_heard > kSubscriptionLimit;
  });
}

void Feeder::Pump(StreamId stream, Subscription& subscription) {
  // Events are forgotten only once the stream has seen them, so it has a newer feed elsewhere.
  if (subscription.load != 0 || subscription.next_event < shard_.FirstEvent(stream)) return;
  Message feed = StartFeed(stream, subscription);
  size_t bytes = 0;
  for (const proto::ShardEvent& event : shard_.Events(stream, subscription.next_event)) {
    if (subscription.unacknowledged_cost >= kFeedWindow) break;
    if (event.has_deliveries()) {
      const ConsumerId consumer(event.deliveries().consumer());
      if (subscription.deliveries.empty()) {
        shard_.FindDeliveries(stream, consumer, event.deliveries().first(),
                              event.deliveries().count(), subscription.deliveries);
      }
      if (!FindBodies(stream, consumer, subscription)) break;
      bytes += EncodeDeliveries(subscription.deliveries, feed.payloads);
      subscription.deliveries.clear();
      subscription.complete = 0;
      subscription.loads = 0;
    }
    *feed.envelope.mutable_feed()->add_events() = event;
    ++subscription.next_event;
    bytes += sizeof event;
    if (bytes >= kFeedBytes) {
      Send(subscription, std::exchange(feed, StartFeed(stream, subscription)));
      bytes = 0;
    }
  }
  if (bytes > 0) Send(subscription, std::move(feed));
}

// Returns false, having started a read, if a body is on disk.
bool Feeder::FindBodies(StreamId stream, ConsumerId consumer, Subscription& subscription) {
  std::vector<queue::HeldDelivery>& deliveries = subscription.deliveries;
  for (; subscription.complete < deliveries.size(); ++subscription.complete) {
    queue::HeldDelivery& held = deliveries[subscription.complete];
    if (held.record.empty()) held.record = bodies_.Find(held.lane, held.id);
    if (!held.record.empty()) {
      if (subscription.loads > kMostSharedLoads) {
        held.record = SharedBytes(std::string(held.record.view()));
      }
      continue;
    }
    ++subscription.loads;
    subscription.load = ++last_load_;
    bodies_.Load(
        held.lane, held.id, (deliveries.size() - subscription.complete) * held.record_size,
        [this, stream, consumer, load = subscription.load] { OnLoaded(stream, load, consumer); });
    return false;
  }
  return true;
}

void Feeder::OnLoaded(StreamId stream, uint64_t load, ConsumerId consumer) {
  const auto found = subscriptions_.find(stream);
  if (found == subscriptions_.end() || found->second.load != load) return;
  Subscription& subscription = found->second;
  subscription.load = 0;
  queue::HeldDelivery& held = subscription.deliveries[subscription.complete];
  held.record = bodies_.Find(held.lane, held.id);
  if (held.record.empty()) {
    std::vector<queue::HeldDelivery> still_held;
    shard_.FindDeliveries(stream, consumer, held.number, 1, still_held);
    if (!still_held.empty()) {
      context_.FailStorage(id_, absl::DataLossError(Text("message ", held.id, " of queue ",
                                                         held.lane.queue, " is missing")));
      return;
    }
    // The consumer or its queue went away meanwhile, so look again at what it holds.
    subscription.deliveries.clear();
    subscription.complete = 0;
  }
  Pump(stream, subscription);
}

Message Feeder::StartFeed(StreamId stream, const Subscription& subscription) const {
  Message message = Message::ForLoop(stream.loop);
  proto::Feed& feed = *message.envelope.mutable_feed();
  feed.set_group(id_.value());
  feed.set_incarnation(stream.incarnation.value());
  feed.set_epoch(subscription.epoch);
  feed.set_first_event(subscription.next_event);
  return message;
}

void Feeder::Send(Subscription& subscription, Message feed) {
  if (const size_t cost = FeedCost(feed); cost > 0) {
    subscription.unacknowledged.push_back({subscription.next_event, cost});
    subscription.unacknowledged_cost += cost;
  }
  context_.courier.Send(subscription.member, std::move(feed), raft::Traffic::kData);
}

}  // namespace quorate::cluster
