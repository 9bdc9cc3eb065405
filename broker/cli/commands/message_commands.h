#pragma once

#include <string>
#include <vector>

#include "broker/cli/commands/client_commands.h"

namespace quorate::cli {

// The commands that work on a queue's ready messages. Each fails if any message had to be left out.

struct Messages {
  std::string queue;
  // Empty for all.
  std::vector<std::string> ids;
};

// Sends dead letters back.
absl::Status Replay(const Invocation& call, const Messages& messages, bool trusts_headers);
absl::Status MoveMessages(const Invocation& call, const Messages& messages, const std::string& to);
absl::Status CopyMessages(const Invocation& call, const Messages& messages, const std::string& to);
absl::Status DeleteMessages(const Invocation& call, const Messages& messages);

// The file has a JSON object on each line. Saving never overwrites one.
absl::Status SaveMessages(const Invocation& call, const Messages& messages,
                          const std::string& file);
absl::Status LoadMessages(const Invocation& call, const std::string& queue, const std::string& file,
                          uint64_t first_line);

}  // namespace quorate::cli
