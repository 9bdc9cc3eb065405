#pragma once

#include <cstdint>
#include <optional>

namespace quorate::simulation {

struct Campaign {
  uint64_t first_seed = 0;
  // It ends at whichever of these comes first.
  uint64_t count = UINT64_MAX;
  std::optional<double> seconds;
  unsigned jobs = 1;
  // Runs each seed twice, and fails it unless both runs sent the same packets at the same times.
  bool twice = false;
};

// Runs each seed in a process of its own, so that a crash or an endless loop is the failure of one
// seed. Prints the failures and a summary, and returns whether all passed.
bool RunCampaign(const Campaign& campaign);

}  // namespace quorate::simulation
