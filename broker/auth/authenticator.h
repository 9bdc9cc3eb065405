#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "base/loop.h"
#include "broker/auth/password.h"

namespace quorate::auth {

inline constexpr std::string_view kGuest = "guest";

// Everyone knows guest's password, so that user is for this machine only, however it logs in.
constexpr bool MayConnectFrom(std::string_view user, bool loopback) {
  return loopback || user != kGuest;
}

struct Login {
  std::string_view user;
  std::string_view password;
  bool loopback = false;
};

enum class Verdict {
  kAccepted,
  kRefused,
  // Too many other passwords are waiting to be checked.
  kBusy,
};

// Checks and hashes passwords for AMQP and HTTP. Slow hashes are computed on a thread of its own,
// and their verdicts are remembered, so that only a user's first login is slow.
//
// Thread-safe. A callback runs either inside the call or on that thread, so it should only post.
// Those still pending when it is destroyed never run.
class Authenticator {
 public:
  using VerdictCallback = absl::AnyInvocable<void(Verdict)>;
  using HashCallback = absl::AnyInvocable<void(std::optional<PasswordHash>)>;

  static constexpr size_t kMaxWaiting = 256;

  explicit Authenticator(Hashing hashing = Hashing::kArgon2id);

  // `stored` is absent for an unknown user, who takes as long to refuse as a wrong password.
  void Check(const Login& login, std::optional<PasswordHash> stored, VerdictCallback done);

  // For a new password. Gives nothing if too many are waiting.
  void Hash(std::string password, HashCallback done);

 private:
  std::string Fingerprint(const Login& login, const PasswordHash& stored) const;
  std::optional<Verdict> Recall(const std::string& fingerprint);
  void Remember(const std::string& fingerprint, Verdict verdict);
  void Conclude(const std::string& fingerprint, Verdict verdict);
  void Work(const std::stop_token& stop);

  const Hashing hashing_;
  const std::string fingerprint_key_;

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<Task> work_;
  // All three are by fingerprint. Equal logins that come together share one computation.
  absl::flat_hash_map<std::string, std::vector<VerdictCallback>> waiting_;
  absl::flat_hash_map<std::string, Verdict> recent_;
  // What `recent_` held when it last grew full.
  absl::flat_hash_map<std::string, Verdict> older_;

  std::jthread thread_;
};

}  // namespace quorate::auth
