#include "broker/auth/ldap_query.h"

#include <ldap.h>

#include <array>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/log.h"

namespace quorate::auth {
namespace {

constexpr int kMaxGroups = 10'000;

// The library only reads it.
berval BerOf(std::string_view text) { return {text.size(), const_cast<char*>(text.data())}; }

// Frees what the library has made.
std::string TakeText(char* text) {
  std::string copy = text != nullptr ? text : "";
  ldap_memfree(text);
  return copy;
}

std::string AsFilterValue(std::string_view text) {
  berval plain = BerOf(text);
  berval escaped{};
  CHECK(ldap_bv2escaped_filter_value(&plain, &escaped) == 0);
  return TakeText(escaped.bv_val);
}

std::string AsDnValue(std::string_view text) {
  LDAPAVA value{BerOf("x"), BerOf(text), LDAP_AVA_STRING, nullptr};
  std::array<LDAPAVA*, 2> part{&value, nullptr};
  char* written = nullptr;
  ldap_rdn2str(part.data(), &written, LDAP_DN_FORMAT_LDAPV3 | LDAP_DN_PRETTY);
  return TakeText(written).erase(0, 2);
}

class LdapConnection {
 public:
  explicit LdapConnection(const DirectoryOptions& options)
      : options_(options), timeout_(absl::ToTimeval(absl::FromChrono(options.timeout))) {}

  absl::Status Open(const std::string& url) {
    LDAP* made = nullptr;
    if (const int code = ldap_initialize(&made, url.c_str()); code != LDAP_SUCCESS)
      return Failure("use the address", code);
    link_.reset(made);
    const int version = LDAP_VERSION3;
    const int demand = LDAP_OPT_X_TLS_DEMAND;
    const int as_client = 0;
    ldap_set_option(made, LDAP_OPT_PROTOCOL_VERSION, &version);
    // A referral would take the password to a server that nobody has named.
    ldap_set_option(made, LDAP_OPT_REFERRALS, LDAP_OPT_OFF);
    ldap_set_option(made, LDAP_OPT_NETWORK_TIMEOUT, &timeout_);
    ldap_set_option(made, LDAP_OPT_TIMEOUT, &timeout_);
    const bool starts_tls = url.starts_with("ldap://") && options_.tls == DirectoryTls::kStartTls;
    if (!starts_tls && url.starts_with("ldap://")) return absl::OkStatus();
    // The library's timeout reaches the TLS handshake only in this mode.
    ldap_set_option(made, LDAP_OPT_CONNECT_ASYNC, LDAP_OPT_ON);
    ldap_set_option(made, LDAP_OPT_X_TLS_REQUIRE_CERT, &demand);
    ldap_set_option(
        made, LDAP_OPT_X_TLS_CACERTFILE,
        options_.ca_file.empty() ? "/etc/ssl/certs/ca-certificates.crt" : options_.ca_file.c_str());
    if (ldap_set_option(made, LDAP_OPT_X_TLS_NEWCTX, &as_client) != LDAP_OPT_SUCCESS) {
      return absl::UnavailableError("cannot read the authorities' certificates");
    }
    const int code = starts_tls ? ldap_start_tls_s(made, nullptr, nullptr) : LDAP_SUCCESS;
    return code == LDAP_SUCCESS ? absl::OkStatus() : Failure("start TLS", code);
  }

  absl::Status Bind(const std::string& dn, const std::string& password) {
    berval secret = BerOf(password);
    const int code =
        ldap_sasl_bind_s(link_.get(), dn.c_str(), nullptr, &secret, nullptr, nullptr, nullptr);
    if (code == LDAP_INVALID_CREDENTIALS || code == LDAP_INVALID_DN_SYNTAX ||
        code == LDAP_NO_SUCH_OBJECT || code == LDAP_UNWILLING_TO_PERFORM ||
        code == LDAP_CONSTRAINT_VIOLATION || code == LDAP_INAPPROPRIATE_AUTH) {
      return absl::UnauthenticatedError(Text("the directory says: ", ldap_err2string(code)));
    }
    return code == LDAP_SUCCESS ? absl::OkStatus() : Failure("bind", code);
  }

  absl::Status BindToSearch() {
    const absl::Status bound = Bind(options_.bind_dn, options_.bind_password);
    return absl::IsUnauthenticated(bound)
               ? absl::UnavailableError("it refuses --ldap-bind-dn or its password")
               : bound;
  }

