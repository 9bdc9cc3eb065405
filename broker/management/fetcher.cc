#include "broker/management/fetcher.h"

#include <string>
#include <utility>
#include <vector>

#include "broker/catalog/refusal.h"
#include "broker/management/message_json.h"
#include "broker/server/connection_set.h"
#include "broker/server/delivery_count.h"

namespace quorate::management {
namespace {

using proto::ShardCommand;
using proto::ShardReply;
using Settle = ShardCommand::Settle;

constexpr size_t kMaxBytes = 64 << 20;
constexpr Duration kMaxTime = std::chrono::seconds(5);

// Its pending command keeps it alive. If the stream ends, the shard gives back what it holds.
class Fetcher final : public cluster::Consumer, public std::enable_shared_from_this<Fetcher> {
 public:
  Fetcher(std::shared_ptr<Call> call, const catalog::Queue& queue, FetchTerms terms)
      : call_(std::move(call)),
        gateway_(call_->broker().gateway),
        queue_(queue.ref),
        terms_(terms),
        shows_delivery_count_(server::ShowsDeliveryCount(queue)),
        deadline_(gateway_.loop().Now() + kMaxTime) {}

  // One at a time, because nothing tells beforehand how large the next will be.
  void Continue() {
    if (messages_.size() >= terms_.count || bytes_ >= kMaxBytes ||
        gateway_.loop().Now() > deadline_) {
      return Finish();
    }
    consumer_ = gateway_.AddConsumer(queue_.shard, this);
    ShardCommand command;
    command.mutable_get()->set_queue(queue_.id.value());
    command.mutable_get()->set_consumer(consumer_.value());
    gateway_.Call(queue_.shard, std::move(command),
                  [self = shared_from_this()](const ShardReply& reply) { self->OnReply(reply); });
  }

  void OnDelivery(const cluster::Delivery& delivery) override {
    const queue::Record& record = delivery.record;
    const bool shows_count = shows_delivery_count_ && delivery.delivery_count > 0;
    const Message& message = messages_.emplace_back(Message{
        .consumer = consumer_,
        .number = delivery.number,
        .redelivered = delivery.redelivered,
        .exchange = std::string(record.exchange),
        .routing_key = std::string(record.routing_key),
        .properties = shows_count
                          ? server::WithDeliveryCount(record.properties, delivery.delivery_count)
                          : std::string(record.properties),
        .payload = std::string(record.body.substr(0, terms_.truncate)),
        .size = record.body.size()});
    bytes_ += sizeof(Message) + message.properties.size() + message.payload.size();
  }
  void OnCancelled() override {}
  void OnHungry() override {}
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}

 private:
  struct Message {
    ConsumerId consumer;
    uint64_t number = 0;
    bool redelivered = false;
    std::string exchange;
    std::string routing_key;
    std::string properties;
    std::string payload;
    size_t size = 0;
    // Ready messages behind it.
    uint64_t left = 0;
  };

  void OnReply(const ShardReply& reply) {
    gateway_.RemoveConsumer(consumer_);
    if (!messages_.empty() && messages_.back().consumer == consumer_) {
      messages_.back().left = reply.messages();
      return Continue();
    }
    if (reply.status() == ShardReply::EMPTY || !messages_.empty()) return Finish();
    const auto queue = catalog::Resource::OfQueue(call_->vhost(), (*call_)["name"]);
    call_->Answer(Refused(catalog::NotFound(queue)));
  }

  void Finish() {
    const bool removes = terms_.outcome != Settle::PEEKED && call_->CancelGivingUp();
    for (const Message& message : messages_) {
      gateway_.Settle(queue_.shard, message.consumer, message.number,
                      removes ? terms_.outcome : Settle::PEEKED);
    }
    // What is being removed must reach the client, whether or not the shard answers again.
    if (removes || messages_.empty()) return Answer();
    ShardCommand barrier;
    barrier.mutable_barrier();
    gateway_.Call(queue_.shard, std::move(barrier),
                  [self = shared_from_this()](const ShardReply& /*reply*/) { self->Answer(); });
  }

  void Answer() {
    const auto tally = call_->broker().connections.tallies().ForVhost(call_->vhost());
    tally->messages.delivered_get_manual_ack += messages_.size();
    if (terms_.outcome == Settle::ACKNOWLEDGED) tally->messages.acknowledged += messages_.size();
    call_->broker().background.Post(
        [self = shared_from_this()] { self->call_->Answer(self->Render()); });
  }

  HttpResponse Render() const {
    return ArrayResponse([&](JsonWriter& out) {
      for (const Message& message : messages_) {
        out.Value([&] {
          out.Member("exchange", LosslessText(message.exchange));
          out.Member("routing_key", LosslessText(message.routing_key));
          out.Member("redelivered", message.redelivered);
          out.Member("message_count", message.left);
          out.Member("properties", [&] { WriteProperties(out, message.properties); });
          out.Member("payload_bytes", message.size);
          WritePayload(out, message.payload, terms_.always_base64);
        });
      }
    });
  }

  const std::shared_ptr<Call> call_;
  cluster::Gateway& gateway_;
  const QueueRef queue_;
  const FetchTerms terms_;
  const bool shows_delivery_count_;
  const Instant deadline_;
  // Of the Get that is on its way.
  ConsumerId consumer_;
  std::vector<Message> messages_;
  size_t bytes_ = 0;
};

}  // namespace

void FetchMessages(std::shared_ptr<Call> call, const catalog::Queue& queue, FetchTerms terms) {
  std::make_shared<Fetcher>(std::move(call), queue, terms)->Continue();
}

}  // namespace quorate::management
