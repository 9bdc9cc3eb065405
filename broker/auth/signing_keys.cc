#include "broker/auth/signing_keys.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "base/log.h"

namespace quorate::auth {
namespace {

using PublicKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

constexpr size_t kLeastRsaBits = 2048;
constexpr size_t kLeastSecretBits = 256;

std::string TextOf(const nlohmann::json& key, const char* member) {
  const auto found = key.find(member);
  return found != key.end() && found->is_string() ? found->get<std::string>() : "";
}

// Passes over keys that are of another kind, for another use, or too short to be safe.
absl::StatusOr<KeySet> ReadKeys(const nlohmann::json& document, bool with_secrets) {
  KeySet keys;
  for (const nlohmann::json& key :
       document.contains("keys") ? document["keys"] : nlohmann::json::array({document})) {
    const std::string type = TextOf(key, "kty");
    if (type.empty() || TextOf(key, "use") == "enc" || (type == "oct" && !with_secrets)) continue;
    nlohmann::json flat;
    for (const char* member : {"kty", "n", "e", "crv", "x", "y", "k"}) {
      if (key.contains(member)) flat[member] = TextOf(key, member);
    }
    const std::string text = flat.dump();
    const std::shared_ptr<cjose_jwk_t> imported(cjose_jwk_import(text.data(), text.size(), nullptr),
                                                cjose_jwk_release);
    if (imported == nullptr) continue;
    if (cjose_jwk_get_keysize(imported.get(), nullptr) <
        (type == "RSA" ? kLeastRsaBits : kLeastSecretBits))
      continue;
    keys.push_back({TextOf(key, "kid"), TextOf(key, "alg"), imported});
  }
  if (!keys.empty()) return keys;
  return absl::InvalidArgumentError(
      Text("it has no key for signatures: RSA of at least ", kLeastRsaBits, " bits, or EC",
           with_secrets ? Text(", or a secret of at least ", kLeastSecretBits, " bits") : ""));
}

PublicKey ReadPem(std::string_view text) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  const auto no_password = [](char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
    return -1;
  };
  if (text.find("CERTIFICATE-----") == std::string_view::npos) {
    return {PEM_read_bio_PUBKEY(input.get(), nullptr, no_password, nullptr), EVP_PKEY_free};
  }
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(input.get(), nullptr, no_password, nullptr), X509_free);
  return {certificate ? X509_get_pubkey(certificate.get()) : nullptr, EVP_PKEY_free};
}

// As a JWK has its numbers.
std::string NumberOf(const EVP_PKEY& key, const char* name, int least_bytes = 0) {
  BIGNUM* number = nullptr;
  if (EVP_PKEY_get_bn_param(&key, name, &number) != 1) return "";
  std::string bytes(std::max(least_bytes, BN_num_bytes(number)), '\0');
  BN_bn2binpad(number, reinterpret_cast<unsigned char*>(bytes.data()),
               static_cast<int>(bytes.size()));
  BN_free(number);
  return absl::WebSafeBase64Escape(bytes);
}

nlohmann::json AsJwk(const EVP_PKEY& key) {
  if (EVP_PKEY_is_a(&key, "RSA") == 1) {
    return {{"kty", "RSA"},
            {"n", NumberOf(key, OSSL_PKEY_PARAM_RSA_N)},
            {"e", NumberOf(key, OSSL_PKEY_PARAM_RSA_E)}};
  }
  const int bits = EVP_PKEY_get_bits(&key);
  return {{"kty", "EC"},
          {"crv", Text("P-", bits)},
          {"x", NumberOf(key, OSSL_PKEY_PARAM_EC_PUB_X, (bits + 7) / 8)},
          {"y", NumberOf(key, OSSL_PKEY_PARAM_EC_PUB_Y, (bits + 7) / 8)}};
}

}  // namespace

absl::StatusOr<KeySet> ParseKeyFile(std::string_view text) {
  const nlohmann::json document = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (document.is_object()) return ReadKeys(document, /*with_secrets=*/true);
  const PublicKey key = ReadPem(text);
  ERR_clear_error();
  if (key != nullptr) return ReadKeys(AsJwk(*key), /*with_secrets=*/false);
  return absl::InvalidArgumentError(
      "it is neither a JWK, a set of them, nor a public key or certificate in PEM");
}

absl::StatusOr<KeySet> ParsePublishedKeys(std::string_view text) {
  const nlohmann::json document = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!document.contains("keys")) return absl::InvalidArgumentError("it is not a JWK set");
  // A provider that has withdrawn every key must not leave the old ones in force.
  absl::StatusOr<KeySet> keys = ReadKeys(document, /*with_secrets=*/false);
  if (!keys.ok())
    LogWarning("the identity provider's key set is of no use: ", keys.status().message());
  return std::move(keys).value_or(KeySet());
}

void SigningKeys::SetFromFiles(KeySet keys) {
  const std::scoped_lock lock(mutex_);
  from_files_ = std::move(keys);
}

void SigningKeys::SetFromProvider(KeySet keys) {
  const std::scoped_lock lock(mutex_);
  from_provider_ = std::move(keys);
}

KeySet SigningKeys::All() const {
  const std::scoped_lock lock(mutex_);
  KeySet keys = from_files_;
  keys.insert(keys.end(), from_provider_.begin(), from_provider_.end());
  return keys;
}

}  // namespace quorate::auth
