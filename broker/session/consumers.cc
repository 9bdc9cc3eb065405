#include "broker/session/consumers.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/escaping.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/message/conversion.h"
#include "broker/routing/envelope.h"
#include "broker/session/channel.h"
#include "broker/session/connection.h"

namespace quorate::session {

// The consumer of the pseudo-queue for direct replies.
class Consumers::Replies final : public cluster::ReplyConsumer {
 public:
  Replies(Consumers& consumers, Consumer::Observer& observer, const Consumer::Terms& terms)
      : consumers_(consumers),
        observer_(observer),
        tag_(terms.tag),
        takes_amqp10_(terms.takes_amqp10),
        address_(Text(routing::kReplyPrefix,
                      consumers.channel_.session().clients().gateway().AddReplyConsumer(this))) {}

  const std::string& tag() const { return tag_; }
  const std::string& address() const { return address_; }

  void OnReply(const message::Record& sent) override {
    Channel& channel = consumers_.channel_;
    Connection& connection = *channel.session().connection();
    const size_t unread = connection.unwindowed_output();
    if (unread > kMaxOutputForReplies || !connection.memory().HasRoomForReply(unread)) return;
    channel.Count(&MessageTally::delivered_consume_auto_ack);
    message::ConversionScratch scratch;
    const message::Record record = takes_amqp10_ ? sent : message::AsAmqp091(sent, scratch);
    observer_.OnDelivery({.tag = ++consumers_.book_.last_tag,
                          .consumer_tag = tag_,
                          .record = record,
                          .properties = record.properties});
  }

