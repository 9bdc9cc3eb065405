#include "broker/queue/shard/shard.h"

#include <benchmark/benchmark.h>

#include <string>
#include <utility>

#include "base/log.h"
#include "broker/queue/model/batch.h"

namespace quorate::queue {
namespace {

using Command = proto::ShardCommand;

constexpr SenderId kSender{Incarnation(1), 0};
constexpr ConsumerId kConsumer(1);

void Apply(Shard& shard, BatchBuilder& batch) {
  proto::BatchOrigin origin;
  origin.set_incarnation(kSender.incarnation.value());
  origin.set_sequence(shard.NextSequence(kSender));
  origin.set_seen(shard.FirstEvent(kSender) + shard.Events(kSender, 0).size() - 1);
  CHECK(shard.Apply(Index(origin.sequence()), WallTime(), batch.Finish(origin)).status.ok());
}

// The time is per message: to publish, assign and acknowledge it, in batches of the given size.
void PassThroughQueue(benchmark::State& state) {
  Shard shard;
  BatchBuilder batch;
  const QueueId queue = shard.next_queue_id();
  Command command;
  command.mutable_create_queue();
  batch.AddCommand(command);
  command.mutable_consume()->set_queue(queue.value());
  command.mutable_consume()->set_consumer(kConsumer.value());
  batch.AddCommand(command);

  const message::Record record{.routing_key = "orders", .body = "sixteen bytes..."};
  std::string encoded;
  AppendRecord(record, encoded);
  command.mutable_drained()->set_consumer(kConsumer.value());
  command.mutable_drained()->set_cost(state.range() * DeliveryCost(encoded.size()));
  uint64_t number = 0;
  while (state.KeepRunningBatch(state.range())) {
    for (int64_t i = 0; i < state.range(); ++i) batch.AddMessage({&queue, 1}, record);
    Apply(shard, batch);
    for (int64_t i = 0; i < state.range(); ++i) {
      batch.AddSettle(kConsumer, ++number, Command::Settle::ACKNOWLEDGED);
    }
    batch.AddCommand(command);
  }
  Apply(shard, batch);
  CHECK(shard.Counts(queue)->ready + shard.Counts(queue)->unacknowledged == 0);
}
BENCHMARK(PassThroughQueue)->Arg(1)->Arg(1000);

}  // namespace
}  // namespace quorate::queue
