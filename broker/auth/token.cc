#include "broker/auth/token.h"

#include <cjose/jws.h>
#include <openssl/err.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/auth/claims.h"

namespace quorate::auth {
namespace {

// For a provider whose clock is ahead.
constexpr Duration kClockAllowance = std::chrono::minutes(1);

template <typename... Pieces>
absl::Status BadToken(const Pieces&... pieces) {
  return absl::UnauthenticatedError(Text("the token ", pieces...));
}

std::string HeaderOf(cjose_jws_t& token, const char* name) {
  const char* value = cjose_header_get(cjose_jws_get_protected(&token), name, nullptr);
  return value != nullptr ? value : "";
}

// The token's header must not choose how a key is used, or a public key could serve as a secret.
bool Suits(const SigningKey& key, std::string_view algorithm) {
  const cjose_jwk_kty_t asymmetric = algorithm[0] == 'E' ? CJOSE_JWK_KTY_EC : CJOSE_JWK_KTY_RSA;
  return (key.algorithm.empty() || key.algorithm == algorithm) &&
         cjose_jwk_get_kty(key.key.get(), nullptr) ==
             (algorithm[0] == 'H' ? CJOSE_JWK_KTY_OCT : asymmetric);
}

absl::StatusOr<nlohmann::json> Verify(std::string_view text, const KeySet& keys,
                                      const TokenOptions& options) {
  if (text.size() > kLargestToken) return BadToken("is larger than ", kLargestToken, " bytes");
  if (text.ends_with('.')) return BadToken("is not signed");
  const std::unique_ptr<cjose_jws_t, decltype(&cjose_jws_release)> token(
      cjose_jws_import(text.data(), text.size(), nullptr), cjose_jws_release);
  if (token == nullptr) return BadToken("is malformed, or has an unknown algorithm");
  const std::string algorithm = HeaderOf(*token, "alg");
  if (!IsSigningAlgorithm(algorithm) ||
      (!options.algorithms.empty() && std::ranges::count(options.algorithms, algorithm) == 0)) {
    return BadToken("has an algorithm that is not allowed");
  }
  const std::string id = HeaderOf(*token, "kid");
  const bool is_signed = std::ranges::any_of(keys, [&](const SigningKey& key) {
    return (id.empty() || key.id.empty() || key.id == id) && Suits(key, algorithm) &&
           cjose_jws_verify(token.get(), key.key.get(), nullptr);
  });
  // TLS on this thread would take them for its own.
  ERR_clear_error();
  uint8_t* payload = nullptr;
  size_t size = 0;
  if (is_signed && cjose_jws_get_plaintext(token.get(), &payload, &size, nullptr)) {
    return nlohmann::json::parse(std::string_view(reinterpret_cast<const char*>(payload), size),
                                 nullptr, /*allow_exceptions=*/false);
  }
  if (!id.empty() && std::ranges::count(keys, id, &SigningKey::id) > 0)
    return BadToken("has a wrong signature");
  return absl::NotFoundError("the token is not signed with any known key");
}

std::optional<WallTime> TimeOf(const nlohmann::json& claims, const char* name) {
  constexpr double kLatestSecond = 1e12;
  if (!claims.contains(name)) return std::nullopt;
  return WallTime(std::chrono::seconds(
      static_cast<int64_t>(std::clamp(claims[name].get<double>(), 0.0, kLatestSecond))));
}

}  // namespace

bool IsToken(std::string_view secret) {
  // A password such as "eye.of.tiger" is none.
  std::string header;
  return std::ranges::count(secret, '.') == 2 &&
         absl::WebSafeBase64Unescape(ToAbsl(secret.substr(0, secret.find('.'))), &header) &&
         header.find("\"alg\"") != std::string::npos;
}

bool IsSigningAlgorithm(std::string_view name) {
  return name.size() == 5 && name[1] == 'S' &&
         std::string_view("HREP").find(name[0]) != std::string_view::npos &&
         (name.ends_with("256") || name.ends_with("384") || name.ends_with("512"));
}

absl::StatusOr<Grants> ReadToken(std::string_view token, const KeySet& keys,
                                 const TokenOptions& options, WallTime now) {
  const absl::StatusOr<nlohmann::json> claims = Verify(token, keys, options);
  if (!claims.ok()) return claims.status();
  if (!claims->is_object()) return BadToken("has no claims");
  for (const char* time : {"exp", "nbf"}) {
    if (claims->contains(time) && !claims->at(time).is_number())
      return BadToken("has no number for '", time, "'");
  }
  const std::optional<WallTime> expiry = TimeOf(*claims, "exp");
  if (expiry && *expiry <= now) return BadToken("has expired");
  if (TimeOf(*claims, "nbf").value_or(now) > now + kClockAllowance)
    return BadToken("is not valid yet");
  if (options.verify_audience &&
      std::ranges::count(WordsAt(*claims, "aud"), options.resource_server_id) == 0) {
    return BadToken("is not meant for the audience '", options.resource_server_id, "'");
  }
  const auto is_issuer = [&](const std::string& issuer) {
    return claims->contains("iss") && claims->at("iss") == issuer;
  };
  if (!options.token_issuers.empty() && std::ranges::none_of(options.token_issuers, is_issuer)) {
    return BadToken("comes from another issuer");
  }
  return GrantsOf(*claims, options, expiry);
}

}  // namespace quorate::auth