 private:
  Consumers& consumers_;
  Consumer::Observer& observer_;
  const std::string tag_;
  const bool takes_amqp10_;
  const std::string address_;
};

Consumers::Consumers(Channel& channel) : channel_(channel) {}

Consumers::~Consumers() = default;

void Consumers::SetPrefetch(uint32_t count, Scope scope, Task done) {
  GlobalPrefetch& global = book_.global_prefetch;
  const bool was_limited = global.limited();
  global.set_limit(scope == Scope::kAllTogether ? count : 0);
  if (scope != Scope::kAllTogether) prefetch_ = count;
  for (const auto& [tag, consumer] : book_.running) {
    const uint32_t wanted = scope == Scope::kEachConsumer ? count : consumer->prefetch();
    if (wanted != consumer->prefetch() || was_limited != global.limited()) {
      consumer->UpdateLimits(wanted);
    }
  }
  channel_.AfterWaits(std::move(done));
  channel_.Wake();
}

bool Consumers::HasTag(std::string_view tag) const {
  return book_.running.contains(tag) || (replies_ != nullptr && replies_->tag() == tag);
}

void Consumers::Subscribe(Consumer::Terms terms, Consumer::Observer& observer,
                          absl::AnyInvocable<void(std::string_view)> started) {
  Session& session = channel_.session();
  // Only a connection can say when its deliveries have been written.
  CHECK(session.connection() != nullptr);
  if (terms.tag.empty()) terms.tag = "amq.ctag-" + session.clients().RandomName();
  if (HasTag(terms.tag)) {
    return channel_.Fail(
        {Error::Kind::kNotAllowed, Text("attempt to reuse consumer tag '", terms.tag, "'")});
  }
  if (terms.queue == routing::kReplyQueue) {
    if (SubscribeToReplies(terms, observer)) started(terms.tag);
    return;
  }

  if (!channel_.Permits(session.CheckRoomToGrow())) return;
  const catalog::Queue* queue = FindQueueToRead(terms.queue);
  int64_t priority = 0;
  std::optional<Duration> timeout;
  if (queue == nullptr || !ReadArguments(terms, priority, timeout)) return;
  StreamWish wish;
  if (!channel_.Permits(CheckStreamTerms(*queue, terms, wish))) return;
  Consumer& consumer = Add(
      std::make_unique<Consumer>(channel_, book_, observer, queue->ref, std::move(terms), timeout));
  if (queue->is_stream()) consumer.ReadStream(std::move(wish));
  consumer.Subscribe(priority, prefetch_, std::move(started));
}

Refusal Consumers::CheckStreamTerms(const catalog::Queue& queue, const Consumer::Terms& terms,
                                    StreamWish& wish) const {
  const auto resource = catalog::Resource::OfQueue(queue.vhost(), queue.name);
  const fields::TableView arguments(terms.arguments);
  if (!queue.is_stream()) {
    if (!arguments.Find("x-stream-offset")) return std::nullopt;
    return catalog::InvalidArgument(resource, "x-stream-offset", "it is only for streams");
  }
  if (book_.global_prefetch.limited()) return catalog::NotForStreams("global qos", resource);
  return StreamWish::Read(resource, arguments, channel_.session().clients().loop().WallNow(), wish);
}

bool Consumers::ReadArguments(const Consumer::Terms& terms, int64_t& priority,
                              std::optional<Duration>& timeout) {
  Session& session = channel_.session();
  if (session.usage().consumer_arguments + terms.arguments.size() > kMaxConsumerArguments) {
    channel_.Fail(
        {Error::Kind::kNotAllowed, Text("reached maximum (", kMaxConsumerArguments,
                                        " bytes) of consumers' arguments per connection")});
    return false;
  }
  for (const auto& [name, value] : fields::TableView(terms.arguments)) {
    const std::optional<int64_t> number = value.AsInteger();
    std::string_view fault;
    if (name == "x-priority") {
      priority = number.value_or(0);
      if (!number) fault = "expected an integer";
    } else if (name == "x-consumer-timeout") {
      timeout = Duration(number.value_or(0));
      if (number.value_or(0) <= 0) fault = "expected a positive number of milliseconds";
    }
    if (fault.empty()) continue;
    channel_.Fail(catalog::InvalidArgument(catalog::Resource::OfQueue(session.vhost(), terms.queue),
                                           name, fault));
    return false;
  }
  return true;
}

bool Consumers::SubscribeToReplies(const Consumer::Terms& terms, Consumer::Observer& observer) {
  if (replies_) return channel_.Permits(PreconditionFailed("reply consumer already set"));
  if (!terms.no_ack)
    return channel_.Permits(PreconditionFailed("reply consumer cannot acknowledge"));
  replies_ = std::make_unique<Replies>(*this, observer, terms);
  return true;
}

std::string_view Consumers::reply_to() const {
  return replies_ ? replies_->address() : std::string_view();
}

void Consumers::StopReplies() {
  if (const auto address = routing::ReplyAddressIn(reply_to())) {
    channel_.session().clients().gateway().RemoveReplyConsumer(*address);
  }
  replies_.reset();
}

void Consumers::Get(std::string_view queue, bool no_ack, Consumer::Observer& observer,
                    Task on_empty) {
  const catalog::Queue* found = FindQueueToRead(queue);
  if (found == nullptr) return;
  if (found->is_stream())
    return channel_.Fail(catalog::NotForStreams(
        "basic.get", catalog::Resource::OfQueue(found->vhost(), found->name)));
  Add(std::make_unique<Consumer>(channel_, book_, observer, found->ref,
                                 Consumer::Terms{.queue = found->name, .no_ack = no_ack}))
      .Get(std::move(on_empty));
}

const catalog::Queue* Consumers::FindQueueToRead(std::string_view name) {
  Session& session = channel_.session();
  if (session.usage().consumers >= kMaxConsumers) {
    channel_.Fail(
        {Error::Kind::kNotAllowed, Text("reached maximum (", kMaxConsumers,
                                        ") of consumers and unacknowledged gets per connection")});
    return nullptr;
  }
  const auto resource = catalog::Resource::OfQueue(session.vhost(), name);
  if (!channel_.Permits(session.rights().CheckRead(resource))) return nullptr;
  const Session::FoundQueue found = session.FindQueue(name);
  if (const auto* queue = std::get_if<const catalog::Queue*>(&found)) return *queue;
  channel_.Fail(std::get<Error>(found));
  return nullptr;
}

Consumer& Consumers::Add(std::unique_ptr<Consumer> consumer) {
  const ConsumerId id = consumer->id();
  return *consumers_.emplace(id, std::move(consumer)).first->second;
}

void Consumers::Cancel(std::string_view tag, Task done) {
  if (const auto found = book_.running.find(tag); found != book_.running.end()) {
    return found->second->Cancel(std::move(done));
  }
  if (HasTag(tag)) StopReplies();
  done();
}

Consumer* Consumers::Find(std::string_view tag) const {
  const auto found = book_.running.find(tag);
  return found == book_.running.end() ? nullptr : found->second;
}

void Consumers::SettleRange(IdRange tags, Outcome outcome, std::string_view annotations) {
  book_.unacked.TakeRange(tags, [&](const TagRun& run) { Settle(run, outcome, annotations); });
}

void Consumers::ReturnAll() {
  Take(/*tag=*/0, /*multiple=*/true,
       [this](const TagRun& run) { Settle(run, Outcome::kReturned); });
}

void Consumers::Take(uint64_t tag, bool multiple, UnackedTags::Visitor taken) {
  if (book_.unacked.Take(tag, multiple, taken)) return;
  channel_.Fail(PreconditionFailed(Text("unknown delivery tag ", tag)));
}

void Consumers::Settle(const TagRun& run, Outcome outcome, std::string_view annotations) {
  if (run.consumer == nullptr) return;
  if (outcome == Outcome::kAcknowledged) channel_.Count(&MessageTally::acknowledged, run.count);
  run.consumer->Settle(run, outcome, annotations);
}

void Consumers::AwaitShard(GroupId shard) {
  channel_.session().clients().gateway().AwaitShard(shard, channel_.Await());
}

void Consumers::CheckDeadlines(Instant now) {
  if (std::exchange(book_.withholding, false)) {
    for (const auto& [tag, consumer] : book_.running) consumer->ReopenWindow();
  }
  if (now < book_.unacked.earliest_deadline()) return;
  timeout_due_ = true;
  channel_.Wake();
}

void Consumers::CheckRights() {
  for (const auto& [id, consumer] : consumers_) {
    if (!consumer->consuming()) continue;
    if (const Refusal refusal = channel_.session().rights().CheckRead(consumer->resource())) {
      return channel_.FailUnprompted(*refusal);
    }
  }
}

bool Consumers::ReadFrom(const absl::btree_set<QueueRef>& queues) const {
  return std::ranges::any_of(
      book_.running, [&](const auto& entry) { return queues.contains(entry.second->queue()); });
}

void Consumers::Describe(proto::ChannelReport& report) const {
  report.set_prefetch(prefetch_);
  report.set_global_prefetch(book_.global_prefetch.limit());
  report.set_unacknowledged(book_.unacked.CountTags());
  for (const auto& [tag, consumer] : book_.running) consumer->Describe(*report.add_consumers());
}

void Consumers::Advance() {
  for (const ConsumerId id : std::exchange(book_.with_room, {})) {
    if (const auto found = consumers_.find(id); found != consumers_.end()) {
      found->second->HandReserved();
    }
  }
  // While the channel waits, a reply may be on its way to any consumer.
  if (!channel_.waiting()) {
    DestroyFinished();
    if (std::exchange(timeout_due_, false)) {
      book_.unacked.Expire(channel_.session().HeardTime(),
                           [](const TagRun& run) { run.consumer->TimeOut(run); });
    }
  }
  if (!book_.global_prefetch.limited()) return;
  for (const auto& [id, credit] : book_.global_prefetch.Lend()) consumers_.at(id)->Lend(credit);
}

void Consumers::DestroyFinished() {
  for (const ConsumerId id : std::exchange(book_.finished, {})) {
    const auto node = consumers_.extract(id);
    if (!node.mapped()->gone()) settling_shards_.insert(node.mapped()->queue().shard);
  }
}

void Consumers::Release() {
  StopReplies();
  DestroyFinished();
  const bool are_many = channel_.session().usage().consumers > Teardown::kMostAtOnce;
  for (const auto& [id, consumer] : consumers_) consumer->Release(are_many);
  for (const GroupId shard : settling_shards_) AwaitShard(shard);
}

}  // namespace quorate::session
