#pragma once

#include <memory>

#include "broker/auth/admission.h"
#include "broker/auth/authenticator.h"
#include "broker/auth/options.h"
#include "broker/auth/provider.h"
#include "broker/auth/waiting_room.h"

namespace quorate::auth {

class Directory;

// Decides logins for AMQP and HTTP. A token is checked as such. A password is tried on the built-in
// users and only then on the directory, so a directory that is slow holds up none of those.
//
// Thread-safe. A callback runs inside the call or on another thread, so it should only post.
class Gatekeeper {
 public:
  // `keys` is needed for tokens and outlives it, and `web` for an identity provider.
  explicit Gatekeeper(Options options, SigningKeys* keys = nullptr, WebClient web = nullptr);
  ~Gatekeeper();

  const Options& options() const { return options_; }
  bool takes_tokens() const { return !options_.tokens.resource_server_id.empty(); }
  Authenticator& passwords() { return passwords_; }
  // Null if there is none.
  Provider* provider() { return provider_.get(); }

  // Everyone knows guest's password, so that user is for this machine only, however it logs in.
  bool MayConnectFrom(std::string_view user, bool loopback) const {
    return loopback || user != kGuest || options_.guest_from_anywhere;
  }

  // `stored` is absent unless the catalog has a user of that name.
  void Check(const Login& login, std::optional<PasswordHash> stored, AdmissionCallback done);
  // The token is its password.
  void CheckToken(const Login& login, AdmissionCallback done);
  // For a connection that the directory has admitted.
  void Recheck(const Login& login, AdmissionCallback done);

 private:
  void CheckPassword(const Login& login, std::optional<PasswordHash> stored,
                     AdmissionCallback done);
  absl::StatusOr<Grants> Read(std::string_view token) const;

  const Options options_;
  SigningKeys* const keys_;
  WaitingRoom awaiting_keys_;
  std::unique_ptr<Provider> provider_;
  std::unique_ptr<Directory> directory_;
  Authenticator passwords_;
};

}  // namespace quorate::auth
