#include "broker/links/bridge/crossing.h"

#include "base/log.h"
#include "broker/links/carriers/carrier.h"
#include "broker/routing/envelope.h"

namespace quorate::links {
namespace {

// Fewer than any broker's channel_max is likely to be.
constexpr size_t kFlowsOfLane = 100;
// Only RabbitMQ itself can put a message in one queue under the name of its first exchange.
constexpr std::string_view kExchangeHeader = "x-quorate-exchange";

}  // namespace

Lanes::Lane& Lanes::Choose() {
  const auto found =
      std::ranges::find_if(lanes_, [](const Lane& lane) { return lane.flows < kFlowsOfLane; });
  return found != lanes_.end() ? *found : lanes_.emplace_back(link_, from_, to_);
}

void Lanes::Advance() {
  for (Lane& lane : lanes_) {
    lane.source.Advance();
    lane.destination.Advance();
  }
}

bool Lanes::Close() {
  bool are_closed = true;
  for (Lane& lane : lanes_) {
    for (End* end : {&lane.source, &lane.destination}) are_closed = end->Close() && are_closed;
  }
  return are_closed;
}

Crossing::Crossing(LinkContext& link, Mirror& mirror, Lanes::Lane& lane, Way way, std::string queue,
                   std::string there, uint16_t prefetch)
    : link_(link),
      mirror_(mirror),
      lane_(lane),
      way_(way),
      queue_(std::move(queue)),
      there_(std::move(there)),
      prefetch_(prefetch),
      flow_(link, lane.source, lane.destination, MakePlan(), *this) {
  ++lane_.flows;
}

Flow::Plan Crossing::MakePlan() const {
  Flow::Plan plan{.queue = way_ == Way::kIn ? there_ : queue_,
                  .prefetch = prefetch_,
                  .consumer_tag = Text(kBridgePrefix, "consumer"),
                  .needs_route = way_ == Way::kBack};
  if (way_ == Way::kIn && !routing::IsOwnReplyName(queue_)) plan.aim = queue_;
  if (way_ == Way::kBack)
    plan.consumer_arguments =
        fields::Table().Set("x-priority", fields::FieldValue::Integer(kBackPriority)).bytes();
  return plan;
}

// A fanout to that queue alone, so that the messages keep their routing keys.
std::string Crossing::ReturnExchange() const { return FitName(Text(kBridgePrefix, "to.", there_)); }

void Crossing::PrepareSource(Errand& errand) {
  if (way_ != Way::kIn) return;
  errand.Ask(amqp091::QueueDeclare{.queue = there_, .passive = true},
             [this](Errand& rest, const Answer& answer) {
               if (!rest.Check(answer)) mirror_.Touch(/*is_exchange=*/false, queue_);
             });
}

void Crossing::PrepareDestination(Errand& errand) {
  if (way_ != Way::kBack) return;
  const std::string exchange = ReturnExchange();
  errand.Require(amqp091::ExchangeDeclare{
      .exchange = exchange, .type = "fanout", .durable = true, .auto_delete = true});
  errand.Ask(amqp091::QueueBind{.queue = there_, .exchange = exchange},
             [this](Errand& rest, const Answer& answer) {
               if (!rest.Check(answer)) mirror_.Touch(/*is_exchange=*/false, queue_);
             });
}

// What its publisher had declared by then must be in RabbitMQ first.
uint64_t Crossing::OnArrival(const Cargo& cargo) {
  if (!leaves()) return 0;
  const auto properties = message::Properties::Parse(cargo.properties);
  if (const std::string_view reply_to = properties.ok() ? properties->reply_to.value_or("") : "";
      routing::IsOwnReplyName(reply_to))
    mirror_.KeepReplyAddress(reply_to);
  return mirror_.Mark();
}

bool Crossing::IsDue(const Cargo& cargo, uint64_t mark) {
  if (leaves() && !mirror_.HasPassed(mark)) return false;
  if (way_ == Way::kOut || way_ == Way::kDetour)
    wants_turn_ = wants_turn_ || mirror_.CannotRoute(cargo) == (way_ == Way::kOut);
  return !wants_turn_;
}

bool Crossing::Amend(Cargo& cargo) {
  if (way_ == Way::kHome || way_ == Way::kDetour) return true;
  std::string reply_to;
  Amendment message(cargo);
  const auto translate = [this](std::string_view name) {
    if (!leaves()) return std::string(Mirror::OriginalOf(name));
    return mirror_.HasStandIn(name) ? Mirror::StandInFor(name) : std::string(name);
  };
  if (auto& property = message.properties().reply_to) property = reply_to = translate(*property);

  if (way_ == Way::kBack) {
    message.headers().Set(kExchangeHeader, fields::FieldValue::String(cargo.exchange));
    cargo.exchange = ReturnExchange();
    return true;
  }
  if (way_ == Way::kIn && cargo.exchange == ReturnExchange()) {
    cargo.exchange = fields::FitShortString(message.headers()
                                                .view()
                                                .Find(kExchangeHeader)
                                                .value_or(fields::FieldView())
                                                .AsString()
                                                .value_or(""));
    message.headers().Erase(kExchangeHeader);
  }
  if (cargo.exchange.empty()) cargo.routing_key = translate(cargo.routing_key);
  if (way_ == Way::kIn && routing::IsOwnReplyName(queue_)) {
    // Whoever may publish to the stand-in must get no further than to its caller.
    cargo.exchange.clear();
    cargo.routing_key = queue_;
    message.headers().Erase("CC").Erase("BCC");
  }
  return true;
}

bool Crossing::OnRefused(const Cargo& cargo, const Answer& reason) {
  if (way_ == Way::kIn || way_ == Way::kBack) return false;
  if (way_ == Way::kOut && reason.code == amqp091::ReplyCode::kPreconditionFailed) {
    mirror_.NoteRefused(cargo);
    wants_turn_ = true;
  }
  if (!reason.is_missing()) return false;
  mirror_.Touch(/*is_exchange=*/true, cargo.exchange);
  const Surroundings& here = link_.surroundings;
  if (here.clients.serving() &&
      here.topology().FindExchange(link_.definition.vhost(), cargo.exchange) == nullptr) {
    link_.NoteFailure(Text("a message was dropped, since exchange '", cargo.exchange,
                           "' was deleted while it waited"));
    return true;
  }
  wants_turn_ = wants_turn_ || (way_ == Way::kOut && mirror_.CannotRoute(cargo));
  return false;
}

}  // namespace quorate::links
