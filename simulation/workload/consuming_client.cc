#include "simulation/workload/consuming_client.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "broker/message/amqp10/types.h"
#include "broker/message/properties.h"

namespace quorate::simulation {
namespace {

using session::Outcome;

constexpr const char* kConsumerTag = "reader";

Client::Role RoleOf(ConsumingClient::Manner manner) {
  if (manner == ConsumingClient::Manner::kWorking) return Client::Role::kWorker;
  return manner == ConsumingClient::Manner::kResident ? Client::Role::kResident
                                                      : Client::Role::kConsumer;
}

}  // namespace

ConsumingClient::ConsumingClient(Stage& stage, ClientHost& host, const QueueSpec& spec,
                                 Manner manner)
    : Client(stage, host, RoleOf(manner), stage.scenario.time_between_publishes),
      spec_(spec),
      manner_(manner),
      prefetch_(DrawPrefetch()),
      no_ack_(manner == Manner::kResident && world_.OneIn(3)),
      transactional_(!IsPrompt() && manner != Manner::kSticking &&
                     world_.OneIn(IsWorker() ? 8 : 3)),
      reader_{.serial = serial_, .presence = host.presence()} {
  if (!IsWorker()) return;
  job_time_ = Duration(world_.Pick({0, 0, 1, 3}));
  jobs_until_stuck_ = 17 + world_.Below(40);
}

uint32_t ConsumingClient::DrawPrefetch() {
  if (IsWorker()) return world_.Pick({1, 1, 1, 2, 7});
  return IsPrompt() || manner_ == Manner::kPolling ? 0 : world_.Pick({0, 1, 5, 30});
}

void ConsumingClient::Step() {
  if (manner_ != Manner::kDraining && !Prepare(spec_)) return;
  if (!std::exchange(configured_, true)) Configure();
  if (channel().waiting()) return;
  if (manner_ == Manner::kPolling ? held_.empty() && uncommitted_.empty() : !subscribed_) {
    return Read();
  }
  if (IsPrompt()) return;
  if (IsWorker()) return Work();
  SettleSome();
  if (has_credit_) ChangeCredit();
  MaybeChange(/*calm=*/1);
}

void ConsumingClient::Work() {
  if (IsStuck() && stage_.audit.CountOwedMessages(reader_.queue) > held_.size()) return;
  if (!held_.empty() && world_.now() >= busy_until_) {
    const auto next = held_.begin() + static_cast<ptrdiff_t>(world_.Below(held_.size()));
    const Held held = *next;
    held_.erase(next);
    const bool is_odd = manner_ == Manner::kWorking && world_.OneIn(20);
    Settle(held, is_odd ? DrawOutcome() : Outcome::kAcknowledged);
    if (jobs_until_stuck_ > 0) {
      --jobs_until_stuck_;
      if (IsStuck()) world_.Count("workers stuck until the end");
    }
    if (manner_ == Manner::kWorking && world_.OneIn(100)) {
      busy_until_ = world_.now() + world_.AnyScale(10ms, 2s);
    }
    if (!held_.empty()) StepAfter(job_time_);
  }
  if (manner_ == Manner::kWorking) MaybeChange(/*calm=*/8);
}

void ConsumingClient::ChangeCredit() {
  session::Consumer* consumer = channel().consumers().Find(kConsumerTag);
  if (consumer == nullptr || !consumer->running() || is_querying_) return;
  const uint32_t credit = world_.Pick({0, 1, 3, 40});
  // What is on its way still comes.
  most_to_come_ = std::max(most_to_come_, credit);
  consumer->SetCredit(credit);
  if (!world_.OneIn(3)) return;
  is_querying_ = true;
  const bool drains = world_.OneIn(2);
  consumer->QueryCredit(drains, [this, drains, credit](uint64_t /*available*/) {
    is_querying_ = false;
    most_to_come_ = drains ? 0 : std::min(most_to_come_, credit);
    world_.Count(drains ? "drains of credit" : "echoes of credit");
  });
}

void ConsumingClient::CheckAnnotation(MessageId id, const message::Record& record) {
  const auto annotated = annotated_.find(id);
  if (annotated == annotated_.end()) return;
  const auto header = message::Properties::Parse(record.properties)
                          .value_or(message::Properties())
                          .FindHeader(Text("x-of-", serial_));
  if (header.value_or(fields::FieldView()).AsString() != annotated->second)
    world_.Fail("message ", id, " has lost the annotation of client ", serial_);
  world_.Count("annotations that came back");
}

void ConsumingClient::MaybeChange(uint64_t calm) {
  if (!uncommitted_.empty() && !world_.OneIn(4 * calm)) {
    EndTransaction();
  } else if (world_.OneIn(40 * calm) && subscribed_ && !cancelled_) {
    cancelled_ = true;
    channel().consumers().Cancel(kConsumerTag, Then("a cancellation", [] {}));
  } else if (world_.OneIn(20 * calm) && prefetch_ != 0) {
    stage_.audit.readers().OnReading(reader_.queue, serial_, reader_.presence, ++prefetch_);
    SetPrefetch();
  }
  if (world_.OneIn(cancelled_ ? 3 : 25 * calm)) RequestClose();
}

// With nothing under way, neither makes the channel wait.
void ConsumingClient::Configure() {
  SetPrefetch();
  if (transactional_) channel().StartTransactions(Then("transactions", [] {}));
}

void ConsumingClient::SetPrefetch() {
  using Scope = session::Consumers::Scope;
  channel().consumers().SetPrefetch(
      prefetch_, manner_ == Manner::kBorrowing ? Scope::kAllTogether : Scope::kEachConsumer,
      Then("a prefetch", [] {}));
}

void ConsumingClient::Read() {
  const session::Session::FoundQueue found = session().FindQueue(spec_.name());
  const auto* queue = std::get_if<const catalog::Queue*>(&found);
  if (queue == nullptr || (reader_.queue.id && reader_.queue != (*queue)->origin())) {
    return OnQueueGone();
  }
  reader_.queue = (*queue)->origin();
  reader_.subscribed_at = world_.now();
  stage_.audit.readers().OnReading(reader_.queue, serial_, reader_.presence, prefetch_);
  LogDebug("client ", serial_, " reads ", spec_.name(), " in group ", reader_.queue.shard);

  if (manner_ == Manner::kPolling) {
    return channel().consumers().Get(spec_.name(), /*no_ack=*/false, *this, Then("a get", [this] {
                                       if (world_.OneIn(10)) RequestClose();
                                     }));
  }
  has_credit_ = manner_ == Manner::kSubscribing && prefetch_ == 0 && !transactional_ &&
                topology().version() >= catalog::kAmqp10Version && !world_.OneIn(4);
  fields::Table arguments;
  if (!spec_.single_active) {
    // Only those of the highest priority look ahead.
    const int priority = IsWorker() && !world_.OneIn(6) ? 1 : world_.Pick({0, 1});
    arguments.Set("x-priority", fields::FieldValue::Integer(priority));
  }
  channel().consumers().Subscribe(
      {.queue = spec_.name(),
       .tag = kConsumerTag,
       .no_ack = no_ack_,
       .arguments = arguments.bytes(),
       .has_credit = has_credit_},
      *this, Then("its consumer", [this](std::string_view /*tag*/) { subscribed_ = true; }));
}

void ConsumingClient::OnDelivery(const session::Delivery& delivery) {
  AddOutput(delivery.properties.size() + delivery.record.body.size());
  if (!connected()) return;
  if (delivery.tag != ++last_tag_) {
    world_.Fail("client ", serial_, " got delivery ", delivery.tag, " after ", last_tag_ - 1);
  }
  if (!subscribed_ && manner_ != Manner::kPolling) {
    world_.Fail("client ", serial_, " got a delivery before its consumer had started");
  }
  const Held held{delivery.tag, stage_.audit.OnDelivered(reader_, delivery)};
  LogDebug("client ", serial_, " gets message ", held.id, delivery.redelivered ? " again" : "");
  if (spec_.single_active && !cancelled_) CheckIsOnlyActive();
  if (has_credit_ && most_to_come_-- == 0)
    world_.Fail("client ", serial_, " got more than its credit");
  if (delivery.redelivered && !spec_.may_repeat && !spec_.is_replayed)
    CheckAnnotation(held.id, delivery.record);
  if (no_ack_) {
    world_.Count("deliveries that need no acknowledgement");
    return NoteSettled(held);
  }
  held_.push_back(held);
  if (prefetch_ != 0 && held_.size() + uncommitted_.size() > prefetch_) {
    world_.Fail("client ", serial_, " holds more than its prefetch");
  }
  if (is_in_turn()) {
    world_.Count("deliveries from a reserve, ahead of any commit");
    stage_.on_delicate_moment(host_.machine());
  }
  if (IsPrompt()) RequestTurn();
  if (IsWorker() && held_.size() == 1) StepAfter(job_time_);
}

void ConsumingClient::OnTurn() {
  if (!IsPrompt() || held_.empty() || channel().waiting()) return;
  for (const Held& held : std::exchange(held_, {})) NoteSettled(held);
  channel().Settle(last_tag_, /*multiple=*/true, Outcome::kAcknowledged);
}

// The queue moves on from a consumer only when that one is cancelled or evicted.
void ConsumingClient::CheckIsOnlyActive() {
  for (const ClientHost* host : stage_.client_hosts()) {
    for (const Client* client : host->clients()) {
      const auto* other = dynamic_cast<const ConsumingClient*>(client);
      if (other != nullptr && other != this && other->reader_.queue == reader_.queue &&
          !other->cancelled_ && other->last_tag_ != 0 && !other->reader_.presence->MayBeEvicted()) {
        world_.Fail("clients ", serial_, " and ", other->serial_, " are both active consumers");
      }
    }
  }
  if (last_tag_ == 1) world_.Count("single consumers activated");
}

void ConsumingClient::SettleSome() {
  if (world_.OneIn(4)) return;
  const bool in_order = !world_.OneIn(4);
  for (const Held& held : std::exchange(held_, {})) {
    if (!in_order && world_.OneIn(2)) {
      held_.push_back(held);
    } else {
      Settle(held, DrawOutcome());
    }
  }
}

Outcome ConsumingClient::DrawOutcome() {
  if (world_.OneIn(8)) return world_.Pick({Outcome::kReturned, Outcome::kFailed});
  // In a cycle, a rejected message would rightly go round.
  const bool rejects = world_.OneIn(spec_.has_laps ? 2 : 8) && !spec_.has_cycle;
  return rejects ? Outcome::kRejected : Outcome::kAcknowledged;
}

void ConsumingClient::Settle(Held held, Outcome outcome) {
  held.outcome = outcome;
  transactional_ ? uncommitted_.push_back(held) : NoteSettled(held);
  if (!has_credit_ || outcome == Outcome::kAcknowledged)
    return channel().Settle(held.tag, /*multiple=*/false, outcome);
  std::string value;
  message::amqp10::Writer(value).String(annotated_[held.id] = Text(held.tag));
  channel().consumers().SettleRange(
      {held.tag, held.tag + 1}, outcome,
      fields::Table().Set(Text("x-of-", serial_), {fields::FieldType::kBytes, value}).bytes());
}

void ConsumingClient::NoteSettled(const Held& held) {
  LogDebug("client ", serial_, " settles message ", held.id, " with outcome ",
           static_cast<int>(held.outcome));
  stage_.audit.OnSettled(reader_, held.id, held.outcome);
  if (held.outcome == Outcome::kAcknowledged ||
      (held.outcome == Outcome::kRejected && !spec_.has_laps)) {
    settled_.push_back(held.id);
  }
}

void ConsumingClient::EndTransaction() {
  const std::vector<Held> ended = std::exchange(uncommitted_, {});
  if (world_.OneIn(5)) {
    world_.Count("settlements rolled back", ended.size());
    held_.insert(held_.end(), ended.begin(), ended.end());
    CHECK(channel().Rollback());
    return;
  }
  world_.Count("settlements committed", ended.size());
  for (const Held& held : ended) NoteSettled(held);
  channel().Commit(Then("a commit", [this] { OnSettlementsApplied(); }));
}

void ConsumingClient::OnCancelled(std::string_view /*consumer_tag*/) {
  if (!connected()) return;
  held_.clear();
  uncommitted_.clear();
  OnQueueGone();
}

bool ConsumingClient::Expects(const Error& error) {
  if (error.kind != Error::Kind::kNotFound) return false;
  OnQueueGone();
  return true;
}

void ConsumingClient::OnQueueGone() {
  if (spec_.lasting) world_.Fail("the queue ", spec_.name(), " has vanished");
  cancelled_ = true;
  RequestClose();
}

void ConsumingClient::OnClosed() {
  if (reader_.queue.id) stage_.audit.readers().OnClosed(reader_.queue, serial_);
  OnSettlementsApplied();
}

void ConsumingClient::OnClosing() {
  cancelled_ = true;
  if (reader_.queue.id) stage_.audit.readers().OnClosing(reader_.queue, serial_);
  for (const std::vector<Held>* unsettled : {&held_, &uncommitted_}) {
    for (const Held& held : *unsettled) stage_.audit.OnSettled(reader_, held.id, Outcome::kFailed);
  }
}

void ConsumingClient::OnSettlementsApplied() {
  for (const MessageId id : std::exchange(settled_, {})) {
    stage_.audit.OnSettlementApplied(reader_, id);
  }
}

}  // namespace quorate::simulation
