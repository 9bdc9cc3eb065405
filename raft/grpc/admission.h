#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "raft/grpc/grpc_network.h"

namespace quorate::raft {

// What a stream presents when it opens, and the check of it. Thread-safe.
class Admission {
 public:
  explicit Admission(const GrpcNetworkOptions& options);

  void SetSecrets(const std::vector<std::string>& secrets);
  // Rises with each SetSecrets(), from 1.
  uint64_t revision() const { return revision_; }

  // The digest of each secret, joined.
  std::string secret_digests() const;
  // "OLDEST-NEWEST".
  std::string protocols() const;

  // Returns Unauthenticated if no secret is shared, and FailedPrecondition if no version is.
  absl::Status Check(std::string_view secret_digests, std::string_view protocols) const;

 private:
  const uint32_t oldest_protocol_;
  const uint32_t newest_protocol_;
  mutable std::mutex mutex_;
  std::vector<std::string> digests_;
  std::atomic<uint64_t> revision_ = 0;
};

// Says why `address` (HOST:PORT) cannot be listened on, which gRPC does not.
absl::Status CheckCanListen(const std::string& address);

}  // namespace quorate::raft
