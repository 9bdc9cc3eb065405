#include "broker/management/api.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/log.h"

namespace quorate::management {
namespace {

constexpr std::string_view kBasicScheme = "Basic ";

HttpResponse Plain(unsigned status, std::string_view text) {
  return {status, Text(text, "\n"), "text/plain"};
}

HttpResponse Error(unsigned status, std::string_view error, std::string_view reason) {
  return {status, ErrorJson(error, reason)};
}

HttpResponse WrongMethod(std::string_view allowed) {
  HttpResponse response = Error(405, "method_not_allowed", Text("use ", allowed));
  response.headers.emplace_back("Allow", allowed);
  return response;
}

HttpResponse NotAuthorized(std::string_view reason) {
  HttpResponse response = Error(401, "not_authorized", reason);
  response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="Quorate")");
  return response;
}

HttpResponse RemovalResponse(const absl::Status& status) {
  const std::string_view reason = FromAbsl(status.message());
  if (status.ok()) return {202, "{}\n"};
  if (absl::IsNotFound(status)) return Error(404, "not_found", reason);
  if (absl::IsFailedPrecondition(status)) return Error(409, "refused", reason);
  return Error(503, "unavailable", reason);
}

bool IsGuest(const std::string& authorization) {
  std::string credentials;
  return absl::StartsWithIgnoreCase(authorization, ToAbsl(kBasicScheme)) &&
         absl::Base64Unescape(authorization.substr(kBasicScheme.size()), &credentials) &&
         credentials == "guest:guest";
}

}  // namespace

void HandleRequest(Backend& backend, const HttpRequest& request, Respond respond) {
  const std::string_view path =
      std::string_view(request.target).substr(0, request.target.find('?'));
  const auto allows = [&](std::string_view method) {
    if (request.method != method) respond(WrongMethod(method));
    return request.method == method;
  };

  if (path == "/livez") {
    if (allows("GET")) respond(Plain(200, "alive"));
  } else if (path == "/readyz") {
    if (allows("GET")) respond(backend.IsReady() ? Plain(200, "ready") : Plain(503, "not ready"));
  } else if (!IsGuest(request.authorization)) {
    respond(NotAuthorized("wrong or missing user name or password"));
  } else if (!request.from_loopback) {
    respond(NotAuthorized("the user guest may connect only from loopback"));
  } else if (path == kClusterPath) {
    if (!allows("GET")) return;
    backend.Describe([respond = std::move(respond)](const ClusterReport& report) mutable {
      respond({200, ToJson(report)});
    });
  } else if (path.starts_with(kMembersPath)) {
    if (!allows("DELETE")) return;
    backend.RemoveMember(std::string(path.substr(kMembersPath.size())),
                         [respond = std::move(respond)](const absl::Status& status) mutable {
                           respond(RemovalResponse(status));
                         });
  } else {
    respond(Error(404, "not_found", Text("no such path: ", path)));
  }
}

std::string BasicAuthorization(std::string_view user, std::string_view password) {
  return Text(kBasicScheme, absl::Base64Escape(Text(user, ":", password)));
}

}  // namespace quorate::management
