#include <array>

#include "absl/strings/escaping.h"
#include "broker/auth/crypto.h"
#include "broker/auth/gatekeeper.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

// The console signs in at the provider by the authorization code flow, with PKCE. The node talks to
// the provider for it, so that the client's secret stays here and the page needs no other origin.

const auth::TokenOptions& TokenOptionsOf(const Call& call) {
  return call.broker().gatekeeper.options().tokens;
}

std::string FormOf(std::initializer_list<std::pair<std::string_view, std::string_view>> values) {
  std::string form;
  for (const auto& [name, value] : values) {
    if (!value.empty()) form += Text(form.empty() ? "" : "&", name, "=", PercentEncode(value));
  }
  return form;
}

Outcome ShowSignOn(Call& call) {
  const auth::TokenOptions& options = TokenOptionsOf(call);
  return call.Show([&](JsonWriter& out) {
    out.Member("oauth_enabled", !options.client_id.empty());
    if (options.client_id.empty()) return;
    out.Member("oauth_client_id", options.client_id);
    out.Member("oauth_provider_url", options.issuer);
    out.Member("oauth_scopes", options.console_scopes);
  });
}

Outcome CheckProvider(Call& call) {
  if (TokenOptionsOf(call).client_id.empty())
    return BadRequest("this node has no --oauth-client-id");
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  const auth::Provider::Endpoints endpoints = call.broker().gatekeeper.provider()->endpoints();
  if (!endpoints.authorization.empty() && !endpoints.token.empty()) return std::nullopt;
  return Unavailable("this node has not reached the identity provider; its log says why");
}

// The page keeps the state and the verifier until it is back.
Outcome BeginSignOn(Call& call) {
  call.body().Require({"redirect_uri"});
  const std::string_view back = call.body().String("redirect_uri").value_or("");
  if (Outcome refusal = CheckProvider(call)) return refusal;
  const auth::TokenOptions& options = TokenOptionsOf(call);
  const std::string state = absl::WebSafeBase64Escape(auth::RandomBytes(16));
  const std::string verifier = absl::WebSafeBase64Escape(auth::RandomBytes(32));
  const std::string endpoint = call.broker().gatekeeper.provider()->endpoints().authorization;
  const std::string query =
      FormOf({{"response_type", "code"},
              {"client_id", options.client_id},
              {"redirect_uri", back},
              {"scope", options.console_scopes},
              {"audience", options.resource_server_id},
              {"state", state},
              {"code_challenge", absl::WebSafeBase64Escape(auth::Digest(EVP_sha256(), verifier))},
              {"code_challenge_method", "S256"}});
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("url", Text(endpoint, endpoint.find('?') == std::string::npos ? "?" : "&", query));
    out.Member("state", state);
    out.Member("verifier", verifier);
  });
}

HttpResponse TokensIn(const absl::StatusOr<std::string>& answer) {
  if (absl::IsUnavailable(answer.status()))
    return Unavailable(Text("the identity provider did not answer: ", answer.status().message()));
  const absl::StatusOr<fields::Table> members =
      answer.ok() ? ParseJsonObject(*answer) : answer.status();
  if (!members.ok())
    return BadRequest(
        Text("the identity provider refused the sign-in: ", members.status().message()));
  return ObjectResponse([&](JsonWriter& out) {
    for (const char* name : {"access_token", "refresh_token", "expires_in"}) {
      if (const auto value = members->view().Find(name)) out.Member(name, *value);
    }
  });
}

// For a code or a refresh token. No other grant can be asked for with the client's secret.
Outcome FetchToken(Call& call) {
  JsonObject& body = call.body();
  const auto given = [&](std::string_view name) { return body.String(name).value_or(""); };
  const bool renews = body.Find("refresh_token").has_value();
  if (!renews) body.Require({"code", "verifier", "redirect_uri"});
  const auth::TokenOptions& options = TokenOptionsOf(call);
  std::string form = FormOf({{"grant_type", renews ? "refresh_token" : "authorization_code"},
                             {"client_id", options.client_id},
                             {"client_secret", options.client_secret},
                             {"refresh_token", given("refresh_token")},
                             {"code", given("code")},
                             {"code_verifier", given("verifier")},
                             {"redirect_uri", given("redirect_uri")}});
  if (Outcome refusal = CheckProvider(call)) return refusal;
  call.broker().gatekeeper.provider()->AskForToken(
      std::move(form), [held = call.shared_from_this()](const absl::StatusOr<std::string>& answer) {
        held->Answer(TokensIn(answer));
      });
  return kLater;
}

Outcome HashForRabbitMq(Call& call) {
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("ok", auth::HashPassword(call["password"], auth::Hashing::kSha256).text);
  });
}

constexpr Route ForAnyone(std::string_view method, std::string_view path,
                          Outcome (*handler)(Call&)) {
  return {.method = method,
          .path = path,
          .role = Role::kAnyone,
          .handler = handler,
          .about_node = true,
          .body_limit = 16 << 10};
}

Outcome ShowVersion(Call& /*call*/) {
  return HttpResponse{200, Text("\"", session::kRabbitMqVersion, "\"")};
}

constexpr auto kSignOnRoutes = std::to_array<Route>({
    ForAnyone("GET", "version", ShowVersion),
    ForAnyone("GET", "auth", ShowSignOn),
    ForAnyone("POST", "auth/begin", BeginSignOn),
    ForAnyone("POST", "auth/token", FetchToken),
    AboutNode({"GET", "auth/hash_password/{password}", Role::kAdministrator, HashForRabbitMq}),
});

}  // namespace

std::span<const Route> SignOnRoutes() { return kSignOnRoutes; }

}  // namespace quorate::management
