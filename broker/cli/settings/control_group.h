#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace quorate::cli {

struct ControlGroupLimits {
  std::optional<uint64_t> memory;
  // The CPU quota, rounded up.
  std::optional<uint64_t> cores;

  bool operator==(const ControlGroupLimits&) const = default;
};

// The tightest limits of the process's control groups and their ancestors, in version 1 or 2.
// `root` holds proc/ and sys/.
ControlGroupLimits ReadControlGroupLimits(const std::filesystem::path& root = "/");

// The cores that the process may use.
uint32_t AllowedCores();
// The machine's memory, or less if a control group says so.
uint64_t AllowedMemory();

}  // namespace quorate::cli
