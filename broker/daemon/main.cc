#include <optional>

#include "broker/cli/command_line.h"
#include "broker/daemon/keyring.h"
#include "broker/daemon/serve.h"

namespace quorate::daemon {
namespace {

class NodeDaemon final : public cli::Daemon {
 public:
  absl::Status Load(const cli::Configuration& configuration) override {
    configuration_ = &configuration;
    return keyring_.emplace(configuration).Load();
  }

  void Run() override { Serve(*configuration_, *keyring_); }

 private:
  const cli::Configuration* configuration_ = nullptr;
  std::optional<Keyring> keyring_;
};

}  // namespace
}  // namespace quorate::daemon

int main(int argument_count, char** arguments) {
  quorate::daemon::NodeDaemon node;
  return quorate::cli::RunCommandLine(argument_count, arguments, node);
}
