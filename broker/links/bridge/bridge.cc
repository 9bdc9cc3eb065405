#include "broker/links/bridge/bridge.h"

#include <algorithm>

#include "base/log.h"
#include "broker/routing/envelope.h"

namespace quorate::links {
namespace {

using Phase = proto::LinkDefinition::Phase;
using proto::LinkDefinition;

// While both sides have consumers, it should not take much from RabbitMQ's.
constexpr uint16_t kSharingPrefetch = 200;
constexpr uint16_t kDrainingPrefetch = 1000;
// Until then a queue that is bound here misses what is published there.
constexpr Duration kMirrorPeriod{10};
constexpr Duration kIdleCrossing = std::chrono::seconds(10);
constexpr Duration kSweepPeriod{500};
constexpr Duration kHurriedSweepPeriod{50};
constexpr size_t kSweptAtOnce = 64;
// With no more than this left, publishers are held for the rest, and for this long at most.
constexpr uint64_t kLittleLeft = 2000;
constexpr Duration kLongestHold = std::chrono::seconds(5);
// A message can be dead-lettered from a queue that is yet to be counted to one that has been.
constexpr int kCleanSweeps = 2;

}  // namespace

Bridge::Bridge(const Surroundings& surroundings, Demand& demand, const LinkId& id,
               const proto::LinkDefinition& definition, const CarrierSettings& settings)
    : Link(surroundings, id, definition, settings.reconnect_delay),
      demand_(demand),
      rabbitmq_(context_, settings.sources),
      mirror_(context_, rabbitmq_),
      out_(context_, settings.destinations, settings.sources),
      home_(context_, settings.destinations, settings.destinations),
      in_(context_, settings.sources, settings.destinations),
      back_(context_, settings.destinations, settings.sources),
      phase_(definition.phase()),
      phase_since_(context_.Now()) {
  if (!definition.paused()) FollowMirror();
}

void Bridge::FollowMirror() {
  context_.surroundings.loop().PostAfter(kMirrorPeriod, lifetime_.Guard([this] {
    if (stopping() || phase_ == LinkDefinition::ENDED) return;
    mirror_.Advance();
    FollowMirror();
  }));
}

void Bridge::VisitFlows(absl::FunctionRef<void(Flow&)> visit) const {
  if (outbox_ != nullptr) visit(outbox_->flow());
  for (Crossing* crossing : crossings_) visit(crossing->flow());
}

void Bridge::Work(bool is_tick) {
  if (is_tick) FollowPhase();
  if (phase_ == LinkDefinition::ENDED) return WorkAfterEnd(is_tick);
  if (phase_ == LinkDefinition::SWITCHED) mirror_.Freeze();
  rabbitmq_.Advance();
  mirror_.Advance();
  if (is_tick) {
    SteerOutbox();
    ReviewTwins();
  }
  AdvanceSweep();
  for (Lanes* lanes : {&out_, &home_, &in_, &back_}) lanes->Advance();
  // While the mirror works through many queues, only the outbox waits for each step.
  if (outbox_ != nullptr) outbox_->flow().Advance();
  if (is_tick) VisitFlows([](Flow& flow) { flow.Advance(); });
}

// A node that was slow to hear of the switch may still have put a message in the outbox.
void Bridge::WorkAfterEnd(bool is_tick) {
  if (is_tick) SteerOutbox();
  home_.Advance();
  for (Crossing* crossing : crossings_) crossing->flow().Allow(0);
  VisitFlows([](Flow& flow) { flow.Advance(); });
  const bool is_outbox_home = outbox_ == nullptr || outbox_->way() == Way::kHome;
  if (!is_outbox_home || (!IsQuiet() && context_.Now() - phase_since_ < kLongestStop)) return;
  for (Crossing* crossing : crossings_) crossing->flow().Retire();
  rabbitmq_.Close();
  for (Lanes* lanes : {&out_, &in_, &back_}) lanes->Close();
}

bool Bridge::WindDown(Duration elapsed) {
  bool is_idle = true;
  VisitFlows([&](Flow& flow) {
    flow.Allow(0);
    flow.Advance();
    is_idle = is_idle && flow.idle();
  });
  if (!is_idle && elapsed < kLongestStop) return false;
  VisitFlows([](Flow& flow) { flow.Retire(); });
  bool is_closed = rabbitmq_.Close();
  for (Lanes* lanes : {&out_, &home_, &in_, &back_}) is_closed = lanes->Close() && is_closed;
  return is_closed || elapsed >= kLongestStop;
}

// Phases.

void Bridge::EnterPhase(Phase phase) {
  proto::LinkChange change;
  change.set_phase(phase);
  ChangeRecord(std::move(change));
}

void Bridge::FollowPhase() {
  const proto::LinkDefinition* record = topology().FindLink(id_.key());
  if (record != nullptr && record->phase() != phase_) {
    phase_ = record->phase();
    phase_since_ = context_.Now();
    clean_sweeps_ = 0;
    left_.reset();
    sweep_.is_in_doubt = true;
    round_ = 0;
  }
  if (phase_ == LinkDefinition::PREPARING && mirror_.HasPassed(0))
    EnterPhase(LinkDefinition::BRIDGING);
  const std::optional<uint64_t> outbox = OutboxSize(phase_since_);
  if (phase_ == LinkDefinition::DRAINING && left_ && outbox && *left_ + *outbox <= kLittleLeft &&
      !HasStreams())
    EnterPhase(LinkDefinition::HOLDING);
  // What is then left still arrives, but later messages may overtake it.
  if (HasHeldEnough() && !HasStreams()) EnterPhase(LinkDefinition::SWITCHED);
}

bool Bridge::HasHeldEnough() const {
  return phase_ == LinkDefinition::HOLDING &&
         (clean_sweeps_ >= kCleanSweeps || context_.Now() - phase_since_ > kLongestHold);
}

bool Bridge::HasStreams() const {
  return std::ranges::any_of(topology().Queues(id_.vhost), &catalog::Queue::is_stream);
}

void Bridge::SteerOutbox() {
  const bool has_ended = phase_ == LinkDefinition::ENDED;
  const bool exists = topology().FindQueue(id_.vhost, catalog::kBridgeQueue) != nullptr;
  Way way = outbox_ != nullptr ? outbox_->way() : Way::kOut;
  if (outbox_ != nullptr && outbox_->wants_turn())
    way = way == Way::kOut ? Way::kDetour : Way::kOut;
  if (phase_ == LinkDefinition::SWITCHED || has_ended) {
    way = Way::kHome;
  } else if (way == Way::kHome) {
    way = Way::kOut;
  }
  if (outbox_ != nullptr && (outbox_->way() != way || !exists)) {
    outbox_->flow().Allow(0);
    if (!turning_since_) turning_since_ = context_.Now();
    // RabbitMQ may never confirm what it has been sent.
    if (!outbox_->flow().idle() && context_.Now() - *turning_since_ < kLongestHold) return;
    outbox_.reset();
  }
  turning_since_.reset();
  if (!exists) return;
  if (outbox_ == nullptr) {
    outbox_ =
        std::make_unique<Crossing>(context_, mirror_, (way == Way::kOut ? out_ : home_).Choose(),
                                   way, std::string(catalog::kBridgeQueue), "", kDrainingPrefetch);
  }
  // It can be deleted only without a consumer.
  const auto& tally = outbox_->flow().tally();
  outbox_->flow().Allow(has_ended && (!tally || tally->waiting == 0) ? 0 : Flow::kUnlimited);
  if (context_.Now() - outbox_counted_at_ <
      (phase_ == LinkDefinition::HOLDING ? kHurriedSweepPeriod : kSweepPeriod))
    return;
  outbox_counted_at_ = context_.Now();
  outbox_->flow().Count();
}

std::optional<uint64_t> Bridge::OutboxSize(Instant since) const {
  if (topology().FindQueue(id_.vhost, catalog::kBridgeQueue) == nullptr) return 0;
  if (outbox_ == nullptr) return std::nullopt;
  const auto& tally = outbox_->flow().tally();
  // Another consumer is the bridge on the node that last ran it, and may hold messages.
  if (!tally || tally->asked_at < since || tally->consumers > 1) return std::nullopt;
  return tally->waiting + std::max<uint64_t>(tally->held, outbox_->flow().held());
}

// Queues.

void Bridge::ReviewTwins() {
  const bool is_new_round = std::exchange(round_, demand_.round()) != demand_.round();
  // A new reply queue should not wait for the next round.
  const bool has_news =
      std::exchange(known_names_, mirror_.names_revision()) != mirror_.names_revision();
  if (!is_new_round && !has_news && phase_ != LinkDefinition::HOLDING) return;
  // Reading a stream takes nothing from it, so `quorate migrate` copies that instead.
  for (const auto& [name, there] : mirror_.queues()) {
    const catalog::Queue* queue = topology().FindQueue(id_.vhost, name);
    if (queue == nullptr || !queue->is_stream() || there != name) twins_.try_emplace(name);
  }
  for (auto twin = twins_.begin(); twin != twins_.end();) {
    const bool exists = mirror_.queues().contains(twin->first);
    if (!exists && twin->second.crossing != nullptr)
      std::erase(crossings_, twin->second.crossing.get());
    if (exists) Grant(twin->first, twin->second, WishOf(twin->first, twin->second, is_new_round));
    twin = exists ? std::next(twin) : twins_.erase(twin);
  }
}

std::optional<Bridge::Wish> Bridge::WishOf(const std::string& name, Twin& twin, bool is_new_round) {
  constexpr Wish kNothing;
  constexpr Wish kEverything{Way::kIn, Flow::kUnlimited};
  const catalog::Queue* queue = topology().FindQueue(id_.vhost, name);
  if (queue != nullptr && is_new_round) twin.interest = demand_.Of(queue->ref);
  twin.needs_count = is_finishing();

  if (phase_ == LinkDefinition::SWITCHED) return twin.left > 0 ? kEverything : kNothing;
  // No client of RabbitMQ would find its messages there.
  if (phase_ == LinkDefinition::UNDOING && (queue == nullptr || mirror_.HasStandIn(name)))
    return kNothing;
  // Its client is here for as long as it exists.
  if (queue == nullptr || queue->owner()) return kEverything;
  if (!twin.interest) return std::nullopt;
  const Interest& interest = *twin.interest;
  const bool is_wanted = interest.priority > Crossing::kBackPriority || interest.is_polled;
  const Wish give_back{Way::kBack, interest.ready > 0 ? Flow::kUnlimited : 0};
  if (phase_ == LinkDefinition::UNDOING) return give_back;
  if (is_finishing())
    return is_wanted || twin.left > 0 ||
                   (twin.crossing != nullptr && twin.crossing->way() == Way::kIn)
               ? kEverything
               : kNothing;
  if (!is_new_round) return std::nullopt;

  const uint64_t appetite = twin.appetite.Next(interest.ready, twin.fetched());
  if (is_wanted) {
    // A rest would delete such a queue, or give it to another consumer.
    const bool may_rest =
        !queue->auto_delete() && !topology().ConfigOf(*queue).single_active_consumer();
    return may_rest ? Wish{Way::kIn, appetite} : kEverything;
  }
  if (interest.ready == 0 || queue->auto_delete()) return kNothing;
  twin.needs_count = true;
  // An earlier count may include the bridge's own consumer.
  const bool is_fetching =
      twin.crossing != nullptr && twin.crossing->way() == Way::kIn && !twin.crossing->flow().idle();
  return !is_fetching && twin.consumers > 0 && twin.counted_at > twin.fetching_at ? give_back
                                                                                  : kNothing;
}

void Bridge::Grant(const std::string& name, Twin& twin, std::optional<Wish> wish) {
  const Instant now = context_.Now();
  const std::string& there = mirror_.queues().find(name)->second;
  const uint16_t prefetch =
      phase_ > LinkDefinition::BRIDGING ? kDrainingPrefetch : kSharingPrefetch;
  if (Crossing* crossing = twin.crossing.get()) {
    Flow& flow = crossing->flow();
    if (!flow.idle()) twin.active_at = now;
    if (!flow.idle() && crossing->way() == Way::kIn) twin.fetching_at = now;
    if (!wish) return;
    const bool fits = crossing->way() == wish->way && crossing->there() == there;
    flow.Allow(fits ? wish->allowance : 0);
    const bool is_spent = wish->allowance > 0 ? !fits : now - twin.active_at > kIdleCrossing;
    if (!flow.idle() || !is_spent) return;
    twin.fetched_before = twin.fetched();
    std::erase(crossings_, crossing);
    twin.crossing.reset();
  }
  if (!wish || wish->allowance == 0) return;
  twin.crossing =
      std::make_unique<Crossing>(context_, mirror_, (wish->way == Way::kIn ? in_ : back_).Choose(),
                                 wish->way, name, there, prefetch);
  twin.crossing->flow().Allow(wish->allowance);
  twin.active_at = now;
  crossings_.push_back(twin.crossing.get());
}

// Counting what RabbitMQ has.

// In the end its consumers must have gone too, since RabbitMQ does not count what is on its way to
// them.
bool Bridge::IsQuiet() const {
  return std::ranges::all_of(crossings_, [this](const Crossing* crossing) {
    return phase_ == LinkDefinition::HOLDING ? crossing->flow().held() == 0
                                             : crossing->flow().idle();
  });
}

void Bridge::AdvanceSweep() {
  Client* client = rabbitmq_.client();
  if (client == nullptr) clean_sweeps_ = 0;
  if (client == nullptr || sweeping_on_ == rabbitmq_.generation()) return;
  // The last part went with its connection.
  if (std::exchange(sweeping_on_, 0) != 0) sweep_.is_in_doubt = true;
  const Instant now = context_.Now();
  if (sweep_.after.empty()) {
    if (now - sweep_.began_at <
        (phase_ == LinkDefinition::HOLDING ? kHurriedSweepPeriod : kSweepPeriod))
      return;
    const bool knows_all =
        mirror_.HasPassed(0) && known_names_ == mirror_.names_revision() && round_ != 0;
    sweep_ = {.began_at = now,
              .is_in_doubt = !knows_all,
              .is_quiet = IsQuiet() && OutboxSize(phase_since_) == 0U};
  }

  Errand errand;
  size_t asked = 0;
  auto twin = twins_.upper_bound(sweep_.after);
  for (; twin != twins_.end() && asked < kSweptAtOnce; ++twin) {
    const auto there = mirror_.queues().find(twin->first);
    if (!(twin->second.needs_count || is_finishing()) || there == mirror_.queues().end()) continue;
    ++asked;
    errand.Ask(amqp091::QueueDeclare{.queue = there->second, .passive = true},
               [this, name = twin->first, now](Errand& /*errand*/, const Answer& answer) {
                 NoteCount(name, now, answer);
               });
  }
  const bool is_last = twin == twins_.end();
  sweep_.after = is_last ? "" : std::prev(twin)->first;
  sweeping_on_ = rabbitmq_.generation();
  client->Run(std::move(errand), lifetime_, [this, is_last](const Answer& /*outcome*/) {
    sweeping_on_ = 0;
    is_last ? ConcludeSweep() : context_.wake();
  });
}

void Bridge::NoteCount(const std::string& name, Instant asked_at, const Answer& answer) {
  const auto found = twins_.find(name);
  if (found == twins_.end()) return;
  if (!answer.ok() && !answer.is_missing()) {
    sweep_.is_in_doubt = true;
    return context_.NoteFailure(rabbitmq_.Blame(answer.text));
  }
  Twin& twin = found->second;
  twin.left = answer.messages;
  twin.consumers = answer.consumers;
  twin.counted_at = asked_at;
  sweep_.left += answer.messages;
  sweep_.consumers += answer.consumers;
  if (is_finishing() && !twin.found) twin.found = {answer.messages, twin.fetched()};
}

void Bridge::ConcludeSweep() {
  if (phase_ == LinkDefinition::UNDOING) {
    for (const auto& [name, twin] : twins_) {
      const catalog::Queue* queue = topology().FindQueue(id_.vhost, name);
      if (queue == nullptr || mirror_.HasStandIn(name)) continue;
      sweep_.is_in_doubt = sweep_.is_in_doubt || !twin.interest;
      sweep_.left += twin.interest.value_or(Interest()).ready;
    }
  }
  left_ = sweep_.is_in_doubt ? std::nullopt : std::optional(sweep_.left);
  consumers_ = sweep_.consumers;
  const bool is_clean =
      left_ == 0U && sweep_.is_quiet && IsQuiet() && OutboxSize(phase_since_) == 0U;
  clean_sweeps_ = is_clean ? std::min(clean_sweeps_ + 1, kCleanSweeps) : 0;
}

// Reports.

proto::LinkStatus::State Bridge::state() const {
  using proto::LinkStatus;
  if (phase_ == LinkDefinition::ENDED) return LinkStatus::PAUSED;
  if (!rabbitmq_.fault().empty() || !mirror_.fault().empty()) return LinkStatus::FAILING;
  if (phase_ == LinkDefinition::PREPARING || rabbitmq_.client() == nullptr)
    return LinkStatus::STARTING;
  LinkStatus::State worst = LinkStatus::RUNNING;
  VisitFlows([&](const Flow& flow) { worst = std::max(worst, flow.state()); });
  return worst;
}

void Bridge::DescribeWork(proto::LinkStatus& status) const {
  status.set_source_uri(rabbitmq_.address().shown);
  status.set_destination_uri("amqp://");
  status.set_phase(phase_);
  status.set_consumers(consumers_);
  VisitFlows([&](const Flow& flow) { status.set_held(status.held() + flow.held()); });
  const std::optional<uint64_t> left = phase_ > LinkDefinition::BRIDGING ? left_ : 0;
  if (const auto outbox = OutboxSize(Instant()); outbox && left) status.set_lag(*outbox + *left);
  const bool has_sent_all = HasHeldEnough() && OutboxSize(phase_since_) == 0U && HasStreams();
  status.set_is_settled(
      has_sent_all || ((phase_ == LinkDefinition::SWITCHED || phase_ == LinkDefinition::UNDOING) &&
                       clean_sweeps_ >= kCleanSweeps));
  for (const auto& [name, twin] : twins_) {
    if (!twin.found) continue;
    const auto [found, fetched_before] = *twin.found;
    if (found + twin.left == 0 && twin.fetched() == fetched_before) continue;
    proto::LinkStatus::QueueProgress& progress = *status.add_queues();
    progress.set_name(name);
    progress.set_found(found);
    progress.set_moved(twin.fetched() - fetched_before);
    progress.set_left(twin.left);
  }
}

}  // namespace quorate::links
