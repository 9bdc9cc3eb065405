#pragma once

#include <optional>
#include <string>

namespace quorate {

// One piece of a state machine's saved state.
struct StateRecord {
  std::string key;
  // Absent when the piece is to be erased.
  std::optional<std::string> value;

  bool operator==(const StateRecord&) const = default;
};

}  // namespace quorate
