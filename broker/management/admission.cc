#include "broker/management/admission.h"

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/log.h"
#include "broker/amqp/strings.h"

namespace quorate::management {
namespace {

constexpr size_t kMaxRequests = 512;
constexpr size_t kMaxBodyBytes = 256 << 20;
// Longer than an election takes.
constexpr Duration kLeaseWait = std::chrono::seconds(5);
constexpr Duration kLeasePoll{20};

struct Credentials {
  std::string user;
  std::string password;
};

std::optional<Credentials> ReadCredentials(const std::string& authorization) {
  constexpr absl::string_view kScheme = "Basic ";
  std::string pair;
  if (!absl::StartsWithIgnoreCase(authorization, kScheme) ||
      !absl::Base64Unescape(authorization.substr(kScheme.size()), &pair)) {
    return std::nullopt;
  }
  const size_t colon = pair.find(':');
  if (colon == std::string::npos) return std::nullopt;
  return Credentials{pair.substr(0, colon), pair.substr(colon + 1)};
}

HttpResponse Challenge(std::string_view reason) {
  HttpResponse response = ErrorResponse(401, "not_authorized", reason);
  response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="Quorate", charset="UTF-8")");
  return response;
}

HttpResponse LoginFailed() { return Challenge("Login failed: wrong user name or password"); }

std::optional<HttpResponse> CheckVhost(const Call& call, const std::string& vhost) {
  const std::string& method = call.request().method;
  if (!call.topology().HasVhost(vhost)) {
    if (method == "GET" || method == "DELETE") return NoSuchObject();
    return ErrorResponse(404, "not_found", Text("no virtual host '", vhost, "'"));
  }
  if (call.caller().MayEnter(vhost)) return std::nullopt;
  return NotAuthorised("User not authorised to access virtual host");
}

// What a PUT creates must be fit for AMQP, and for JSON.
std::optional<HttpResponse> CheckNewNames(const Call& call) {
  for (const auto& [segment, name] : call.path()) {
    if (name.empty() || name.size() > amqp::kMaxShortString || !amqp::IsUtf8(name)) {
      return BadRequest(Text("a name must be 1 to ", amqp::kMaxShortString, " bytes of UTF-8"));
    }
  }
  return std::nullopt;
}

}  // namespace

struct Admission::Applicant {
  std::shared_ptr<Call> call;
  Credentials credentials;
  // What the password was checked against.
  std::optional<auth::PasswordHash> stored;
  auth::Verdict verdict = auth::Verdict::kRefused;
  const Route* route = nullptr;
  Duration waited{0};
};

Admission::Admission(Broker& broker) : broker_(broker), loop_(broker.gateway.loop()) {
  loop_.Post([this] { WatchForFirstLease(); });
}

void Admission::WatchForFirstLease() {
  has_served_ = broker_.serving();
  if (!has_served_) loop_.PostAfter(kLeasePoll, [this] { WatchForFirstLease(); });
}

void Admission::Admit(HttpRequest request, Target target, Respond respond) {
  std::optional<Credentials> credentials = ReadCredentials(request.authorization);
  if (!credentials) return respond(Challenge("Login required: use HTTP Basic authentication"));
  Load& load = request.method == "GET" ? reads_ : changes_;
  if (load.requests >= kMaxRequests || load.bytes >= kMaxBodyBytes) {
    return respond(Unavailable(Text("more than ", kMaxRequests, " requests or ",
                                    kMaxBodyBytes >> 20, " MiB of their bodies are in progress")));
  }
  const size_t bytes = request.body.size();
  ++load.requests;
  load.bytes += bytes;
  std::shared_ptr<Call> call(
      new Call(broker_, std::move(request), std::move(target), std::move(respond)),
      [&load, bytes](Call* ended) {
        delete ended;
        --load.requests;
        load.bytes -= bytes;
      });
  loop_.Post(Prepare(&Admission::Authenticate, std::make_unique<Applicant>(Applicant{
                                                   std::move(call), *std::move(credentials)})));
}

Task Admission::Prepare(Step step, std::unique_ptr<Applicant> applicant) {
  return [this, step, applicant = std::move(applicant)]() mutable {
    const std::shared_ptr<Call> call = applicant->call;
    if (Outcome outcome = (this->*step)(applicant)) call->Answer(*std::move(outcome));
  };
}

