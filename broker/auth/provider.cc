#include "broker/auth/provider.h"

#include <nlohmann/json.hpp>

#include "absl/strings/strip.h"
#include "base/log.h"
#include "broker/auth/claims.h"

namespace quorate::auth {
namespace {

constexpr Duration kRetryPeriod = std::chrono::seconds(2);
constexpr size_t kMaxWaitingSignIns = 32;

absl::Status At(const std::string& url, const absl::Status& status) {
  return absl::UnavailableError(Text(url, ": ", status.message()));
}

}  // namespace

Provider::Provider(const TokenOptions& options, SigningKeys& keys, WebClient web)
    : options_(options),
      keys_(keys),
      web_(std::move(web)),
      watcher_([this](const std::stop_token& stop) { Watch(stop); }) {}

Provider::Endpoints Provider::endpoints() const {
  const std::scoped_lock lock(mutex_);
  return endpoints_;
}

void Provider::RefreshKeys(absl::AnyInvocable<void(const absl::Status&)> done) {
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(std::move(done));
  is_wanted_.notify_one();
}

void Provider::AskForToken(std::string form,
                           absl::AnyInvocable<void(absl::StatusOr<std::string>)> done) {
  if (sign_ins_.waiting() >= kMaxWaitingSignIns)
    return done(absl::UnavailableError("too many sign-ins are waiting for it"));
  sign_ins_.Post([this, form = std::move(form), done = std::move(done)]() mutable {
    done(web_(endpoints().token, form));
  });
}

absl::Status Provider::Discover() {
  if (options_.issuer.empty()) return absl::OkStatus();
  const std::string url =
      Text(absl::StripSuffix(options_.issuer, "/"), "/.well-known/openid-configuration");
  const absl::StatusOr<std::string> text = web_(url, "");
  if (!text.ok()) return At(url, text.status());
  const nlohmann::json document = nlohmann::json::parse(*text, nullptr, /*allow_exceptions=*/false);
  const auto address = [&](const char* name) {
    const std::vector<std::string> words = WordsAt(document, name);
    const bool is_web =
        words.size() == 1 && (words[0].starts_with("https://") || words[0].starts_with("http://"));
    return is_web ? words[0] : "";
  };
  if (address("jwks_uri").empty()) return At(url, absl::UnavailableError("it names no jwks_uri"));
  const std::scoped_lock lock(mutex_);
  endpoints_ = {address("jwks_uri"), address("authorization_endpoint"), address("token_endpoint")};
  return absl::OkStatus();
}

absl::Status Provider::FetchKeys() {
  absl::Status discovered = Discover();
  const std::string url = options_.jwks_url.empty() ? endpoints().keys : options_.jwks_url;
  if (url.empty()) return discovered;
  const absl::StatusOr<std::string> text = web_(url, "");
  absl::StatusOr<KeySet> keys = text.ok() ? ParsePublishedKeys(*text) : text.status();
  if (!keys.ok()) return At(url, keys.status());
  keys_.SetFromProvider(*std::move(keys));
  return absl::OkStatus();
}

void Provider::Watch(const std::stop_token& stop) {
  absl::Status last;
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    // Those who come during a fetch may need a key that is newer than its answer.
    auto served = std::exchange(waiting_, {});
    lock.unlock();
    const absl::Status status = FetchKeys();
    if (std::exchange(last, status) != status && !status.ok()) {
      LogWarning("cannot get the identity provider's keys, so the last ones stay in force: ",
                 status.message());
    }
    for (auto& done : std::exchange(served, {})) done(status);
    lock.lock();
    is_wanted_.wait_for(lock, stop, kLeastPause, [] { return false; });
    is_wanted_.wait_for(lock, stop, status.ok() ? kRefreshPeriod : kRetryPeriod,
                        [this] { return !waiting_.empty(); });
  }
}

}  // namespace quorate::auth
