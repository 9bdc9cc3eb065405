#include "broker/management/http/browser_session.h"

#include <openssl/crypto.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/auth/crypto.h"
#include "broker/catalog/access/ended_sessions.h"

namespace quorate::management {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr size_t kSignatureBytes = 32;

// A host's cookies go to all its ports, where other clusters may listen. And a page without TLS
// could not replace a cookie that was set with it.
std::string CookieName(const catalog::Topology& topology, const HttpRequest& request) {
  const std::string cluster = auth::HmacSha256(topology.session_key(), "name").substr(0, 4);
  return Text(request.encrypted ? "__Secure-" : "", "quorate_session_",
              absl::BytesToHexString(cluster));
}

// Without a Path it goes only to the API, under whatever prefix a proxy gives that.
std::string Cookie(const catalog::Topology& topology, const HttpRequest& request,
                   std::string_view token, Duration life) {
  const bool secure = request.encrypted || request.Header("origin").starts_with("https://");
  return Text(CookieName(topology, request), "=", token, "; Max-Age=", life.count() / 1000,
              "; HttpOnly; SameSite=Strict", secure ? "; Secure" : "");
}

std::string Sign(const catalog::Topology& topology, const catalog::User& user,
                 std::string_view claims) {
  std::string covered;
  PutFixed(covered, user.serial);
  PutVarint(covered, user.password.text.size());
  return auth::HmacSha256(topology.session_key(), Text(covered, user.password.text, claims));
}

// An expiry, an id and a user's name.
std::string NewClaims(std::string_view user, WallTime expiry) {
  std::string claims;
  PutFixed(claims, static_cast<uint64_t>(expiry.time_since_epoch().count()));
  claims += auth::RandomBytes(sizeof(uint64_t));
  PutVarint(claims, user.size());
  return Text(claims, user);
}

BrowserSession ReadClaims(ByteReader& reader) {
  BrowserSession session;
  session.identity.set_expires_at(static_cast<int64_t>(reader.Fixed<uint64_t>()));
  session.identity.set_id(reader.Fixed<uint64_t>());
  session.user = reader.Bytes(reader.Varint());
  return session;
}

std::string SealingKey(const catalog::Topology& topology) {
  return auth::HmacSha256(topology.session_key(), "directory");
}

// It is claims and then a password, sealed.
std::optional<BrowserSession> ReadDirectoryToken(const catalog::Topology& topology,
                                                 std::string_view token, WallTime now) {
  const std::optional<std::string> text = auth::Unseal(SealingKey(topology), token);
  if (!text) return std::nullopt;
  ByteReader reader(*text);
  BrowserSession session = ReadClaims(reader);
  session.password = reader.Bytes(reader.Varint());
  if (session.identity.expires_at() <= now.time_since_epoch().count() ||
      topology.HasEndedDirectorySession(EndSessionCommand(session).end_directory_session())) {
    return std::nullopt;
  }
  return session;
}

// A built-in user's token is a signature, and then its claims.
std::optional<BrowserSession> ReadToken(const catalog::Topology& topology, absl::string_view token,
                                        WallTime now) {
  std::string bytes;
  if (!absl::WebSafeBase64Unescape(token, &bytes) || bytes.size() < kSignatureBytes)
    return std::nullopt;
  if (auto session = ReadDirectoryToken(topology, bytes, now)) return session;
  const std::string_view claims = std::string_view(bytes).substr(kSignatureBytes);
  ByteReader reader(claims);
  BrowserSession session = ReadClaims(reader);
  const catalog::User* user = reader.ok() ? topology.FindUser(session.user) : nullptr;
  if (user == nullptr ||
      CRYPTO_memcmp(Sign(topology, *user, claims).data(), bytes.data(), kSignatureBytes) != 0 ||
      session.identity.expires_at() <= now.time_since_epoch().count() ||
      catalog::HasEnded(user->ended_sessions, session.identity)) {
    return std::nullopt;
  }
  return session;
}

}  // namespace

bool ComesFromScript(const HttpRequest& request) {
  return !request.Header("x-requested-with").empty();
}

std::optional<BrowserSession> FindSession(const catalog::Topology& topology,
                                          const HttpRequest& request, WallTime now) {
  if (!ComesFromScript(request) || topology.session_key().empty()) return std::nullopt;
  const std::string prefix = CookieName(topology, request) + "=";
  for (absl::string_view cookie : absl::StrSplit(ToAbsl(request.Header("cookie")), ';')) {
    cookie = absl::StripAsciiWhitespace(cookie);
    if (!absl::ConsumePrefix(&cookie, prefix)) continue;
    if (auto session = ReadToken(topology, cookie, now)) return session;
  }
  return std::nullopt;
}

std::string NewSessionCookie(const catalog::Topology& topology, const HttpRequest& request,
                             const catalog::User& user, WallTime expiry) {
  const std::string claims = NewClaims(user.name, expiry);
  return Cookie(topology, request, absl::WebSafeBase64Escape(Sign(topology, user, claims) + claims),
                kSessionLength);
}

std::string NewDirectoryCookie(const catalog::Topology& topology, const HttpRequest& request,
                               std::string_view user, std::string_view password, WallTime expiry) {
  std::string text = NewClaims(user, expiry);
  PutVarint(text, password.size());
  return Cookie(topology, request,
                absl::WebSafeBase64Escape(auth::Seal(SealingKey(topology), Text(text, password))),
                kSessionLength);
}

proto::TopologyCommand EndSessionCommand(const BrowserSession& session) {
  proto::TopologyCommand command;
  auto& end = session.password.empty() ? *command.mutable_end_session()
                                       : *command.mutable_end_directory_session();
  end.set_user(session.user);
  *end.mutable_session() = session.identity;
  return command;
}

std::string ClearedSessionCookie(const catalog::Topology& topology, const HttpRequest& request) {
  return Cookie(topology, request, "", Duration(0));
}

proto::TopologyCommand NewSessionKeyCommand() {
  proto::TopologyCommand command;
  command.set_set_session_key(auth::RandomBytes(kKeyBytes));
  return command;
}

}  // namespace quorate::management
