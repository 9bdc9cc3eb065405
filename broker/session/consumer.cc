#include "broker/session/consumer.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <ratio>
#include <utility>

#include "base/client_log.h"
#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"
#include "broker/queue/model/shard_types.h"
#include "broker/session/channel.h"
#include "broker/session/connection.h"
#include "broker/session/herald.h"
#include "broker/session/look_ahead.h"

namespace quorate::session {
namespace {

using proto::ShardCommand;
using proto::ShardReply;

// Deadlines are rounded up to this, so that deliveries close in time share a run of tags.
using DeadlineStep = std::chrono::duration<int64_t, std::deci>;
// As good as for ever, and safe to add to the time.
constexpr Duration kLongestTimeout = std::chrono::years(1000);

ShardCommand::Settle::Outcome ToProto(Outcome outcome) {
  switch (outcome) {
    case Outcome::kAcknowledged:
      return ShardCommand::Settle::ACKNOWLEDGED;
    case Outcome::kRejected:
      return ShardCommand::Settle::REJECTED;
    case Outcome::kFailed:
      return ShardCommand::Settle::FAILED;
    case Outcome::kReturned:
      return ShardCommand::Settle::RETURNED;
    case Outcome::kPeeked:
      break;
  }
  return ShardCommand::Settle::PEEKED;
}

bool Requeues(Outcome outcome) {
  return outcome != Outcome::kAcknowledged && outcome != Outcome::kRejected;
}

// The result views `scratch`.
cluster::Delivery AsAmqp091(cluster::Delivery delivery, message::ConversionScratch& scratch) {
  delivery.record = message::AsAmqp091(delivery.record, scratch);
  if (!scratch.body.empty()) delivery.large_record = {};
  return delivery;
}

void FillLimits(const Consumer& consumer, const DeliveryBook& book, ShardCommand::Limits& limits) {
  if (!consumer.terms().no_ack) limits.set_prefetch(consumer.prefetch());
  limits.set_needs_loans(book.global_prefetch.limited());
  if (consumer.terms().has_credit) limits.set_credit_end(Credit::kNone);
}

}  // namespace

struct Consumer::Found {
  cluster::Delivery delivery;
  SharedBytes record;
};

class Consumer::Receiver final : public cluster::Consumer {
 public:
  explicit Receiver(session::Consumer& consumer) : consumer_(consumer) {}

  void OnDelivery(const cluster::Delivery& delivery) override { consumer_.OnDelivery(delivery); }
  void OnCancelled() override { consumer_.OnQueueGone(); }

  void OnHungry() override {
    consumer_.book_.global_prefetch.OnHungry(consumer_.id_, consumer_.counts_globally());
    consumer_.channel_.Wake();
  }

  void OnLoanUsed(uint32_t lent, uint32_t /*used*/) override {
    consumer_.book_.global_prefetch.OnLoanEnded(consumer_.id_, lent);
    consumer_.channel_.Wake();
  }

  void OnRecall(proto::ShardEvent::Recall::Urgency urgency) override {
    if (urgency == proto::ShardEvent::Recall::AT_ONCE) return consumer_.EndLookAhead();
    if (consumer_.look_ahead_) consumer_.look_ahead_->Hurry();
  }

 private:
  session::Consumer& consumer_;
};

class Consumer::StreamTaker final : public StreamFeed::Taker {
 public:
  StreamTaker(Consumer& consumer, StreamWish wish)
      : consumer_(consumer),
        feed_(consumer.channel_.session().clients(), consumer.queue_, consumer.terms_.queue,
              std::move(wish), *this) {}

  StreamFeed& feed() { return feed_; }

  bool HasRoomForMessage() override {
    const Consumer& own = consumer_;
    const bool is_at_prefetch =
        !own.terms_.no_ack && own.prefetch_ != 0 && own.unsettled_.amount() >= own.prefetch_;
    return own.running() && !own.book_.is_closing && own.channel_.session().connection()->open() &&
           !is_at_prefetch && (own.credit_ == nullptr || own.credit_->left() > 0) &&
           !awaits_memory_ && !has_met_misfit_ &&
           own.unwritten_.amount() < std::min<size_t>(own.window_, kStreamWindow) &&
           !consumer_.IsHoarding();
  }

