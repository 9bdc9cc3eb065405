#include "raft/grpc/secret_keys.h"

#include <argon2.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <utility>

#include "base/log.h"
#include "raft/grpc/grpc_network.h"

namespace quorate::raft {
namespace {

// Of a key, a signature and a digest.
constexpr size_t kHashBytes = SHA256_DIGEST_LENGTH;

// Whoever answers a dial gets a signature, and can test guesses against it at this cost. All nodes
// must agree on these before they have met, so even the salt is fixed.
constexpr uint32_t kKeyKibibytes = 19 << 10;
constexpr uint32_t kKeyPasses = 2;
constexpr std::string_view kKeySalt = "quorate cluster key";

const unsigned char* Unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string KeyOf(std::string_view secret) {
  std::string key(kHashBytes, '\0');
  CHECK(argon2id_hash_raw(kKeyPasses, kKeyKibibytes, /*parallelism=*/1, secret.data(),
                          secret.size(), kKeySalt.data(), kKeySalt.size(), key.data(),
                          key.size()) == ARGON2_OK);
  return key;
}

std::string SignatureOf(std::string_view key, std::string_view claim) {
  std::string signature(kHashBytes, '\0');
  CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Unsigned(claim), claim.size(),
             reinterpret_cast<unsigned char*>(signature.data()), nullptr) != nullptr);
  return signature;
}

std::string OldDigestOf(std::string_view secret) {
  const std::string input = Text("quorate cluster secret\n", secret);
  std::string digest(kHashBytes, '\0');
  SHA256(Unsigned(input), input.size(), reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

bool ShareOne(std::string_view presented, std::string_view known) {
  // Otherwise one stream could try hundreds of guesses.
  if (presented.size() > kMostSecrets * kHashBytes) return false;
  for (; presented.size() >= kHashBytes; presented.remove_prefix(kHashBytes)) {
    for (size_t offset = 0; offset < known.size(); offset += kHashBytes) {
      if (CRYPTO_memcmp(presented.data(), &known[offset], kHashBytes) == 0) return true;
    }
  }
  return false;
}

}  // namespace

void SecretKeys::Replace(std::vector<std::string> secrets) {
  if (secrets.empty()) secrets.emplace_back();
  std::vector<std::string> keys;
  std::string old_digests;
  for (const std::string& secret : secrets) {
    keys.push_back(KeyOf(secret));
    old_digests += OldDigestOf(secret);
  }
  const std::lock_guard lock(mutex_);
  keys_ = std::move(keys);
  old_digests_ = std::move(old_digests);
  ++revision_;
}

std::string SecretKeys::Sign(std::string_view claim) const {
  const std::lock_guard lock(mutex_);
  std::string signatures;
  for (const std::string& key : keys_) signatures += SignatureOf(key, claim);
  return signatures;
}

bool SecretKeys::Verify(std::string_view claim, std::string_view signatures) const {
  return ShareOne(signatures, Sign(claim));
}

std::string SecretKeys::OldDigests() const {
  const std::lock_guard lock(mutex_);
  return old_digests_;
}

bool SecretKeys::VerifyOld(std::string_view digests) const {
  return ShareOne(digests, OldDigests());
}

}  // namespace quorate::raft
