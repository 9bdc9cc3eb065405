#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace quorate::raft {

// Makes and checks proofs that a node has a cluster secret. Thread-safe.
class SecretKeys {
 public:
  explicit SecretKeys(const std::vector<std::string>& secrets) { Replace(secrets); }

  // It is slow on purpose. No secret at all counts as an empty one.
  void Replace(std::vector<std::string> secrets);
  // Rises with each Replace(), from 1.
  uint64_t revision() const { return revision_; }

  // A signature of `claim` for each secret, joined.
  std::string Sign(std::string_view claim) const;
  // Whether one of them was made with a secret that this node has.
  bool Verify(std::string_view claim, std::string_view signatures) const;

  // What old releases show. No key follows from it.
  std::string OldDigests() const;
  bool VerifyOld(std::string_view digests) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> keys_;
  std::string old_digests_;
  std::atomic<uint64_t> revision_ = 0;
};

}  // namespace quorate::raft
