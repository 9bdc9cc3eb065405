#include "simulation/workload/queue_spec.h"

#include <initializer_list>
#include <utility>

#include "broker/amqp/field_table.h"

namespace quorate::simulation {
namespace {

using amqp::FieldValue;
using Entrance = QueueSpec::Entrance;
using Arguments = std::initializer_list<std::pair<const char*, FieldValue>>;

constexpr size_t kMostQueues = 20;

FieldValue Integer(uint64_t value) { return FieldValue::Integer(static_cast<int64_t>(value)); }

QueueSpec Durable(std::string name, QueueSpec spec, Arguments arguments = {}) {
  amqp::Table table;
  for (const auto& [key, value] : arguments) table.Set(key, value);
  if (spec.dead_letter_queue != nullptr) {
    table.Set("x-dead-letter-exchange", FieldValue::String(""));
    table.Set("x-dead-letter-routing-key", FieldValue::String(spec.dead_letter_queue->name()));
  }
  spec.declaration = {
      .vhost = kVhost, .name = std::move(name), .durable = true, .arguments = table.bytes()};
  return spec;
}

std::vector<QueueSpec> DeadLetteringQueues(World& world, const QueueSpec* dead) {
  const Duration ttl(20 + world.Below(1500));
  const FieldValue length = Integer(1 + world.Below(20));
  return {
      Durable("rejecting", {.dead_letter_queue = dead}),
      Durable("ttl", {.dead_letter_queue = dead, .ttl = ttl},
              {{"x-message-ttl", Integer(ttl.count())}}),
      Durable("drop-head", {.dead_letter_queue = dead, .drops_head = true},
              {{world.OneIn(2) ? "x-max-length" : "x-max-length-bytes", length}}),
      Durable("reject-publish-dlx",
              {.dead_letter_queue = dead, .refuses = true, .dead_letters_refused = true},
              {{"x-max-length", length}, {"x-overflow", FieldValue::String("reject-publish-dlx")}}),
      Durable("delivery-limit", {.dead_letter_queue = dead, .delivery_limit = 1},
              {{"x-delivery-limit", Integer(1)}}),
  };
}

std::vector<QueueSpec> OtherLastingQueues(World& world) {
  const Duration retry(20 + world.Below(500));
  return {
      Durable("reject-publish", {.refuses = true},
              {{"x-max-length", Integer(1 + world.Below(20))},
               {"x-overflow", FieldValue::String("reject-publish")}}),
      Durable("retry", {.retry_delay = retry},
              {{"x-delayed-retry-type", FieldValue::String("all")},
               {"x-delayed-retry-min", Integer(retry.count())},
               {"x-delayed-retry-max", Integer(2 * retry.count())}}),
      Durable("priority", {.max_priority = 3}, {{"x-max-priority", Integer(3)}}),
      Durable("single-active", {.single_active = true},
              {{"x-single-active-consumer", FieldValue::Bool(true)}}),
      Durable("deduplicating", {.deduplicates = true},
              {{"x-message-deduplication", FieldValue::Bool(true)},
               {"x-cache-size", Integer(100'000)}}),
      Durable("due", {.entrance = Entrance::kDelayed}),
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

}  // namespace

std::vector<QueueSpec> DrawQueues(World& world) {
  std::vector<QueueSpec> queues;
  queues.reserve(kMostQueues);
  queues.push_back(Durable("plain-1", {.entrance = Entrance::kFanout}));
  queues.push_back(Durable("plain-2", {.entrance = Entrance::kFanout}));
  const uint64_t odds = world.Pick({2, 4, 8});
  const auto add_some = [&](const std::vector<QueueSpec>& candidates) {
    for (const QueueSpec& candidate : candidates) {
      if (world.OneIn(odds)) queues.push_back(candidate);
    }
  };
  if (!world.OneIn(3)) {
    // A full dead-letter queue makes its sources wait.
    const QueueSpec dead{.entrance = Entrance::kDeadLetters};
    queues.push_back(world.OneIn(3)
                         ? Durable("dead", dead,
                                   {{"x-max-length", Integer(50)},
                                    {"x-overflow", FieldValue::String("reject-publish")}})
                         : Durable("dead", dead));
    add_some(DeadLetteringQueues(world, &queues.back()));
  }
  add_some(OtherLastingQueues(world));
  add_some(PassingQueues(world));
  CHECK(queues.size() <= kMostQueues);
  return queues;
}

}  // namespace quorate::simulation
