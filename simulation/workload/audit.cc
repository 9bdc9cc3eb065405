#include "simulation/workload/audit.h"

#include <algorithm>
#include <utility>

#include "base/coding.h"
#include "broker/catalog/topology/topology.h"
#include "broker/message/properties.h"

namespace quorate::simulation {
namespace {

using Entrance = QueueSpec::Entrance;

}  // namespace

namespace {

// What a message's x-death header says of one queue.
struct Death {
  std::string_view reason;
  int64_t count = 0;
};

Death DeathIn(std::string_view queue, const message::Record& record) {
  const auto properties = message::Properties::Parse(record.properties);
  const auto header = properties.ok() ? properties->FindHeader("x-death") : std::nullopt;
  const fields::ArrayView deaths =
      header.value_or(fields::FieldView()).AsArray().value_or(fields::ArrayView(""));
  for (const fields::FieldView death : deaths) {
    const auto field = [&](std::string_view name) {
      return death.AsTable().value_or(fields::TableView()).Find(name).value_or(fields::FieldView());
    };
    if (field("queue").AsString() == queue) {
      return {field("reason").AsString().value_or(""), field("count").AsInteger().value_or(0)};
    }
  }
  return {};
}

}  // namespace

MessageId Audit::OnPublished(const Publication& publication,
                             std::span<const Destination> destinations) {
  TrackedMessage& added = messages_.emplace_back(TrackedMessage{publication, world_.now()});
  added.elections_before = CountElections();
  for (const Destination& destination : destinations) {
    added.copies.push_back({destination.queue, destination.spec});
    if (const QueueSpec* dead = destination.spec->dead_letter_queue) {
      CHECK(destinations.size() == 1);
      added.copies.push_back({destination.dead_letter_queue, dead});
    }
  }
  return MessageId(messages_.size());
}

std::optional<MessageId> Audit::PickForRepeat(QueueRef queue) {
  for (uint64_t id = world_.Below(messages_.size() + 1); id > written_off_.value(); --id) {
    TrackedMessage& candidate = message(MessageId(id));
    if (candidate.copies.front().queue != queue) continue;
    candidate.repeated = true;
    world_.Count("messages published again for deduplication");
    return MessageId(id);
  }
  return std::nullopt;
}

std::string Audit::BodyOf(MessageId id) const {
  std::string body;
  PutVarint(body, id.value());
  body.append(messages_[id.value() - 1].publication.body_size, static_cast<char>(id.value()));
  return body;
}

void Audit::OnConfirmed(MessageId id, bool refused) {
  TrackedMessage& answered = message(id);
  if (!answered.confirmed) answered.confirmed_at = world_.now();
  (refused ? answered.refused : answered.confirmed) = true;
  world_.Count(refused ? "messages refused" : "messages confirmed");
  const Copy& copy = answered.copies.front();
  if (refused && !copy.spec->refuses) Fail(id, copy, "was refused by a queue without a limit");
  if (refused && copy.deliveries > 0) Fail(id, copy, "was delivered, and then refused");
  CheckCommit(id, refused);
}

void Audit::CheckCommit(MessageId id, bool refused) {
  const TrackedMessage& answered = message(id);
  if (answered.publication.transaction == 0) return;
  const auto [verdict, is_first] = verdicts_.try_emplace(answered.publication.transaction, refused);
  if (is_first && refused) world_.Count("transactions refused");
  if (verdict->second != refused)
    Fail(id, answered.copies.front(), "fared otherwise than the rest of its transaction");
}

MessageId Audit::OnDelivered(Reader& reader, const session::Delivery& delivery) {
  const MessageId id(ByteReader(delivery.record.body).Varint());
  if (!id || id.value() > messages_.size() || delivery.record.body != BodyOf(id)) {
    world_.Fail("delivered a body that nobody published");
  }
  if (id <= written_off_) return id;
  const TrackedMessage& delivered = message(id);
  Copy& copy = FindCopy(id, reader.queue);
  const QueueSpec& spec = *copy.spec;
  if (delivered.withdrawn) Fail(id, copy, "was delivered without a commit");
  if (spec.may_repeat || spec.is_replayed) {
    OnMovedDelivered(id, copy, delivery.record);
    return id;
  }
  if (spec.has_laps) FollowLaps(id, copy, delivery.record);
  if (copy.deliveries > 0 && !delivery.redelivered) {
    Fail(id, copy, "was delivered again without being marked as redelivered");
  }
  if (copy.deliveries > 0 && delivery.delivery_count <= copy.delivery_count) {
    Fail(id, copy, "was delivered again without a higher delivery count");
  }
  if (copy.deliveries == 0 && delivery.redelivered && !scenario_.is_short_of_memory() &&
      !readers_.ExcuseMark(reader.queue)) {
    Fail(id, copy, "was marked as redelivered, though no client can have seen it");
  }
  CheckIsFree(id, copy, "was delivered again");
  if (spec.entrance == Entrance::kDeadLetters) {
    CheckDeadLetter(id, delivery.record);
  } else if (delivered.refused) {
    Fail(id, copy, "was refused, and then delivered");
  } else if (delivered.dead_letter() != nullptr && delivered.dead_letter()->deliveries > 0) {
    Fail(id, copy, "was delivered after it had been dead-lettered");
  }
  CheckTimes(reader, id, copy, delivery.redelivered);
  if (std::exchange(copy.is_last_failure_in_doubt, false) && copy.holder->MayBeEvicted()) {
    --copy.failures;
  }
  if (spec.delivery_limit != 0 && copy.failures > spec.delivery_limit) {
    Fail(id, copy, "was delivered beyond its limit");
  }
  if (!delivery.redelivered) CheckOrder(reader, id, copy);

  world_.Count(delivery.redelivered ? "redeliveries" : "first deliveries");
  if (delivered.publication.transaction != 0) {
    visible_transactions_.insert(delivered.publication.transaction);
  }
  ++copy.deliveries;
  copy.delivery_count = delivery.delivery_count;
  copy.state = Copy::State::kHeld;
  copy.holder = reader.presence;
  return id;
}

// It is new to its queue each time that it arrives, so little can be said but that it must arrive.
void Audit::OnMovedDelivered(MessageId id, Copy& copy, const message::Record& record) {
  if (copy.settlement_applied && !copy.spec->may_repeat) Fail(id, copy, "was doubled by a replay");
  if (copy.spec->entrance == Entrance::kDeadLetters) CheckDeadLetter(id, record);
  ++copy.deliveries;
}

void Audit::CheckIsFree(MessageId id, const Copy& copy, std::string_view event) const {
  if (copy.state == Copy::State::kQueued) return;
  if (copy.settlement_applied || !copy.holder->MayBeEvicted()) {
    Fail(id, copy,
         Text(event, copy.state == Copy::State::kHeld ? " while a healthy consumer held it"
                                                      : " after it had been settled"));
  }
}

// On each lap the message is a new one to its queue.
void Audit::FollowLaps(MessageId id, Copy& copy, const message::Record& record) {
  const int64_t lap = DeathIn(copy.spec->name(), record).count;
  if (lap == copy.lap) return;
  if (lap != copy.lap + 1 || !copy.was_rejected) {
    Fail(id, copy, Text("came on lap ", lap, " without being rejected on the one before"));
  }
  copy = {.queue = copy.queue, .spec = copy.spec, .lap = lap};
  world_.Count("laps through two dead-letter exchanges");
}

void Audit::CheckDeadLetter(MessageId id, const message::Record& record) {
  const TrackedMessage& dead = message(id);
  if (dead.dead_letter()->deliveries > 0) return;
  const Copy& source = dead.copies.front();
  const QueueSpec& spec = *source.spec;
  if (source.state != Copy::State::kRejected) CheckIsFree(id, source, "was dead-lettered");
  const auto [reason, count] = DeathIn(spec.name(), record);
  if (count != 1) Fail(id, source, Text("has died ", count, " times by its header"));
  const bool has_cause =
      (reason == "rejected" && source.was_rejected) ||
      (reason == "expired" && spec.ttl > 0ms && !IsTooSoon(dead.published_at, dead.ttl(spec))) ||
      (reason == "maxlen" && (spec.drops_head || (spec.dead_letters_refused && !dead.confirmed))) ||
      (reason == "delivery_limit" && spec.delivery_limit != 0);
  if (!has_cause) Fail(id, source, Text("was dead-lettered as '", reason, "' without cause"));
  world_.Count(Text("dead letters from ", spec.name()));
}

void Audit::CheckTimes(const Reader& reader, MessageId id, const Copy& copy, bool redelivered) {
  const TrackedMessage& delivered = message(id);
  const QueueSpec& spec = *copy.spec;
  if (const auto delay = delivered.publication.delay) {
    if (IsTooSoon(delivered.published_at, *delay)) {
      Fail(id, copy,
           Text("came ", (delivered.published_at + *delay - world_.now()) / 1ms,
                " ms before it was due"));
    }
    if (copy.deliveries == 0) world_.Count("delayed messages delivered");
  }
  if (copy.given_back_at && spec.retry_delay > 0ms) {
    if (IsTooSoon(*copy.given_back_at, spec.retry_delay)) Fail(id, copy, "was retried too soon");
    world_.Count("delayed retries");
  }
  if (spec.ttl > 0ms && !redelivered && delivered.confirmed &&
      IsLongExpired(delivered, delivered.ttl(spec), reader.subscribed_at)) {
    Fail(id, copy, "went to a consumer that came after it had expired");
  }
}

// Only one consumer's deliveries have an order that a client can see.
void Audit::CheckOrder(Reader& reader, MessageId id, const Copy& copy) {
  const TrackedMessage& delivered = message(id);
  if (copy.spec->entrance == Entrance::kDelayed) return CheckDelayedOrder(reader, id, copy);
  if (delivered.repeated || copy.lap > 0 || copy.spec->entrance == Entrance::kDeadLetters) return;
  const uint64_t publisher = delivered.publication.publisher;
  const uint8_t priority = std::min(delivered.publication.priority, copy.spec->max_priority);
  for (uint8_t lower = 0; lower <= priority; ++lower) {
    const MessageId earlier = reader.latest[{publisher, lower}];
    if (earlier > id) return CheckMayBeLate(reader, id, copy, Text("message ", earlier));
  }
  reader.latest[{publisher, priority}] = id;
}

// Only what has come back from the reserve of another consumer is ever overtaken.
void Audit::CheckMayBeLate(const Reader& reader, MessageId id, const Copy& copy,
                           std::string_view what) {
  if (!copy.spec->may_reserve() || copy.spec->single_active ||
      !readers_.HadQuickRival(reader.queue, reader.serial, message(id).published_at)) {
    Fail(id, copy, Text("was overtaken by ", what));
  }
  world_.Count("deliveries that came late from another's reserve");
}

// Whatever the clocks say, a later message with a delay as long is due no sooner.
void Audit::CheckDelayedOrder(Reader& reader, MessageId id, const Copy& copy) {
  const Publication& late = message(id).publication;
  const auto priority = [&](const Publication& each) {
    return std::min(each.priority, copy.spec->max_priority);
  };
  std::vector<MessageId>& earlier = reader.delayed[late.publisher];
  for (const MessageId other : earlier) {
    const Publication& early = message(other).publication;
    if (other > id && early.delay >= late.delay && priority(early) <= priority(late)) {
      return CheckMayBeLate(reader, id, copy, Text("message ", other, ", which was due later"));
    }
  }
  world_.Count("pairs of delayed messages in order", earlier.size());
  earlier.push_back(id);
}

void Audit::OnSettled(const Reader& reader, MessageId id, Outcome outcome) {
  readers_.OnSettled(reader.queue, reader.serial);
  if (id <= written_off_) return;
  Copy& copy = FindCopy(id, reader.queue);
  if (copy.spec->may_repeat || copy.spec->is_replayed) {
    if (outcome <= Outcome::kRejected) copy.state = Copy::State::kAcknowledged;
    return;
  }
  // It has been passed on from a sender that does not yet know of its end.
  if (copy.holder != reader.presence) return;
  if (outcome == Outcome::kAcknowledged) {
    copy.state = Copy::State::kAcknowledged;
  } else if (outcome == Outcome::kRejected) {
    copy.state = Copy::State::kRejected;
    copy.was_rejected = true;
  } else {
    copy.state = Copy::State::kQueued;
    copy.given_back_at = world_.now();
    if (outcome != Outcome::kFailed) return;
    ++copy.failures;
    copy.is_last_failure_in_doubt = readers_.HasBeenQuick(reader.queue, reader.serial);
  }
}

void Audit::OnSettlementApplied(const Reader& reader, MessageId id) {
  if (id <= written_off_) return;
  Copy& copy = FindCopy(id, reader.queue);
  if (copy.holder != nullptr && copy.holder != reader.presence)
    Fail(id, copy, "was passed on although it had been settled");
  copy.settlement_applied = true;
}

size_t Audit::CountOwedMessages() const {
  size_t count = 0;
  for (const auto& message : messages_) {
    for (const Copy& copy : message.copies) count += IsOwed(message, copy) ? 1 : 0;
  }
  return count;
}

size_t Audit::CountOwedMessages(QueueRef queue) const {
  size_t count = 0;
  for (const TrackedMessage& owner : std::span(messages_).subspan(written_off_.value())) {
    for (const Copy& copy : owner.copies) {
      count += copy.queue == queue && IsOwed(owner, copy) ? 1 : 0;
    }
  }
  return count;
}

std::string Audit::FindOwedMessage(const catalog::Topology& topology) const {
  for (size_t i = written_off_.value(); i < messages_.size(); ++i) {
    for (const Copy& copy : messages_[i].copies) {
      if (!IsOwed(messages_[i], copy)) continue;
      const catalog::Queue* listed = topology.FindQueue(kVhost, copy.spec->name());
      if (copy.spec->lasting ||
          (listed != nullptr && listed->origin() == copy.queue && !purged_.contains(copy.queue))) {
        return Text(messages_[i].confirmed ? "confirmed" : "unconfirmed", " message ", i + 1,
                    " is missing from ", copy.spec->name(), " after ", copy.deliveries,
                    " deliveries");
      }
    }
  }
  return "";
}

bool Audit::IsOwed(const TrackedMessage& owner, const Copy& copy) const {
  if (copy.state == Copy::State::kAcknowledged || copy.spec->is_lossy) return false;
  if (copy.state == Copy::State::kRejected) return copy.spec->has_laps;
  const Copy* dead_letter = owner.dead_letter();
  if (&copy == dead_letter) {
    const Copy& source = owner.copies.front();
    return copy.deliveries > 0 || source.state == Copy::State::kRejected ||
           (owner.refused && source.spec->dead_letters_refused);
  }
  if (dead_letter != nullptr && dead_letter->deliveries > 0) return false;
  return owner.confirmed || copy.deliveries > 0 ||
         visible_transactions_.contains(owner.publication.transaction);
}

Audit::Copy& Audit::FindCopy(MessageId id, QueueRef queue) {
  std::vector<Copy>& copies = message(id).copies;
  const auto copy = std::ranges::find(copies, queue, &Copy::queue);
  if (copy == copies.end()) world_.Fail("message ", id, " came from a queue it was not routed to");
  return *copy;
}

void Audit::Fail(MessageId id, const Copy& copy, std::string_view what) const {
  world_.Fail("message ", id, " in ", copy.spec->name(), " ", what);
}

// One leader's clock may start the wait, and another's end it. A wild clock gets no allowance.
Micros Audit::ClockError(Duration wait) const {
  // A lone survivor has also drifted from its leader since it last stored the group's time.
  const Duration drifting = wait + (scenario_.has_disaster ? cluster::kStampPeriod : Duration());
  return (2 * scenario_.wall_skew) + (Micros(drifting) / 50) + 2ms;
}

uint64_t Audit::CountElections() const {
  const auto found = world_.tally().find("elections won");
  return found == world_.tally().end() ? 0 : found->second;
}

// A new leader that is in doubt lets its timers run late. With one fault at a time, it is in doubt
// only of how long a message took to reach it.
bool Audit::IsLongExpired(const TrackedMessage& waiting, Duration ttl, Micros time) const {
  const auto elections = static_cast<int64_t>(CountElections() - waiting.elections_before);
  if (elections > 0 && !scenario_.gentle) return false;
  return time > waiting.confirmed_at + ttl + ClockError(ttl) + (elections * 50ms);
}

bool Audit::IsTooSoon(Micros since, Duration wait) const {
  return world_.now() < since + wait - ClockError(wait);
}

}  // namespace quorate::simulation
