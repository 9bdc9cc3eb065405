#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"

// The cluster's clockwork. Only the lease affects safety; the rest affects how soon a fault is
// noticed.

namespace quorate::cluster {

inline constexpr Duration kTickPeriod{25};
inline constexpr Duration kPingPeriod{100};
// A link that has been silent for this long is avoided. It is below Raft's election timeout, so
// that a relay takes over before anyone campaigns.
inline constexpr Duration kSilence{600};
// How long a request goes unanswered before its sender asks what became of it.
inline constexpr Duration kRetryPeriod{200};
// A leader repeats that it leads, since a sender that only listens would never ask.
inline constexpr Duration kAnnouncePeriod{1000};

inline constexpr Duration kLease{2000};
// The leader waits this much longer for a lease to lapse, in case its clock runs fast.
inline constexpr Duration kLeaseMargin{50};
inline constexpr Duration kRenewalPeriod{200};
// The leader ends an incarnation that has not renewed for this long.
inline constexpr Duration kAbsenceLimit{6000};
// A node ends its own incarnation after this long without a lease.
inline constexpr Duration kIsolationLimit{10'000};

// A node whose disk is this slow falls silent, so that it fails over like a dead one.
inline constexpr Duration kStallLimit{2000};
inline constexpr Duration kIdleCheckpointDelay{2000};
inline constexpr Duration kVerifyPeriod{10'000};
// While timers wait, a shard's leader stamps an entry at least this often.
inline constexpr Duration kStampPeriod{5000};

// A moving queue's first freeze may last this long, the second twice as long, and so on.
inline constexpr Duration kFreezeLimit{200};

// Ticks are aligned to the clock, so that a node's loops wake together.
inline Duration UntilNextTick(Instant now) {
  return kTickPeriod - (now.time_since_epoch() % kTickPeriod);
}

// Tells whether a period has begun since it was last asked. Periods are aligned to the clock, so
// that what different parts send periodically travels together.
class Metronome {
 public:
  explicit Metronome(Duration period) : period_(period) {}

  bool Beats(Instant now) {
    if (now < next_) return false;
    next_ = now - (now.time_since_epoch() % period_) + period_;
    return true;
  }

 private:
  Duration period_;
  Instant next_;
};

// The newest replicated behaviour that this release has.
inline constexpr uint32_t kSupportedVersion = 10;

struct Peer {
  std::string name;
  std::string address;
};

struct NodeOptions {
  std::string name;
  // HOST:PORT that peers dial. Empty if the node has no cluster listener.
  std::string address;
  std::string zone;
  // HOST:PORT that clients of the stream protocol are told, without and with TLS. Empty if it is
  // off.
  std::string stream_address;
  std::string streams_address;
  // Empty means the same as naming only this node.
  std::vector<Peer> peers;
  // Ids come from it, so outside a simulation it must be random.
  uint64_t seed = 0;
  uint32_t supported_version = kSupportedVersion;
  // It changes whenever the monotonic clock starts again. Empty if it is unknown.
  std::string boot_id;
  // The node's last data was set aside. Its cluster exists, so it must never found another.
  bool must_join = false;

  // How much memory one loop's copy of the topology may take.
  size_t definition_bytes = SIZE_MAX;
  uint32_t shards_per_member = 4;
  // The groups checkpoint once they have applied this much between them, or later while consumers
  // are catching up.
  uint64_t checkpoint_bytes = 8 << 20;
  // How much of a group's log is kept for an absent replica.
  uint64_t retained_log_bytes = 256 << 20;
  uint64_t snapshot_chunk_bytes = 1 << 20;
  // For all the snapshots that one loop pulls, and the backlogs that it moves.
  uint64_t snapshot_bytes_per_second = 64 << 20;
  // How often the shards' load is measured.
  Duration load_period{5000};
};

}  // namespace quorate::cluster
