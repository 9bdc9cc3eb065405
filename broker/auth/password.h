#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace quorate::auth {

inline constexpr std::string_view kArgon2idAlgorithm = "argon2id";
inline constexpr std::string_view kRabbitMqSha256 = "rabbit_password_hashing_sha256";
inline constexpr std::string_view kRabbitMqSha512 = "rabbit_password_hashing_sha512";
inline constexpr std::string_view kRabbitMqMd5 = "rabbit_password_hashing_md5";

// A stored password, as the HTTP API and definitions show it.
struct PasswordHash {
  // `hashing_algorithm`: one of the names above.
  std::string algorithm;
  // `password_hash`. For Argon2id, the usual "$argon2id$v=19$..."; otherwise the base64 of a
  // four-byte salt and the digest of that salt and the password. No password matches an empty one.
  std::string text;

  bool operator==(const PasswordHash&) const = default;
};

// How new passwords are hashed.
enum class Hashing { kArgon2id, kSha256 };

// Refuses an unknown algorithm, a malformed hash, and one that would be too costly to check. The
// error does not quote the hash.
absl::Status Validate(const PasswordHash& hash);

inline bool RabbitMqCanCheck(const PasswordHash& hash) {
  return hash.text.empty() || hash.algorithm != kArgon2idAlgorithm;
}

// With Argon2id these take tens of milliseconds, so a loop uses an Authenticator instead.
PasswordHash HashPassword(std::string_view password, Hashing hashing);
// Tells whether a secret has changed, and makes each guess at it cost as much as one at a password
// that is hashed with Argon2id. `salt` has at least eight bytes.
std::string SlowDigest(std::string_view secret, std::string_view salt);
// False for a hash that is not valid.
bool Matches(std::string_view password, const PasswordHash& hash);

}  // namespace quorate::auth
