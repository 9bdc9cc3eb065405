#include "broker/server/subscription.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"
#include "broker/server/delivery_count.h"
#include "broker/server/header_fitting.h"

namespace quorate::server {
namespace {

using amqp::ReplyCode;
using proto::ShardCommand;
using proto::ShardReply;

// Deadlines are rounded up to this, so that deliveries close in time share a run of tags.
using DeadlineStep = std::chrono::duration<int64_t, std::deci>;
// As good as for ever, and safe to add to the time.
constexpr Duration kLongestTimeout = std::chrono::years(1000);

}  // namespace

Subscription::Subscription(ChannelContext& context, DeliveryLedger& ledger, Terms terms)
    : context_(context),
      ledger_(ledger),
      terms_(std::move(terms)),
      id_(context.gateway().AddConsumer(terms_.queue.shard, this)),
      unsettled_(context.host().usage().unacknowledged),
      unwritten_(context.host().usage().windowed_output),
      of_connection_(context.host().usage().consumers, 1),
      of_windows_(context.host().usage().windows),
      of_gets_(context.host().usage().pending_gets),
      arguments_size_(context.host().usage().consumer_arguments, terms_.arguments.size()),
      of_vhost_(context.vhost_tally().consumers) {
  ReadQueueSettings();
}

void Subscription::ReadQueueSettings() {
  settings_read_at_tick_ = context_.host().services().ticks;
  const catalog::Queue* queue = context_.gateway().topology().FindQueue(terms_.queue);
  if (queue == nullptr) return;
  shows_delivery_count_ = ShowsDeliveryCount(*queue);
  timeout_ = terms_.own_timeout ? terms_.own_timeout : queue->consumer_timeout;
  // As in RabbitMQ, only queues declared as `quorum` have a timeout that nobody asked for.
  const Duration usual = context_.options().consumer_timeout;
  if (!timeout_ && queue->quorum && usual > Duration(0)) timeout_ = usual;
}

void Subscription::Describe(proto::ConsumerReport& report) const {
  report.set_tag(terms_.tag);
  report.set_queue(terms_.queue_name);
  report.set_shard(terms_.queue.shard.value());
  report.set_queue_id(terms_.queue.id.value());
  report.set_id(id_.value());
  report.set_ack_required(!terms_.no_ack);
  report.set_exclusive(terms_.exclusive);
  report.set_prefetch(terms_.prefetch);
  report.set_arguments(terms_.arguments);
  report.set_timeout_ms(timeout_.value_or(Duration(0)).count());
}

void Subscription::Consume(int64_t priority, bool no_wait) {
  no_wait_ = no_wait;
  of_windows_.Set(1);
  window_ =
      std::min<uint64_t>(kWindowsToShare / context_.host().usage().windows, queue::kConsumerWindow);
  ShardCommand command;
  ShardCommand::Consume& consume = *command.mutable_consume();
  consume.set_queue(terms_.queue.id.value());
  consume.set_consumer(id_.value());
  consume.set_exclusive(terms_.exclusive);
  consume.set_priority(priority);
  consume.set_window_cut(queue::kConsumerWindow - window_);
  FillLimits(*consume.mutable_limits());
  context_.gateway().Call(terms_.queue.shard, std::move(command),
                          context_.Await([this](const ShardReply& reply) {
                            reply.status() == ShardReply::OK ? Announce() : Refuse(reply);
                          }));
}

void Subscription::FillLimits(ShardCommand::Limits& limits) const {
  if (!terms_.no_ack) limits.set_prefetch(terms_.prefetch);
  limits.set_needs_loans(ledger_.global_prefetch.limited());
}

// Any event shows that the consumer has started, and may come before the reply.
void Subscription::Announce() {
  if (state_ != State::kStarting || is_get()) return;
  state_ = State::kRunning;
  ledger_.running.emplace(terms_.tag, this);
  of_vhost_.Set(1);
  context_.Reply(no_wait_, amqp::BasicConsumeOk{terms_.tag});
}

void Subscription::Refuse(const ShardReply& reply) {
  gone_ = true;
  Stop();
  if (reply.status() == ShardReply::EXCLUSIVE_USE) {
    return context_.Fail(
        {ReplyCode::kAccessRefused, Text(resource().ToText(), " in exclusive use")});
  }
  context_.admin().FinishRemoval(terms_.queue, context_.Await());
  context_.Fail(catalog::NotFound(resource()));
}

void Subscription::Get() {
  of_gets_.Set(1);
  ShardCommand command;
  command.mutable_get()->set_queue(terms_.queue.id.value());
  command.mutable_get()->set_consumer(id_.value());
  context_.gateway().Call(terms_.queue.shard, std::move(command),
                          context_.Await([this](const ShardReply& reply) { OnGetReply(reply); }));
}

void Subscription::OnGetReply(const ShardReply& reply) {
  of_gets_.Set(0);
  if (const std::unique_ptr<Found> found = std::move(found_)) {
    ByteReader reader(found->record.view());
    found->delivery.record = queue::ReadRecord(reader);
    const auto left = static_cast<uint32_t>(std::min<uint64_t>(reply.messages(), UINT32_MAX));
    if (context_.Permits(CheckFits(found->delivery.record))) {
      Deliver(found->delivery, amqp::BasicGetOk{.messages = left});
    } else {
      GiveBackUnseen(found->delivery);
    }
  } else if (reply.status() == ShardReply::EMPTY) {
    gone_ = true;
    context_.Count(&MessageTally::get_empty);
    context_.Send(amqp::BasicGetEmpty{});
  } else {
    // Even with OK: the queue was deleted before the message could be read.
    Refuse(reply);
  }
  Stop();
}

void Subscription::Cancel(bool no_wait) {
  state_ = State::kCancelling;
  SendCancel(/*release=*/false,
             [this, no_wait] { context_.Reply(no_wait, amqp::BasicCancelOk{terms_.tag}); });
}

void Subscription::Evict() {
  state_ = State::kEvicting;
  SendCancel(/*release=*/false, [this] { NotifyCancel(); });
}

void Subscription::Release() {
  Stop();
  if (!std::exchange(gone_, true)) SendCancel(/*release=*/true, [] {});
}

void Subscription::SendCancel(bool release, Task then) {
  ShardCommand command;
  command.mutable_cancel()->set_consumer(id_.value());
  command.mutable_cancel()->set_release(release);
  auto on_reply = [this, then = std::move(then)](const ShardReply& reply) mutable {
    Stop();
    if (!reply.queue_deleted()) return then();
    gone_ = true;
    context_.admin().FinishRemoval(terms_.queue, context_.Await(std::move(then)));
  };
  context_.gateway().Call(terms_.queue.shard, std::move(command),
                          context_.Await(std::move(on_reply)));
}

void Subscription::NotifyCancel() {
  if (!context_.client().understands_cancel) return;
  // A client that deletes its own consumer's queue expects the delete-ok first.
  context_.AfterWaits([&context = context_, tag = terms_.tag] {
    context.Send(amqp::BasicCancel{.consumer_tag = tag, .no_wait = true});
  });
}

void Subscription::UpdateLimits(uint32_t prefetch) {
  terms_.prefetch = prefetch;
  ShardCommand command;
  command.mutable_set_limits()->set_consumer(id_.value());
  FillLimits(*command.mutable_set_limits()->mutable_limits());
  context_.gateway().Call(terms_.queue.shard, std::move(command), context_.Await());
}

void Subscription::Lend(uint32_t credit) {
  ShardCommand command;
  command.mutable_lend()->set_consumer(id_.value());
  command.mutable_lend()->set_credit(credit);
  context_.gateway().Call(terms_.queue.shard, std::move(command), nullptr);
}

void Subscription::OnDelivery(const cluster::Delivery& delivery) {
  if (is_get()) {
    found_ = std::make_unique<Found>(Found{delivery, delivery.large_record});
    if (!found_->record.empty()) return;
    std::string copy;
    queue::AppendRecord(delivery.record, copy);
    found_->record = SharedBytes(std::move(copy));
  } else if (state_ == State::kEvicting) {
    context_.gateway().Settle(terms_.queue.shard, id_, delivery.number,
                              ShardCommand::Settle::RETURNED);
  } else if (state_ == State::kRefusing) {
    GiveBackUnseen(delivery);
  } else {
    Announce();
    if (auto error = CheckFits(delivery.record)) return RefuseDelivery(delivery, *std::move(error));
    Deliver(delivery, amqp::BasicDeliver{.consumer_tag = terms_.tag});
  }
}

// The client's acknowledgement would destroy headers that it never saw. So the message stays for
// another, unless its queue ends with this one.
std::optional<amqp::Error> Subscription::CheckFits(const queue::Record& record) const {
  const uint32_t frame_max = context_.client().frame_max;
  const size_t room = RoomForProperties(frame_max);
  if (record.properties.size() <= room) return std::nullopt;
  const size_t size = PublishedSize(record.properties);
  const catalog::Queue* queue = context_.gateway().topology().FindQueue(terms_.queue);
  if (size <= room || queue == nullptr || queue->owner || (queue->auto_delete && !is_get()))
    return std::nullopt;
  return catalog::PreconditionFailed(
      Text("a message stays in ", resource().ToText(), ": its properties of ", size,
           " bytes do not fit this connection's frame_max of ", frame_max));
}

void Subscription::GiveBackUnseen(const cluster::Delivery& delivery) {
  context_.gateway().Settle(terms_.queue.shard, id_, delivery.number, ShardCommand::Settle::PEEKED);
}

// Closing the channel at once would count as a failure of each message that is on its way.
void Subscription::RefuseDelivery(const cluster::Delivery& delivery, amqp::Error error) {
  if (std::exchange(state_, State::kRefusing) == State::kRunning)
    SendCancel(/*release=*/false, [] {});
  GiveBackUnseen(delivery);
  context_.AfterWaits(
      [&context = context_, error = std::move(error)] { context.FailUnprompted(error); });
}

template <typename Method>
void Subscription::Deliver(const cluster::Delivery& delivery, Method method) {
  if (settings_read_at_tick_ != context_.host().services().ticks) ReadQueueSettings();
  Count(delivery);
  const queue::Record& record = delivery.record;
  method.delivery_tag = context_.NextDeliveryTag();
  method.redelivered = delivery.redelivered;
  method.exchange = record.exchange;
  method.routing_key = record.routing_key;

  Output& output = context_.host().output();
  const size_t size_before = output.size();
  const auto send = [&](std::string_view properties) {
    if (delivery.large_record.empty()) return context_.Send(method, properties, record.body);
    context_.Send(method, properties, delivery.large_record.Share(record.body));
  };
  if (shows_delivery_count_ && delivery.delivery_count > 0) {
    send(WithDeliveryCount(record.properties, delivery.delivery_count));
  } else {
    send(record.properties);
  }
  const size_t windowed_bytes = is_get() ? 0 : output.size() - size_before;
  unwritten_.Add(windowed_bytes);
  output.Mark(*this, {.first_number = delivery.number,
                      .count = 1,
                      .cost = delivery.cost,
                      .windowed_bytes = windowed_bytes});

  unsettled_.Add(1);
  if (counts_globally()) ledger_.global_prefetch.OnDelivered();
  if (terms_.no_ack) return;
  ledger_.unacked.Add({.first_tag = method.delivery_tag,
                       .count = 1,
                       .subscription = this,
                       .first_number = delivery.number,
                       .deadline = Deadline()});
}

void Subscription::Count(const cluster::Delivery& delivery) {
  if (is_get()) {
    context_.Count(terms_.no_ack ? &MessageTally::delivered_get_auto_ack
                                 : &MessageTally::delivered_get_manual_ack);
  } else {
    context_.Count(terms_.no_ack ? &MessageTally::delivered_consume_auto_ack
                                 : &MessageTally::delivered_consume_manual_ack);
  }
  if (delivery.redelivered) context_.Count(&MessageTally::redelivered);
}

Instant Subscription::Deadline() {
  if (!timeout_) return Instant::max();
  return std::chrono::ceil<DeadlineStep>(context_.host().HeardTime() +
                                         std::min(*timeout_, kLongestTimeout));
}

void Subscription::OnWritten(const Output::Deliveries& deliveries) {
  unwritten_.Remove(deliveries.windowed_bytes);
  if (terms_.no_ack) {
    SettleNumbers(deliveries.first_number, deliveries.count, ShardCommand::Settle::ACKNOWLEDGED);
  }
  drained_ += deliveries.cost;
  ReopenWindow();
}

void Subscription::ReopenWindow() {
  if (drained_ < window_ / 4 || !running()) return;
  if (!terms_.no_ack && unsettled_.amount() > kFewUnacknowledged &&
      context_.host().usage().unacknowledged >= kMaxUnacknowledged) {
    ledger_.withholding = true;
    if (std::exchange(warned_of_hoarding_, true)) return;
    return LogWarning(
        "connection ", context_.client().name, " has reached the maximum (", kMaxUnacknowledged,
        ") of unacknowledged deliveries: pausing its consumer of ", resource().ToText());
  }
  ShardCommand command;
  command.mutable_drained()->set_consumer(id_.value());
  command.mutable_drained()->set_cost(std::exchange(drained_, 0));
  context_.gateway().Call(terms_.queue.shard, std::move(command), nullptr);
}

void Subscription::Settle(const TagRun& run, Outcome outcome) {
  SettleNumbers(run.first_number, run.count, outcome);
  if (!counts_globally()) return;
  ledger_.global_prefetch.OnSettled(run.count);
  if (ledger_.global_prefetch.limited()) context_.Wake();
}

void Subscription::SettleNumbers(uint64_t first, uint64_t count, Outcome outcome) {
  cluster::Gateway& gateway = context_.gateway();
  for (uint64_t number = first; number < first + count && !gone_; ++number) {
    gateway.Settle(terms_.queue.shard, id_, number, outcome);
  }
  unsettled_.Remove(count);
  FinishIfDone();
}

void Subscription::OnCancelled() {
  gone_ = true;
  Announce();
  // Otherwise a command is on its way, whose reply will stop it.
  if (!running()) return;
  NotifyCancel();
  Stop();
}

void Subscription::OnHungry() {
  ledger_.global_prefetch.OnHungry(id_, counts_globally());
  context_.Wake();
}

void Subscription::OnLoanUsed(uint32_t lent, uint32_t /*used*/) {
  ledger_.global_prefetch.OnLoanEnded(id_, lent);
  context_.Wake();
}

void Subscription::Stop() {
  if (state_ == State::kStopped) return;
  if (state_ != State::kStarting) ledger_.running.erase(terms_.tag);
  state_ = State::kStopped;
  of_vhost_.Set(0);
  context_.gateway().RemoveConsumer(id_);
  ledger_.global_prefetch.Forget(id_);
  context_.Wake();
  FinishIfDone();
}

void Subscription::FinishIfDone() {
  if (state_ != State::kStopped || unsettled_.amount() > 0) return;
  of_connection_.Set(0);
  of_windows_.Set(0);
  ledger_.finished.push_back(id_);
  context_.Wake();
}

}  // namespace quorate::server
