#include "simulation/mqtt/mqtt_checks.h"

#include <algorithm>

#include "simulation/links/side_vhost.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {

MqttChecks::MqttChecks(World& world, const Scenario& scenario, Fleet& fleet)
    : world_(world),
      scenario_(scenario),
      fleet_(fleet),
      loop_(world, "MQTT clients", clock_, usage_, 1ms),
      dialer_(
          world, loop_, [&fleet] { return fleet.ClientHosts(); }, scenario.faults_end_at,
          Device::Serve) {
  if (scenario.has_mqtt) world.Every(50ms, [this] { loop_.Post([this] { Advance(); }); });
}

void MqttChecks::Advance() {
  const std::vector<ClientHost*> hosts = fleet_.ClientHosts();
  ClientHost* host = hosts.empty() ? nullptr : world_.Pick(hosts);
  if (host != nullptr && host->accepts_clients()) {
    if (is_over_) {
      RemoveVhost(*host, kMqttVhost);
    } else if (monitors_.empty() && EnsureVhost(*host, kMqttVhost)) {
      monitors_.emplace_back(world_, dialer_, readings_, "exact", "exact", "readings/+/+", 2);
      monitors_.emplace_back(world_, dialer_, readings_, "plain", "plain", "readings/#", 1);
      for (const char* id : {"first", "second"})
        monitors_.emplace_back(world_, dialer_, readings_, id, "group", "$share/group/#", 1);
    }
  }
  if (sensors_.empty() && !monitors_.empty() &&
      std::ranges::all_of(monitors_, &Monitor::is_subscribed)) {
    for (const uint8_t qos : {1, 2, 2})
      sensors_.emplace_back(world_, dialer_, readings_, Text("sensor", sensors_.size()), qos);
  }
  for (Monitor& monitor : monitors_) monitor.Advance();
  for (Sensor& sensor : sensors_) sensor.Advance();
  if (latecomer_) latecomer_->Advance();
}

std::string MqttChecks::FindUnfinished() {
  if (sensors_.empty()) return "it is not set up";
  for (Sensor& sensor : sensors_) sensor.Stop();
  if (!std::ranges::all_of(sensors_, &Sensor::is_done))
    return "a sensor waits for acknowledgements";
  for (size_t number = 0; number < readings_.size(); ++number) {
    for (const Monitor& monitor : monitors_) {
      const Reading& reading = readings_[number];
      if (reading.is_owed && !reading.arrivals.contains(monitor.name()))
        return Text(monitor.name(), " lacks reading ", number, " on ", reading.topic);
    }
  }
  const Monitor& latecomer = latecomer_ ? *latecomer_
                                        : latecomer_.emplace(world_, dialer_, readings_, "late",
                                                             "late", "readings/v1.2/+", 2);
  for (const Sensor& sensor : sensors_) {
    const auto found = latecomer.retained().find(sensor.topic());
    if (found == latecomer.retained().end() || found->second != sensor.last_retained())
      return Text("the last retained message of ", sensor.topic(), " has not come");
  }
  return "";
}

std::string MqttChecks::Conclude() {
  if (!scenario_.has_mqtt) return "";
  if (!is_over_) {
    if (std::string unfinished = FindUnfinished(); !unfinished.empty()) return unfinished;
    is_over_ = true;
    sensors_.clear();
    monitors_.clear();
    latecomer_.reset();
  }
  return AnyHasVhost(fleet_, kMqttVhost) ? "its virtual host is not deleted" : "";
}

}  // namespace quorate::simulation
