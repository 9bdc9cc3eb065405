#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "base/error.h"
#include "base/lifetime.h"
#include "base/on_demand.h"
#include "broker/auth/admission.h"
#include "broker/session/principal.h"

namespace quorate::auth {
class Gatekeeper;
}

namespace quorate::session {

class Connection;
struct Credentials;

// Who a connection's client is: from its login, through renewals, until its token expires or the
// directory no longer knows it.
class Identification {
 public:
  // May run inside the call that gave it, and does not run after End().
  using Callback = absl::AnyInvocable<void(const Refusal&)>;

  explicit Identification(Connection& connection) : connection_(connection) {}

  void LogIn(auth::Gatekeeper& gatekeeper, std::string_view mechanism, std::string_view response,
             Callback done);
  // For a protocol without SASL. A client that names no user is the one in its certificate, or else
  // Options::anonymous_user.
  void LogInAs(auth::Gatekeeper& gatekeeper, std::optional<std::string_view> user,
               std::optional<std::string_view> password, Callback done);
  void ActAs(Principal principal);
  // Takes a new token or password for an open connection.
  void UpdateSecret(std::string_view secret, Callback done);
  // For an open connection. It may expel that.
  void Tick();
  // The connection has a session, which has the principal from now on.
  void HandOver();
  void End();

  // Whether the last login was refused without a check, so that it is worth trying again.
  bool was_put_off() const { return was_put_off_; }

  // Once a login has succeeded.
  const Principal& principal() const;

 private:
  // It stays beyond the login only if it will be checked again.
  struct Proof {
    auth::Gatekeeper* gatekeeper = nullptr;
    std::optional<Principal> principal;
    // Kept only for a user of the directory, which is asked again at `recheck_at`.
    std::string password;
    std::optional<Instant> recheck_at;
    Lifetime lifetime;
  };

  // Makes a callback for the gatekeeper, which runs `then` on the connection's loop.
  auth::AdmissionCallback OnLoop(auth::AdmissionCallback then);
  auth::Login LoginWith(std::string_view user, std::string_view secret) const;
  void Check(const Credentials& credentials, Callback done);
  void Conclude(const auth::Admission& admission, Callback done);
  void Renew(const auth::Admission& admission);
  void Recheck();

  Connection& connection_;
  OnDemand<Proof> proof_;
  bool has_token_ = false;
  bool was_put_off_ = false;
};

}  // namespace quorate::session
