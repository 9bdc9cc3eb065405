#include "broker/cluster/shard/feeder.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "base/log.h"
#include "broker/cluster/client/feed.h"

namespace quorate::cluster {
namespace {

constexpr size_t kFeedBytes = size_t{1} << 20;
// A record keeps its whole segment in memory. An event that needs more reads than this has its
// messages scattered over a backlog, so they are copied instead.
constexpr size_t kMostSharedLoads = 8;
constexpr Duration kSubscriptionLimit{5000};

// Every later event of the feed waits for each read, so those should be few. Where consumers take
// turns, a read must therefore also span the messages of the others.
size_t BytesToRead(std::span<const queue::HeldDelivery> wanted) {
  constexpr size_t kWidestGap = size_t{256} << 10;
  size_t bytes = wanted.front().record_size;
  for (size_t i = 1; i < wanted.size() && bytes < BodyCache::kLargestLoad; ++i) {
    const queue::HeldDelivery& next = wanted[i];
    if (next.lane != wanted[i - 1].lane || next.id <= wanted[i - 1].id) break;
    const uint64_t skipped = next.id - wanted[i - 1].id - 1;
    if (skipped > kWidestGap / std::max<size_t>(next.record_size, 1)) break;
    bytes += (skipped + 1) * next.record_size;
  }
  return bytes;
}

}  // namespace

void Feeder::HandleSubscribe(const PeerMessage& message) {
  const proto::Subscribe& subscribe = message.envelope.subscribe();
  if (subscribe.awaits_repair() && shard_.rebuilt_as() != id_) return;
  const SenderId sender = SenderOf(subscribe);
  Subscription& subscription = subscriptions_[sender];
  if (subscribe.epoch() < subscription.epoch) return;
  if (subscribe.end()) {
    subscriptions_.erase(sender);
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
    Send(subscription, StartFeed(sender, subscription));
  }
  Pump(sender, subscription);
}

void Feeder::SendNewEvents(SenderId sender) {
  const auto found = subscriptions_.find(sender);
  if (found != subscriptions_.end()) Pump(sender, found->second);
}

void Feeder::Tick() {
  absl::erase_if(subscriptions_, [&](const auto& entry) {
    return context_.loop.Now() - entry.second.last_heard > kSubscriptionLimit;
  });
}

void Feeder::Pump(SenderId sender, Subscription& subscription) {
  // Events are forgotten only once the sender has seen them, so it has a newer feed elsewhere.
  if (subscription.next_event < shard_.FirstEvent(sender)) return;
  if (subscription.load == 0) SendInOrder(sender, subscription);
  if (subscription.load != 0) SendPreviews(sender, subscription);
}

// A confirm must not wait while the disk reads some consumer's backlog.
void Feeder::SendPreviews(SenderId sender, Subscription& subscription) {
  PeerMessage feed = StartFeed(sender, subscription);
  subscription.next_preview = std::max(subscription.next_preview, subscription.next_event);
  for (const proto::ShardEvent& event : shard_.Events(sender, subscription.next_preview)) {
    if (subscription.next_preview - subscription.next_event >= kMostPreviewed) break;
    if (event.has_applied()) *feed.envelope.mutable_feed()->add_previews() = event.applied();
    ++subscription.next_preview;
  }
  if (!feed.envelope.feed().previews().empty()) Send(subscription, std::move(feed));
}

void Feeder::SendInOrder(SenderId sender, Subscription& subscription) {
  PeerMessage feed = StartFeed(sender, subscription);
  size_t bytes = 0;
  for (const proto::ShardEvent& event : shard_.Events(sender, subscription.next_event)) {
    if (subscription.unacknowledged_cost >= kFeedWindow) break;
    if (event.has_deliveries()) {
      const ConsumerId consumer(event.deliveries().consumer());
      if (subscription.deliveries.empty()) {
        shard_.FindDeliveries(sender, consumer, event.deliveries().first(),
                              event.deliveries().count(), subscription.deliveries);
      }
      if (!FindBodies(sender, consumer, subscription)) break;
      bytes += EncodeDeliveries(subscription.deliveries, feed.payloads,
                                DeliveryExtras::Of(event.deliveries()));
      subscription.deliveries.clear();
      subscription.complete = 0;
      subscription.loads = 0;
    }
    *feed.envelope.mutable_feed()->add_events() = event;
    ++subscription.next_event;
    bytes += sizeof event;
    if (bytes >= kFeedBytes) {
      Send(subscription, std::exchange(feed, StartFeed(sender, subscription)));
      bytes = 0;
    }
  }
  if (bytes > 0) Send(subscription, std::move(feed));
}

// Returns false, having started a read, if a body is on disk.
bool Feeder::FindBodies(SenderId sender, ConsumerId consumer, Subscription& subscription) {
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
    const size_t bytes = BytesToRead(std::span(deliveries).subspan(subscription.complete));
    bodies_.Load(held.lane, held.id, bytes, [this, sender, consumer, load = subscription.load] {
      OnLoaded(sender, load, consumer);
    });
    return false;
  }
  return true;
}

void Feeder::OnLoaded(SenderId sender, uint64_t load, ConsumerId consumer) {
  const auto found = subscriptions_.find(sender);
  if (found == subscriptions_.end() || found->second.load != load) return;
  Subscription& subscription = found->second;
  subscription.load = 0;
  queue::HeldDelivery& held = subscription.deliveries[subscription.complete];
  held.record = bodies_.Find(held.lane, held.id);
  if (held.record.empty()) {
    std::vector<queue::HeldDelivery> still_held;
    shard_.FindDeliveries(sender, consumer, held.number, 1, still_held);
    if (!still_held.empty()) {
      context_.FailStorage(id_, absl::DataLossError(Text("message ", held.id, " of queue ",
                                                         held.lane.queue, " is missing")));
      return;
    }
    // The consumer or its queue went away meanwhile, so look again at what it holds.
    subscription.deliveries.clear();
    subscription.complete = 0;
  }
  Pump(sender, subscription);
}

PeerMessage Feeder::StartFeed(SenderId sender, const Subscription& subscription) const {
  PeerMessage message = PeerMessage::ForLoop(sender.loop);
  proto::Feed& feed = *message.envelope.mutable_feed();
  feed.set_group(id_.value());
  feed.set_incarnation(sender.incarnation.value());
  feed.set_epoch(subscription.epoch);
  feed.set_first_event(subscription.next_event);
  return message;
}

void Feeder::Send(Subscription& subscription, PeerMessage feed) {
  if (const size_t cost = FeedCost(feed); cost > 0) {
    subscription.unacknowledged.push_back({subscription.next_event, cost});
    subscription.unacknowledged_cost += cost;
  }
  context_.messenger.Send(subscription.member, std::move(feed), raft::Traffic::kData);
}

}  // namespace quorate::cluster
