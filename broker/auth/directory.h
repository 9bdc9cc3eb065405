#pragma once

#include <atomic>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "broker/auth/admission.h"
#include "broker/auth/options.h"
#include "broker/auth/waiting_room.h"
#include "broker/auth/workers.h"

namespace quorate::auth {

// Checks logins by LDAP, on threads of its own, and remembers the answers for a while. Thread-safe.
// A callback runs inside the call or on one of those threads.
class Directory {
 public:
  static constexpr size_t kThreads = 8;

  explicit Directory(const DirectoryOptions& options);

  void Check(const Login& login, AdmissionCallback done) { Ask(login, true, std::move(done)); }
  // For one who is connected already. If there is an account to search with, a password that has
  // changed since does not count against the user.
  void Recheck(const Login& login, AdmissionCallback done) {
    Ask(login, options_.bind_dn.empty(), std::move(done));
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Remembered {
    Admission admission;
    Clock::time_point until;
  };

  void Ask(const Login& login, bool with_password, AdmissionCallback done);
  Admission Query(const std::string& user, const std::optional<std::string>& password);
  void Conclude(const std::string& fingerprint, const Admission& admission);

  const DirectoryOptions& options_;
  const std::string fingerprint_key_;
  // The server that answered last.
  std::atomic<size_t> preferred_ = 0;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, Remembered> remembered_;
  absl::flat_hash_map<std::string, std::vector<AdmissionCallback>> waiting_;
  WaitingRoom room_;
  Workers workers_{kThreads};
};

}  // namespace quorate::auth
