#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "broker/cluster/context/options.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

// The x-expires of a queue that must outlast any run, unless an outage is held against it.
inline constexpr Micros kPatientExpiry = 300s;

// What a seed fixes for its whole run.
struct Scenario {
  static Scenario Draw(World& world);

  std::string ToText() const;
  bool is_short_of_memory() const { return memory_limit != SIZE_MAX; }

  size_t founders = 0;
  // Faults strike one node at a time, and the cluster recovers in between. The other nodes'
  // clients must then notice nothing but a pause.
  bool gentle = false;
  // The network, the disks and the processors are as fast as in a data centre, so a gentle fault
  // may pause clients no longer than the product promises.
  bool brisk = false;
  // After the faults, all machines but one are lost, and that one is recovered.
  bool has_disaster = false;
  // After the faults, two machines of five or more are lost, and the shards that they leave without
  // a majority are rebuilt.
  bool has_lost_shards = false;
  // How often an operator moves a queue or changes the number of replicas. Zero for never.
  Micros time_between_moves{};
  // After the faults, every machine is down for minutes.
  bool has_long_outage = false;
  // One machine's wall clock jumps by any amount.
  bool has_wild_clock = false;
  // One client makes and deletes thousands of queues and bindings.
  bool has_crowd = false;
  // Backups are taken throughout, and each is restored at the end.
  bool has_backups = false;
  // Shovels, federation or a migration run throughout.
  bool has_links = false;
  // Streams are written and read throughout.
  bool has_streams = false;
  bool has_amqp10 = false;
  bool has_mqtt = false;

  // No machine runs an older release.
  uint32_t oldest_version = 1;
  Micros first_fault_at{};
  Micros faults_end_at{};
  Micros time_between_faults{};

  Micros network_latency{};
  Micros sync_time{};
  // Some disks are up to this many times faster.
  int fastest_disk_speedup = 4;
  Micros longest_loop_wait{};
  // No other wall clock is further from the true time than this.
  Micros wall_skew{};
  size_t most_loops = 0;
  bool has_zones = false;
  // The limits that every node starts with.
  cluster::NodeOptions limits;

  Micros time_between_publishes{};
  size_t largest_body = 0;
  // How far deliveries may run ahead of a client's socket.
  size_t consumer_window = 0;
  // Where there is one, a few bodies are large enough to fill a window, and a node's budget too.
  size_t memory_limit = SIZE_MAX;
  // A few bodies are large enough to fill a batch, an append or a feed.
  bool has_huge_bodies = false;
};

}  // namespace quorate::simulation