Outcome Admission::Authenticate(std::unique_ptr<Applicant>& applicant) {
  const Credentials credentials = applicant->credentials;
  const HttpRequest& request = applicant->call->request();
  if (!auth::MayConnectFrom(credentials.user, request.from_loopback)) {
    return Challenge("User can only log in via localhost");
  }
  const catalog::User* user = broker_.gateway.topology().FindUser(credentials.user);
  const auto stored = user != nullptr ? std::optional(user->password) : std::nullopt;
  applicant->stored = stored;
  broker_.authenticator.Check(
      {credentials.user, credentials.password, request.from_loopback, request.peer_host}, stored,
      [this, applicant = std::move(applicant)](auth::Verdict verdict) mutable {
        applicant->verdict = verdict;
        loop_.Post(Prepare(&Admission::FindHandler, std::move(applicant)));
      });
  return kLater;
}

Outcome Admission::FindHandler(std::unique_ptr<Applicant>& applicant) {
  switch (const auth::Verdict verdict = applicant->verdict) {
    case auth::Verdict::kAccepted:
      break;
    case auth::Verdict::kRefused:
      LogWarning("HTTP login refused for user '", amqp::FitShortString(applicant->credentials.user),
                 "' from ", applicant->call->request().peer_host);
      if (has_served_ || broker_.serving()) return LoginFailed();
      return Unavailable(Text(broker_.identity.name,
                              " has not reached its cluster yet, and may not know this user"));
    case auth::Verdict::kBusy:
      return Unavailable(auth::Explain(verdict));
    case auth::Verdict::kThrottled:
      return ErrorResponse(429, "too_many_requests", auth::Explain(verdict));
  }
  Call& call = *applicant->call;
  RouteMatch match = FindRoute(call.request().method, std::span(call.target().segments).subspan(1));
  if (match.route == nullptr) {
    return match.other_methods.empty() ? NoSuchObject() : WrongMethod(match.other_methods);
  }
  applicant->route = match.route;
  call.set_path(std::move(match.path));
  const bool has_json = !match.route->raw_body && !call.request().body.empty() &&
                        (match.route->method == "PUT" || match.route->method == "POST");
  if (!has_json) return AwaitLease(applicant);
  broker_.background.Post(Prepare(&Admission::ParseBody, std::move(applicant)));
  return kLater;
}

Outcome Admission::ParseBody(std::unique_ptr<Applicant>& applicant) {
  applicant->call->ParseBody();
  loop_.Post(Prepare(&Admission::AwaitLease, std::move(applicant)));
  return kLater;
}

Outcome Admission::AwaitLease(std::unique_ptr<Applicant>& applicant) {
  const Route& route = *applicant->route;
  if (broker_.serving() || route.about_node) return Run(*applicant);
  if (route.method == "GET" && has_served_) {
    applicant->call->MarkStale();
    return Run(*applicant);
  }
  if (applicant->waited >= kLeaseWait) {
    return Unavailable(Text(broker_.identity.name,
                            " cannot reach a majority of its cluster; nothing was changed"));
  }
  applicant->waited += kLeasePoll;
  loop_.PostAfter(kLeasePoll, Prepare(&Admission::AwaitLease, std::move(applicant)));
  return kLater;
}

Outcome Admission::Run(Applicant& applicant) {
  Call& call = *applicant.call;
  const Route& route = *applicant.route;
  const catalog::User* user = call.topology().FindUser(applicant.credentials.user);
  if (user == nullptr || user->password != applicant.stored) return LoginFailed();
  call.set_caller(Caller(*user));
  for (const Role role : {Role::kManagement, route.role}) {
    if (!call.caller().Is(role)) return NotAuthorised(Caller::DescribeLack(role));
  }
  if (const std::string* vhost = call.Find("vhost")) {
    if (auto refusal = CheckVhost(call, *vhost)) return refusal;
  }
  if (auto refusal = route.method == "PUT" ? CheckNewNames(call) : std::nullopt) return refusal;
  if (!call.syntax().ok()) return BadRequest(call.syntax());
  if (route.method != "GET") {
    call.GiveUpAfter(route.time_limit);
  } else if (const absl::Status parsed = call.ParseListing(); !parsed.ok()) {
    return BadRequest(parsed);
  }
  return route.handler(call);
}

}  // namespace quorate::management
