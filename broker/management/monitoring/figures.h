#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "broker/cluster/context/status.h"
#include "broker/management/json/json_writer.h"
#include "broker/queue/model/shard_types.h"
#include "proto/survey.pb.h"

// Counts and rates: sums of them, and their names in RabbitMQ's API.

namespace quorate::management {

using proto::Figures;

uint64_t CountOf(const Figures& figures, Figures::Kind kind);
double RateOf(const Figures& figures, Figures::Kind kind);
void Add(Figures& sum, Figures::Kind kind, uint64_t count, double rate = 0);
void Add(Figures& sum, const Figures& more);

Figures FiguresOf(const proto::MessageCounts& messages);
Figures FiguresOf(const proto::VhostTotals& totals);
proto::QueueFigures::ActiveConsumer AddressOf(const queue::ConsumerRef& consumer);

// Adds a shard to an answer, with what tells whose word counts.
proto::ShardFigures& AddShardFigures(const cluster::GroupView& group, proto::SurveyAnswer& answer);

struct PastFigures {
  WallTime time;
  Figures figures;
};
// The newest first.
using Samples = std::vector<PastFigures>;

// Writes the sum of `kinds` as the member `name`, and its rate and any `samples` as
// `<name>_details`.
void WriteWithRate(JsonWriter& out, std::string_view name, const Figures& figures,
                   std::initializer_list<Figures::Kind> kinds, const Samples* samples = nullptr);
// As the object {"rate": ...}.
void WriteRate(JsonWriter& out, std::string_view name, double rate);
// `messages`, `messages_ready` and so on.
void WriteDepth(JsonWriter& out, const Figures& figures, const Samples* samples = nullptr);
// The member `message_stats`.
void WriteQueueTraffic(JsonWriter& out, const Figures& figures);
void WriteClientTraffic(JsonWriter& out, const Figures& figures, const Samples* samples = nullptr);

}  // namespace quorate::management
