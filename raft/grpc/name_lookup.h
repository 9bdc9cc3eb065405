#pragma once

#include <future>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quorate::raft {

// Of a HOST:PORT.
bool HasHostName(std::string_view address);

// Whether a HOST:PORT, or every address of a gRPC target, is on loopback. The only name that counts
// is localhost.
bool IsLoopback(std::string_view addresses);

// Asks the system's resolver for the host of a HOST:PORT, on a thread of its own, and yields a gRPC
// target with every address found. The future may be dropped without waiting.
//
// gRPC's own resolver waits for a name server even for a name in /etc/hosts, and would have to
// finish within the short time that a dial is given.
std::future<absl::StatusOr<std::string>> LookUp(std::string address);

}  // namespace quorate::raft
