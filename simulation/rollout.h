#pragma once

#include "simulation/fleet.h"

namespace quorate::simulation {

// Leaves one machine of a whole cluster behind, and then stops one or two others, each as soon as
// the cluster says that it can be spared. It runs the world meanwhile, and fails if that was
// untrue, if the rest then stall, or if it is never said.
void RollOutPastALaggard(World& world, Fleet& fleet);

}  // namespace quorate::simulation
