#pragma once

#include <cstdint>
#include <random>

namespace quorate {

inline uint64_t RandomSeed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

}  // namespace quorate
