#include "broker/management/figures.h"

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

void WriteCommonTraffic(JsonWriter& out, const Figures& figures, Rates rates) {
  WriteWithRate(out, "publish", figures, {Figures::PUBLISHED}, rates);
  WriteWithRate(out, "deliver", figures, {Figures::DELIVERED}, rates);
  WriteWithRate(out, "get", figures, {Figures::FETCHED}, rates);
  WriteWithRate(
      out, "deliver_get", figures,
      {Figures::DELIVERED, Figures::DELIVERED_NO_ACK, Figures::FETCHED, Figures::FETCHED_NO_ACK},
      rates);
  WriteWithRate(out, "redeliver", figures, {Figures::REDELIVERED}, rates);
  WriteWithRate(out, "ack", figures, {Figures::ACKNOWLEDGED}, rates);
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

void WriteWithRate(JsonWriter& out, std::string_view name, const Figures& figures,
                   std::initializer_list<Figures::Kind> kinds, Rates rates) {
  uint64_t count = 0;
  double rate = 0;
  for (const Figures::Kind kind : kinds) {
    count += CountOf(figures, kind);
    rate += RateOf(figures, kind);
  }
  out.Member(name, count);
  if (rates == Rates::kUnknown) return;
  out.Member(Text(name, "_details"), [&] { out.Member("rate", std::round(rate * 100) / 100); });
}

void WriteDepth(JsonWriter& out, const Figures& figures) {
  WriteWithRate(out, "messages", figures, {Figures::READY, Figures::UNACKNOWLEDGED});
  WriteWithRate(out, "messages_ready", figures, {Figures::READY});
  WriteWithRate(out, "messages_unacknowledged", figures, {Figures::UNACKNOWLEDGED});
  out.Member("messages_delayed", CountOf(figures, Figures::DELAYED));
}

void WriteQueueTraffic(JsonWriter& out, const Figures& figures) {
  out.Member("message_stats", [&] { WriteCommonTraffic(out, figures, Rates::kKnown); });
}

void WriteClientTraffic(JsonWriter& out, const Figures& figures, Rates rates) {
  out.Member("message_stats", [&] {
    WriteCommonTraffic(out, figures, rates);
    WriteWithRate(out, "deliver_no_ack", figures, {Figures::DELIVERED_NO_ACK}, rates);
    WriteWithRate(out, "get_no_ack", figures, {Figures::FETCHED_NO_ACK}, rates);
    WriteWithRate(out, "get_empty", figures, {Figures::FETCHED_NOTHING}, rates);
    WriteWithRate(out, "confirm", figures, {Figures::CONFIRMED}, rates);
    WriteWithRate(out, "return_unroutable", figures, {Figures::RETURNED}, rates);
    WriteWithRate(out, "drop_unroutable", figures, {Figures::DROPPED}, rates);
  });
}

}  // namespace quorate::management