  bool AdmitsMessage(size_t bytes) override {
    if (bytes < kStreamWindow || consumer_.HasRoomFor({.cost = bytes})) return true;
    awaits_memory_ = true;
    consumer_.channel_.session().connection()->memory().AwaitRoom(bytes, consumer_.lifetime_.Get(),
                                                                  [this] {
                                                                    awaits_memory_ = false;
                                                                    feed_.Wake();
                                                                  });
    consumer_.channel_.Wake();
    return false;
  }

  bool takes_amqp10() const override { return consumer_.terms_.takes_amqp10; }
  bool Wants(const message::Record& record) override { return consumer_.observer_.Wants(record); }
  void OnFed() override {
    if (consumer_.credit_) consumer_.credit_->OnFed();
  }

  void TakeMessage(const message::Record& record) override {
    // A message that does not fit the frames of AMQP 0-9-1 is shortened, since it stays anyway.
    if (const auto misfit =
            takes_amqp10() ? consumer_.observer_.FindMisfit(record) : std::nullopt) {
      has_met_misfit_ = true;
      return consumer_.channel_.FailUnprompted(PreconditionFailed(
          Text("a message of ", consumer_.resource().ToText(), " cannot be sent: ", *misfit)));
    }
    const cluster::Delivery delivery{.number = consumer_.last_given_ + 1,
                                     .cost = queue::DeliveryCost(record.body.size()),
                                     .record = record};
    if (consumer_.CanTake(record)) return consumer_.Deliver(delivery, std::nullopt);
    message::ConversionScratch scratch;
    consumer_.Deliver(AsAmqp091(delivery, scratch), std::nullopt);
  }

