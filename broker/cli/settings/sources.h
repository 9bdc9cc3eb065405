#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/cli/settings/settings.h"

// Where settings come from. A flag wins over a variable, and a variable over the file.

namespace quorate::cli {

inline constexpr char kConfigVariable[] = "QUORATE_CONFIG";

using Strings = std::map<std::string, std::string, std::less<>>;

struct Sources {
  // By the setting's name.
  Strings flags;
  Strings environment;
  // A TOML file's path, or empty.
  std::string file;
};

struct Choice {
  const Setting* setting = nullptr;
  std::string value;
  // "--zone", "QUORATE_ZONE" or "quorate.toml, line 3, zone".
  std::string origin;
};

// Sets each setting that a source gives, and lists those. An error begins with its origin.
absl::StatusOr<std::vector<Choice>> Apply(const Sources& sources,
                                          std::span<const Setting> settings);

// A warning for each QUORATE_* variable that is nearly a setting's. Others are no mistake:
// Kubernetes makes many for a service of that name.
std::vector<std::string> FindMisspeltVariables(const Strings& environment,
                                               std::span<const Setting> settings);

// The setting that `name` is most likely a slip for, or null.
const Setting* FindSimilar(std::string_view name, std::span<const Setting> settings);

}  // namespace quorate::cli
