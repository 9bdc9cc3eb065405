#include "broker/links/client/flow.h"

#include <algorithm>

#include "base/log.h"

namespace quorate::links {
namespace {

// After this, what it holds is of more use to the source's other consumers.
constexpr Duration kLongestAbsence = std::chrono::minutes(1);
constexpr Duration kLongestWaitForRoom = std::chrono::seconds(1);
// In AMQP 1.0, each try gives another copy to those queues of an exchange that do have room.
constexpr Duration kLongestWaitForExchange = std::chrono::seconds(60);

}  // namespace

Flow::Flow(LinkContext& link, End& source, End& destination, Plan plan, Rules& rules)
    : link_(link),
      plan_(std::move(plan)),
      rules_(rules),
      source_(*this, source),
      destination_(*this, destination),
      own_series_(link.surroundings.Random() | 1),
      refusal_(link, plan_.target.starts_with("/exchange") || plan_.target.starts_with("/topic/")
                         ? kLongestWaitForExchange
                         : kLongestWaitForRoom),
      advance_(link.surroundings.loop(), [this] { Advance(); }) {}

Flow::~Flow() { Retire(); }

void Flow::Retire() {
  if (std::exchange(is_retired_, true)) return;
  lifetime_.Reset();
  DropHeld();
  for (Side* side : std::initializer_list<Side*>{&source_, &destination_}) {
    if (side->channel != 0) side->end.last_peer().AbandonChannel(std::exchange(side->channel, 0));
  }
}

void Flow::Allow(uint64_t count) {
  if ((std::exchange(allowance_, count) == 0) != (count == 0)) advance_.Schedule();
}

void Flow::Advance() {
  if (is_retired_) return;
  Prepare(source_, &Rules::PrepareSource);
  Prepare(destination_, &Rules::PrepareDestination);
  if (destination_.IsReady()) destination_seen_at_ = link_.Now();
  const bool is_stuck = !SendHeld();
  Settle();
  AdvanceIntake(is_stuck);
}

proto::LinkStatus::State Flow::state() const {
  for (const Side* side : std::initializer_list<const Side*>{&source_, &destination_}) {
    if (!side->end.fault().empty() || !side->retry.fault().empty())
      return proto::LinkStatus::FAILING;
  }
  if (!source_.IsReady() || !destination_.IsReady()) return proto::LinkStatus::STARTING;
  if (!destination_.end.peer()->alarm().empty() || !refusal_.fault().empty())
    return proto::LinkStatus::BLOCKED;
  return proto::LinkStatus::RUNNING;
}

void Flow::Prepare(Side& side, void (Rules::*fill)(Errand&)) {
  if (side.end.peer() == nullptr) return;
  if (std::exchange(side.generation, side.end.generation()) != side.end.generation())
    side.stage = Stage::kUnprepared;
  if (side.stage != Stage::kUnprepared || !side.retry.IsDue()) return;
  side.stage = Stage::kPreparing;
  Client* client = side.end.client();
  // AMQP 1.0 declares nothing, and only attaching shows whether a destination is there.
  if (client == nullptr) return &side == &source_ ? OnPrepared(side, {}) : OpenDestination();
  Errand errand;
  (rules_.*fill)(errand);
  client->Run(std::move(errand), lifetime_,
              [this, &side](const Answer& outcome) { OnPrepared(side, outcome); });
}

void Flow::OnPrepared(Side& side, const Answer& outcome) {
  if (side.stage != Stage::kPreparing) return;
  side.stage = outcome.ok() ? Stage::kReady : Stage::kUnprepared;
  if (!outcome.ok()) return side.retry.OnFailure(side.end.Blame(outcome.text));
  // Otherwise only a consumer or a confirm shows that the fault is over.
  if (&side == &source_ ? allowance_ == 0 : held_.empty()) side.retry.OnSuccess();
  link_.wake();
}

void Flow::TakeChannel(Side& side, uint16_t channel) {
  side.channel = channel;
  if (channel != 0) return;
  side.stage = Stage::kUnprepared;
  side.retry.OnFailure(side.end.Blame("it allows too few channels"));
}

void Flow::Count() {
  if (!source_.IsReady() || source_.end.client() == nullptr) return tally_.reset();
  if (std::exchange(counting_on_, source_.generation) == source_.generation) return;
  Errand errand;
  errand.Ask(amqp091::QueueDeclare{.queue = plan_.queue, .passive = true},
             [this, now = link_.Now()](Errand& /*errand*/, const Answer& answer) {
               tally_ =
                   answer.ok()
                       ? std::optional(Tally{now, answer.messages, held_.size(), answer.consumers})
                       : std::nullopt;
             });
  source_.end.client()->Run(std::move(errand), lifetime_,
                            [this](const Answer& /*outcome*/) { counting_on_ = 0; });
}

// The source.

void Flow::AdvanceIntake(bool is_stuck) {
  if (idle()) {
    if (allowance_ > 0 && source_.IsReady() && destination_.IsReady() &&
        destination_.end.peer()->alarm().empty())
      Subscribe();
    return;
  }
  Peer* peer = source_.end.peer();
  if (peer == nullptr || intake_ == Intake::kClosing) return;
  if (link_.Now() - destination_seen_at_ > kLongestAbsence) return CloseSource();
  if (allowance_ == 0 && intake_ == Intake::kConsuming) {
    intake_ = Intake::kCancelling;
    peer->Unsubscribe(source_.channel, plan_);
  }
  // The answer to the cancel may lie behind messages for which there is no room.
  const bool is_stopping =
      intake_ == Intake::kCancelled || (intake_ == Intake::kCancelling && !held_.empty());
  if (is_stopping && unconfirmed_.empty() && (held_.empty() || is_stuck)) CloseSource();
}

void Flow::Subscribe() {
  intake_ = Intake::kStarting;
  TakeChannel(source_, source_.end.peer()->Subscribe(source_, plan_));
}

void Flow::OnSubscribed() {
  intake_ = Intake::kConsuming;
  source_.retry.OnSuccess();
  advance_.Schedule();
}

void Flow::OnUnsubscribed() {
  intake_ = Intake::kCancelled;
  advance_.Schedule();
}

void Flow::Take(Cargo cargo) {
  if (allowance_ != kUnlimited && allowance_ > 0) --allowance_;
  const uint64_t mark = rules_.OnArrival(cargo);
  held_.push_back({std::move(cargo), mark});
  advance_.Schedule();
}

void Flow::OnSourceMethod(amqp091::MethodId id) {
  if (id != amqp091::BasicCancel::kId) return;
  source_.stage = Stage::kUnprepared;
  source_.retry.OnFailure(
      source_.end.Blame(Text("it has cancelled the consumer of queue '", plan_.queue, "'")));
  OnUnsubscribed();
}

void Flow::CloseSource() {
  intake_ = Intake::kClosing;
  DropHeld();
  source_.end.peer()->CloseChannel(source_.channel);
}

void Flow::OnSourceClosed(const Answer& reason) {
  source_.channel = 0;
  DropHeld();
  link_.wake();
  if (reason.ok()) return;
  source_.stage = Stage::kUnprepared;
  // The end reports the loss of its connection.
  if (reason.code != amqp091::ReplyCode::kConnectionForced)
    source_.retry.OnFailure(source_.end.Blame(reason.text));
}

void Flow::Settle() {
  Peer* peer = source_.end.peer();
  if (peer == nullptr || held_.empty() || held_.front().state != Held::State::kDone) return;
  // Without confirms it is done once it is published, but stopping now would cut it short.
  if (!plan_.awaits_confirms && destination_.channel != 0 &&
      destination_.end.last_peer().IsInMessage(destination_.channel))
    return;
  uint64_t tag = 0;
  size_t cost = 0;
  for (; !held_.empty() && held_.front().state == Held::State::kDone; held_.pop_front()) {
    tag = held_.front().cargo.tag;
    cost += held_.front().cargo.cost;
    ++first_position_;
    ++moved_;
    ++link_.moved;
  }
  next_position_ = std::max(next_position_, first_position_);
  peer->Acknowledge(source_.channel, tag);
  peer->Release(cost);
}

void Flow::DropHeld() {
  for (const Held& held : held_) source_.end.last_peer().Release(held.cargo.cost);
  next_position_ = first_position_ += held_.size();
  held_.clear();
  refusal_.Forget();
}

// The destination.

Flow::Held* Flow::Find(uint64_t position) {
  return position >= first_position_ && position - first_position_ < held_.size()
             ? &held_[position - first_position_]
             : nullptr;
}

bool Flow::SendHeld() {
  if (!destination_.IsReady() || !refusal_.IsDue()) return false;
  const Peer& peer = *destination_.end.peer();
  for (Held* held = nullptr; (held = Find(next_position_)) != nullptr; ++next_position_) {
    if (held->state == Held::State::kFresh) {
      if (!rules_.IsDue(held->cargo, held->mark)) return false;
      held->state = rules_.Amend(held->cargo) ? Held::State::kUnsent : Held::State::kDone;
    }
    if (held->state != Held::State::kUnsent) continue;
    if (!peer.MayPublish() || !peer.HasCredit(destination_.channel)) return peer.alarm().empty();
    if (next_position_ <= careful_until_ && !unconfirmed_.empty()) return true;
    if (const std::string misfit = peer.Fit(destination_.channel, held->cargo); !misfit.empty()) {
      if (unconfirmed_.empty()) refusal_.OnFailure(destination_.end.Blame(misfit));
      return false;
    }
    if (destination_.channel == 0) OpenDestination();
    if (destination_.channel == 0) return false;
    Publish(*held);
  }
  return true;
}

void Flow::OpenDestination() {
  first_tag_ = 1;
  TakeChannel(destination_, destination_.end.peer()->StartPublishing(destination_, plan_));
}

void Flow::Publish(Held& held) {
  message::Receipt& receipt = held.cargo.receipt;
  if (!receipt) receipt = {own_series_, next_position_, first_position_};
  // A floor that runs ahead of the confirms would say that the destination has had more than it
  // has.
  if (!plan_.awaits_confirms) receipt = {};
  destination_.end.peer()->Publish(destination_.channel, held.cargo, plan_.needs_route);
  held.state = plan_.awaits_confirms ? Held::State::kSent : Held::State::kDone;
  plan_.awaits_confirms ? unconfirmed_.push_back(next_position_) : destination_.retry.OnSuccess();
}

void Flow::OnConfirmed(uint64_t tag, bool multiple, std::string_view refusal) {
  const bool refused = !refusal.empty();
  if (tag < first_tag_ || tag - first_tag_ >= unconfirmed_.size()) return;

  for (size_t index = multiple ? 0 : tag - first_tag_; index <= tag - first_tag_; ++index) {
    const uint64_t position = std::exchange(unconfirmed_[index], 0);
    Held* held = Find(position);
    if (held == nullptr) continue;
    held->state = refused ? Held::State::kUnsent : Held::State::kDone;

    if (!refused) continue;
    next_position_ = std::min(next_position_, position);

    // One at a time, so that they keep their order as room is made.
    careful_until_ = std::max(careful_until_, position);
    if (refusal_.IsDue()) refusal_.OnFailure(destination_.end.Blame(refusal));
  }
  for (; !unconfirmed_.empty() && unconfirmed_.front() == 0; ++first_tag_) unconfirmed_.pop_front();
  if (!refused && refusal_.IsDue()) refusal_.Forget();
  destination_.retry.OnSuccess();
  advance_.Schedule();
}

void Flow::FailDestination(const Answer& reason) {
  if (destination_.channel != 0)
    destination_.end.last_peer().AbandonChannel(std::exchange(destination_.channel, 0));
  destination_.stage = Stage::kUnprepared;
  const bool is_about_message = reason.code != amqp091::ReplyCode::kConnectionForced;
  const bool was_alone = unconfirmed_.size() == 1;
  for (const uint64_t position : std::exchange(unconfirmed_, {})) {
    Held* held = Find(position);
    if (held == nullptr) continue;
    const bool is_dropped = is_about_message && was_alone && rules_.OnRefused(held->cargo, reason);
    held->state = is_dropped ? Held::State::kDone : Held::State::kUnsent;
    if (is_about_message) careful_until_ = std::max(careful_until_, position);
  }
  next_position_ = first_position_;
  if (is_about_message) destination_.retry.OnFailure(destination_.end.Blame(reason.text));
  link_.wake();
}

}  // namespace quorate::links
