#include "simulation/scenario.h"

namespace quorate::simulation {

Scenario Scenario::Draw(World& world) {
  Scenario scenario;
  scenario.founders = world.OneIn(40) ? world.Pick({7, 9}) : world.Pick({1, 3, 3, 3, 5});
  scenario.gentle = scenario.founders > 1 && world.OneIn(4);
  scenario.brisk = scenario.gentle && world.OneIn(2);
  scenario.has_disaster = !scenario.gentle && world.OneIn(10);
  scenario.has_long_outage = !scenario.gentle && world.OneIn(8);
  scenario.has_lost_shards = !scenario.gentle && !scenario.has_disaster && world.OneIn(2);
  scenario.time_between_moves = world.OneIn(3) ? 0us : world.AnyScale(50ms, 2s);
  scenario.has_wild_clock = world.OneIn(3);
  // Version 1 tells time by wall clocks.
  const uint32_t oldest = scenario.has_wild_clock ? 2 : world.Pick({1, 1, 2});
  scenario.oldest_version = world.OneIn(2) ? cluster::kSupportedVersion : oldest;
  scenario.first_fault_at = world.OneIn(4) ? world.AnyScale(1ms, 500ms) : world.Between(1s, 2s);
  // Many short runs find more than a few long ones, but some must outlast the longest timeouts.
  scenario.faults_end_at = world.OneIn(6) ? world.Between(8s, 20s) : world.Between(3s, 8s);
  scenario.time_between_faults = world.AnyScale(200ms, 2s);

  scenario.network_latency = world.AnyScale(50us, scenario.brisk ? 500us : 10ms);
  scenario.sync_time = world.AnyScale(200us, scenario.brisk ? 2ms : 20ms);
  scenario.longest_loop_wait = world.AnyScale(100us, scenario.brisk ? 1ms : 20ms);
  scenario.wall_skew = world.Pick<Micros>({0ms, 0ms, 20ms, 2s});
  scenario.most_loops = world.Pick({1, 1, 2, 3});
  scenario.has_zones = world.OneIn(3);

  cluster::NodeOptions& limits = scenario.limits;
  limits.shards_per_member =
      scenario.founders == 1 || (scenario.founders < 5 && world.OneIn(4)) ? 2 : 1;
  limits.checkpoint_bytes = world.Pick({2 << 10, 16 << 10, 128 << 10, 8 << 20});
  limits.retained_log_bytes = world.Pick({1 << 10, 4 << 10, 32 << 10, 256 << 20});
  limits.snapshot_chunk_bytes = world.Pick({500, 4 << 10, 1 << 20});
  limits.snapshot_bytes_per_second = world.Pick({1 << 20, 64 << 20});

  scenario.time_between_publishes = world.AnyScale(60ms, 400ms);
  scenario.largest_body = world.Pick({20, 200, 3000, 10'000});
  scenario.consumer_window = world.Pick({8 << 10, 80 << 10, 16 << 20, 16 << 20});
  if (scenario.largest_body == 200 && scenario.consumer_window == 8 << 10) {
    scenario.memory_limit = 4 * scenario.consumer_window;
  }
  scenario.has_huge_bodies = world.OneIn(40);
  scenario.has_backups = world.OneIn(3);

  // Older versions do apply a policy in one step, and a crowd would take minutes to simulate in
  // tiny checkpoints and chunks.
  scenario.has_crowd = scenario.oldest_version == cluster::kSupportedVersion &&
                       scenario.founders <= 3 && !scenario.brisk && world.OneIn(100);
  scenario.has_links = scenario.oldest_version == cluster::kSupportedVersion &&
                       !scenario.has_crowd && world.OneIn(4);
  scenario.has_streams = scenario.oldest_version == cluster::kSupportedVersion &&
                         !scenario.has_crowd && world.OneIn(3);
  scenario.has_amqp10 = scenario.oldest_version == cluster::kSupportedVersion &&
                        !scenario.has_crowd && world.OneIn(3);
  scenario.has_mqtt = scenario.oldest_version == cluster::kSupportedVersion &&
                      !scenario.has_crowd && world.OneIn(3);
  if (scenario.has_crowd) {
    scenario.time_between_moves = 0us;
    limits.checkpoint_bytes = 8 << 20;
    limits.snapshot_chunk_bytes = 1 << 20;
    limits.snapshot_bytes_per_second = 64 << 20;
  }
  return scenario;
}

std::string Scenario::ToText() const {
  return Text(founders, " founders, ", gentle ? "one fault at a time" : "overlapping faults",
              " until ", faults_end_at / 1ms, " ms; latency ", network_latency.count(),
              " us, sync ", sync_time.count(), " us, wall skew ", wall_skew / 1ms, " ms, up to ",
              most_loops, " loops; ", limits.shards_per_member, " shards per member, checkpoint ",
              limits.checkpoint_bytes, " B, log ", limits.retained_log_bytes, " B, chunk ",
              limits.snapshot_chunk_bytes, " B");
}

}  // namespace quorate::simulation
