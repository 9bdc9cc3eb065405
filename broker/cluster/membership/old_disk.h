#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/lifetime.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/context/witness.h"
#include "storage/disk.h"

// The verdict that a node's data cannot be trusted, and must be rebuilt from the others.

namespace quorate::cluster {

// Stores the verdict, and then ends the node with an Aborted status. Call it from the first loop.
void Condemn(LoopContext& context, std::string_view reason);

// Aborted, with the reason, if the node was condemned as a member of `cluster`.
absl::Status ReadVerdict(const storage::DiskView& view, uint64_t cluster);

// Gives `witness` what the node stored while it belonged to `cluster`.
absl::Status RestoreWitness(const storage::DiskView& view, uint64_t cluster, Witness& witness);

// Stores what the node's Witness remembers, and acts on what it finds. It runs on the first loop.
class WitnessClerk {
 public:
  explicit WitnessClerk(LoopContext& context) : context_(context) {}

  void Tick();

 private:
  void FollowRoster();
  void Store();
  void Report(const Witness::Findings& findings);

  LoopContext& context_;
  uint64_t followed_revision_ = 0;
  bool is_writing_ = false;
  bool has_unsynced_ = false;
  Metronome syncs_{Duration(1000)};
  std::vector<MemberId> on_old_disks_;
  Metronome complaints_{Duration(10'000)};
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
