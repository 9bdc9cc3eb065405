#include <array>
#include <utility>

#include "broker/management/http/browser_session.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

// RequestPipeline has checked the name and the password.
Outcome SignIn(Call& call) {
  const catalog::Topology& topology = call.topology();
  if (topology.session_key().empty()) return Unavailable("the cluster is still starting");
  if (call.caller().grants() != nullptr && call.password().empty())
    return BadRequest("a token needs no session: send it with each request");
  const WallTime expiry = call.broker().node.WallNow() + kSessionLength;
  HttpResponse response = ObjectResponse([&](JsonWriter& out) {
    out.Member("name", call.caller().name());
    out.Member("tags", call.caller().tags());
    out.Member("expires_at", expiry.time_since_epoch().count());
  });
  response.headers.emplace_back(
      "Set-Cookie", !call.password().empty()
                        ? NewDirectoryCookie(topology, call.request(), call.caller().name(),
                                             call.password(), expiry)
                        : NewSessionCookie(topology, call.request(),
                                           *topology.FindUser(call.caller().name()), expiry));
  return response;
}

// The browser forgets its cookie even if the cluster cannot.
Outcome SignOut(Call& call) {
  const auto session = FindSession(call.topology(), call.request(), call.broker().node.WallNow());
  if (!session) return BadRequest("this request has no session to end");
  call.AddHeader("Set-Cookie", ClearedSessionCookie(call.topology(), call.request()));
  if (!call.broker().serving()) {
    return Unavailable(
        "this node cannot reach a majority of its cluster, so a copy of the session's cookie "
        "would work until it expires");
  }
  return call.Apply(EndSessionCommand(*session), Call::Change::kOther);
}

constexpr auto kSessionRoutes = std::to_array<Route>({
    AboutNode({"POST", "session", Role::kManagement, SignIn}),
    AboutNode({"DELETE", "session", Role::kManagement, SignOut}),
});

}  // namespace

std::span<const Route> SessionRoutes() { return kSessionRoutes; }

}  // namespace quorate::management
