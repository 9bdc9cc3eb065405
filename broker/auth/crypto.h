#pragma once

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/log.h"

// OpenSSL's primitives, on strings.

namespace quorate::auth {

inline std::string RandomBytes(size_t size) {
  std::string bytes(size, '\0');
  CHECK(RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(size)) == 1);
  return bytes;
}

inline std::string Digest(const EVP_MD* algorithm, std::string_view bytes) {
  std::string digest(EVP_MD_get_size(algorithm), '\0');
  CHECK(EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                   nullptr, algorithm, nullptr) == 1);
  return digest;
}

inline std::string HmacSha256(std::string_view key, std::string_view bytes) {
  std::string code(EVP_MD_get_size(EVP_sha256()), '\0');
  CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
             reinterpret_cast<unsigned char*>(code.data()), nullptr) != nullptr);
  return code;
}

// Encrypts and signs with AES-256-GCM. `key` has 32 bytes.
std::string Seal(std::string_view key, std::string_view bytes);
// Nothing unless Seal() made it with that key.
std::optional<std::string> Unseal(std::string_view key, std::string_view sealed);

}  // namespace quorate::auth
