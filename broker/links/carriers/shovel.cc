#include "broker/links/carriers/shovel.h"

#include <boost/pfr/core.hpp>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/links/carriers/translation.h"
#include "broker/message/amqp10/types.h"

namespace quorate::links {
namespace {

// Long enough for a broker to notice that the node which last ran it has died.
constexpr Duration kLongestWaitForPredecessor = std::chrono::seconds(25);

std::string SourceQueueOf(const Surroundings& surroundings, const LinkId& id,
                          const ShovelSettings& settings) {
  if (settings.source.address) return *settings.source.address;
  return settings.source.queue.value_or(FitName(Text(
      "shovel: ", id.name, " -> ", catalog::SiteName(surroundings.topology()), ":", id.vhost)));
}

void PrepareQueue(Errand& errand, std::string_view name, const ShovelSettings::Side& side) {
  if (side.is_predeclared && side.queue)
    return errand.Require(amqp091::QueueDeclare{.queue = name, .passive = true});
  errand.Ensure(amqp091::QueueDeclare{
      .queue = name, .durable = true, .arguments = fields::TableView(side.queue_arguments)});
}

}  // namespace

Shovel::Shovel(const Surroundings& surroundings, const LinkId& id,
               const proto::LinkDefinition& definition, ShovelSettings settings)
    : Carrier(surroundings, id, definition, settings,
              {.queue = SourceQueueOf(surroundings, id, settings),
               .consumer_tag = FitName("shovel-" + id.name),
               .consumer_arguments = settings.consumer_arguments,
               .needs_route = settings.destination.queue.has_value(),
               .target = settings.destination.address.value_or("")}),
      settings_(std::move(settings)),
      queue_(SourceQueueOf(surroundings, id, settings_)),
      count_(settings_.count) {}

void Shovel::PrepareSource(Errand& errand) {
  const ShovelSettings::Side& source = settings_.source;
  if (source.exchange)
    errand.Require(amqp091::ExchangeDeclare{.exchange = *source.exchange, .passive = true});
  PrepareQueue(errand, queue_, source);
  if (source.exchange)
    errand.Require(amqp091::QueueBind{
        .queue = queue_, .exchange = *source.exchange, .routing_key = source.key.value_or("")});
}

void Shovel::PrepareDestination(Errand& errand) {
  const ShovelSettings::Side& destination = settings_.destination;
  if (destination.queue) PrepareQueue(errand, *destination.queue, destination);
  if (!destination.exchange.value_or("").empty())
    errand.Require(
        amqp091::ExchangeDeclare{.exchange = destination.exchange.value_or(""), .passive = true});
}

// What a consumer holds is not counted, and that may be this shovel on a node that has just died.
bool Shovel::CountQueue() {
  const auto& tally = flow_.tally();
  if (!tally) return false;
  if (!first_counted_at_) first_counted_at_ = tally->asked_at;
  if (tally->consumers > 0 && is_takeover() &&
      tally->asked_at - *first_counted_at_ < kLongestWaitForPredecessor)
    return false;
  count_ = tally->waiting;
  return true;
}

void Shovel::Steer() {
  if (settings_.counts_queue && !count_ && !CountQueue()) return;
  if (!count_) return flow_.Allow(Flow::kUnlimited);
  // Other consumers may have taken some of what it counted.
  const auto& tally = flow_.tally();
  if (settings_.counts_queue && tally && tally->waiting + tally->held + flow_.held() == 0 &&
      tally->consumers > 1)
    count_ = std::min(*count_, flow_.moved());
  flow_.Allow(*count_ - std::min(*count_, flow_.moved() + flow_.held()));
  if (flow_.moved() < *count_ || !flow_.idle()) return;
  proto::LinkChange change;
  change.set_remove(true);
  ChangeRecord(std::move(change));
}

uint64_t Shovel::OnArrival(const Cargo& /*cargo*/) { return flow_.moved() + flow_.held() + 1; }

bool Shovel::Amend(Cargo& cargo) {
  if (settings_.destination.address) {
    if (!settings_.source.address) TranslateToAmqp10(cargo);
    AmendAmqp10(cargo);
  } else {
    if (settings_.source.address) TranslateToAmqp091(cargo);
    AmendAmqp091(cargo);
  }
  return true;
}

void Shovel::AmendAmqp10(Cargo& cargo) {
  using message::amqp10::Code;
  std::string notes;
  message::amqp10::Writer out(notes);
  const auto write_notes = [&] {
    size_t count = 0;
    const auto note = [&](std::string_view key) -> message::amqp10::Writer& {
      out.Symbol(key);
      count += 2;
      return out;
    };
    if (settings_.adds_trail) {
      note("x-opt-shovelled-by").String(context_.site);
      note("x-opt-shovel-type").String("dynamic");
      note("x-opt-shovel-name").String(id_.name);
    }
    if (settings_.adds_timestamp) {
      const Duration now = context_.surroundings.loop().WallNow().time_since_epoch();
      note("x-opt-shovelled-timestamp").Fixed(Code::kLong, static_cast<uint64_t>(now.count()));
    }
    return count;
  };
  if (settings_.adds_trail || settings_.adds_timestamp) out.Compound(Code::kMap32, write_notes);
  if (!Forward(cargo, settings_.amqp10_changes, notes))
    context_.NoteFailure("a message was malformed, so its bytes went on as the body of another");
}

void Shovel::AmendAmqp091(Cargo& cargo) {
  const ShovelSettings::Side& destination = settings_.destination;
  if (destination.queue) {
    cargo.exchange.clear();
    cargo.routing_key = *destination.queue;
  } else {
    if (destination.exchange) cargo.exchange = *destination.exchange;
    if (destination.key) cargo.routing_key = *destination.key;
  }
  if (!settings_.properties && !settings_.adds_trail && !settings_.adds_timestamp) return;

  Amendment message(cargo);
  if (settings_.properties) {
    const message::Properties given = *message::Properties::Parse(*settings_.properties);
    boost::pfr::for_each_field(
        given,
        [&]<size_t kIndex>(const auto& field, std::integral_constant<size_t, kIndex> /*index*/) {
          if (field) boost::pfr::get<kIndex>(message.properties()) = field;
        });
    if (given.headers) message.headers() = fields::Table(*given.headers);
  }
  if (settings_.adds_trail) Prepend(message.headers(), "x-shovelled", TrailEntry().view());
  if (settings_.adds_timestamp) {
    const auto now =
        std::chrono::floor<std::chrono::seconds>(context_.surroundings.loop().WallNow());
    message.headers().Set("x-shovelled-timestamp",
                          fields::FieldValue::Integer(now.time_since_epoch().count()));
  }
}

fields::Table Shovel::TrailEntry() const {
  fields::Table entry;
  const auto add = [&](std::string_view name, std::optional<std::string_view> value) {
    if (value) entry.Set(name, fields::FieldValue::String(*value));
  };
  const auto& [source, destination] = std::tie(settings_.source, settings_.destination);
  add("shovelled-by", context_.site);
  add("shovel-type", "dynamic");
  add("shovel-name", id_.name);
  add("shovel-vhost", id_.vhost);
  add("src-uri", source_.address().shown);
  add("dest-uri", destination_.address().shown);
  add("src-address", source.address);
  add("src-queue", source.queue);
  add("src-exchange", source.exchange);
  if (source.exchange) add("src-exchange-key", source.key.value_or(""));
  add("dest-exchange", destination.exchange);
  add("dest-exchange-key", destination.key);
  add("dest-queue", destination.queue);
  return entry;
}

void Shovel::PlanStop(bool is_removed, const proto::LinkDefinition* successor) {
  const ShovelSettings::Side& source = settings_.source;
  if (!source.exchange) return;
  const auto next = successor != nullptr ? ReadShovel(*successor) : absl::NotFoundError("");
  if (is_removed || (next.ok() && !next->source.exchange)) {
    clean_up_.emplace().Require(amqp091::QueueDelete{.queue = queue_});
    leftover_ = Text("queue '", queue_, "'");
  } else if (next.ok() && (next->source.exchange != source.exchange ||
                           next->source.key.value_or("") != source.key.value_or(""))) {
    clean_up_.emplace().Require(amqp091::QueueUnbind{
        .queue = queue_, .exchange = *source.exchange, .routing_key = source.key.value_or("")});
    leftover_ = Text("the old binding of queue '", queue_, "'");
  }
}

void Shovel::DescribeWork(proto::LinkStatus& status) const {
  Carrier::DescribeWork(status);
  if (count_) status.set_remaining(*count_ - std::min(*count_, flow_.moved()));
}

}  // namespace quorate::links
