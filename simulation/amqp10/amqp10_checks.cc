#include "simulation/amqp10/amqp10_checks.h"

#include <algorithm>
#include <vector>

#include "simulation/links/side_vhost.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {

Amqp10Checks::Amqp10Checks(World& world, const Scenario& scenario, Fleet& fleet)
    : world_(world),
      scenario_(scenario),
      fleet_(fleet),
      loop_(world, "AMQP 1.0 clients", clock_, usage_, 1ms),
      dialer_(
          world, loop_, [&fleet] { return fleet.ClientHosts(); }, scenario.faults_end_at,
          Amqp10Client::Serve) {
  if (scenario.has_amqp10) world.Every(50ms, [this] { loop_.Post([this] { Advance(); }); });
}

void Amqp10Checks::Advance() {
  const std::vector<ClientHost*> hosts = fleet_.ClientHosts();
  ClientHost* host = hosts.empty() ? nullptr : world_.Pick(hosts);
  if (host != nullptr && host->accepts_clients()) {
    if (is_over_) {
      RemoveVhost(*host, kAmqp10Vhost);
    } else if (senders_.empty() && EnsureVhost(*host, kAmqp10Vhost)) {
      for (int i = 0; i < 2; ++i) {
        senders_.emplace_back(world_, dialer_, orders_);
        receivers_.emplace_back(world_, dialer_, orders_);
      }
    }
  }
  for (OrderSender& sender : senders_) sender.Advance();
  for (OrderReceiver& receiver : receivers_) receiver.Advance();
}

std::string Amqp10Checks::FindUnfinished() {
  if (senders_.empty()) return "it is not set up";
  for (OrderSender& sender : senders_) sender.Stop();
  for (OrderReceiver& receiver : receivers_) receiver.Hurry();
  if (!std::ranges::all_of(senders_, &OrderSender::is_done)) return "a sender waits for outcomes";
  const auto owed = std::ranges::find_if(orders_, [](const Order& order) {
    return (order.is_accepted || order.was_delivered) && !order.was_taken;
  });
  if (owed != orders_.end()) return Text("order ", owed - orders_.begin(), " is missing");
  return std::ranges::all_of(receivers_, &OrderReceiver::has_drained)
             ? ""
             : "a receiver has not drained the queue";
}

std::string Amqp10Checks::Conclude() {
  if (!scenario_.has_amqp10) return "";
  if (!is_over_) {
    if (std::string unfinished = FindUnfinished(); !unfinished.empty()) return unfinished;
    is_over_ = true;
    senders_.clear();
    receivers_.clear();
  }
  return AnyHasVhost(fleet_, kAmqp10Vhost) ? "its virtual host is not deleted" : "";
}

}  // namespace quorate::simulation
