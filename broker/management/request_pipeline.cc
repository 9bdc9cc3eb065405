#include "broker/management/request_pipeline.h"

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/client_log.h"
#include "base/log.h"
#include "broker/auth/gatekeeper.h"
#include "broker/fields/strings.h"
#include "broker/management/http/browser_session.h"
#include "broker/management/http/forwarding.h"
#include "broker/management/routes/auditing.h"
#include "broker/session/journal.h"

namespace quorate::management {
namespace {

// What RabbitMQ calls the user of rabbitmqctl.
constexpr char kLocalUser[] = "rmq-cli";
// Of each kind.
constexpr size_t kMaxRequests = 512;
constexpr size_t kMaxRequestsOfUser = 128;
// Up to this, a body is parsed at once, and so waits for no other request.
constexpr size_t kSmallBodyBytes = 16 << 10;
// Above this it needs room: as text, as members, and as what the handler makes of them.
constexpr size_t kLargeBodyBytes = 64 << 10;
constexpr size_t kRoomPerBodyByte = 5;
// Longer than an election takes.
constexpr Duration kLeaseWait = std::chrono::seconds(5);
constexpr Duration kLeasePoll{20};
constexpr Duration kSessionKeyRetry = std::chrono::seconds(5);
// It is parsed before anyone has logged in.
constexpr size_t kMaxSignInBytes = 16 << 10;

struct Credentials {
  std::string user;
  std::string password;
  // Then the password is a token, and can be nothing else.
  bool is_bearer = false;
};

std::optional<Credentials> ReadCredentials(const std::string& authorization) {
  constexpr absl::string_view kBearer = "Bearer ";
  if (absl::StartsWithIgnoreCase(authorization, kBearer)) {
    return Credentials{
        .password = std::string(absl::StripAsciiWhitespace(authorization.substr(kBearer.size()))),
        .is_bearer = true};
  }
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

bool IsSignIn(const HttpRequest& request, const Target& target) {
  return request.method == "POST" && target.segments.size() == 2 && target.segments[1] == "session";
}

bool NeedsNoLogin(const HttpRequest& request, const Target& target) {
  if (target.segments.size() < 2 ||
      (target.segments[1] != "auth" && target.segments[1] != "version"))
    return false;
  const Route* route = FindRoute(request.method, std::span(target.segments).subspan(1)).route;
  return route != nullptr && route->role == Role::kAnyone;
}

bool IsHealthCheck(const Target& target) {
  const std::vector<std::string>& path = target.segments;
  return path.size() > 2 && (path[1] == "healthchecks" || path[1] == "aliveness-test" ||
                             (path[1] == "health" && path[2] == "checks"));
}

// Nothing if it names no user.
absl::StatusOr<std::optional<Credentials>> ReadSignIn(std::string_view body) {
  if (body.empty()) return std::nullopt;
  if (body.size() > kMaxSignInBytes) {
    return absl::InvalidArgumentError(Text("a sign-in is at most ", kMaxSignInBytes, " bytes"));
  }
  const absl::StatusOr<fields::Table> members = ParseJsonObject(body);
  if (!members.ok()) return members.status();
  JsonObject given(members->view());
  if (!given.Find("username")) return std::nullopt;
  given.Require({"password"});
  Credentials credentials{std::string(given.String("username").value_or("")),
                          std::string(given.String("password").value_or(""))};
  if (!given.status().ok()) return given.status();
  return credentials;
}

// A proxy on this machine makes every client look like loopback.
void LookBehindProxy(HttpRequest& request) {
  if (!request.from_loopback) return;
  const std::optional<std::string> host = FindForwardedHost(request.headers);
  request.from_loopback = !host;
  if (host && !host->empty()) request.peer_host = *host;
}

HttpResponse Challenge(const HttpRequest& request, std::string_view reason) {
  HttpResponse response = ErrorResponse(401, "not_authorized", reason);
  // The header would make a browser ask for the password itself, and remember it.
  if (ComesFromScript(request)) return response;
  response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="Quorate", charset="UTF-8")");
  return response;
}

HttpResponse LoginFailed(const HttpRequest& request) {
  return Challenge(request, "Login failed: wrong user name or password");
}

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
    if (name.empty() || name.size() > fields::kMaxShortString || !fields::IsUtf8(name)) {
      return BadRequest(Text("a name must be 1 to ", fields::kMaxShortString, " bytes of UTF-8"));
    }
  }
  return std::nullopt;
}

// Who has logged in, and what the password or the session was checked against.
struct Login {
  std::string user;
  std::optional<auth::PasswordHash> stored;
  // Null for a user of the catalog.
  std::shared_ptr<const auth::Grants> grants;
};

