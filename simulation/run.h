#pragma once

#include <cstdint>

#include "simulation/world/world.h"

namespace quorate::simulation {

struct Outcome {
  Tally tally;
  uint64_t fingerprint = 0;
};

// Runs one cluster under faults, lets it recover, and drains it. A failure ends the process.
Outcome RunSeed(uint64_t seed);

}  // namespace quorate::simulation
