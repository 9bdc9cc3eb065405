#pragma once

#include <atomic>
#include <thread>

#include "absl/status/status.h"
#include "base/time.h"
#include "broker/auth/signing_keys.h"
#include "broker/cli/settings/configuration.h"
#include "broker/daemon/file_watcher.h"
#include "broker/net/tls/server_context.h"
#include "raft/grpc/grpc_network.h"

namespace quorate::daemon {

// A node's certificates, cluster secret and keys for tokens, kept in step with their files.
class Keyring {
 public:
  explicit Keyring(const cli::Configuration& configuration);

  // Call it once, first. An error names the file at fault.
  absl::Status Load();

  // For a node with a cluster listener. Call it before StartReloading().
  const raft::GrpcNetworkOptions& network_options() const { return network_options_; }

  // From now on, a change of the files takes effect within about a second. `network` may be null,
  // and otherwise must outlive this.
  void StartReloading(raft::GrpcNetwork* network);

  // The rest is thread-safe.
  const tls::ServerContext& amqps() const { return amqps_; }
  const tls::ServerContext& https() const { return https_; }
  auth::SigningKeys& signing_keys() { return signing_keys_; }
  // The epoch if there is no such certificate.
  WallTime client_certificate_expiry() const { return client_expiry_; }
  WallTime cluster_certificate_expiry() const { return cluster_expiry_; }

 private:
  absl::Status LoadClientTls();
  absl::Status LoadClusterTls();
  absl::Status LoadClusterSecrets();
  absl::Status LoadSigningKeys();

  const cli::Configuration& configuration_;
  tls::ServerContext amqps_;
  tls::ServerContext https_;
  auth::SigningKeys signing_keys_;
  std::atomic<WallTime> client_expiry_;
  std::atomic<WallTime> cluster_expiry_;
  raft::GrpcNetworkOptions network_options_;
  raft::GrpcNetwork* network_ = nullptr;
  FileWatcher watcher_;
  std::jthread thread_;
};

}  // namespace quorate::daemon
