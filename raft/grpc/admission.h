#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "raft/grpc/grpc_network.h"

namespace quorate::raft {

// What a stream presents when it opens, and the check of it.
class Admission {
 public:
  explicit Admission(const GrpcNetworkOptions& options);

  const std::string& secret_digest() const { return secret_digest_; }
  // "OLDEST-NEWEST".
  std::string protocols() const;

  // Returns Unauthenticated for another secret, and FailedPrecondition if no version is shared.
  absl::Status Check(std::string_view secret_digest, std::string_view protocols) const;

 private:
  std::string secret_digest_;
  uint32_t oldest_protocol_;
  uint32_t newest_protocol_;
};

// Says why `address` (HOST:PORT) cannot be listened on, which gRPC does not.
absl::Status CheckCanListen(const std::string& address);

}  // namespace quorate::raft
