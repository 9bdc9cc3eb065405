#include "broker/auth/gatekeeper.h"

#include "broker/auth/directory.h"
#include "broker/auth/token.h"

namespace quorate::auth {
namespace {

Admission AdmissionOf(absl::StatusOr<Grants> grants) {
  if (!grants.ok()) return {.reason = std::string(grants.status().message())};
  return {.verdict = Verdict::kAccepted, .grants = std::make_shared<Grants>(*std::move(grants))};
}

}  // namespace

Gatekeeper::Gatekeeper(Options options, SigningKeys* keys, WebClient web)
    : options_(std::move(options)), keys_(keys), passwords_(options_.hashing) {
  if (!options_.tokens.issuer.empty() || !options_.tokens.jwks_url.empty()) {
    provider_ = std::make_unique<Provider>(options_.tokens, *keys_, std::move(web));
  }
  if (!options_.directory.urls.empty())
    directory_ = std::make_unique<Directory>(options_.directory);
}

Gatekeeper::~Gatekeeper() = default;

void Gatekeeper::Check(const Login& login, std::optional<PasswordHash> stored,
                       AdmissionCallback done) {
  if (takes_tokens() && IsToken(login.password)) return CheckToken(login, std::move(done));
  if (!MayConnectFrom(login.user, login.loopback))
    return done({.reason = "that user can only connect via localhost"});
  CheckPassword(login, std::move(stored), std::move(done));
}

// Even without built-in logins it passes through their check, which limits guessing.
void Gatekeeper::CheckPassword(const Login& login, std::optional<PasswordHash> stored,
                               AdmissionCallback done) {
  const bool is_built_in = stored.has_value();
  const bool asks_directory =
      directory_ != nullptr &&
      (is_built_in || options_.directory.rights == DirectoryRights::kGroups);
  passwords_.Check(
      login, options_.built_in_logins ? std::move(stored) : std::nullopt,
      [this, is_built_in, asks_directory, user = std::string(login.user),
       password = std::string(login.password), host = WaitingRoom::HostOf(login),
       done = std::move(done)](Verdict verdict) mutable {
        if (verdict != Verdict::kRefused) return done({.verdict = verdict});
        if (asks_directory)
          return directory_->Check({user, password, host.empty(), host}, std::move(done));
        done({.reason = is_built_in ? "the password is wrong" : "there is no such user"});
      });
}

absl::StatusOr<Grants> Gatekeeper::Read(std::string_view token) const {
  return ReadToken(token, keys_->All(), options_.tokens,
                   std::chrono::floor<Duration>(std::chrono::system_clock::now()));
}

void Gatekeeper::CheckToken(const Login& login, AdmissionCallback done) {
  if (!takes_tokens()) return done({.reason = "this node is not set up for tokens"});
  absl::StatusOr<Grants> grants = Read(login.password);
  if (provider_ == nullptr || !absl::IsNotFound(grants.status()))
    return done(AdmissionOf(std::move(grants)));
  const std::string host = WaitingRoom::HostOf(login);
  if (!awaiting_keys_.Enter(host)) return done({.verdict = Verdict::kBusy});
  provider_->RefreshKeys([this, host, token = std::string(login.password),
                          done = std::move(done)](const absl::Status& fetched) mutable {
    awaiting_keys_.Leave(host);
    done(fetched.ok() ? AdmissionOf(Read(token))
                      : Admission{.verdict = Verdict::kUnavailable,
                                  .reason = std::string(fetched.message())});
  });
}

void Gatekeeper::Recheck(const Login& login, AdmissionCallback done) {
  directory_->Recheck(login, std::move(done));
}

}  // namespace quorate::auth
