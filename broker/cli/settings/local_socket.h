#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/cli/settings/values.h"

namespace quorate::cli {

// Where nodes have their local sockets unless they are told otherwise: in a folder under /dev/shm
// that only their user can enter. That is writable in any container, and is no part of the data,
// which people copy.

struct LocalSocket {
  std::string path;
  // At most its start, if it is long.
  std::string node;
  // HOST:PORT, or empty.
  std::string http_address;
};

// Makes the folder, clears it of the sockets of nodes that have gone, and gives a path in it.
absl::StatusOr<std::string> PrepareLocalSocket(std::string_view node,
                                               const std::optional<Address>& http);

// Those of this user's running nodes. For root, those of the service's user too.
std::vector<LocalSocket> FindLocalSockets();
bool IsOf(const LocalSocket& socket, std::string_view node);

}  // namespace quorate::cli
