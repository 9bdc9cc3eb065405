#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "broker/cli/settings/configuration.h"

namespace quorate::cli {

// One thing that `quorate serve` can be told: by the flag --NAME, by the variable QUORATE_NAME, or
// by the key NAME of a TOML file.
struct Setting {
  enum class Kind {
    kText,
    // In a file it may be an integer.
    kNumber,
    // In a file it may be an array.
    kList,
    // The same, for items that hold commas. Elsewhere, semicolons separate them.
    kRules,
    // Both a list and paths.
    kPaths,
    // In a file it is relative to that file.
    kPath,
    // Never shown, and its spaces count.
    kPassword,
  };

  std::string_view name;
  // "HOST:PORT"
  std::string value_name;
  std::string help;
  Kind kind = Kind::kText;
  // Parses a value and stores it.
  std::function<absl::Status(std::string_view)> set;
  // What RabbitMQ's container image calls it, if anything.
  std::string_view rabbitmq_variable;
  // Its heading in --help.
  std::string_view group;

  std::string Flag() const;
  std::string Variable() const;
};

// Every setting, bound to the fields of `configuration`. Set them in this order.
std::vector<Setting> SettingsOf(Configuration& configuration);

}  // namespace quorate::cli
