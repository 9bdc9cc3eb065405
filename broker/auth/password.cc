#include "broker/auth/password.h"

#include <argon2.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "broker/auth/crypto.h"

namespace quorate::auth {
namespace {

struct Argon2Cost {
  uint32_t kibibytes = 0;
  uint32_t passes = 0;
  uint32_t lanes = 0;
};

// The least that OWASP recommends.
constexpr Argon2Cost kCost{.kibibytes = 19 << 10, .passes = 2, .lanes = 1};
// For hashes made elsewhere. Anyone who knows the user's name can have one computed.
constexpr Argon2Cost kHighestCost{.kibibytes = 128 << 10, .passes = 8, .lanes = 8};
constexpr size_t kArgon2SaltSize = 16;
constexpr size_t kArgon2HashSize = 32;
constexpr size_t kLongestArgon2Text = 256;

constexpr size_t kRabbitMqSaltSize = 4;

// Null unless it is one of RabbitMQ's.
const EVP_MD* DigestOf(std::string_view algorithm) {
  if (algorithm == kRabbitMqSha256) return EVP_sha256();
  if (algorithm == kRabbitMqSha512) return EVP_sha512();
  return algorithm == kRabbitMqMd5 ? EVP_md5() : nullptr;
}

// The salt, and then the digest.
std::string SaltedDigest(const EVP_MD* digest, std::string_view salt, std::string_view password) {
  return Text(salt, Digest(digest, Text(salt, password)));
}

std::optional<std::string> DecodeSalted(const EVP_MD* digest, const std::string& text) {
  std::string salted;
  if (!absl::Base64Unescape(text, &salted) ||
      salted.size() != kRabbitMqSaltSize + EVP_MD_get_size(digest)) {
    return std::nullopt;
  }
  return salted;
}

absl::Status ValidateArgon2(absl::string_view text) {
  const bool fits = text.size() <= kLongestArgon2Text;
  const bool has_prefix = absl::ConsumePrefix(&text, "$argon2id$v=19$");
  std::vector<absl::string_view> parts = absl::StrSplit(text, absl::ByAnyChar(",$"));
  const auto has_cost = [&](size_t part, absl::string_view name, uint32_t highest) {
    uint32_t value = 0;
    return absl::ConsumePrefix(&parts[part], name) && absl::SimpleAtoi(parts[part], &value) &&
           value >= 1 && value <= highest;
  };
  const auto has_bytes = [&](size_t part, size_t least) {
    std::string bytes;
    return absl::Base64Unescape(parts[part], &bytes) && bytes.size() >= least;
  };
  if (fits && has_prefix && parts.size() == 5 && has_cost(0, "m=", kHighestCost.kibibytes) &&
      has_cost(1, "t=", kHighestCost.passes) && has_cost(2, "p=", kHighestCost.lanes) &&
      has_bytes(3, ARGON2_MIN_SALT_LENGTH) && has_bytes(4, kArgon2HashSize / 2)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Text("password_hash is not $argon2id$v=19$m=M,t=T,p=P$SALT$HASH with M up to ",
           kHighestCost.kibibytes, ", T up to ", kHighestCost.passes, " and P up to ",
           kHighestCost.lanes));
}

}  // namespace

absl::Status Validate(const PasswordHash& hash) {
  if (hash.text.empty()) return absl::OkStatus();
  if (hash.algorithm == kArgon2idAlgorithm) return ValidateArgon2(hash.text);
  const EVP_MD* digest = DigestOf(hash.algorithm);
  if (digest == nullptr) {
    return absl::InvalidArgumentError(Text("unknown hashing_algorithm '", hash.algorithm, "'"));
  }
  if (DecodeSalted(digest, hash.text)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Text("password_hash is not the base64 of a salt and a digest for ", hash.algorithm));
}

PasswordHash HashPassword(std::string_view password, Hashing hashing) {
  if (hashing == Hashing::kSha256) {
    return {
        std::string(kRabbitMqSha256),
        absl::Base64Escape(SaltedDigest(EVP_sha256(), RandomBytes(kRabbitMqSaltSize), password))};
  }
  const std::string salt = RandomBytes(kArgon2SaltSize);
  std::string text(kLongestArgon2Text, '\0');
  CHECK(argon2id_hash_encoded(kCost.passes, kCost.kibibytes, kCost.lanes, password.data(),
                              password.size(), salt.data(), salt.size(), kArgon2HashSize,
                              text.data(), text.size()) == ARGON2_OK);
  text.resize(text.find('\0'));
  return {std::string(kArgon2idAlgorithm), std::move(text)};
}

std::string SlowDigest(std::string_view secret, std::string_view salt) {
  std::string digest(kArgon2HashSize, '\0');
  CHECK(argon2id_hash_raw(kCost.passes, kCost.kibibytes, kCost.lanes, secret.data(), secret.size(),
                          salt.data(), salt.size(), digest.data(), digest.size()) == ARGON2_OK);
  return digest;
}

bool Matches(std::string_view password, const PasswordHash& hash) {
  if (hash.algorithm == kArgon2idAlgorithm) {
    return ValidateArgon2(hash.text).ok() &&
           argon2id_verify(hash.text.c_str(), password.data(), password.size()) == ARGON2_OK;
  }
  const EVP_MD* digest = DigestOf(hash.algorithm);
  const auto stored = digest != nullptr ? DecodeSalted(digest, hash.text) : std::nullopt;
  if (!stored) return false;
  const std::string given = SaltedDigest(digest, stored->substr(0, kRabbitMqSaltSize), password);
  return CRYPTO_memcmp(given.data(), stored->data(), given.size()) == 0;
}

}  // namespace quorate::auth
