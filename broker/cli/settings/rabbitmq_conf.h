#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quorate::cli {

// RabbitMQ's rabbitmq.conf.

// Whether a file that was given as TOML is one of those instead.
bool IsForRabbitMq(std::string_view path, std::string_view text);

struct Conversion {
  // With a comment on each line of the original. Only settings show secrets.
  std::string toml;
  // The lines that need a person.
  std::vector<std::string> problems;
};

absl::StatusOr<Conversion> ConvertRabbitMqConf(std::string_view text);

}  // namespace quorate::cli
