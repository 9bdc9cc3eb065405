#include "broker/cli/restart.h"

#include <unistd.h>

#include <cerrno>
#include <climits>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "base/files.h"
#include "base/log.h"

namespace quorate::cli {

absl::Status RestartProcess() {
  absl::StatusOr<std::string> command_line = ReadFile("/proc/self/cmdline", size_t{16} << 20);
  if (!command_line.ok()) return command_line.status();
  std::vector<char*> arguments;
  for (size_t start = 0; start < command_line->size();) {
    arguments.push_back(&(*command_line)[start]);
    start += std::char_traits<char>::length(arguments.back()) + 1;
  }
  arguments.push_back(nullptr);

  // By its own name, which is how process lists show it.
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  // Ports and the lock on the data directory must not outlive this run.
  if (close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC) == 0) {
    execv(program.c_str(), arguments.data());
  }
  return absl::UnavailableError(Text("cannot restart (", std::generic_category().message(errno),
                                     "). Start the node again, and it will go on from here"));
}

}  // namespace quorate::cli
