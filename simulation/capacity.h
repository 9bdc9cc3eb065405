#pragma once

#include <cstdint>

namespace quorate::simulation {

// Prints the work of a node in clusters of several sizes under the same load per node, and in one
// that has grown. Returns whether adding nodes adds capacity.
bool MeasureCapacity(uint64_t seed);

}  // namespace quorate::simulation
