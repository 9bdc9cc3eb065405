#include "broker/session/identification.h"

#include <algorithm>

#include "broker/auth/gatekeeper.h"
#include "broker/session/connection.h"
#include "broker/session/herald.h"
#include "broker/session/journal.h"
#include "broker/session/login.h"

namespace quorate::session {
namespace {

constexpr Duration kLeastRecheckPeriod = std::chrono::seconds(1);

}  // namespace

auth::AdmissionCallback Identification::OnLoop(auth::AdmissionCallback then) {
  return [&loop = connection_.clients().loop(),
          then = proof_->lifetime.Guard(std::move(then))](auth::Admission admission) mutable {
    loop.Post([resume = std::move(then), admission = std::move(admission)]() mutable {
      resume(std::move(admission));
    });
  };
}

auth::Login Identification::LoginWith(std::string_view user, std::string_view secret) const {
  const net::Link& link = connection_.info().link;
  return {user, secret, link.loopback, link.peer.host};
}

void Identification::ActAs(Principal principal) {
  connection_.info_.user = principal.name();
  proof_.Get().principal.emplace(std::move(principal));
}

void Identification::LogIn(auth::Gatekeeper& gatekeeper, std::string_view mechanism,
                           std::string_view response, Callback done) {
  proof_.Get().gatekeeper = &gatekeeper;
  const ClientInfo& client = connection_.info();
  connection_.info_.mechanism = mechanism;
  const std::optional<Credentials> credentials = ReadCredentials(
      mechanism, response, client.tls.get(), connection_.clients().options().certificate_login);
  if (!credentials)
    return Conclude({.reason = "it is not offered, or the response is malformed"}, std::move(done));
  Check(*credentials, std::move(done));
}

void Identification::LogInAs(auth::Gatekeeper& gatekeeper, std::optional<std::string_view> user,
                             std::optional<std::string_view> password, Callback done) {
  proof_.Get().gatekeeper = &gatekeeper;
  const Options& options = connection_.clients().options();
  ClientInfo& client = connection_.info_;
  client.mechanism = "PLAIN";
  // A token needs no name beside it.
  if (!user.value_or("").empty() || !password.value_or("").empty())
    return Check({user.value_or(""), password.value_or("")}, std::move(done));
  if (const auto named =
          ReadCredentials("EXTERNAL", "", client.tls.get(), options.certificate_login)) {
    client.mechanism = "EXTERNAL";
    return Check(*named, std::move(done));
  }
  client.mechanism = "ANONYMOUS";
  if (!options.anonymous_user.empty()) return Check({options.anonymous_user}, std::move(done));
  if (client.link.loopback) return Check({auth::kGuest, auth::kGuest}, std::move(done));
  Conclude({.reason = "it gave no credentials, and --anonymous-user is not set"}, std::move(done));
}

void Identification::Check(const Credentials& credentials, Callback done) {
  const ClientInfo& client = connection_.info();
  // Before the check, so that a user who takes the name meanwhile is not mistaken for this one.
  ActAs({connection_.clients().topology(), std::string(credentials.user)});
  const catalog::User* user = principal().FindUser();
  if (!credentials.password) {
    const bool is_known =
        user != nullptr && proof_->gatekeeper->MayConnectFrom(user->name, client.link.loopback);
    return Conclude(
        is_known
            ? auth::Admission{auth::Verdict::kAccepted}
            : auth::Admission{.reason = client.mechanism == "EXTERNAL"
                                            ? "the certificate names no user who may connect"
                                            : "--anonymous-user names no user who may connect"},
        std::move(done));
  }
  proof_->password = *credentials.password;
  proof_->gatekeeper->Check(
      LoginWith(client.user, proof_->password),
      user != nullptr ? std::optional(user->password) : std::nullopt,
      OnLoop([this, done = std::move(done)](const auth::Admission& admission) mutable {
        Conclude(admission, std::move(done));
      }));
}

void Identification::Conclude(const auth::Admission& admission, Callback done) {
  LoopClients& clients = connection_.clients();
  const ClientInfo& client = connection_.info();
  if (admission.grants != nullptr) {
    connection_.info_.user = admission.grants->user();
    proof_->principal.emplace(clients.topology(), admission.grants);
  }
  has_token_ = admission.grants != nullptr && !admission.by_directory;
  if (admission.by_directory) {
    proof_->recheck_at =
        clients.loop().Now() +
        std::max(proof_->gatekeeper->options().directory.cache, kLeastRecheckPeriod);
  } else {
    std::ignore = std::exchange(proof_->password, {});
  }
  clients.herald().AnnounceLogin(client, admission.verdict == auth::Verdict::kAccepted);
  Journal::NoteLogin(client.user, client.link.peer.ToText(), connection_.protocol(), admission);
  if (admission.verdict == auth::Verdict::kAccepted) return done(std::nullopt);

  was_put_off_ = admission.verdict != auth::Verdict::kRefused;
  std::string reason = Explain(admission.verdict);
  if (!proof_->gatekeeper->MayConnectFrom(client.user, client.link.loopback))
    reason = "that user can only connect via localhost";
  const std::string detail =
      proof_->principal ? Text(" for user '", client.user, reason.empty() ? "'" : "': ", reason)
                        : Text(": ", admission.reason);
  proof_->principal.reset();
  clients.tallies().CountRefusedLogin();
  done(Error{Error::Kind::kAccessRefused,
             Text("Login was refused using authentication mechanism ", client.mechanism, detail)});
}

void Identification::UpdateSecret(std::string_view secret, Callback done) {
  if (!has_token_) {
    // A built-in user's password has done its work.
    if (proof_ && !proof_->password.empty()) proof_->password = secret;
    return done(std::nullopt);
  }
  proof_->gatekeeper->CheckToken(
      LoginWith("", secret),
      OnLoop([this, done = std::move(done)](auth::Admission admission) mutable {
        const ClientInfo& client = connection_.info();
        if (admission.grants != nullptr && admission.grants->user() != client.user)
          admission = {.reason = "the token is for another user"};
        if (admission.verdict != auth::Verdict::kAccepted) {
          Journal::NoteLogin(client.user, client.link.peer.ToText(), connection_.protocol(),
                             admission);
          return done(
              Error{Error::Kind::kNotAllowed,
                    Text("New secret was refused: ", admission.verdict == auth::Verdict::kRefused
                                                         ? admission.reason
                                                         : Explain(admission.verdict))});
        }
        done(std::nullopt);
        Renew(admission);
      }));
}

void Identification::Renew(const auth::Admission& admission) {
  if (admission.grants == nullptr) return;
  proof_->principal.value().Renew(admission.grants);
  connection_.session().Renew(admission.grants);
  if (!principal().MayEnter(connection_.info().vhost)) {
    connection_.Expel(Text("user '", principal().name(), "' may no longer use vhost '",
                           connection_.info().vhost, "'"));
  }
}

void Identification::Tick() {
  if (!proof_ || (!has_token_ && !proof_->recheck_at)) return;
  const Loop& loop = connection_.clients().loop();
  if (principal().HasExpired(loop.WallNow()))
    return connection_.Expel("the access token has expired");
  if (proof_->recheck_at && *proof_->recheck_at <= loop.Now()) Recheck();
}

// While the directory cannot be reached, the connection keeps what it has.
void Identification::Recheck() {
  proof_->recheck_at.reset();
  proof_->gatekeeper->Recheck(
      LoginWith(principal().name(), proof_->password),
      OnLoop([this](const auth::Admission& admission) {
        proof_->recheck_at =
            connection_.clients().loop().Now() +
            std::max(proof_->gatekeeper->options().directory.cache, kLeastRecheckPeriod);
        if (admission.verdict != auth::Verdict::kRefused) return Renew(admission);
        connection_.Expel(Text("the directory no longer admits user '", principal().name(), "'"));
      }));
}

const Principal& Identification::principal() const {
  return proof_ ? proof_->principal.value() : connection_.session().rights().principal();
}

void Identification::HandOver() {
  if (!has_token_ && proof_ && !proof_->recheck_at) proof_ = {};
}

void Identification::End() {
  if (!proof_) return;
  proof_->lifetime.Reset();
  std::ignore = std::exchange(proof_->password, {});
}

}  // namespace quorate::session
