#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/http/http.h"

// A browser's proof that it has signed in: a cookie, signed with the catalog's session key, that
// names a user and a time of expiry. The signature covers the user's password hash too. So any
// node can check it, signing in changes nothing in the cluster, and a new password ends it.

namespace quorate::management {

inline constexpr Duration kSessionLength = std::chrono::hours(12);

struct BrowserSession {
  std::string user;
  proto::EndedSessions::Session identity;
  // Only for a user of the directory, which is asked about it with each request. That user's cookie
  // is encrypted.
  std::string password;
};

// Whether it has a header that no link or form can set, and that a page of another origin may send
// only with a consent that the server never gives.
bool ComesFromScript(const HttpRequest& request);

// Nothing unless the request comes from a script, with a session that is valid at `now`.
std::optional<BrowserSession> FindSession(const catalog::Topology& topology,
                                          const HttpRequest& request, WallTime now);

// Values for Set-Cookie. The topology must have its session key.
std::string NewSessionCookie(const catalog::Topology& topology, const HttpRequest& request,
                             const catalog::User& user, WallTime expiry);
std::string NewDirectoryCookie(const catalog::Topology& topology, const HttpRequest& request,
                               std::string_view user, std::string_view password, WallTime expiry);
std::string ClearedSessionCookie(const catalog::Topology& topology, const HttpRequest& request);

proto::TopologyCommand NewSessionKeyCommand();
proto::TopologyCommand EndSessionCommand(const BrowserSession& session);

}  // namespace quorate::management
