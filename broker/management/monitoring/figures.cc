#include "broker/management/monitoring/figures.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"

namespace quorate::management {
namespace {

template <typename Number>
void AddAt(google::protobuf::RepeatedField<Number>& list, int position, Number more) {
  if (more == 0) return;
  if (position >= list.size()) list.Resize(position + 1, 0);
  list[position] += more;
}

double Rounded(double value) { return std::round(value * 100) / 100; }

void WriteSamples(JsonWriter& out, const Samples& samples,
                  std::initializer_list<Figures::Kind> kinds) {
  const auto count_in = [&](const PastFigures& sample) {
    uint64_t count = 0;
    for (const Figures::Kind kind : kinds) count += CountOf(sample.figures, kind);
    return count;
  };
  out.ArrayMember("samples", [&] {
    for (const PastFigures& sample : samples) {
      out.Value([&] {
        out.Member("sample", count_in(sample));
        out.Member("timestamp", sample.time.time_since_epoch().count());
      });
    }
  });
  double sum = 0;
  for (const PastFigures& sample : samples) sum += static_cast<double>(count_in(sample));
  out.Member("avg", samples.empty() ? 0 : Rounded(sum / static_cast<double>(samples.size())));
  double rate = 0;
  if (samples.size() > 1) {
    const auto change = static_cast<int64_t>(count_in(samples.front()) - count_in(samples.back()));
    const std::chrono::duration<double> span = samples.front().time - samples.back().time;
    rate = static_cast<double>(change) / span.count();
  }
  out.Member("avg_rate", Rounded(rate));
}

void WriteCommonTraffic(JsonWriter& out, const Figures& figures, const Samples* samples) {
  WriteWithRate(out, "publish", figures, {Figures::PUBLISHED}, samples);
  WriteWithRate(out, "deliver", figures, {Figures::DELIVERED}, samples);
  WriteWithRate(out, "get", figures, {Figures::FETCHED}, samples);
  WriteWithRate(
      out, "deliver_get", figures,
      {Figures::DELIVERED, Figures::DELIVERED_NO_ACK, Figures::FETCHED, Figures::FETCHED_NO_ACK},
      samples);
  WriteWithRate(out, "redeliver", figures, {Figures::REDELIVERED}, samples);
  WriteWithRate(out, "ack", figures, {Figures::ACKNOWLEDGED}, samples);
}

}  // namespace

uint64_t CountOf(const Figures& figures, Figures::Kind kind) {
  return kind < figures.counts_size() ? figures.counts(kind) : 0;
}

double RateOf(const Figures& figures, Figures::Kind kind) {
  return kind < figures.rates_size() ? figures.rates(kind) : 0;
}

void Add(Figures& sum, Figures::Kind kind, uint64_t count, double rate) {
  AddAt(*sum.mutable_counts(), kind, count);
  AddAt(*sum.mutable_rates(), kind, rate);
}

void Add(Figures& sum, const Figures& more) {
  for (int i = 0; i < more.counts_size(); ++i) AddAt(*sum.mutable_counts(), i, more.counts(i));
  for (int i = 0; i < more.rates_size(); ++i) AddAt(*sum.mutable_rates(), i, more.rates(i));
}

Figures FiguresOf(const proto::MessageCounts& messages) {
  Figures figures;
  Add(figures, Figures::PUBLISHED, messages.received());
  Add(figures, Figures::CONFIRMED, messages.confirmed());
  Add(figures, Figures::RETURNED, messages.unroutable_returned());
  Add(figures, Figures::DROPPED, messages.unroutable_dropped());
  Add(figures, Figures::DELIVERED, messages.delivered_consume_manual_ack());
  Add(figures, Figures::DELIVERED_NO_ACK, messages.delivered_consume_auto_ack());
  Add(figures, Figures::FETCHED, messages.delivered_get_manual_ack());
  Add(figures, Figures::FETCHED_NO_ACK, messages.delivered_get_auto_ack());
  Add(figures, Figures::FETCHED_NOTHING, messages.get_empty());
  Add(figures, Figures::REDELIVERED, messages.redelivered());
  Add(figures, Figures::ACKNOWLEDGED, messages.acknowledged());
  return figures;
}

Figures FiguresOf(const proto::VhostTotals& totals) {
  Figures figures = FiguresOf(totals.messages());
  Add(figures, Figures::CONNECTIONS, totals.connections());
  Add(figures, Figures::CHANNELS, totals.channels());
  Add(figures, Figures::CONSUMERS, totals.consumers());
  Add(figures, Figures::CONNECTIONS_OPENED, totals.connections_opened());
  Add(figures, Figures::CONNECTIONS_CLOSED, totals.connections_closed());
  Add(figures, Figures::CHANNELS_OPENED, totals.channels_opened());
  Add(figures, Figures::CHANNELS_CLOSED, totals.channels_closed());
  Add(figures, Figures::QUEUES_DECLARED, totals.queues_declared());
  return figures;
}

proto::QueueFigures::ActiveConsumer AddressOf(const queue::ConsumerRef& consumer) {
  proto::QueueFigures::ActiveConsumer address;
  address.set_incarnation(consumer.sender.incarnation.value());
  address.set_loop(consumer.sender.loop);
  address.set_id(consumer.id.value());
  return address;
}

proto::ShardFigures& AddShardFigures(const cluster::GroupView& group, proto::SurveyAnswer& answer) {
  proto::ShardFigures& shard = *answer.add_shards();
  shard.set_id(group.id.value());
  shard.set_leading(group.leading);
  shard.set_term(group.term.value());
  shard.set_applied(group.applied.value());
  return shard;
}

void WriteWithRate(JsonWriter& out, std::string_view name, const Figures& figures,
                   std::initializer_list<Figures::Kind> kinds, const Samples* samples) {
  uint64_t count = 0;
  double rate = 0;
  for (const Figures::Kind kind : kinds) {
    count += CountOf(figures, kind);
    rate += RateOf(figures, kind);
  }
  out.Member(name, count);
  out.Member(Text(name, "_details"), [&] {
    out.Member("rate", Rounded(rate));
    if (samples != nullptr) WriteSamples(out, *samples, kinds);
  });
}

void WriteRate(JsonWriter& out, std::string_view name, double rate) {
  out.Member(name, [&] { out.Member("rate", Rounded(rate)); });
}

void WriteDepth(JsonWriter& out, const Figures& figures, const Samples* samples) {
  WriteWithRate(out, "messages", figures, {Figures::READY, Figures::UNACKNOWLEDGED}, samples);
  WriteWithRate(out, "messages_ready", figures, {Figures::READY}, samples);
  WriteWithRate(out, "messages_unacknowledged", figures, {Figures::UNACKNOWLEDGED}, samples);
  out.Member("messages_delayed", CountOf(figures, Figures::DELAYED));
}

void WriteQueueTraffic(JsonWriter& out, const Figures& figures) {
  out.Member("message_stats", [&] { WriteCommonTraffic(out, figures, nullptr); });
}

void WriteClientTraffic(JsonWriter& out, const Figures& figures, const Samples* samples) {
  out.Member("message_stats", [&] {
    WriteCommonTraffic(out, figures, samples);
    WriteWithRate(out, "deliver_no_ack", figures, {Figures::DELIVERED_NO_ACK}, samples);
    WriteWithRate(out, "get_no_ack", figures, {Figures::FETCHED_NO_ACK}, samples);
    WriteWithRate(out, "get_empty", figures, {Figures::FETCHED_NOTHING}, samples);
    WriteWithRate(out, "confirm", figures, {Figures::CONFIRMED}, samples);
    WriteWithRate(out, "return_unroutable", figures, {Figures::RETURNED}, samples);
    WriteWithRate(out, "drop_unroutable", figures, {Figures::DROPPED}, samples);
  });
}

}  // namespace quorate::management
