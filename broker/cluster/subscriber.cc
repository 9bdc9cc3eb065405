#include "broker/cluster/subscriber.h"

#include <utility>

#include "broker/cluster/feed_coding.h"

namespace quorate::cluster {

void Subscriber::Follow(MemberId source) {
  const bool is_poll_due = polls_.Beats(context_.loop.Now());
  if (source != source_) {
    Send(/*end=*/true);
    source_ = source;
    Restart();
  } else if (is_poll_due) {
    Send(/*end=*/false);
  }
}

bool Subscriber::Accept(const Message& feed) {
  const proto::Feed& header = feed.envelope.feed();
  if (header.epoch() != epoch_) return false;
  if (header.first_event() != next_event_) {
    Restart();
    return false;
  }
  next_event_ += header.events_size();
  unacknowledged_cost_ += FeedCost(feed);
  if (unacknowledged_cost_ >= kFeedWindow / 4) Send(/*end=*/false);
  return true;
}

void Subscriber::Restart() {
  ++epoch_;
  Send(/*end=*/false);
}

void Subscriber::Send(bool end) {
  if (!source_) return;
  Message message = Message::ForGroup(shard_);
  proto::Subscribe& subscribe = *message.envelope.mutable_subscribe();
  SetStream(subscribe, context_.stream());
  subscribe.set_epoch(epoch_);
  subscribe.set_next_event(next_event_);
  subscribe.set_end(end);
  unacknowledged_cost_ = 0;
  context_.courier.Send(source_, std::move(message));
}

}  // namespace quorate::cluster
