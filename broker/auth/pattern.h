#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quorate::auth {

// A regular expression as RabbitMQ takes them in permissions and policies: PCRE, unanchored, on
// bytes. Copies share the compiled form. Thread-safe.
class Pattern {
 public:
  static constexpr size_t kMaxSize = 16 << 10;

  // The error says what is wrong, and where.
  static absl::StatusOr<Pattern> Compile(std::string_view text);

  // A pattern that matches exactly `text`, and may be put inside another.
  static std::string Quote(std::string_view text);

  // Has an empty text and matches nothing.
  Pattern() = default;

  const std::string& text() const;
  // The memory that it takes.
  size_t bytes() const;

  // A search that would take more than a few milliseconds is given up, after a fixed number of
  // steps, and counts as no match.
  bool Matches(std::string_view subject) const;
  // False for one that is too large to have its steps counted, and is tried at every place in the
  // subject. Matches() is then the same as the following.
  bool HasBoundedCost() const;
  // Gives up only after a number of steps at one place, which may take seconds in all. Entries from
  // before cluster version 3 are applied so.
  bool MatchesAtAnyCost(std::string_view subject) const;

 private:
  struct Compiled;

  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace quorate::auth
