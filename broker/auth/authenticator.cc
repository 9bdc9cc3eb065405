#include "broker/auth/authenticator.h"

#include <utility>

#include "base/log.h"
#include "broker/auth/crypto.h"

namespace quorate::auth {
namespace {

constexpr size_t kMaxRecentVerdicts = 8192;
constexpr size_t kFingerprintKeySize = 32;

// As costly to check as a new hash, and made from no password.
PasswordHash Decoy(Hashing hashing) {
  if (hashing == Hashing::kSha256) return {std::string(kRabbitMqSha256), std::string(48, 'A')};
  return {std::string(kArgon2idAlgorithm),
          Text("$argon2id$v=19$m=19456,t=2,p=1$", std::string(22, 'A'), "$", std::string(43, 'A'))};
}

Verdict Judge(std::string_view password, const PasswordHash& stored) {
  return Matches(password, stored) ? Verdict::kAccepted : Verdict::kRefused;
}

}  // namespace

Authenticator::Authenticator(Hashing hashing)
    : hashing_(hashing),
      fingerprint_key_(RandomBytes(kFingerprintKeySize)),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void Authenticator::Check(const Login& login, std::optional<PasswordHash> stored,
                          VerdictCallback done) {
  if (!MayConnectFrom(login.user, login.loopback)) return done(Verdict::kRefused);
  if (!stored || stored->text.empty()) stored = Decoy(hashing_);
  if (stored->algorithm != kArgon2idAlgorithm) return done(Judge(login.password, *stored));

  std::string fingerprint = Fingerprint(login, *stored);
  std::unique_lock lock(mutex_);
  std::optional<Verdict> verdict = Recall(fingerprint);
  const bool is_new = !waiting_.contains(fingerprint);
  if (!verdict && is_new && work_.size() >= kMaxWaiting) verdict = Verdict::kBusy;
  if (verdict) {
    lock.unlock();
    return done(*verdict);
  }
  waiting_[fingerprint].push_back(std::move(done));
  if (!is_new) return;
  work_.emplace_back(
      [this, fingerprint = std::move(fingerprint), hash = *std::move(stored),
       password = std::string(login.password)] { Conclude(fingerprint, Judge(password, hash)); });
  has_work_.notify_one();
}

void Authenticator::Hash(std::string password, HashCallback done) {
  std::unique_lock lock(mutex_);
  if (work_.size() >= kMaxWaiting) {
    lock.unlock();
    return done(std::nullopt);
  }
  work_.emplace_back([this, password = std::move(password), done = std::move(done)]() mutable {
    done(HashPassword(password, hashing_));
  });
  has_work_.notify_one();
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
  auto callbacks = waiting_.extract(fingerprint);
  lock.unlock();
  for (VerdictCallback& done : callbacks.mapped()) done(verdict);
}

void Authenticator::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !work_.empty(); }) && !stop.stop_requested()) {
    Task task = std::move(work_.front());
    work_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace quorate::auth
