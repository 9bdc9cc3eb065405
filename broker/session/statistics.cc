#include "broker/session/statistics.h"

#include <utility>

#include "broker/catalog/topology/topology.h"
#include "proto/clients.pb.h"

namespace quorate::session {
namespace {

using Counts = proto::MessageCounts;

constexpr auto kCounters =
    std::to_array<std::pair<MessageTally::Counter, void (Counts::*)(uint64_t)>>({
        {&MessageTally::received, &Counts::set_received},
        {&MessageTally::received_confirm, &Counts::set_received_confirm},
        {&MessageTally::confirmed, &Counts::set_confirmed},
        {&MessageTally::routed, &Counts::set_routed},
        {&MessageTally::unroutable_dropped, &Counts::set_unroutable_dropped},
        {&MessageTally::unroutable_returned, &Counts::set_unroutable_returned},
        {&MessageTally::delivered_consume_manual_ack, &Counts::set_delivered_consume_manual_ack},
        {&MessageTally::delivered_consume_auto_ack, &Counts::set_delivered_consume_auto_ack},
        {&MessageTally::delivered_get_manual_ack, &Counts::set_delivered_get_manual_ack},
        {&MessageTally::delivered_get_auto_ack, &Counts::set_delivered_get_auto_ack},
        {&MessageTally::redelivered, &Counts::set_redelivered},
        {&MessageTally::acknowledged, &Counts::set_acknowledged},
        {&MessageTally::get_empty, &Counts::set_get_empty},
    });

}  // namespace

void MessageTally::Add(const MessageTally& other) {
  for (const auto& [counter, set] : kCounters) this->*counter += other.*counter;
}

void MessageTally::Describe(Counts& counts) const {
  for (const auto& [counter, set] : kCounters) (counts.*set)(this->*counter);
}

void VhostTally::Add(const VhostTally& other) {
  messages.Add(other.messages);
  connections_opened += other.connections_opened;
  channels_opened += other.channels_opened;
  queues_declared += other.queues_declared;
  connections += other.connections;
  channels += other.channels;
  consumers += other.consumers;
  publishers += other.publishers;
  stream_messages.Add(other.stream_messages);
  stream_consumers += other.stream_consumers;
  stream_publishers += other.stream_publishers;
  amqp10_messages.Add(other.amqp10_messages);
  amqp10_consumers += other.amqp10_consumers;
  amqp10_publishers += other.amqp10_publishers;
  amqp10_sessions += other.amqp10_sessions;
  amqp10_links += other.amqp10_links;
  has_had_amqp10 = has_had_amqp10 || other.has_had_amqp10;
  for (const auto& [name, part] : other.protocols) {
    ProtocolTally& sum = protocols[name];
    sum.messages.Add(part.messages);
    sum.consumers += part.consumers;
    sum.publishers += part.publishers;
  }
}

std::shared_ptr<VhostTally> Tallies::ForVhost(const std::string& vhost) {
  std::shared_ptr<VhostTally>& tally = vhosts_[vhost];
  if (tally == nullptr) tally = std::make_shared<VhostTally>();
  return tally;
}

void Tallies::RetireDeleted(const catalog::Topology& topology) {
  for (auto entry = vhosts_.begin(); entry != vhosts_.end();) {
    const auto& [vhost, tally] = *entry;
    if (vhost.empty() || tally.use_count() > 1 || topology.HasVhost(vhost)) {
      ++entry;
    } else {
      ForVhost("")->Add(*tally);
      entry = vhosts_.erase(entry);
    }
  }
}

void Tallies::Add(const Tallies& other) {
  for (const auto& [vhost, tally] : other.vhosts_) ForVhost(vhost)->Add(*tally);
  for (size_t bucket = 0; bucket < sizes_.size(); ++bucket) sizes_[bucket] += other.sizes_[bucket];
  size_sum_ += other.size_sum_;
  logins_refused_ += other.logins_refused_;
}

void Tallies::DescribeExchanges(const catalog::Topology& topology, proto::ClientsReport& report) {
  for (const auto& entry : vhosts_) {
    const std::string& vhost = entry.first;
    absl::erase_if(entry.second->exchanges, [&](const auto& exchange) {
      const auto& [name, tally] = exchange;
      if (topology.FindExchange(vhost, name) == nullptr) {
        *tally = {};
        return tally.use_count() == 1;
      }
      proto::ExchangeTotals& totals = *report.add_exchanges();
      totals.set_vhost(vhost);
      totals.set_name(name);
      totals.set_received(tally->received);
      totals.set_routed(tally->routed);
      return false;
    });
  }
}

void Tallies::Describe(proto::ClientsReport& report) const {
  for (const auto& [vhost, tally] : vhosts_) {
    proto::VhostTotals& totals = *report.add_totals();
    totals.set_vhost(vhost);
    totals.set_connections(tally->connections);
    totals.set_channels(tally->channels);
    totals.set_consumers(tally->consumers);
    totals.set_publishers(tally->publishers);
    tally->messages.Describe(*totals.mutable_messages());
    totals.set_connections_opened(tally->connections_opened);
    totals.set_connections_closed(tally->connections_opened - tally->connections);
    totals.set_channels_opened(tally->channels_opened);
    totals.set_channels_closed(tally->channels_opened - tally->channels);
    totals.set_queues_declared(tally->queues_declared);
    tally->stream_messages.Describe(*totals.mutable_stream_messages());
    totals.set_stream_consumers(tally->stream_consumers);
    totals.set_stream_publishers(tally->stream_publishers);
    tally->amqp10_messages.Describe(*totals.mutable_amqp10_messages());
    totals.set_amqp10_consumers(tally->amqp10_consumers);
    totals.set_amqp10_publishers(tally->amqp10_publishers);
    totals.set_amqp10_sessions(tally->amqp10_sessions);
    totals.set_amqp10_links(tally->amqp10_links);
    totals.set_has_had_amqp10(tally->has_had_amqp10);
    for (const auto& [name, part] : tally->protocols) {
      proto::ProtocolTotals& described = *totals.add_protocols();
      described.set_name(name);
      part.messages.Describe(*described.mutable_messages());
      described.set_consumers(part.consumers);
      described.set_publishers(part.publishers);
    }
  }
  proto::SizeHistogram& sizes = *report.mutable_sizes();
  sizes.mutable_upper_bounds()->Assign(kSizeBounds.begin(), kSizeBounds.end());
  sizes.mutable_counts()->Assign(sizes_.begin(), sizes_.end());
  sizes.set_sum(size_sum_);
  report.set_logins_refused(logins_refused_);
}

}  // namespace quorate::session
