#include "broker/links/carriers/federated_exchange.h"

#include "base/log.h"
#include "broker/routing/federation.h"

namespace quorate::links {
namespace {

using fields::FieldValue;

constexpr std::string_view kBoundFromArgument = "x-bound-from";
constexpr Duration kCheckPeriod = std::chrono::seconds(30);

// RabbitMQ's name for it, so that a cluster which takes the place and the name of a RabbitMQ finds
// what waits for that.
std::string UpstreamQueueOf(const Surroundings& surroundings, const LinkId& id,
                            const UpstreamSettings& settings) {
  std::string name = Text(routing::kFederationPrefix, id.upstream, " -> ",
                          catalog::SiteName(surroundings.topology()));
  if (settings.sources.front().vhost != id.vhost) {
    name += Text(":", id.vhost, ":", id.downstream);
  } else if (id.downstream != id.upstream) {
    name += Text(":", id.downstream);
  }
  // Its exchanges add a space and a letter.
  return FitName(name, fields::kMaxShortString - 2);
}

char OtherSuffix(char suffix) { return suffix == 'A' ? 'B' : 'A'; }

}  // namespace

FederatedExchange::FederatedExchange(const Surroundings& surroundings, const LinkId& id,
                                     const proto::LinkDefinition& definition,
                                     UpstreamSettings settings)
    : Carrier(surroundings, id, definition, settings,
              {.queue = UpstreamQueueOf(surroundings, id, settings),
               .consumer_tag = FitName(settings.consumer_tag)}),
      settings_(std::move(settings)),
      queue_(UpstreamQueueOf(surroundings, id, settings_)) {}

std::string FederatedExchange::ExchangeNamed(char suffix) const { return queue_ + ' ' + suffix; }

// A binding that came from a site further down says how many more hops it may travel.
FederatedExchange::Bindings FederatedExchange::WantedBindings() const {
  const catalog::Exchange* exchange = topology().FindExchange(id_.vhost, id_.downstream);
  if (exchange == nullptr || source_.client() == nullptr) return bound_;
  const routing::Site upstream{source_.client()->cluster_name(), source_.address().vhost};
  Bindings wanted;
  for (const catalog::Binding& binding : topology().BindingsFrom(*exchange)) {
    fields::Table arguments{fields::TableView(binding.arguments)};
    int64_t hops = settings_.max_hops;
    if (const auto trail =
            arguments.view().Find(kBoundFromArgument).value_or(fields::FieldView()).AsArray();
        trail && !trail->empty()) {
      const fields::TableView last = (*trail->begin()).AsTable().value_or(fields::TableView());
      const int64_t left = last.Find("hops").value_or(fields::FieldView()).AsInteger().value_or(0);
      hops = routing::HasVisited(*trail, upstream) ? 0 : std::clamp<int64_t>(left, 1, hops + 1) - 1;
    }
    if (hops == 0) continue;
    fields::Table entry;
    entry.Set("cluster-name", FieldValue::String(context_.site))
        .Set("vhost", FieldValue::String(id_.vhost))
        .Set("exchange", FieldValue::String(Text(id_.vhost, ":", id_.downstream)))
        .Set("hops", FieldValue::Integer(hops));
    Prepend(arguments, kBoundFromArgument, entry.view());
    wanted.emplace(binding.routing_key, arguments.bytes());
  }
  return wanted;
}

void FederatedExchange::PrepareSource(Errand& errand) {
  if (const catalog::Exchange* own = topology().FindExchange(id_.vhost, id_.downstream)) {
    errand.Ensure(amqp091::ExchangeDeclare{.exchange = id_.upstream,
                                           .type = own->type,
                                           .durable = own->durable,
                                           .auto_delete = own->auto_delete,
                                           .arguments = fields::TableView(own->arguments)});
  }
  errand.Ensure(amqp091::QueueDeclare{
      .queue = queue_, .durable = true, .arguments = fields::TableView(settings_.queue_arguments)});

  // AMQP cannot list bindings, so those that are no longer wanted go with their exchange. A
  // complete one is there at all times, even if this is cut short.
  const auto passive = [&](char suffix) {
    return Errand::Request(
        amqp091::ExchangeDeclare{.exchange = ExchangeNamed(suffix), .passive = true});
  };
  errand.Ask(passive('A'), [this, second = passive('B')](Errand& outer, const Answer& first) {
    outer.Ask(second, [this, has_first = first.ok()](Errand& inner, const Answer& answer) {
      bound_ = WantedBindings();
      if (has_first && answer.ok()) SwitchTo(inner, 'A');
      SwitchTo(inner, has_first ? 'B' : 'A');
    });
  });
  checked_at_ = context_.Now();
}

void FederatedExchange::SwitchTo(Errand& errand, char suffix) {
  suffix_ = suffix;
  const std::string exchange = ExchangeNamed(suffix);
  errand.Ask(amqp091::ExchangeDeclare{.exchange = exchange, .passive = true},
             [this, exchange](Errand& rest, const Answer& answer) {
               if (!answer.ok()) Declare(rest, exchange);
             });
  errand.Require(amqp091::QueueBind{.queue = queue_, .exchange = exchange});
  for (const auto& [key, arguments] : bound_) {
    errand.Require(amqp091::ExchangeBind{.destination = exchange,
                                         .source = id_.upstream,
                                         .routing_key = key,
                                         .arguments = fields::TableView(arguments)});
  }
  // A node that has stood still may have been replaced by one that relies on the other.
  errand.Ask(
      amqp091::ExchangeDeclare{.exchange = exchange, .passive = true},
      [this, suffix](Errand& rest, const Answer& answer) {
        const bool serves = context_.surroundings.clients.serving();
        if (rest.Check(serves ? answer
                              : Answer{amqp091::ReplyCode::kChannelError,
                                       "this node has lost touch with its cluster"}))
          rest.Require(amqp091::ExchangeDelete{.exchange = ExchangeNamed(OtherSuffix(suffix))});
      });
}

void FederatedExchange::Declare(Errand& errand, const std::string& exchange) {
  fields::Table arguments;
  arguments.Set(routing::kMaxHopsArgument, FieldValue::Integer(settings_.max_hops))
      .Set(routing::kDownstreamNameArgument, FieldValue::String(context_.site))
      .Set(routing::kDownstreamVhostArgument, FieldValue::String(id_.vhost))
      .Set(routing::kPurposeArgument, FieldValue::String("federation"));
  const amqp091::ExchangeDeclare declaration{
      .exchange = exchange,
      .type = needs_fanout_ ? "fanout" : routing::kFederationUpstreamType,
      .durable = true,
      .auto_delete = true,
      .internal = true,
      .arguments = arguments.view()};
  errand.Ask(declaration, [this, exchange](Errand& rest, const Answer& answer) {
    // Amend() then does the filtering alone.
    const bool lacks_type = answer.code == amqp091::ReplyCode::kCommandInvalid ||
                            answer.code == amqp091::ReplyCode::kPreconditionFailed;
    if (lacks_type && !std::exchange(needs_fanout_, true)) return Declare(rest, exchange);
    rest.Check(answer);
  });
}

void FederatedExchange::Steer() {
  flow_.Allow(Flow::kUnlimited);
  if (!flow_.is_source_prepared() || binding_on_ == source_.generation()) return;
  const bool is_check_due = context_.Now() - checked_at_ >= kCheckPeriod;
  if (!std::exchange(has_changed_, false) && !is_check_due) return;

  Errand errand;
  const std::string exchange = ExchangeNamed(suffix_);
  const Bindings had = std::exchange(bound_, WantedBindings());
  for (const auto& binding : bound_) {
    // An upstream exchange that was deleted and made again has lost them, and nothing says so.
    if (had.contains(binding) && !is_check_due) continue;
    errand.Require(amqp091::ExchangeBind{.destination = exchange,
                                         .source = id_.upstream,
                                         .routing_key = binding.first,
                                         .arguments = fields::TableView(binding.second)});
  }
  for (const auto& binding : had) {
    if (bound_.contains(binding)) continue;
    errand.Require(amqp091::ExchangeUnbind{.destination = exchange,
                                           .source = id_.upstream,
                                           .routing_key = binding.first,
                                           .arguments = fields::TableView(binding.second)});
  }
  if (is_check_due) checked_at_ = context_.Now();
  binding_on_ = source_.generation();
  source_.client()->Run(std::move(errand), lifetime_, [this](const Answer& outcome) {
    binding_on_ = 0;
    if (outcome.ok()) return;
    context_.NoteFailure(source_.Blame(outcome.text));
    flow_.DoubtSource();
  });
}

bool FederatedExchange::Amend(Cargo& cargo) {
  Amendment message(cargo);
  if (!routing::MayTravel(message.headers().view(), settings_.max_hops, {context_.site, id_.vhost}))
    return false;
  fields::Table entry;
  entry.Set("uri", FieldValue::String(source_.address().shown))
      .Set("exchange", FieldValue::String(id_.upstream))
      .Set("redelivered", FieldValue::Bool(cargo.redelivered))
      .Set("cluster-name", FieldValue::String(source_.last_client().cluster_name()))
      .Set("vhost", FieldValue::String(source_.address().vhost));
  Prepend(message.headers(), routing::kReceivedFromHeader, entry.view());
  if (!settings_.trusts_user_id) message.properties().user_id.reset();
  cargo.exchange = id_.downstream;
  return true;
}

void FederatedExchange::PlanStop(bool is_removed, const proto::LinkDefinition* /*successor*/) {
  if (!is_removed || !settings_.cleans_up) return;
  // Its exchanges go with their last binding.
  clean_up_.emplace().Require(amqp091::QueueDelete{.queue = queue_});
  leftover_ = Text("queue '", queue_, "'");
}

}  // namespace quorate::links
