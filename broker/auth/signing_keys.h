#pragma once

#include <cjose/jwk.h>

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quorate::auth {

// A key that a token's signature is checked with.
struct SigningKey {
  // Each is empty if the key serves any.
  std::string id;
  std::string algorithm;
  std::shared_ptr<const cjose_jwk_t> key;
};

using KeySet = std::vector<SigningKey>;

// Reads a JWK, a set of them, or a public key or certificate in PEM. No error quotes a key.
absl::StatusOr<KeySet> ParseKeyFile(std::string_view text);
// Leaves out shared secrets, since anyone can read a published set.
absl::StatusOr<KeySet> ParsePublishedKeys(std::string_view text);

// The keys that are in force. Thread-safe.
class SigningKeys {
 public:
  void SetFromFiles(KeySet keys);
  void SetFromProvider(KeySet keys);
  KeySet All() const;

 private:
  mutable std::mutex mutex_;
  KeySet from_files_;
  KeySet from_provider_;
};

}  // namespace quorate::auth
