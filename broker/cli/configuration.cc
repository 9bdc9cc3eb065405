#include "broker/cli/configuration.h"

#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"

namespace quorate::cli {
namespace {

constexpr char kLoneNodeName[] = "quorate";
constexpr size_t kLongestName = 253;
constexpr size_t kLongestSecretFile = 4096;
constexpr int kMostDefaultLoops = 8;

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Text(pieces...));
}

uint32_t DefaultLoops() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return kMostDefaultLoops;
  return std::min(CPU_COUNT(&cores), kMostDefaultLoops);
}

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string contents(kLongestSecretFile + 1, '\0');
  file.read(contents.data(), std::ssize(contents));
  if (!file.is_open() || file.bad()) {
    return absl::ErrnoToStatus(errno, Text("--cluster-secret-file: cannot read ", path));
  }
  contents.resize(file.gcount());
  const auto unfit = [&](std::string_view why) {
    return Invalid("--cluster-secret-file: ", path, " ", why);
  };
  if (contents.size() > kLongestSecretFile) return unfit("is longer than 4096 bytes");
  if (contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff")) {
    return unfit("is UTF-16. Save it as UTF-8");
  }
  // What an editor adds must not make two copies of a secret differ.
  const absl::string_view secret =
      absl::StripAsciiWhitespace(absl::StripPrefix(contents, "\xef\xbb\xbf"));
  if (secret.empty()) return unfit("is empty. Fill it with, say, 'openssl rand -hex 32'");
  return std::string(secret);
}

absl::StatusOr<std::string> ParseDialledAddress(std::string_view flag, std::string_view text) {
  const absl::StatusOr<Address> address = ParseAddress(flag, text);
  if (!address.ok()) return address.status();
  if (address->IsWildcard()) return Invalid(flag, ": other nodes cannot dial ", text);
  return address->ToString();
}

absl::StatusOr<std::vector<cluster::Peer>> ParsePeers(const std::string& list) {
  std::vector<cluster::Peer> peers;
  for (const absl::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    if (!absl::StrContains(item, '='))
      return Invalid("--peers: '", item, "' is not NAME=HOST:PORT");
    auto [name, text] =
        std::pair<std::string, std::string>(absl::StrSplit(item, absl::MaxSplits('=', 1)));
    absl::StripAsciiWhitespace(&name);
    absl::StripAsciiWhitespace(&text);
    if (absl::Status plain = CheckNodeName("--peers", name); !plain.ok()) return plain;
    auto address = ParseDialledAddress("--peers", text);
    if (!address.ok()) return address.status();
    for (const cluster::Peer& earlier : peers) {
      if (earlier.name == name) return Invalid("--peers names ", name, " twice");
      if (earlier.address == *address) return Invalid("--peers lists ", *address, " twice");
    }
    peers.push_back({name, *std::move(address)});
  }
  return peers;
}

// The address that other nodes dial.
absl::StatusOr<std::string> AdvertisedAddress(const ServeFlags& flags,
                                              const cluster::NodeOptions& node) {
  if (!flags.cluster_advertise.empty()) {
    return ParseDialledAddress("--cluster-advertise", flags.cluster_advertise);
  }
  const auto own = std::ranges::find(node.peers, node.name, &cluster::Peer::name);
  if (own != node.peers.end()) return own->address;
  if (flags.cluster_listen.empty()) {
    return Invalid("--peers does not name ", node.name, ", so it needs --cluster-listen to join");
  }
  const absl::StatusOr<Address> listen = ParseAddress("--cluster-listen", flags.cluster_listen);
  if (!listen.ok()) return listen.status();
  if (listen->IsWildcard()) {
    return Invalid("other nodes cannot dial ", flags.cluster_listen, ". Add --cluster-advertise");
  }
  return listen->ToString();
}

absl::Status ConfigureCluster(const ServeFlags& flags, Configuration& configuration) {
  cluster::NodeOptions& node = configuration.node;
  auto peers = ParsePeers(flags.peers);
  if (!peers.ok()) return peers.status();
  node.peers = *std::move(peers);
  if (!node.peers.empty() && flags.node_name.empty()) return Invalid("--peers needs --node-name");

  auto advertised = AdvertisedAddress(flags, node);
  if (!advertised.ok()) return advertised.status();
  node.address = *std::move(advertised);
  for (const cluster::Peer& peer : node.peers) {
    if (peer.address == node.address && peer.name != node.name) {
      return Invalid("--peers calls ", node.address, " ", peer.name, ", but --node-name is ",
                     node.name);
    }
  }
  auto listen = ParseAddress("--cluster-listen",
                             flags.cluster_listen.empty() ? node.address : flags.cluster_listen);
  if (!listen.ok()) return listen.status();
  configuration.cluster_listen = *std::move(listen);

  if (flags.cluster_secret_file.empty()) {
    return Invalid("a cluster needs --cluster-secret-file, with the same secret on every node");
  }
  auto secret = ReadSecret(flags.cluster_secret_file);
  if (!secret.ok()) return secret.status();
  configuration.cluster_secret = *std::move(secret);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNodeName(std::string_view source, std::string_view name) {
  const bool plain = std::ranges::all_of(name, [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains(".-_@", letter);
  });
  if (plain && !name.empty() && name.size() <= kLongestName) return absl::OkStatus();
  return Invalid(source, ": '", name, "' is not a node name. Use 1 to ", kLongestName,
                 " letters, digits and . - _ @");
}

absl::StatusOr<Configuration> Configure(const ServeFlags& flags) {
  if (flags.data_directory.empty()) return Invalid("--data-dir is empty");
  auto amqp = ParseAddress("--amqp-listen", flags.amqp_listen);
  if (!amqp.ok()) return amqp.status();
  auto http = ParseAddress("--http-listen", flags.http_listen);
  if (!http.ok()) return http.status();
  Configuration configuration{
      .data_directory = flags.data_directory,
      .amqp_listen = *std::move(amqp),
      .http_listen = *std::move(http),
      .node = {.name = flags.node_name.empty() ? kLoneNodeName : flags.node_name,
               .zone = flags.zone,
               .retained_log_bytes = flags.retained_log},
      .loops = flags.loops.value_or(DefaultLoops()),
      .memory_limit = flags.memory_limit,
      .disk_free_limit = flags.disk_free_limit};
  absl::Status status = CheckNodeName("--node-name", configuration.node.name);
  const bool alone =
      flags.peers.empty() && flags.cluster_listen.empty() && flags.cluster_advertise.empty();
  if (status.ok() && !alone) status = ConfigureCluster(flags, configuration);
  if (!status.ok()) return status;
  return configuration;
}

}  // namespace quorate::cli
