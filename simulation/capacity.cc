#include "simulation/capacity.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "simulation/fleet.h"
#include "simulation/workload/even_load.h"

namespace quorate::simulation {
namespace {

constexpr size_t kQueuesPerNode = 12;
constexpr std::chrono::seconds kMeasured = 10s;
constexpr Micros kTimeToBalance = 90s;
// From 5 nodes to 15, and from the mean node to the busiest.
constexpr double kMostGrowth = 1.25;
constexpr double kMostImbalance = 1.3;

// In one second: milliseconds of CPU, KiB on the network, KiB to the disk, and fsyncs.
using Work = std::array<double, 4>;

// The prices are round figures from profiles of real nodes.
Work WorkOf(const Usage& usage) {
  const uint64_t cpu_us = (usage.charged / 1us) + (2 * usage.tasks) +
                          (25 * usage.network_messages) + (50 * usage.fsyncs) +
                          ((usage.network_bytes + usage.disk_bytes) / 1024);
  const auto each_second = [](uint64_t count) {
    return static_cast<double>(count) / kMeasured.count();
  };
  return {each_second(cpu_us) / 1000, each_second(usage.network_bytes) / 1024,
          each_second(usage.disk_bytes) / 1024, each_second(usage.fsyncs)};
}

struct Measurement {
  Work mean{};
  Work most{};
};

// Machines that are all alike, with the default settings and no faults.
Scenario CalmScenario(size_t founders) {
  Scenario scenario;
  scenario.founders = founders;
  scenario.oldest_version = cluster::kSupportedVersion;
  scenario.network_latency = 200us;
  scenario.sync_time = 1ms;
  scenario.fastest_disk_speedup = 1;
  scenario.longest_loop_wait = 100us;
  scenario.most_loops = 1;
  scenario.consumer_window = 16 << 20;
  return scenario;
}

void AwaitWhole(World& world, const Fleet& fleet) {
  for (const Micros deadline = world.now() + 60s; !fleet.IsWhole(); world.RunFor(100ms)) {
    if (world.now() > deadline) world.Fail(fleet.why_not_whole());
  }
}

Measurement Measure(uint64_t seed, size_t founders, size_t nodes, size_t queues) {
  World world(seed);
  const Scenario scenario = CalmScenario(founders);
  Fleet fleet(world, scenario);
  AwaitWhole(world, fleet);
  EvenLoad load(world, fleet, queues);
  fleet.Grow(nodes - founders);
  AwaitWhole(world, fleet);
  load.Start();
  world.RunFor(nodes > founders ? kTimeToBalance : 2s);
  for (Machine* machine : fleet.machines()) machine->usage() = {};
  world.RunFor(kMeasured);

  Measurement measured;
  for (Machine* machine : fleet.machines()) {
    const Work work = WorkOf(machine->usage());
    for (size_t i = 0; i < work.size(); ++i) {
      measured.mean[i] += work[i] / static_cast<double>(nodes);
      measured.most[i] = std::max(measured.most[i], work[i]);
    }
  }
  load.Finish();
  return measured;
}

void PrintRow(const std::string& name, const Work& work) {
  std::cout << absl::StrFormat("%-28s %10.2f %14.2f %12.2f %10.2f\n", name, work[0], work[1],
                               work[2], work[3]);
}

bool PrintRatios(const std::string& name, Work work, const Work& base, double most) {
  for (size_t i = 0; i < work.size(); ++i) work[i] /= base[i];
  PrintRow(name, work);
  const bool is_within = std::ranges::max(work) <= most;
  if (!is_within) std::cout << "FAILED: that is more than " << most << "\n";
  return is_within;
}

}  // namespace

bool MeasureCapacity(uint64_t seed) {
  std::cout << absl::StrFormat("%-28s %10s %14s %12s %10s\n", "Each node, each second", "CPU ms",
                               "Network KiB", "Disk KiB", "Fsyncs");
  const auto measure = [seed](size_t nodes, size_t queues_each) {
    const Work mean = Measure(seed, nodes, nodes, nodes * queues_each).mean;
    PrintRow(Text(nodes, queues_each > 0 ? " nodes" : " idle nodes"), mean);
    return mean;
  };
  for (const size_t nodes : {3, 5, 9, 15}) measure(nodes, 0);
  measure(3, kQueuesPerNode);
  const Work five = measure(5, kQueuesPerNode);
  measure(9, kQueuesPerNode);
  const Work fifteen = measure(15, kQueuesPerNode);
  const bool scales = PrintRatios("15 nodes over 5", fifteen, five, kMostGrowth);
  const Measurement grown = Measure(seed, 3, 5, 5 * kQueuesPerNode);
  return PrintRatios("3 grown to 5: most over mean", grown.most, grown.mean, kMostImbalance) &&
         scales;
}

}  // namespace quorate::simulation
