#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "broker/cli/address.h"
#include "broker/cluster/options.h"

namespace quorate::cli {

inline constexpr char kDefaultDataDirectory[] = "quorate-data";
inline constexpr char kDefaultHttpAddress[] = "127.0.0.1:15672";

// The flags of `quorate serve`, as typed. Empty or absent means not given.
struct ServeFlags {
  std::string data_directory = kDefaultDataDirectory;
  std::string node_name;
  std::string amqp_listen = "127.0.0.1:5672";
  std::string http_listen = kDefaultHttpAddress;
  std::string cluster_listen;
  std::string cluster_advertise;
  std::string cluster_secret_file;
  std::string peers;
  std::string zone;
  std::optional<uint32_t> loops;
  std::optional<uint64_t> memory_limit;
  std::optional<uint64_t> disk_free_limit;
  uint64_t retained_log = cluster::NodeOptions().retained_log_bytes;
};

// What the flags mean, checked and with the defaults filled in.
struct Configuration {
  std::filesystem::path data_directory;
  Address amqp_listen;
  Address http_listen;
  // Absent for a node that stands alone.
  std::optional<Address> cluster_listen;
  std::string cluster_secret;
  cluster::NodeOptions node;
  uint32_t loops = 1;
  std::optional<uint64_t> memory_limit;
  std::optional<uint64_t> disk_free_limit;
};

// Reads the secret file. An error's message names the flag at fault.
absl::StatusOr<Configuration> Configure(const ServeFlags& flags);

// Names appear in URLs and in --peers, so they are kept plain.
absl::Status CheckNodeName(std::string_view source, std::string_view name);

}  // namespace quorate::cli
