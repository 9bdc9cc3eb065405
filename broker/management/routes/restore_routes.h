#pragma once

#include <cstddef>

namespace quorate::management {

// How many messages of a backup one request may restore.
inline constexpr size_t kMostRestoredAtOnce = 4096;

}  // namespace quorate::management
