#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace quorate::daemon {

// Loads something again when its files change. It compares contents, so it does not matter how they
// were replaced: in place, by renaming, or through a symbolic link as Kubernetes does.
class FileWatcher {
 public:
  // Calls `load` now and returns its result. `what` names the thing in the log. Empty paths are
  // left out.
  absl::Status Add(std::string what, std::vector<std::string> paths,
                   std::function<absl::Status()> load);

  // Loads whatever differs from the last load and is the same as at the last call, which passes
  // over files that are half written. A failure is logged once.
  void Poll();

 private:
  using Contents = std::vector<std::string>;

  struct Watch {
    std::string what;
    std::vector<std::string> paths;
    std::function<absl::Status()> load;
    Contents loaded;
    Contents seen;
  };

  static Contents Read(const std::vector<std::string>& paths);

  std::vector<Watch> watches_;
};

}  // namespace quorate::daemon