// By the topology as it is now.
std::optional<HttpResponse> Authorize(Call& call, const Route& route, const Login& login) {
  if (route.role == Role::kAnyone) return std::nullopt;
  if (login.grants != nullptr) {
    call.set_caller(Caller(login.grants));
  } else {
    const catalog::User* user = call.topology().FindUser(login.user);
    if (user == nullptr || user->password != login.stored) return LoginFailed(call.request());
    call.set_caller(Caller(*user));
  }
  for (const Role role : {Role::kManagement, route.role}) {
    if (!call.caller().Is(role)) return NotAuthorised(Caller::DescribeLack(role));
  }
  const std::string* vhost = call.Find("vhost");
  return vhost != nullptr ? CheckVhost(call, *vhost) : std::nullopt;
}

// A guess could do what was only to be tried.
Outcome CheckDryRun(const Call& call, const Route& route) {
  const std::string_view flag = call.target().Parameter("dry_run").value_or("false");
  if (flag == "false" || route.method == "GET") return std::nullopt;
  if (!route.has_dry_run) return BadRequest("this route has no 'dry_run'");
  return flag == "true" ? Outcome() : BadRequest("'dry_run' must be true or false");
}

Outcome RunRoute(Call& call, const Route& route, const Login& login) {
  if (auto refusal = Authorize(call, route, login)) return refusal;
  if (auto refusal = route.method == "PUT" ? CheckNewNames(call) : std::nullopt) return refusal;
  if (!call.syntax().ok()) return BadRequest(call.syntax());
  if (auto refusal = CheckDryRun(call, route)) return refusal;
  if (route.line != Line::kNone && !call.has_turn()) {
    return call.RetryInTurn(route.line == Line::kViews ? call.broker().views
                                                       : call.broker().copies);
  }
  if (route.method != "GET") {
    call.GiveUpAfter(route.time_limit);
  } else if (const absl::Status parsed = call.ParseListing(route.is_paged); !parsed.ok()) {
    return BadRequest(parsed);
  }
  return route.handler(call);
}

}  // namespace

// A call's place in its load. It ends with the call, on any thread.
class RequestPipeline::Place {
 public:
  Place(Load& load, Loop& loop) : load_(load), loop_(loop) { ++load.requests; }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  ~Place() {
    --load_.requests;
    if (!user_) return;
    loop_.Post([&load = load_, user = *std::move(user_)] {
      if (--load.by_user[user] == 0) load.by_user.erase(user);
    });
  }

  // Counts it toward the user's share, or says why not.
  std::optional<HttpResponse> AssignTo(const std::string& user) {
    size_t& taken = load_.by_user[user];
    if (taken >= kMaxRequestsOfUser) {
      return ErrorResponse(429, "too_many_requests",
                           Text("user '", user, "' has ", kMaxRequestsOfUser, " ", load_.kind,
                                " in progress on this node; nothing was changed"));
    }
    ++taken;
    user_ = user;
    return std::nullopt;
  }

 private:
  Load& load_;
  Loop& loop_;
  std::optional<std::string> user_;
};

struct RequestPipeline::Applicant {
  std::shared_ptr<Call> call;
  // The call owns it.
  Place* place = nullptr;
  // Absent if it has only a cookie.
  std::optional<Credentials> credentials;
  Login login;
  auth::Admission admission;
  const Route* route = nullptr;
};

RequestPipeline::RequestPipeline(Broker& broker) : broker_(broker), loop_(broker.gateway.loop()) {
  loop_.Post([this] { WatchForFirstLease(); });
}

void RequestPipeline::WatchForFirstLease() {
  has_served_ = broker_.serving();
  if (has_served_) return ProvideSessionKey();
  loop_.PostAfter(kLeasePoll, [this] { WatchForFirstLease(); });
}

// Ahead of need, so that an operator can sign in while there is no majority.
void RequestPipeline::ProvideSessionKey() {
  if (!broker_.gateway.topology().session_key().empty()) return;
  broker_.gateway.ChangeTopology(NewSessionKeyCommand(), [](const proto::TopologyResult&) {});
  loop_.PostAfter(kSessionKeyRetry, [this] { ProvideSessionKey(); });
}

RequestPipeline::Load& RequestPipeline::LoadOf(const HttpRequest& request, const Target& target) {
  if (request.from_local_socket) return local_;
  if (request.method == "GET") return IsHealthCheck(target) ? checks_ : reads_;
  if (IsSignIn(request, target) || NeedsNoLogin(request, target)) return checks_;
  return request.method == "DELETE" ? deletions_ : changes_;
}

