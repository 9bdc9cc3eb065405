#include "broker/auth/directory.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "broker/auth/crypto.h"
#include "broker/auth/ldap_query.h"

namespace quorate::auth {
namespace {

constexpr size_t kMaxRemembered = 65536;
constexpr size_t kLongestName = 255;
// A client that repeats a wrong password must not reach the directory each time.
constexpr Duration kRefusalMemory = std::chrono::seconds(2);

// A server ignores spaces around a name, and would take " alice" for alice.
bool IsPlainName(std::string_view user) {
  return !user.empty() && user.size() <= kLongestName && user.front() != ' ' &&
         user.back() != ' ' && std::ranges::none_of(user, absl::ascii_iscntrl);
}

Admission AdmitMember(const DirectoryOptions& options, const std::string& user,
                      const std::vector<std::string>& groups) {
  if (options.rights == DirectoryRights::kBuiltIn)
    return {.verdict = Verdict::kAccepted, .by_directory = true};
  Grants grants(user);
  for (const Alias& group : options.groups) {
    if (group.name != "*" && std::ranges::count(groups, group.name) == 0) continue;
    for (const std::string& scope : group.scopes) grants.Add(scope, {{"username", user}});
  }
  if (grants.empty()) return {.reason = "the user is in none of the groups of --ldap-groups"};
  return {.verdict = Verdict::kAccepted,
          .grants = std::make_shared<Grants>(std::move(grants)),
          .by_directory = true};
}

}  // namespace

Directory::Directory(const DirectoryOptions& options)
    : options_(options), fingerprint_key_(RandomBytes(32)) {}

void Directory::Ask(const Login& login, bool with_password, AdmissionCallback done) {
  // Without a password a bind is anonymous, and succeeds.
  if (login.password.empty()) return done({.reason = "the password is empty"});
  if (!IsPlainName(login.user)) return done({.reason = "the directory can have no such name"});
  auto password = with_password ? std::optional<std::string>(login.password) : std::nullopt;
  const std::string fingerprint =
      HmacSha256(fingerprint_key_, Text(login.user, "\n", password.value_or("")));
  const std::string host = WaitingRoom::HostOf(login);
  std::unique_lock lock(mutex_);
  std::optional<Admission> known;
  if (const auto found = remembered_.find(fingerprint);
      found != remembered_.end() && Clock::now() < found->second.until) {
    known = found->second.admission;
  } else if (!waiting_.contains(fingerprint) && !room_.Enter(host)) {
    known = {.verdict = Verdict::kBusy};
  }
  if (known) {
    lock.unlock();
    return done(*std::move(known));
  }
  std::vector<AdmissionCallback>& callbacks = waiting_[fingerprint];
  callbacks.push_back(std::move(done));
  if (callbacks.size() > 1) return;
  workers_.Post([this, fingerprint, host, user = std::string(login.user),
                 password = std::move(password), deadline = Clock::now() + options_.timeout] {
    // While the server is silent, those in line would wait longer than any client does.
    const Admission admission =
        Clock::now() < deadline ? Query(user, password) : Admission{.verdict = Verdict::kBusy};
    room_.Leave(host);
    Conclude(fingerprint, admission);
  });
}

Admission Directory::Query(const std::string& user, const std::optional<std::string>& password) {
  std::string failures;
  for (size_t tried = 0, first = preferred_; tried < options_.urls.size(); ++tried) {
    const size_t server = (first + tried) % options_.urls.size();
    const auto groups = AskDirectory(options_, options_.urls[server], user, password);
    if (absl::IsUnavailable(groups.status())) {
      failures += Text(failures.empty() ? "" : "; ", options_.urls[server], ": ",
                       groups.status().message());
      continue;
    }
    preferred_ = server;
    if (!groups.ok()) return {.reason = std::string(groups.status().message())};
    return AdmitMember(options_, user, *groups);
  }
  return {.verdict = Verdict::kUnavailable, .reason = failures};
}

void Directory::Conclude(const std::string& fingerprint, const Admission& admission) {
  std::unique_lock lock(mutex_);
  if (remembered_.size() >= kMaxRemembered) remembered_.clear();
  const bool is_accepted = admission.verdict == Verdict::kAccepted;
  if (is_accepted || admission.verdict == Verdict::kRefused) {
    remembered_[fingerprint] = {
        admission,
        Clock::now() + (is_accepted ? options_.cache : std::min(options_.cache, kRefusalMemory))};
  }
  std::vector<AdmissionCallback> callbacks = std::move(waiting_.extract(fingerprint).mapped());
  lock.unlock();
  for (AdmissionCallback& done : callbacks) done(admission);
}

}  // namespace quorate::auth
