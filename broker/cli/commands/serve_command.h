#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "broker/cli/settings/configuration.h"
#include "broker/cli/settings/settings.h"
#include "broker/cli/settings/sources.h"

namespace quorate::cli {

// What runs a node, once its settings are known.
class Daemon {
 public:
  virtual ~Daemon() = default;
  // Reads the certificates and secrets that the settings name. They outlive the daemon's use.
  virtual absl::Status Load(const Configuration& configuration) = 0;
  // It never returns.
  virtual void Run() = 0;
};

// `quorate serve`, from its sources of settings to a running node.
class ServeCommand {
 public:
  explicit ServeCommand(Daemon& daemon) : daemon_(daemon) {}
  ServeCommand(const ServeCommand&) = delete;
  ServeCommand& operator=(const ServeCommand&) = delete;

  const std::vector<Setting>& settings() const { return settings_; }

  // Reads the settings and the files that they name, and returns what is wrong with them. Otherwise
  // it never returns, unless `only_check` has it print the settings instead.
  absl::Status Run(const Strings& flags, const std::string& file, bool only_check);

  LogFormat log_format() const { return configuration_.log_format; }

 private:
  Daemon& daemon_;
  Configuration configuration_;
  const std::vector<Setting> settings_ = SettingsOf(configuration_);
};

}  // namespace quorate::cli
