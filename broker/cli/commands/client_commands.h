#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "broker/cli/commands/api_client.h"

// The commands for daily work. They write results to standard output and warnings to standard
// error.

namespace quorate::cli {

// What every command that asks a node is given.
struct Invocation {
  ApiClient api;
  // Absent means all of them, or "/" for a command that needs one.
  std::optional<std::string> vhost;
  bool as_json = false;
};

struct Publication {
  std::string exchange;
  std::string routing_key;
  // Absent means standard input.
  std::optional<std::string> body;
  // NAME=VALUE.
  std::vector<std::string> headers;
  // A JSON object, as the HTTP API takes it.
  std::string properties = "{}";
};

absl::Status ShowStatus(const Invocation& call);
// Those whose names match `pattern` anywhere.
absl::Status ListQueues(const Invocation& call, const std::string& pattern);
// Fails unless a queue took the message.
absl::Status Publish(const Invocation& call, const Publication& publication);

// The file "-" is standard output or input.
absl::Status ExportDefinitions(const Invocation& call, const std::string& file);
absl::Status ImportDefinitions(const Invocation& call, const std::string& file, bool dry_run);

}  // namespace quorate::cli
