#pragma once

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "raft/grpc/grpc_network.h"
#include "raft/grpc/mutual_tls.h"
#include "raft/grpc/secret_keys.h"

namespace quorate::raft {

// One way to open a stream.
struct Approach {
  bool encrypted = true;
  // With the digest that old releases want, and no proof in return.
  bool old = false;
};

// What the other end of a stream has shown.
struct Showing {
  Approach approach;
  // In PEM. Empty in the clear.
  std::string certificate;
  std::string proof;
};

// Decides how streams are protected, what each end shows, and whom that admits. Thread-safe.
//
// Each end proves that it has a cluster secret by signing its own certificate with it, so a proof
// is of no use to anyone without that certificate's key. The dialler goes first, so merely
// connecting yields nothing to test guesses against.
class PeerAuthenticator {
 public:
  enum class Role : uint8_t { kDialler, kAnswerer };

  // `is_local` says that only this host can reach the node.
  PeerAuthenticator(const GrpcNetworkOptions& options, bool is_local);

  void SetSecrets(const std::vector<std::string>& secrets) { keys_.Replace(secrets); }
  void SetCertificates(PeerCertificates certificates);
  void Expect(OldPeers old_peers);
  // Changes whenever the answers of Check() may.
  uint64_t revision() const { return keys_.revision() + expectations_; }

  bool has_certificate_files() const { return files_ != nullptr; }
  std::shared_ptr<grpc::ChannelCredentials> ForDialling(Approach approach) const;
  std::shared_ptr<grpc::ServerCredentials> ForListening() const;

  // To be tried in this order. `target` is a gRPC target.
  std::vector<Approach> ApproachesTo(std::string_view target) const;
  bool AcceptsClearText() const;

  std::string Proof(Role own, Approach approach) const;
  // Returns Unauthenticated if no secret is shared, FailedPrecondition for an old release that is
  // no longer welcome, and Unavailable if the peer should try another approach.
  absl::Status Check(Role other, const Showing& shown) const;

  // "OLDEST-NEWEST".
  std::string protocols() const;
  // Returns FailedPrecondition if no version is shared.
  absl::Status CheckProtocols(std::string_view protocols) const;

 private:
  bool TrustsNetwork() const;
  bool AllowsOldPeers(bool path_is_trusted) const;
  std::string Claim(Role role, Approach approach, std::string_view certificate) const;

  const uint32_t oldest_protocol_;
  const uint32_t newest_protocol_;
  const Encryption encryption_;
  const bool is_local_;
  const OwnTls own_;
  // Null without certificate files.
  const std::unique_ptr<MutualTls> files_;
  SecretKeys keys_;
  std::atomic<OldPeers> old_peers_ = OldPeers::kNone;
  std::atomic<uint64_t> expectations_ = 0;
};

}  // namespace quorate::raft
