#include "broker/cli/commands/api_client.h"

#include <algorithm>
#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "broker/cli/settings/secrets.h"
#include "broker/cli/settings/values.h"
#include "broker/management/api.h"
#include "broker/management/json/cluster_report.h"

namespace quorate::cli {
namespace {

namespace urls = boost::urls;

constexpr char kGuest[] = "guest";
constexpr uint16_t kHttpPort = 80;
constexpr uint16_t kHttpsPort = 443;

}  // namespace

absl::StatusOr<ApiClient> ApiClient::Make(const ApiOptions& options) {
  const std::string text =
      absl::StrContains(options.url, "://") ? options.url : "http://" + options.url;
  const auto url = urls::parse_absolute_uri(text);
  const bool secure = url && url->scheme_id() == urls::scheme::https;
  if (!url || (!secure && url->scheme_id() != urls::scheme::http) || url->has_query() ||
      url->encoded_host().empty() ||
      std::ranges::count(text, '@') != (url->has_userinfo() ? 1 : 0) ||
      (url->has_port() && url->port_number() == 0)) {
    return Invalid(options.url_flag,
                   " is not like http://127.0.0.1:15672 or https://broker.example:15671");
  }
  if (!secure && !options.ca_file.empty())
    return Invalid(options.flag_prefix, "ca-file needs an https:// ", options.url_flag);
  const absl::StatusOr<Duration> timeout = ParseDuration(options.timeout, Duration(1));
  if (!timeout.ok()) return From("--timeout", timeout.status());

  ApiClient client;
  const uint16_t usual_port = secure ? kHttpsPort : kHttpPort;
  client.address_ = {url->host_address(), url->has_port() ? url->port_number() : usual_port};
  if (secure) client.tls_ = {options.ca_file};
  client.prefix_ = std::string(absl::StripSuffix(std::string(url->encoded_path()), "/"));
  client.timeout_ = *timeout;
  client.url_flag_ = options.url_flag;
  client.flag_prefix_ = options.flag_prefix;
  client.user_ = url->has_userinfo() ? url->user() : kGuest;
  client.password_ = url->has_password() ? url->password() : kGuest;
  if (!options.user.empty()) client.user_ = options.user;
  if (!options.password.empty()) client.password_ = options.password;
  if (!options.password_file.empty()) {
    auto password = ReadPassword(options.password_file);
    if (!password.ok()) return From(Text(options.flag_prefix, "password-file"), password.status());
    client.password_ = *std::move(password);
  }
  client.has_login_ =
      url->has_userinfo() || !(options.user + options.password + options.password_file).empty();
  return client;
}

void ApiClient::UseLocalSocket(std::string path) {
  local_socket_ = std::move(path);
  tls_.reset();
  prefix_.clear();
  sends_login_ = false;
}

ApiClient ApiClient::As(std::string_view user, std::string_view password) const {
  ApiClient other = *this;
  other.user_ = user;
  other.password_ = password;
  other.sends_login_ = true;
  return other;
}

absl::StatusOr<management::HttpResponse> ApiClient::Exchange(std::string method,
                                                             std::string_view path,
                                                             std::string body) const {
  const management::HttpRequest request{
      .method = std::move(method),
      .target = Text(prefix_, path),
      .authorization = sends_login_ ? management::BasicAuthorization(user_, password_) : "",
      .body = std::move(body),
      .headers = {{"content-type", "application/json"}}};
  auto response =
      management::Fetch({address_.host, address_.port, tls_, local_socket_}, request, timeout_);
  const absl::Status& failure = response.status();
  if (absl::IsUnavailable(failure)) {
    return absl::UnavailableError(
        Text("no answer from ", local_socket_.empty() ? address_.ToString() : local_socket_, " (",
             failure.message(), "). Give ", url_flag_, " the HTTP address of a running node"));
  }
  if (absl::IsUnauthenticated(failure)) {
    return Invalid("the certificate of ", address_.ToString(), " is not trusted (",
                   failure.message(), "). Check ", flag_prefix_, "ca-file and the host in ",
                   url_flag_);
  }
  return response;
}

absl::StatusOr<std::string> ApiClient::Ask(std::string method, std::string_view path,
                                           std::string body) const {
  absl::StatusOr<management::HttpResponse> response =
      Exchange(std::move(method), path, std::move(body));
  if (!response.ok()) return response.status();
  return BodyOf(*std::move(response));
}

absl::StatusOr<std::string> ApiClient::BodyOf(management::HttpResponse response) const {
  if (response.status / 100 == 2) return std::move(response.body);

  std::string reason = management::ReasonOf(response.body);
  if (reason.empty()) {
    reason = Text(address_.ToString(), " answered with HTTP status ", response.status);
  } else if (response.status == 404) {
    return absl::NotFoundError(reason);
  }
  if (response.status == 401) {
    reason = Text("the user ", user_, " was refused (", reason, "). See ", flag_prefix_,
                  "user and ", flag_prefix_, "password-file");
  }
  return absl::FailedPreconditionError(reason);
}

absl::Status ApiClient::Unintelligible() const {
  return absl::FailedPreconditionError(
      Text(address_.ToString(), " does not answer as a Quorate node does"));
}

}  // namespace quorate::cli
