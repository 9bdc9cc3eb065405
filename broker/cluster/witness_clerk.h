#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "base/lifetime.h"
#include "broker/cluster/context.h"
#include "broker/cluster/timing.h"
#include "broker/cluster/witness.h"

namespace quorate::cluster {

// Gives `witness` what the node stored while it belonged to `cluster`.
absl::Status RestoreWitness(const storage::DiskView& view, uint64_t cluster, Witness& witness);

// Stores what the node's Witness remembers, and acts on what it finds. It runs on the first loop.
class WitnessClerk {
 public:
  explicit WitnessClerk(Context& context) : context_(context) {}

  void Tick();

 private:
  void FollowRoster();
  void Store();
  void Report(const Witness::Findings& findings);

  Context& context_;
  uint64_t followed_revision_ = 0;
  bool is_writing_ = false;
  bool has_unsynced_ = false;
  Metronome syncs_{Duration(1000)};
  std::vector<MemberId> on_old_disks_;
  Metronome complaints_{Duration(10'000)};
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
