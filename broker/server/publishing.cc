#include "broker/server/publishing.h"

#include <algorithm>
#include <string_view>

namespace quorate::server {

// The gateway may keep it for longer than the channel lives.
class Publishing::Receiver final : public cluster::Publisher {
 public:
  explicit Receiver(Publishing& owner) : owner_(&owner) {}

  void Detach() { owner_ = nullptr; }

  void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) override {
    if (owner_ != nullptr) owner_->OnApplied(first_tag, count, bytes, refused);
  }

 private:
  Publishing* owner_;
};

Publishing::Publishing(ChannelContext& context)
    : context_(context),
      receiver_(std::make_shared<Receiver>(*this)),
      unapplied_bytes_(context.host().usage().unapplied),
      publisher_(context.vhost_tally().publishers) {}

Publishing::~Publishing() { static_cast<Receiver&>(*receiver_).Detach(); }

void Publishing::Publish(const Message& message) {
  const queue::Record& record = message.record;
  const uint64_t tag = next_tag_++;
  bool routed = !message.queues.empty();
  cluster::Gateway::Receipt receipt;
  if (routed) receipt = context_.gateway().Publish(message.queues, record, receiver_, tag);
  unapplied_count_ += receipt.shards;
  unapplied_bytes_.Add(receipt.bytes);

  for (const std::string_view caller : message.callers) {
    routed = context_.gateway().SendReply(caller, record) || routed;
  }
  Count(message, routed);
  if (!routed && message.mandatory) {
    constexpr auto kCode = amqp::ReplyCode::kNoRoute;
    context_.Send(amqp::BasicReturn{static_cast<uint16_t>(kCode), NameOf(kCode), record.exchange,
                                    record.routing_key},
                  record.properties, record.body);
  }

  if (!confirming_) return;
  unconfirmed_.push_back({.shards = receipt.shards});
  // This bounds the list while one shard is stuck and the others are not.
  unapplied_bytes_.Add(sizeof(Unconfirmed));
  // Like RabbitMQ, it answers each unroutable message in turn, right after its return.
  if (receipt.shards == 0) SendConfirms();
}

void Publishing::Count(const Message& message, bool routed) {
  publisher_.Set(1);
  context_.host().services().tallies.CountBody(message.record.body.size());
  context_.Count(&MessageTally::received);
  if (confirming_) context_.Count(&MessageTally::received_confirm);
  if (routed) {
    // A direct reply has no queue.
    context_.Count(&MessageTally::routed, std::max<size_t>(message.queues.size(), 1));
  } else {
    context_.Count(message.mandatory ? &MessageTally::unroutable_returned
                                     : &MessageTally::unroutable_dropped);
  }
}

void Publishing::OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) {
  unapplied_count_ -= count;
  unapplied_bytes_.Remove(bytes);
  refused_ = refused_ || refused;
  const uint64_t first_unconfirmed = next_tag_ - unconfirmed_.size();
  for (uint64_t tag = std::max(first_tag, first_unconfirmed); tag < first_tag + count; ++tag) {
    Unconfirmed& message = unconfirmed_[tag - first_unconfirmed];
    --message.shards;
    message.refused = message.refused || refused;
  }
  context_.Wake();
  if (unapplied_count_ == 0 && on_all_applied_) std::exchange(on_all_applied_, nullptr)();
}

void Publishing::SendConfirms() {
  while (!unconfirmed_.empty() && unconfirmed_.front().shards == 0) {
    const bool refused = unconfirmed_.front().refused;
    const auto* end = std::ranges::find_if(unconfirmed_, [&](const Unconfirmed& message) {
      return message.shards != 0 || message.refused != refused;
    });
    const auto count = static_cast<size_t>(end - unconfirmed_.begin());
    unconfirmed_.pop_front(count);
    unapplied_bytes_.Remove(count * sizeof(Unconfirmed));
    last_confirmed_number_ += count;
    if (refused) {
      context_.Send(amqp::BasicNack{.delivery_tag = last_confirmed_number_, .multiple = count > 1});
    } else {
      context_.Count(&MessageTally::confirmed, count);
      context_.Send(amqp::BasicAck{.delivery_tag = last_confirmed_number_, .multiple = count > 1});
    }
  }
}

void Publishing::AwaitApplied() {
  if (unapplied_count_ > 0) on_all_applied_ = context_.Await();
}

void Publishing::Describe(proto::ChannelReport& report) const {
  report.set_confirm(confirming_);
  report.set_unconfirmed(unconfirmed_.size());
}

void Publishing::Shrink() {
  if (unconfirmed_.empty()) unconfirmed_.clear();
}

}  // namespace quorate::server
