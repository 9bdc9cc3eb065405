#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"

namespace quorate {

// Takes a name, or a pointer to something with a `name`.
struct ByName {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)

  static std::string_view NameOf(const auto& named) {
    if constexpr (std::convertible_to<decltype(named), std::string_view>) {
      return named;
    } else {
      return named->name;
    }
  }

  size_t operator()(const auto& named) const {
    return absl::Hash<std::string_view>()(NameOf(named));
  }
  bool operator()(const auto& left, const auto& right) const {
    return NameOf(left) == NameOf(right);
  }
};

// Finds pointers by their targets' names, in a third of the memory that a map takes.
template <typename Pointer>
using SetByName = absl::flat_hash_set<Pointer, ByName, ByName>;

}  // namespace quorate