  // Gives the DNs of the entries.
  absl::StatusOr<std::vector<std::string>> Search(const std::string& base, int scope,
                                                  const std::string& filter) {
    std::string none = LDAP_NO_ATTRS;
    std::array<char*, 2> attributes{none.data(), nullptr};
    LDAPMessage* answer = nullptr;
    const int code =
        ldap_search_ext_s(link_.get(), base.c_str(), scope, filter.c_str(), attributes.data(), 0,
                          nullptr, nullptr, &timeout_, kMaxGroups, &answer);
    const std::unique_ptr<LDAPMessage, decltype(&ldap_msgfree)> owner(answer, ldap_msgfree);
    std::vector<std::string> found;
    if (scope == LDAP_SCOPE_BASE && (code == LDAP_NO_SUCH_OBJECT || code == LDAP_INVALID_DN_SYNTAX))
      return found;
    if (code != LDAP_SUCCESS)
      return Failure(Text("search ", scope == LDAP_SCOPE_BASE ? "for the user" : base), code);
    for (LDAPMessage* entry = ldap_first_entry(link_.get(), answer); entry != nullptr;
         entry = ldap_next_entry(link_.get(), entry)) {
      found.push_back(TakeText(ldap_get_dn(link_.get(), entry)));
    }
    return found;
  }

 private:
  struct Unbind {
    void operator()(LDAP* link) const { ldap_unbind_ext(link, nullptr, nullptr); }
  };

  absl::Status Failure(std::string_view step, int code) const {
    char* said = nullptr;
    if (link_ != nullptr)
      ldap_get_option(link_.get(), LDAP_OPT_DIAGNOSTIC_MESSAGE, static_cast<void*>(&said));
    const std::string detail = TakeText(said);
    return absl::UnavailableError(Text("cannot ", step, ": ", ldap_err2string(code),
                                       detail.empty() ? "" : Text(" (", detail, ")")));
  }

  const DirectoryOptions& options_;
  timeval timeout_;
  std::unique_ptr<LDAP, Unbind> link_;
};

absl::StatusOr<std::string> FindEntry(LdapConnection& server, const DirectoryOptions& options,
                                      const std::string& user) {
  auto found = options.user_base.empty() ? server.Search(FillDn(options.user_dn, user),
                                                         LDAP_SCOPE_BASE, "(objectClass=*)")
                                         : server.Search(options.user_base, LDAP_SCOPE_SUBTREE,
                                                         FillFilter(options.user_filter, user, ""));
  if (!found.ok()) return found.status();
  if (found->size() == 1) return std::move(found->front());
  return absl::UnauthenticatedError(
      Text("the directory has ", found->size(), " entries for that name"));
}

// Leaves the connection bound as whoever is to search.
absl::StatusOr<std::string> Identify(LdapConnection& server, const DirectoryOptions& options,
                                     const std::string& user,
                                     const std::optional<std::string>& password) {
  if (options.bind_dn.empty() && !options.user_dn.empty()) {
    std::string name = FillDn(options.user_dn, user);
    if (absl::Status bound = server.Bind(name, password.value()); !bound.ok()) return bound;
    return options.user_base.empty() ? name : FindEntry(server, options, user);
  }
  if (absl::Status bound = server.BindToSearch(); !bound.ok()) return bound;
  absl::StatusOr<std::string> dn = FindEntry(server, options, user);
  if (!dn.ok() || !password) return dn;
  absl::Status bound = server.Bind(*dn, *password);
  if (bound.ok() && !options.bind_dn.empty()) bound = server.BindToSearch();
  return bound.ok() ? dn : bound;
}

}  // namespace

std::string FillFilter(std::string_view pattern, std::string_view user, std::string_view dn) {
  return absl::StrReplaceAll(
      ToAbsl(pattern), {{"${username}", AsFilterValue(user)}, {"${user_dn}", AsFilterValue(dn)}});
}

std::string FillDn(std::string_view pattern, std::string_view user) {
  return absl::StrReplaceAll(ToAbsl(pattern), {{"${username}", AsDnValue(user)}});
}

std::optional<std::string> CanonicalDn(const std::string& dn) {
  char* written = nullptr;
  if (ldap_dn_normalize(dn.c_str(), LDAP_DN_FORMAT_LDAP, &written, LDAP_DN_FORMAT_LDAPV3) !=
      LDAP_SUCCESS)
    return std::nullopt;
  return absl::AsciiStrToLower(TakeText(written));
}

absl::StatusOr<std::vector<std::string>> AskDirectory(const DirectoryOptions& options,
                                                      const std::string& url,
                                                      const std::string& user,
                                                      const std::optional<std::string>& password) {
  // It could make an empty DN, and a bind with that is anonymous.
  if (AsDnValue(user).empty()) return absl::UnauthenticatedError("the name is not UTF-8");
  LdapConnection server(options);
  if (absl::Status opened = server.Open(url); !opened.ok()) return opened;
  const absl::StatusOr<std::string> dn = Identify(server, options, user, password);
  if (!dn.ok()) return dn.status();
  if (options.group_base.empty()) return std::vector<std::string>();
  auto groups = server.Search(options.group_base, LDAP_SCOPE_SUBTREE,
                              FillFilter(options.group_filter, user, *dn));
  if (!groups.ok()) return groups;
  for (std::string& group : *groups) group = CanonicalDn(group).value_or("");
  return groups;
}

}  // namespace quorate::auth
