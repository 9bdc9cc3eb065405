#include "simulation/workload/queue_spec.h"

#include <initializer_list>
#include <utility>

#include "broker/fields/field_table.h"
#include "simulation/scenario.h"

namespace quorate::simulation {
namespace {

using fields::FieldValue;
using Entrance = QueueSpec::Entrance;
using Arguments = std::initializer_list<std::pair<const char*, FieldValue>>;

constexpr size_t kMostQueues = 36;
constexpr const char* kCycleExchange = "cycle";
constexpr const char* kFallbackExchange = "fallback";
constexpr const char* kKeptExchange = "kept";
// Cut to 32 bits, it would be 1.
constexpr uint64_t kMonths = (uint64_t{1} << 32) + 1;

FieldValue Integer(uint64_t value) { return FieldValue::Integer(static_cast<int64_t>(value)); }

std::string With(std::string_view table, Arguments arguments) {
  fields::Table edited{fields::TableView(table)};
  for (const auto& [key, value] : arguments) edited.Set(key, value);
  return edited.bytes();
}

void AddArguments(QueueSpec& spec, Arguments arguments) {
  spec.declaration.arguments = With(spec.declaration.arguments, arguments);
}

void DeadLetterTo(QueueSpec& spec, std::string_view exchange, std::string_view key) {
  AddArguments(spec, {{"x-dead-letter-exchange", FieldValue::String(exchange)},
                      {"x-dead-letter-routing-key", FieldValue::String(key)}});
}

QueueSpec Durable(std::string name, QueueSpec spec, Arguments arguments = {}) {
  spec.declaration = {.name = std::move(name), .durable = true};
  AddArguments(spec, arguments);
  if (spec.dead_letter_queue != nullptr) {
    DeadLetterTo(spec, spec.has_cycle ? kCycleExchange : "", spec.dead_letter_queue->name());
  }
  if (spec.ttl > 0ms) AddArguments(spec, {{"x-message-ttl", Integer(spec.ttl.count())}});
  return spec;
}

// These go with any other feature.
void AddSomeTraits(World& world, QueueSpec& spec) {
  if (world.OneIn(5)) {
    spec.max_priority = 3;
    AddArguments(spec, {{"x-max-priority", Integer(spec.max_priority)}});
  }
  if (world.OneIn(6)) {
    spec.retry_delay = Duration(20 + world.Below(500));
    AddArguments(spec, {{"x-delayed-retry-type", FieldValue::String("all")},
                        {"x-delayed-retry-min", Integer(spec.retry_delay.count())},
                        {"x-delayed-retry-max", Integer(2 * spec.retry_delay.count())}});
  }
  if (world.OneIn(6)) {
    spec.single_active = true;
    AddArguments(spec, {{"x-single-active-consumer", FieldValue::Bool(true)}});
  }
}

std::vector<QueueSpec> DeadLetteringQueues(World& world, const QueueSpec* dead) {
  const Duration ttl(20 + world.Below(1500));
  const FieldValue length = Integer(1 + world.Below(20));
  return {
      Durable("rejecting", {.dead_letter_queue = dead}),
      Durable("ttl", {.dead_letter_queue = dead, .ttl = ttl}),
      Durable("cycling", {.dead_letter_queue = dead, .has_cycle = true, .ttl = ttl}),
      Durable("drop-head", {.dead_letter_queue = dead, .drops_head = true},
              {{world.OneIn(2) ? "x-max-length" : "x-max-length-bytes", length}}),
      Durable("reject-publish-dlx",
              {.dead_letter_queue = dead, .refuses = true, .dead_letters_refused = true},
              {{"x-max-length", length}, {"x-overflow", FieldValue::String("reject-publish-dlx")}}),
      Durable("delivery-limit", {.dead_letter_queue = dead, .delivery_limit = 1},
              {{"x-delivery-limit", Integer(1)}}),
  };
}

std::vector<QueueSpec> OtherLastingQueues(World& world, const QueueSpec* plain) {
  const FieldValue length = Integer(1 + world.Below(20));
  const bool is_forgetful = world.OneIn(4);
  return {
      Durable("reject-publish", {.refuses = true},
              {{"x-max-length", length}, {"x-overflow", FieldValue::String("reject-publish")}}),
      Durable("lossy", {.is_lossy = true, .ttl = Duration(20 + world.Below(3000))},
              {{"x-max-length", length}}),
      Durable("long-lived", {},
              {{"x-message-ttl", Integer(kMonths)}, {"x-expires", Integer(kMonths)}}),
      Durable("patient", {}, {{"x-expires", Integer(kPatientExpiry / 1ms)}}),
      Durable("deduplicating", {.deduplicates = true, .is_forgetful = is_forgetful},
              {{"x-message-deduplication", FieldValue::Bool(true)},
               {"x-cache-size", is_forgetful ? length : Integer(100'000)},
               {"x-cache-ttl", Integer(is_forgetful ? 500 : kMonths)}}),
      Durable("due", {.entrance = Entrance::kDelayed}),
      Durable("copied", {.entrance = Entrance::kCopied, .partner = plain}),
      Durable("alternate", {.entrance = Entrance::kAlternate}),
  };
}

std::vector<QueueSpec> PassingQueues(World& world) {
  std::vector<QueueSpec> queues = {
      Durable("transient", {.entrance = Entrance::kFanout, .lasting = false}),
      Durable("exclusive", {.lasting = false}),
      Durable("auto-delete", {.lasting = false}),
      Durable("expiring", {.lasting = false}, {{"x-expires", Integer(100 + world.Below(2000))}}),
      Durable("scratch", {.entrance = Entrance::kFanout, .lasting = false}),
  };
  queues[0].declaration.durable = false;
  queues[1].declaration.exclusive = true;
  queues[2].declaration.auto_delete = true;
  return queues;
}

QueueSpec Mortal() {
  QueueSpec mortal = Durable("mortal", {.lasting = false});
  mortal.declaration.durable = false;
  return mortal;
}

void AddHashedPair(std::vector<QueueSpec>& queues) {
  queues.push_back(Durable("hashed-1", {.entrance = Entrance::kBehindPartner}));
  queues.push_back(Durable("hashed-2", {.entrance = Entrance::kHashed, .partner = &queues.back()}));
}

void AddLappingPair(World& world, std::vector<QueueSpec>& queues) {
  QueueSpec& pit = queues.emplace_back(Durable("pit", {.entrance = Entrance::kBehindPartner,
                                                       .has_consumers = false,
                                                       .ttl = Duration(1 + world.Below(500))}));
  QueueSpec& track = queues.emplace_back(Durable("track", {.partner = &pit, .has_laps = true}));
  DeadLetterTo(pit, "", track.name());
  DeadLetterTo(track, "", pit.name());
}

void AddKeepingPair(World& world, std::vector<QueueSpec>& queues) {
  queues.push_back(Durable("found", {.entrance = Entrance::kDeadLetters, .may_repeat = true}));
  QueueSpec& keeping =
      queues.emplace_back(Durable("keeping",
                                  {.dead_letter_queue = &queues.back(),
                                   .ttl = Duration(1 + world.Below(300)),
                                   .refuses = true,
                                   .keeps_dead_letters = true},
                                  {{"x-dead-letter-strategy", FieldValue::String("at-least-once")},
                                   {"x-max-length", Integer(world.Pick({10, 1000}))},
                                   {"x-overflow", FieldValue::String("reject-publish")}}));
  DeadLetterTo(keeping, kKeptExchange, "");
}

proto::ExchangeDefinition Exchange(std::string name, std::string type, Arguments arguments = {}) {
  proto::ExchangeDefinition exchange;
  exchange.set_vhost(kVhost);
  exchange.set_name(std::move(name));
  exchange.set_type(std::move(type));
  exchange.set_durable(true);
  exchange.set_arguments(With("", arguments));
  return exchange;
}

proto::BindingDefinition Binding(std::string exchange, const QueueSpec& queue) {
  proto::BindingDefinition binding;
  binding.set_vhost(kVhost);
  binding.set_source(std::move(exchange));
  binding.set_destination(queue.name());
  // A weight for the hashing exchange. The others fan out.
  binding.set_routing_key("1");
  return binding;
}

}  // namespace

std::string QueueSpec::exchange() const {
  switch (entrance) {
    case Entrance::kFanout:
      return "amq.fanout";
    case Entrance::kAlternate:
    case Entrance::kHashed:
    case Entrance::kDelayed:
      return "to-" + name();
    default:
      return "";
  }
}

std::vector<QueueSpec> DrawQueues(World& world) {
  std::vector<QueueSpec> queues;
  queues.reserve(kMostQueues);
  queues.push_back(Durable("plain-1", {.entrance = Entrance::kFanout}));
  queues.push_back(Durable("plain-2", {.entrance = Entrance::kFanout}));
  const uint64_t odds = world.Pick({3, 5, 10});
  const auto add_some = [&](const std::vector<QueueSpec>& candidates) {
    for (const QueueSpec& candidate : candidates) {
      if (world.OneIn(odds)) AddSomeTraits(world, queues.emplace_back(candidate));
    }
  };
  add_some(OtherLastingQueues(world, &queues.back()));
  if (!world.OneIn(3)) {
    QueueSpec& dead = queues.emplace_back(Durable("dead", {.entrance = Entrance::kDeadLetters}));
    // A full dead-letter queue makes its sources wait.
    if (world.OneIn(3)) {
      AddArguments(dead, {{"x-max-length", Integer(world.Pick({3, 50}))},
                          {"x-overflow", FieldValue::String("reject-publish")}});
    }
    add_some(DeadLetteringQueues(world, &dead));
  }
  add_some(PassingQueues(world));
  // It takes a failure of its very node, under a publish, to show what a dead queue answers.
  if (world.OneIn(2)) queues.push_back(Mortal());
  if (world.OneIn(odds)) AddHashedPair(queues);
  if (world.OneIn(odds)) AddLappingPair(world, queues);
  if (world.OneIn(3)) AddKeepingPair(world, queues);
  if (world.OneIn(3)) {
    queues.push_back(Durable("parked", {.entrance = Entrance::kBehindPartner,
                                        .is_replayed = true,
                                        .may_repeat = !world.OneIn(3)}));
  }
  CHECK(queues.size() <= kMostQueues);
  return queues;
}

proto::BindingDefinition DeadLetterBindingOf(const QueueSpec& spec) {
  return Binding(kKeptExchange, *spec.dead_letter_queue);
}

std::vector<SetupStep> SetupOf(const QueueSpec& spec) {
  std::vector<SetupStep> steps;
  for (const QueueSpec* queue : {spec.dead_letter_queue, spec.partner, &spec}) {
    if (queue != nullptr) steps.emplace_back(queue);
  }
  const auto add = [&](std::initializer_list<SetupStep> more) { steps.insert(steps.end(), more); };
  if (spec.has_cycle) {
    add({Exchange(kCycleExchange, "fanout"), Binding(kCycleExchange, spec),
         Binding(kCycleExchange, *spec.dead_letter_queue)});
  }
  if (spec.keeps_dead_letters) add({Exchange(kKeptExchange, "fanout"), DeadLetterBindingOf(spec)});
  const std::string exchange = spec.exchange();
  if (spec.entrance == Entrance::kFanout) {
    add({Binding(exchange, spec)});
  } else if (spec.entrance == Entrance::kAlternate) {
    add({Exchange(exchange, "topic",
                  {{"alternate-exchange", FieldValue::String(kFallbackExchange)}}),
         Exchange(kFallbackExchange, "fanout"), Binding(kFallbackExchange, spec)});
  } else if (spec.entrance == Entrance::kHashed) {
    add({Exchange(exchange, "x-consistent-hash"), Binding(exchange, spec),
         Binding(exchange, *spec.partner)});
  } else if (spec.entrance == Entrance::kDelayed) {
    add({Exchange(exchange, "x-delayed-message",
                  {{"x-delayed-type", FieldValue::String("fanout")}}),
         Binding(exchange, spec)});
  }
  return steps;
}

}  // namespace quorate::simulation
