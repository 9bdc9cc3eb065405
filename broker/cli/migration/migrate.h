#pragma once

#include <string>
#include <vector>

#include "broker/cli/commands/client_commands.h"

namespace quorate::cli::migration {

// The steps of `quorate migrate`. The cluster keeps all the state of a migration, so each step
// picks up wherever an earlier one stopped.
enum class Step : uint8_t { kCheck, kCopy, kBridge, kStreams, kStatus, kFinish, kUndo };

struct Options {
  ApiOptions rabbitmq{.url_flag = "RABBITMQ", .flag_prefix = "--rabbitmq-"};
  std::vector<std::string> amqp_uris;
  std::string stream_address;
  bool force = false;
};

absl::Status Take(Step step, const Invocation& call, const Options& options);

// Has this cluster route again, without a word to RabbitMQ.
absl::Status Abandon(const Invocation& call);

}  // namespace quorate::cli::migration