void RequestPipeline::Admit(HttpRequest request, Target target, Respond respond) {
  LookBehindProxy(request);
  std::optional<Credentials> credentials = ReadCredentials(request.authorization);
  if (IsSignIn(request, target)) {
    auto given = ReadSignIn(request.body);
    if (!given.ok()) return respond(BadRequest(given.status()));
    if (*given) credentials = *std::move(given);
  }
  if (!credentials && !ComesFromScript(request) && !request.from_local_socket &&
      !NeedsNoLogin(request, target)) {
    return respond(Challenge(request, "Login required: use HTTP Basic authentication"));
  }
  Load& load = LoadOf(request, target);
  if (load.requests >= kMaxRequests) {
    return respond(Unavailable(
        Text("this node has ", kMaxRequests, " ", load.kind, " in progress; nothing was changed")));
  }
  struct PlacedCall {
    Place place;
    Call call;
  };
  auto* placed = new PlacedCall{
      {load, loop_}, {broker_, std::move(request), std::move(target), std::move(respond)}};
  std::shared_ptr<Call> call(&placed->call, [placed](Call* /*ended*/) { delete placed; });
  loop_.Post(Prepare(&RequestPipeline::Authenticate,
                     std::make_unique<Applicant>(
                         Applicant{std::move(call), &placed->place, std::move(credentials)})));
}

Task RequestPipeline::Prepare(Step step, std::unique_ptr<Applicant> applicant) {
  return [this, step, applicant = std::move(applicant)]() mutable {
    const std::shared_ptr<Call> call = applicant->call;
    if (Outcome outcome = (this->*step)(applicant)) call->Answer(*std::move(outcome));
  };
}

HttpResponse RequestPipeline::NotJoinedYet() const {
  return Unavailable(
      Text(broker_.identity.name, " has not reached its cluster yet, and may not know this user"));
}

Outcome RequestPipeline::Authenticate(std::unique_ptr<Applicant>& applicant) {
  const HttpRequest& request = applicant->call->request();
  const catalog::Topology& topology = broker_.gateway.topology();
  if (NeedsNoLogin(request, applicant->call->target())) {
    applicant->admission = {auth::Verdict::kAccepted};
    return FindHandler(applicant);
  }
  // With a name and a password it is like any other, which is how those are checked.
  if (request.from_local_socket && !applicant->credentials) {
    applicant->admission = {auth::Verdict::kAccepted,
                            std::make_shared<auth::Grants>(auth::Grants::Everything(kLocalUser))};
    return FindHandler(applicant);
  }
  // A session cannot renew itself.
  const std::optional<BrowserSession> session =
      IsSignIn(request, applicant->call->target()) ||
              (applicant->credentials && applicant->credentials->is_bearer)
          ? std::nullopt
          : FindSession(topology, request, broker_.node.WallNow());
  if (!session && !applicant->credentials) {
    if (!has_served_ && !broker_.serving()) return NotJoinedYet();
    return Challenge(request, "Login required: there is no session, or it has ended");
  }
  if (session) applicant->credentials = {session->user, session->password};
  const Credentials credentials = applicant->credentials.value();
  applicant->login.user = credentials.user;
  auth::Gatekeeper& gatekeeper = broker_.gatekeeper;
  if (!gatekeeper.MayConnectFrom(credentials.user, request.from_loopback)) {
    session::Journal::NoteLogin(credentials.user, request.peer_host, "http",
                                {.reason = "that user can only connect via localhost"});
    return Challenge(request, "User can only log in via localhost");
  }
  if (applicant->login.user == auth::kGuest && broker_.identity.replaces_guest && !has_served_ &&
      !topology.users_changed()) {
    return NotJoinedYet();
  }
  const catalog::User* user = topology.FindUser(applicant->login.user);
  const auto stored = user != nullptr ? std::optional(user->password) : std::nullopt;
  applicant->login.stored = stored;
  if (session && session->password.empty()) {
    if (!gatekeeper.options().built_in_logins)
      return Challenge(request, "Login required: built-in logins are off");
    applicant->admission = {auth::Verdict::kAccepted};
    return FindHandler(applicant);
  }
  auth::AdmissionCallback resume =
      [this, applicant = std::move(applicant)](auth::Admission admission) mutable {
        applicant->admission = std::move(admission);
        loop_.Post(Prepare(&RequestPipeline::FindHandler, std::move(applicant)));
      };
  const auth::Login login{credentials.user, credentials.password, request.from_loopback,
                          request.peer_host};
  credentials.is_bearer ? gatekeeper.CheckToken(login, std::move(resume))
                        : gatekeeper.Check(login, stored, std::move(resume));
  return kLater;
}

