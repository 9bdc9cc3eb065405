#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "broker/cli/configuration.h"
#include "broker/cli/settings.h"
#include "broker/cli/sources.h"

namespace quorate::cli {

// `quorate serve`, from its sources of settings to a running node.
class ServeCommand {
 public:
  ServeCommand() = default;
  ServeCommand(const ServeCommand&) = delete;
  ServeCommand& operator=(const ServeCommand&) = delete;

  const std::vector<Setting>& settings() const { return settings_; }

  // Reads the settings and the files that they name, and returns what is wrong with them. Otherwise
  // it never returns, unless `only_check` has it print the settings instead.
  absl::Status Run(const Strings& flags, const std::string& file, bool only_check);

  LogFormat log_format() const { return configuration_.log_format; }

 private:
  Configuration configuration_;
  const std::vector<Setting> settings_ = SettingsOf(configuration_);
};

}  // namespace quorate::cli
