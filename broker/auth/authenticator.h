#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "base/loop.h"
#include "broker/auth/password.h"
#include "broker/auth/workers.h"

namespace quorate::auth {

inline constexpr std::string_view kGuest = "guest";

struct Login {
  std::string_view user;
  std::string_view password;
  bool loopback = false;
  // The client's address, without its port.
  std::string_view host;
};

enum class Verdict {
  kAccepted,
  kRefused,
  // Too many other passwords are waiting to be checked.
  kBusy,
  // Not checked: its host has tried too many wrong passwords for that user.
  kThrottled,
  // The directory or the identity provider did not answer.
  kUnavailable,
};

// What to tell a client whose password was not checked; otherwise empty.
std::string Explain(Verdict verdict);

// Checks and hashes passwords for AMQP and HTTP. Slow hashes are computed on a thread of its own,
// and their verdicts are remembered, so that only a user's first login is slow.
//
// A host beyond loopback can neither fill that thread's queue nor guess quickly. Only different
// passwords count against it, so a client that keeps repeating an old one locks nobody out.
//
// Thread-safe. A callback runs either inside the call or on that thread, so it should only post.
// Those still pending when it is destroyed never run.
class Authenticator {
 public:
  using VerdictCallback = absl::AnyInvocable<void(Verdict)>;
  using HashCallback = absl::AnyInvocable<void(std::optional<PasswordHash>)>;

  static constexpr size_t kMaxWaiting = 256;
  static constexpr size_t kMaxWaitingPerHost = 128;
  // For one host and user, in each period.
  static constexpr size_t kMaxWrongPasswords = 20;

  explicit Authenticator(Hashing hashing = Hashing::kArgon2id,
                         Duration period = std::chrono::minutes(1));

  // `stored` is absent for an unknown user, who takes as long to refuse as a wrong password.
  void Check(const Login& login, std::optional<PasswordHash> stored, VerdictCallback done);

  // For a new password. Gives nothing if too many are waiting.
  void Hash(std::string password, HashCallback done);

 private:
  // A host, and the digest of a user's name.
  using Guesser = std::pair<std::string, std::string>;

  struct Computation {
    std::string user_digest;
    // By host, which is empty for loopback.
    absl::flat_hash_map<std::string, std::vector<VerdictCallback>> callbacks;
  };

  // The verdict, unless it takes a slow hash.
  std::optional<Verdict> DecideAtOnce(const std::string& fingerprint, const Guesser& guesser,
                                      std::string_view password, const PasswordHash& stored);
  size_t& WrongPasswordsOf(const Guesser& guesser);
  std::string Fingerprint(const Login& login, const PasswordHash& stored) const;
  std::optional<Verdict> Recall(const std::string& fingerprint);
  void Remember(const std::string& fingerprint, Verdict verdict);
  void Conclude(const std::string& fingerprint, Verdict verdict);

  const Hashing hashing_;
  const Duration period_;
  const std::string fingerprint_key_;

  std::mutex mutex_;
  // By fingerprint. Equal logins that come together share one computation.
  absl::flat_hash_map<std::string, Computation> waiting_;
  // By fingerprint, and again with each host behind it that has been given the verdict.
  absl::flat_hash_map<std::string, Verdict> recent_;
  // What `recent_` held when it last grew full.
  absl::flat_hash_map<std::string, Verdict> older_;
  // Those still being checked count as wrong.
  absl::flat_hash_map<Guesser, size_t> wrong_passwords_;
  std::chrono::steady_clock::time_point period_end_;

  Workers worker_{1};
};

}  // namespace quorate::auth
