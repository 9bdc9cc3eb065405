#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "raft/network.h"

namespace quorate::raft {

// The one in use, and its successor during a rotation.
inline constexpr size_t kMostSecrets = 2;

// In PEM.
struct PeerCertificates {
  // It must name the host that peers dial, and serve for both ends of a connection.
  std::string certificate;
  std::string key;
  std::string authorities;
};

enum class Encryption : uint8_t {
  // TLS, except among nodes on loopback, and with old releases while they may be members.
  kOn,
  // The same, but even a node that has no cluster yet deals with old releases.
  kUpgrading,
  // Something else protects the network. TLS is used with the peers that demand it.
  kOff,
};

struct GrpcNetworkOptions {
  // HOST:PORT. Port 0 picks a free one.
  std::string listen_address;
  // The HOST:PORT that peers dial. With it, they can tell when a name has led them to another node.
  std::string advertised_address;
  // A stream is accepted if its two ends have one of these in common, or both have none.
  std::vector<std::string> secrets;
  Encryption encryption = Encryption::kOn;
  // With these, every connection has TLS. Without, it needs nothing but the secrets.
  std::optional<PeerCertificates> tls;
  // A stream is accepted if the two ends' ranges of versions overlap.
  uint32_t oldest_protocol = 1;
  uint32_t newest_protocol = 1;
  // Any of them serves any stream.
  size_t threads = 1;
};

// The network between real nodes: a gRPC stream for each address and track, each on its own
// connection.
class GrpcNetwork : public Network {
 public:
  // Binds the port, or says why it cannot. Packets may be sent at once, but nothing is received or
  // reported before Start().
  static absl::StatusOr<std::unique_ptr<GrpcNetwork>> Listen(const GrpcNetworkOptions& options);

  // Call it once. `listener` must stay alive until Stop() returns.
  virtual void Start(NetworkListener& listener) = 0;

  // Gives waiting packets a moment to leave, then closes every stream and the port. Afterwards the
  // listener is not called and Send() does nothing. The destructor calls it too.
  virtual void Stop() = 0;

  // A stream whose ends no longer share a secret ends before it delivers more.
  virtual void SetSecrets(const std::vector<std::string>& secrets) = 0;
  // For later connections of a network that was given `tls`.
  virtual void SetCertificates(PeerCertificates certificates) = 0;

  virtual uint16_t port() const = 0;
};

}  // namespace quorate::raft