 private:
  Consumer& consumer_;
  StreamFeed feed_;
  bool awaits_memory_ = false;
  bool has_met_misfit_ = false;
};

Consumer::Consumer(Channel& channel, DeliveryBook& book, Observer& observer, QueueRef queue,
                   Terms terms, std::optional<Duration> own_timeout)
    : channel_(channel),
      book_(book),
      observer_(observer),
      queue_(queue),
      terms_(std::move(terms)),
      own_timeout_(own_timeout),
      receiver_(std::make_unique<Receiver>(*this)),
      id_(gateway().AddConsumer(queue, receiver_.get())),
      unsettled_(channel.session().usage().unacknowledged),
      unwritten_(channel.session().usage().windowed_output),
      unapplied_(channel.session().usage().unapplied),
      of_session_(channel.session().usage().consumers, 1),
      of_windows_(channel.session().usage().windows),
      of_gets_(channel.session().usage().pending_gets),
      arguments_size_(channel.session().usage().consumer_arguments, terms_.arguments.size()),
      of_vhost_(channel.session().tally().consumers),
      of_protocol_(channel.labelled_tally() != nullptr
                       ? channel.labelled_tally()->consumers
                       : channel.session().tally().amqp10_consumers) {
  ReadQueueSettings();
}

Consumer::~Consumer() = default;

cluster::Gateway& Consumer::gateway() const { return channel_.session().clients().gateway(); }

QueueRef Consumer::queue() const { return gateway().Locate(queue_); }

catalog::Resource Consumer::resource() const {
  return catalog::Resource::OfQueue(channel_.session().vhost(), terms_.queue);
}

void Consumer::ReadQueueSettings() {
  const LoopClients& clients = channel_.session().clients();
  settings_read_at_tick_ = clients.ticks();
  const catalog::Queue* queue = clients.topology().FindQueue(this->queue());
  if (queue == nullptr) return;
  // Consumers of a classic queue do not expect the header, unless the queue acts on the count.
  shows_delivery_count_ = queue->is_quorum() || queue->delivery_limit() || queue->delays_retries();
  timeout_ = own_timeout_ ? own_timeout_ : queue->consumer_timeout();
  // As in RabbitMQ, only queues declared as `quorum` have a timeout that nobody asked for.
  const Duration usual = clients.options().consumer_timeout;
  if (!timeout_ && queue->is_quorum() && usual > Duration(0)) timeout_ = usual;
}

void Consumer::Describe(proto::ConsumerReport& report) const {
  report.set_tag(terms_.tag);
  report.set_queue(terms_.queue);
  report.set_shard(queue().shard.value());
  report.set_queue_id(queue().id.value());
  report.set_id(id_.value());
  report.set_ack_required(!terms_.no_ack);
  report.set_exclusive(terms_.exclusive);
  report.set_prefetch(prefetch_);
  report.set_arguments(terms_.arguments);
  report.set_timeout_ms(timeout_.value_or(Duration(0)).count());
  if (!stream_) return;
  report.set_offset(stream_->feed().offset());
  report.set_consumed(stream_->feed().given());
}

// Starting and stopping.

void Consumer::ReadStream(StreamWish wish) {
  stream_ = std::make_unique<StreamTaker>(*this, std::move(wish));
}

void Consumer::Subscribe(int64_t priority, uint32_t prefetch,
                         absl::AnyInvocable<void(std::string_view)> started) {
  Session& session = channel_.session();
  prefetch_ = prefetch;
  started_.Get() = std::move(started);
  if (terms_.has_credit)
    credit_ = std::make_unique<Credit>(gateway(), queue_, id_, stream_ ? &stream_->feed() : nullptr,
                                       unwritten_);
  of_windows_.Set(1);
  window_ =
      std::min<uint64_t>(session.clients().options().windows_to_share / session.usage().windows,
                         queue::kConsumerWindow);

  ShardCommand command;
  ShardCommand::Consume& consume = *command.mutable_consume();
  consume.set_consumer(id_.value());
  consume.set_exclusive(terms_.exclusive || terms_.rank != 0);
  consume.set_displaces(terms_.rank != 0);
  consume.set_priority(terms_.rank != 0 ? terms_.rank : priority);
  consume.set_is_link(terms_.is_link && !stream_ && gateway().version() >= catalog::kLinksVersion);
  consume.set_window_cut(queue::kConsumerWindow - window_);
  FillLimits(*this, book_, *consume.mutable_limits());
  gateway().Call(queue_, std::move(command), channel_.Await([this](const ShardReply& reply) {
    reply.status() == ShardReply::OK ? Announce() : Refuse(reply);
    if (stream_ && running()) stream_->feed().Start(reply.bounds());
  }));
}

// Any event shows that the consumer has started, and may come before the reply.
void Consumer::Announce() {
  if (state_ != State::kStarting || is_get()) return;
  state_ = State::kRunning;
  book_.running.emplace(terms_.tag, this);
  of_vhost_.Set(1);
  of_protocol_.Set(terms_.takes_amqp10 || channel_.labelled_tally() != nullptr ? 1 : 0);
  channel_.session().clients().herald().AnnounceConsumer(channel_.session(), channel_.number(),
                                                         *this, "created");
  (*std::exchange(started_, {}))(terms_.tag);
}

void Consumer::Refuse(const ShardReply& reply) {
  gone_ = true;
  Stop();
  if (reply.status() == ShardReply::EXCLUSIVE_USE) {
    return channel_.Fail(
        {Error::Kind::kAccessRefused, Text(resource().ToText(), " in exclusive use")});
  }
  channel_.session().clients().admin().FinishRemoval(queue_, channel_.Await());
  channel_.Fail(catalog::NotFound(resource()));
}

void Consumer::Get(Task on_empty) {
  of_gets_.Set(1);
  ShardCommand command;
  command.mutable_get()->set_consumer(id_.value());
  gateway().Call(
      queue_, std::move(command),
      channel_.Await([this, then = std::move(on_empty)](const ShardReply& reply) mutable {
        OnGetReply(reply, std::move(then));
      }));
}

void Consumer::OnGetReply(const ShardReply& reply, Task on_empty) {
  of_gets_.Set(0);
  if (const std::unique_ptr<Found> found = std::move(found_)) {
    ByteReader reader(found->record.view());
    found->delivery.record = message::ReadRecord(reader);
    if (!channel_.Permits(CheckFits(found->delivery.record))) {
      SendOutcome(found->delivery.number, Outcome::kPeeked);
    } else if (HasRoomFor(found->delivery)) {
      Deliver(found->delivery, reply.messages());
    } else {
      // The shard then forgets this consumer, so that it can ask again.
      SendOutcome(found->delivery.number, Outcome::kPeeked);
      return channel_.session().connection()->memory().AwaitRoom(
          found->delivery.cost, lifetime_.Get(),
          channel_.Await(
              [this, then = std::move(on_empty)]() mutable { GetAgain(std::move(then)); }));
    }
  } else if (reply.status() == ShardReply::EMPTY) {
    gone_ = true;
    channel_.Count(&MessageTally::get_empty);
    if (channel_.session().gate().IsDiverted()) channel_.session().clients().NotePolled(queue());
    on_empty();
  } else {
    // Even with OK: the queue was deleted before the message could be read.
    Refuse(reply);
  }
  Stop();
}

void Consumer::GetAgain(Task on_empty) {
  if (channel_.session().connection()->open()) return Get(std::move(on_empty));
  gone_ = true;
  Stop();
}

void Consumer::Cancel(Task done) {
  state_ = State::kCancelling;
  SendCancel(/*release=*/false, std::move(done));
}

void Consumer::TimeOut(const TagRun& run) {
  // First, or the messages would come straight back.
  if (running()) {
    const std::string reason =
        Text("consumer '", terms_.tag, "' of ", resource().ToText(),
             " timed out waiting for a delivery acknowledgement. Timeout used: ",
             timeout_.value_or(Duration()).count(), " ms");
    LogOfClient(LogLevel::kWarning, "connection ", channel_.session().connection()->info().name(),
                ": ", reason);
    state_ = State::kEvicting;
    SendCancel(/*release=*/false, [this] { NotifyCancel(); });
    observer_.OnTimedOut(reason);
    if (!terms_.understands_cancel) channel_.FailUnprompted(PreconditionFailed(reason));
  }
  Settle(run, Outcome::kReturned);
}

void Consumer::Release(bool is_one_of_many) {
  Stop();
  if (std::exchange(gone_, true)) return;
  if (!is_one_of_many)
    return credit_ ? ReleaseWithUnseen([] {}) : SendCancel(/*release=*/true, [] {});
  Teardown& teardown = channel_.session().teardown();
  teardown.Add(queue_.shard, channel_.Await([this, &teardown] {
    ReleaseWithUnseen([&teardown, shard = queue_.shard] { teardown.OnAnswered(shard); });
  }));
}

// The shard has gone on dealing to it meanwhile, also what the consumers before it gave back. No
// client saw those deliveries, so they must not count as failed.
void Consumer::ReleaseWithUnseen(Task then) {
  ShardCommand unseen;
  unseen.mutable_settle()->set_consumer(id_.value());
  unseen.mutable_settle()->set_outcome(ShardCommand::Settle::PEEKED);
  unseen.mutable_settle()->add_ranges(last_given_ + 1);
  unseen.mutable_settle()->add_ranges(std::numeric_limits<uint64_t>::max());
  gateway().Atomically([&] {
    gateway().Call(queue_, std::move(unseen), nullptr);
    SendCancel(/*release=*/true, std::move(then));
  });
}

void Consumer::SendCancel(bool release, Task then) {
  EndLookAhead();
  ShardCommand command;
  command.mutable_cancel()->set_consumer(id_.value());
  command.mutable_cancel()->set_release(release);
  auto on_reply = [this, then = std::move(then)](const ShardReply& reply) mutable {
    Stop();
    if (!reply.queue_deleted()) return then();
    gone_ = true;
    channel_.session().clients().admin().FinishRemoval(queue_, channel_.Await(std::move(then)));
  };
  gateway().Call(queue_, std::move(command), channel_.Await(std::move(on_reply)));
}

void Consumer::NotifyCancel() {
  if (!terms_.understands_cancel) return;
  // A client that deletes its own consumer's queue expects the answer to that first.
  channel_.AfterWaits([&observer = observer_, tag = terms_.tag] { observer.OnCancelled(tag); });
}

void Consumer::OnQueueGone() {
  gone_ = true;
  Announce();
  // Otherwise a command is on its way, whose reply will stop it.
  if (!running()) return;
  NotifyCancel();
  Stop();
}

void Consumer::Stop() {
  if (state_ == State::kStopped) return;
  if (state_ != State::kStarting) {
    book_.running.erase(terms_.tag);
    channel_.session().clients().herald().AnnounceConsumer(channel_.session(), channel_.number(),
                                                           *this, "deleted");
  }
  state_ = State::kStopped;
  of_vhost_.Set(0);
  of_protocol_.Set(0);
  if (credit_) credit_->Stop();
  if (look_ahead_) look_ahead_->Abandon();
  gateway().RemoveConsumer(id_);
  if (stream_) stream_->feed().Stop();
  book_.global_prefetch.Forget(id_);
  channel_.Wake();
  FinishIfDone();
}

void Consumer::FinishIfDone() {
  if (state_ != State::kStopped || unsettled_.amount() > 0) return;
  of_session_.Set(0);
  of_windows_.Set(0);
  book_.finished.push_back(id_);
  channel_.Wake();
}

// Delivering.

void Consumer::OnDelivery(const cluster::Delivery& delivery) {
  if (look_ahead_ == nullptr) return Accept(delivery);
  if (delivery.reserved) {
    look_ahead_->Keep(delivery);
    return HandReserved();
  }
  // The shard sends no ordinary delivery while any is reserved.
  look_ahead_->HandAll();
  Accept(delivery);
}

void Consumer::Accept(const cluster::Delivery& delivery) {
  if (CanTake(delivery.record)) return AcceptConverted(delivery);
  message::ConversionScratch scratch;
  cluster::Delivery converted = AsAmqp091(delivery, scratch);
  // A get keeps its record as bytes.
  if (is_get()) converted.large_record = {};
  AcceptConverted(converted);
}

void Consumer::AcceptConverted(const cluster::Delivery& delivery) {
  if (is_get()) {
    found_ = std::make_unique<Found>(Found{delivery, delivery.large_record});
    if (!found_->record.empty()) return;
    std::string copy;
    message::AppendRecord(delivery.record, copy);
    found_->record = SharedBytes(std::move(copy));
  } else if (state_ == State::kEvicting) {
    SendOutcome(delivery.number, Outcome::kReturned);
  } else if (state_ == State::kRefusing) {
    SendOutcome(delivery.number, Outcome::kPeeked);
  } else {
    Announce();
    if (Refusal error = CheckFits(delivery.record)) {
      return RefuseDelivery(delivery, *std::move(error));
    }
    if (!Postpone(delivery)) Deliver(delivery, std::nullopt);
    if (credit_) credit_->OnArrived(delivery.number);
  }
}

// The client's acknowledgement would destroy what it never saw. So the message stays for another,
// unless its queue ends with this one.
Refusal Consumer::CheckFits(const message::Record& record) const {
  const std::optional<std::string> misfit = observer_.FindMisfit(record);
  if (!misfit) return std::nullopt;
  const catalog::Queue* queue = gateway().topology().FindQueue(this->queue());
  if (queue == nullptr || queue->owner() || (queue->auto_delete() && !is_get()))
    return std::nullopt;
  return PreconditionFailed(Text("a message stays in ", resource().ToText(), ": ", *misfit));
}

// Closing the channel at once would count as a failure of each message that is on its way.
void Consumer::RefuseDelivery(const cluster::Delivery& delivery, Error error) {
  if (std::exchange(state_, State::kRefusing) == State::kRunning) {
    SendCancel(/*release=*/false, [] {});
  }
  SendOutcome(delivery.number, Outcome::kPeeked);
  channel_.AfterWaits(
      [&channel = channel_, error = std::move(error)] { channel.FailUnprompted(error); });
}

bool Consumer::HasRoomFor(const cluster::Delivery& delivery) const {
  Connection* connection = channel_.session().connection();
  return connection == nullptr || !connection->open() ||
         connection->memory().AdmitDelivery(delivery.cost, connection->output_size().unwritten);
}

// Only a delivery that fills the window by itself has none behind it, which would overtake it. The
// window then stays shut until there is room.
bool Consumer::Postpone(const cluster::Delivery& delivery) {
  if (delivery.cost < window_ || !running() || HasRoomFor(delivery)) return false;
  channel_.session().connection()->memory().AwaitRoom(delivery.cost, lifetime_.Get(),
                                                      [this, cost = delivery.cost] {
                                                        drained_ += cost;
                                                        ReopenWindow();
                                                      });
  SendOutcome(delivery.number, Outcome::kPeeked);
  channel_.Wake();
  return true;
}

void Consumer::Deliver(const cluster::Delivery& delivery, std::optional<uint64_t> messages_left) {
  Session& session = channel_.session();
  if (settings_read_at_tick_ != session.clients().ticks()) ReadQueueSettings();
  Count(delivery);
  last_given_ = delivery.number;

  if (credit_) credit_->Use();
  const message::Record& record = delivery.record;
  Delivery given{.tag = ++book_.last_tag,
                 .consumer_tag = terms_.tag,
                 .redelivered = delivery.redelivered,
                 .delivery_count = delivery.delivery_count,
                 .record = record,
                 .properties = record.properties,
                 .messages_left = messages_left,
                 .receipt = delivery.receipt,
                 .failures = delivery.failures};
  if (!delivery.large_record.empty()) given.shared_body = delivery.large_record.Share(record.body);
  std::string counted;
  if (shows_delivery_count_ && delivery.delivery_count > 0) {
    counted = message::WithDeliveryCount(record.properties, delivery.delivery_count);
    given.properties = counted;
  }
  Write(given, delivery);
  if (session.is_traced())
    session.clients().herald().TraceDelivery(session, channel_.number(), terms_.queue, given);
  if (unsettled_.amount() == 0 && MayLookAhead())
    pace_.Get().OnBusy(session.clients().loop().Now());
  unsettled_.Add(1);
  if (counts_globally()) book_.global_prefetch.OnDelivered();
  if (terms_.no_ack) return;
  book_.unacked.Add({.first_tag = given.tag,
                     .count = 1,
                     .consumer = this,
                     .first_number = delivery.number,
                     .deadline = Deadline()});
}

void Consumer::Write(const Delivery& given, const cluster::Delivery& delivery) {
  Session& session = channel_.session();
  const Connection* connection = session.connection();
  if (connection == nullptr) return observer_.OnDelivery(given);
  Outlet* outlet = observer_.outlet();
  const auto end = [&] {
    const OutputSize size = outlet != nullptr ? outlet->size : connection->output_size();
    return size.written + size.unwritten;
  };
  const uint64_t before = end();
  observer_.OnDelivery(given);
  const uint64_t after = end();
  const size_t windowed_bytes = is_get() ? 0 : after - before;
  unwritten_.Add(windowed_bytes);
  (outlet != nullptr ? outlet->deliveries : session.unwritten())
      .Add(*this, lifetime_.Get(), after,
           {.first_number = delivery.number,
            .count = 1,
            .cost = delivery.cost,
            .windowed_bytes = windowed_bytes});
}

void Consumer::Count(const cluster::Delivery& delivery) {
  if (is_get()) {
    channel_.Count(terms_.no_ack ? &MessageTally::delivered_get_auto_ack
                                 : &MessageTally::delivered_get_manual_ack);
  } else {
    channel_.Count(terms_.no_ack ? &MessageTally::delivered_consume_auto_ack
                                 : &MessageTally::delivered_consume_manual_ack);
  }
  if (delivery.redelivered) channel_.Count(&MessageTally::redelivered);
}

Instant Consumer::Deadline() const {
  if (!timeout_) return Instant::max();
  return std::chrono::ceil<DeadlineStep>(channel_.session().HeardTime() +
                                         std::min(*timeout_, kLongestTimeout));
}

// Credit.

void Consumer::UpdateLimits(uint32_t prefetch) {
  EndLookAhead();
  prefetch_ = prefetch;
  if (stream_) return stream_->feed().Wake();
  ShardCommand command;
  command.mutable_set_limits()->set_consumer(id_.value());
  FillLimits(*this, book_, *command.mutable_set_limits()->mutable_limits());
  gateway().Call(queue_, std::move(command), channel_.Await());
}

void Consumer::Lend(uint32_t credit) {
  ShardCommand command;
  command.mutable_lend()->set_consumer(id_.value());
  command.mutable_lend()->set_credit(credit);
  gateway().Call(queue_, std::move(command), nullptr);
}

void Consumer::SetCredit(uint32_t credit) { credit_->Set(credit); }

void Consumer::QueryCredit(bool drains, Credit::Callback done) {
  credit_->Query(drains, std::move(done));
}

void Consumer::OnWritten(const WrittenRun& run) {
  unwritten_.Remove(run.windowed_bytes);
  if (terms_.no_ack) SettleNumbers(run.first_number, run.count, Outcome::kAcknowledged);
  drained_ += run.cost;
  ReopenWindow();
  if (credit_) credit_->OnWritten();
}

bool Consumer::IsHoarding() {
  if (terms_.no_ack || unsettled_.amount() <= kFewUnacknowledged ||
      channel_.session().usage().unacknowledged < kMaxUnacknowledged)
    return false;
  book_.withholding = true;
  if (!std::exchange(warned_of_hoarding_, true)) {
    LogOfClient(LogLevel::kWarning, "connection ", channel_.session().connection()->info().name(),
                " has reached the maximum (", kMaxUnacknowledged,
                ") of unacknowledged deliveries: pausing its consumer of ", resource().ToText());
  }
  return true;
}

void Consumer::ReopenWindow() {
  if (stream_) return stream_->feed().Wake();
  if (drained_ < window_ / 4 || !running() || IsHoarding()) return;
  ShardCommand command;
  command.mutable_drained()->set_consumer(id_.value());
  command.mutable_drained()->set_cost(std::exchange(drained_, 0));
  gateway().Call(queue_, std::move(command), nullptr);
}

// Looking ahead.

// A local shard answers at once anyway.
bool Consumer::MayLookAhead() const {
  return prefetch_ != 0 && prefetch_ <= LookAhead::kLargestPrefetch && running() &&
         !terms_.no_ack && !terms_.is_link && !stream_ && !book_.global_prefetch.limited() &&
         !IsLocalShard(queue_.shard);
}

void Consumer::FollowPace(uint64_t count) {
  LoopClients& clients = channel_.session().clients();
  const std::optional<uint32_t> wanted = pace_.Get().OnSettled(clients.loop().Now(), count);
  if (look_ahead_ == nullptr) {
    if (wanted.value_or(0) == 0 || gateway().version() < queue::kLookAheadVersion) return;
    look_ahead_ = std::make_unique<LookAhead>(
        gateway(), clients.memory().delivering, queue_, id_,
        [this](const cluster::Delivery& delivery) { Accept(delivery); });
  }
  if (wanted) look_ahead_->Want(*wanted);
  // The channel's tags are being gone through, so the next delivery waits for its turn.
  book_.with_room.push_back(id_);
  channel_.Wake();
}

void Consumer::HandReserved() {
  // What a closing client is given would be requeued as redelivered.
  if (book_.is_closing || !channel_.session().connection()->open()) return;
  while (unsettled_.amount() < prefetch_ && look_ahead_->HandNext()) {
  }
}

void Consumer::EndLookAhead() {
  if (pace_) pace_->Restart();
  if (look_ahead_) look_ahead_->End();
}

// Settling.

void Consumer::Settle(const TagRun& run, Outcome outcome, std::string_view annotations) {
  // Each run takes a copy, and one request can name a million runs. A queue keeps no more anyway.
  Session& session = channel_.session();
  if (annotations.empty() || stream_ ||
      session.usage().unapplied >= kMaxUnappliedBytes + queue::kMostAnnotatedBytes) {
    SettleNumbers(run.first_number, run.count, outcome);
  } else {
    SendAnnotated(run, outcome, annotations);
  }
  if (!Requeues(outcome) && MayLookAhead()) FollowPace(run.count);
  if (!counts_globally()) return;
  book_.global_prefetch.OnSettled(run.count);
  if (book_.global_prefetch.limited()) channel_.Wake();
}

void Consumer::SendAnnotated(const TagRun& run, Outcome outcome, std::string_view annotations) {
  ShardCommand command;
  ShardCommand::Settle& settle = *command.mutable_settle();
  settle.set_consumer(id_.value());
  settle.set_outcome(ToProto(outcome));
  settle.add_ranges(run.first_number);
  settle.add_ranges(run.count);
  settle.set_annotations(std::string(annotations));
  // They count as a message's bytes do, so that a client cannot run far ahead of the shard.
  if (!gone_) {
    unapplied_.Add(annotations.size());
    gateway().Call(
        queue_, std::move(command),
        lifetime_.Get().Guard([this, bytes = annotations.size()](const ShardReply& /*reply*/) {
          unapplied_.Remove(bytes);
          channel_.session().OnApplied();
          channel_.Wake();
        }));
  }
  unsettled_.Remove(run.count);
  FinishIfDone();
}

void Consumer::SettleNumbers(uint64_t first, uint64_t count, Outcome outcome) {
  CHECK(count <= unsettled_.amount());
  if (!gone_ && count > 0) SendOutcome(first, outcome, count);
  unsettled_.Remove(count);
  FinishIfDone();
}

void Consumer::SendOutcome(uint64_t number, Outcome outcome, uint64_t count) {
  if (stream_) return stream_->feed().Wake();
  const uint64_t end = number + count;
  if (Requeues(outcome)) {
    // The message belongs before the reserve.
    EndLookAhead();
  } else if (look_ahead_ && outcome == Outcome::kAcknowledged) {
    for (; number < end && look_ahead_->MayDelayAcknowledgement(); ++number) {
      gateway().AcknowledgeSoon(queue_, id_, number);
    }
  }
  if (number < end) gateway().Settle(queue_, id_, {number, end}, ToProto(outcome));
}

}  // namespace quorate::session
