#pragma once

#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "broker/auth/authenticator.h"
#include "broker/auth/grants.h"

namespace quorate::auth {

// What became of a login.
struct Admission {
  Verdict verdict = Verdict::kRefused;
  // Null if the catalog has the user and the rights.
  std::shared_ptr<const Grants> grants;
  // Why not, for the log. It may tell more than the client should know, but never a secret.
  std::string reason;
  bool by_directory = false;
};

using AdmissionCallback = absl::AnyInvocable<void(Admission)>;

}  // namespace quorate::auth
