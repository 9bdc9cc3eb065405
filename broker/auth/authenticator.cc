#include "broker/auth/authenticator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "broker/auth/crypto.h"

namespace quorate::auth {
namespace {

constexpr size_t kMaxRecentVerdicts = 8192;
constexpr size_t kMaxGuessers = 65536;
constexpr size_t kFingerprintKeySize = 32;

// As costly to check as a new hash, and made from no password.
PasswordHash Decoy(Hashing hashing) {
  if (hashing == Hashing::kSha256) return {std::string(kRabbitMqSha256), std::string(48, 'A')};
  return {std::string(kArgon2idAlgorithm),
          Text("$argon2id$v=19$m=19456,t=2,p=1$", std::string(22, 'A'), "$", std::string(43, 'A'))};
}

// A directory takes every such spelling for the same account.
std::string Folded(std::string_view user) {
  std::string folded = absl::AsciiStrToLower(ToAbsl(user));
  std::erase(folded, ' ');
  return folded;
}

Verdict Judge(std::string_view password, const PasswordHash& stored) {
  return Matches(password, stored) ? Verdict::kAccepted : Verdict::kRefused;
}

}  // namespace

std::string Explain(Verdict verdict) {
  if (verdict == Verdict::kBusy) return "too many logins are waiting to be checked";
  if (verdict == Verdict::kUnavailable) return "the service that checks this login did not answer";
  if (verdict != Verdict::kThrottled) return "";
  return Text("this host has tried ", Authenticator::kMaxWrongPasswords,
              " wrong passwords for this user; try again in a minute");
}

Authenticator::Authenticator(Hashing hashing, Duration period)
    : hashing_(hashing), period_(period), fingerprint_key_(RandomBytes(kFingerprintKeySize)) {}

void Authenticator::Check(const Login& login, std::optional<PasswordHash> stored,
                          VerdictCallback done) {
  if (!stored || stored->text.empty()) stored = Decoy(hashing_);
  const std::string fingerprint = Fingerprint(login, *stored);
  // Behind a proxy on this machine, one client's guesses would count against all.
  const Guesser guesser(login.loopback ? "" : login.host, Digest(EVP_sha256(), Folded(login.user)));

  std::unique_lock lock(mutex_);
  if (const auto verdict = DecideAtOnce(fingerprint, guesser, login.password, *stored)) {
    lock.unlock();
    return done(*verdict);
  }
  const auto [entry, is_new] = waiting_.try_emplace(fingerprint, Computation{guesser.second});
  std::vector<VerdictCallback>& callbacks = entry->second.callbacks[guesser.first];
  if (callbacks.empty()) ++WrongPasswordsOf(guesser);
  callbacks.push_back(std::move(done));
  if (!is_new) return;
  worker_.Post(
      [this, fingerprint, hash = *std::move(stored), password = std::string(login.password)] {
        Conclude(fingerprint, Judge(password, hash));
      });
}

std::optional<Verdict> Authenticator::DecideAtOnce(const std::string& fingerprint,
                                                   const Guesser& guesser,
                                                   std::string_view password,
                                                   const PasswordHash& stored) {
  const std::string& host = guesser.first;
  if (const auto verdict = Recall(fingerprint + host)) return verdict;
  const auto is_from_host = [&](const auto& entry) {
    return entry.second.callbacks.contains(host);
  };
  const auto computing = waiting_.find(fingerprint);
  if (computing != waiting_.end() && is_from_host(*computing)) return std::nullopt;
  if (!host.empty() && WrongPasswordsOf(guesser) >= kMaxWrongPasswords) return Verdict::kThrottled;

  const bool is_slow = stored.algorithm == kArgon2idAlgorithm;
  if (const auto verdict = is_slow ? Recall(fingerprint) : Judge(password, stored)) {
    Remember(fingerprint + host, *verdict);
    if (verdict == Verdict::kRefused) ++WrongPasswordsOf(guesser);
    return verdict;
  }
  if (computing != waiting_.end()) return std::nullopt;
  const bool has_its_share =
      !host.empty() &&
      std::cmp_greater_equal(std::ranges::count_if(waiting_, is_from_host), kMaxWaitingPerHost);
  if (has_its_share || worker_.waiting() >= kMaxWaiting) return Verdict::kBusy;
  return std::nullopt;
}

size_t& Authenticator::WrongPasswordsOf(const Guesser& guesser) {
  const auto now = std::chrono::steady_clock::now();
  if (now >= period_end_ || wrong_passwords_.size() >= kMaxGuessers) {
    wrong_passwords_.clear();
    period_end_ = now + period_;
  }
  return wrong_passwords_[guesser];
}

void Authenticator::Hash(std::string password, HashCallback done) {
  if (worker_.waiting() >= kMaxWaiting) return done(std::nullopt);
  worker_.Post([this, password = std::move(password), done = std::move(done)]() mutable {
    done(HashPassword(password, hashing_));
  });
}

// It covers the stored hash, so a changed password needs no invalidation.
std::string Authenticator::Fingerprint(const Login& login, const PasswordHash& stored) const {
  return Digest(EVP_sha256(), Text(fingerprint_key_, login.user.size(), ":", login.user,
                                   stored.text.size(), ":", stored.text, login.password));
}

std::optional<Verdict> Authenticator::Recall(const std::string& fingerprint) {
  if (const auto found = recent_.find(fingerprint); found != recent_.end()) return found->second;
  const auto older = older_.extract(fingerprint);
  if (!older) return std::nullopt;
  Remember(fingerprint, older.mapped());
  return older.mapped();
}

void Authenticator::Remember(const std::string& fingerprint, Verdict verdict) {
  if (recent_.size() >= kMaxRecentVerdicts) older_ = std::exchange(recent_, {});
  recent_[fingerprint] = verdict;
}

void Authenticator::Conclude(const std::string& fingerprint, Verdict verdict) {
  std::unique_lock lock(mutex_);
  Remember(fingerprint, verdict);
  Computation computation = std::move(waiting_.extract(fingerprint).mapped());
  for (const auto& [host, callbacks] : computation.callbacks) {
    Remember(fingerprint + host, verdict);
    size_t& wrong = WrongPasswordsOf({host, computation.user_digest});
    if (verdict == Verdict::kAccepted && wrong > 0) --wrong;
  }
  lock.unlock();
  for (auto& [host, callbacks] : computation.callbacks) {
    for (VerdictCallback& done : callbacks) done(verdict);
  }
}

}  // namespace quorate::auth