HttpResponse RequestPipeline::RefuseLogin(const Applicant& applicant) const {
  const HttpRequest& request = applicant.call->request();
  const auth::Verdict verdict = applicant.admission.verdict;
  session::Journal::NoteLogin(applicant.login.user, request.peer_host,
                              request.from_local_socket ? "local" : "http", applicant.admission);
  if (verdict == auth::Verdict::kThrottled)
    return ErrorResponse(429, "too_many_requests", auth::Explain(verdict));
  if (verdict != auth::Verdict::kRefused) return Unavailable(auth::Explain(verdict));
  if (applicant.credentials && applicant.credentials->is_bearer)
    return Challenge(request, Text("Login failed: ", applicant.admission.reason));
  return has_served_ || broker_.serving() ? LoginFailed(request) : NotJoinedYet();
}

Outcome RequestPipeline::FindHandler(std::unique_ptr<Applicant>& applicant) {
  Call& call = *applicant->call;
  const auth::Admission& admission = applicant->admission;
  if (admission.verdict != auth::Verdict::kAccepted) return RefuseLogin(*applicant);
  if (admission.grants != nullptr)
    applicant->login = {.user = admission.grants->user(), .grants = admission.grants};
  if (admission.by_directory) call.set_password(applicant->credentials.value().password);
  RouteMatch match = FindRoute(call.request().method, std::span(call.target().segments).subspan(1));
  if (match.route == nullptr) {
    return match.other_methods.empty() ? NoSuchObject() : WrongMethod(match.other_methods);
  }
  if (const size_t limit = match.route->body_limit; call.request().body.size() > limit) {
    return ErrorResponse(413, "payload_too_large",
                         Text("the body is larger than ", limit, " bytes"));
  }
  applicant->route = match.route;
  call.set_path(std::move(match.path));
  if (auto refusal = applicant->place->AssignTo(applicant->login.user)) return refusal;
  if (auto act = ActOf(call, *match.route, applicant->login.user)) call.set_act(*std::move(act));
  if (match.route->raw_body) return Start(applicant);
  if (match.route->method != "PUT" && match.route->method != "POST") call.DropBody();
  if (call.request().body.size() > kSmallBodyBytes) return AwaitRoomForBody(applicant);
  call.ParseBody();
  return Start(applicant);
}

Outcome RequestPipeline::AwaitRoomForBody(std::unique_ptr<Applicant>& applicant) {
  Call& call = *applicant->call;
  if (broker_.serving()) {
    if (auto refusal = Authorize(call, *applicant->route, applicant->login)) return refusal;
  }
  Task parse = [this, step = Prepare(&RequestPipeline::ParseBody, std::move(applicant))]() mutable {
    broker_.background.Post(std::move(step));
  };
  const size_t bytes = call.request().body.size();
  bytes > kLargeBodyBytes ? call.AwaitRoom(kRoomPerBodyByte * bytes, std::move(parse)) : parse();
  return kLater;
}

Outcome RequestPipeline::ParseBody(std::unique_ptr<Applicant>& applicant) {
  applicant->call->ParseBody();
  loop_.Post(Prepare(&RequestPipeline::Start, std::move(applicant)));
  return kLater;
}

Outcome RequestPipeline::Start(std::unique_ptr<Applicant>& applicant) {
  DescribeBody(*applicant->call);
  applicant->call->set_run([this, &route = *applicant->route, login = applicant->login,
                            waited = Duration(0)](Call& call) mutable {
    return MayRunNow(call, route) ? RunRoute(call, route, login) : AwaitLease(call, waited);
  });
  handlers_.Enter({applicant->login.user},
                  [call = applicant->call](const Turnstile::Turn& /*turn*/) { call->Run(); });
  return kLater;
}

bool RequestPipeline::MayRunNow(Call& call, const Route& route) const {
  if (broker_.serving() || route.about_node) return true;
  if (route.method != "GET" || !has_served_) return false;
  call.MarkStale();
  return true;
}

Outcome RequestPipeline::AwaitLease(Call& call, Duration& waited) {
  if (waited >= kLeaseWait) {
    return Unavailable(Text(broker_.identity.name,
                            " cannot reach a majority of its cluster; nothing was changed"));
  }
  waited += kLeasePoll;
  loop_.PostAfter(kLeasePoll, [held = call.shared_from_this()] { held->Run(); });
  return kLater;
}

}  // namespace quorate::management
