#include "broker/daemon/web_client.h"

#include <boost/url/parse.hpp>

#include "base/log.h"
#include "broker/cli/settings/values.h"
#include "broker/management/http/http_client.h"

namespace quorate::daemon {
namespace {

constexpr Duration kProviderTimeout = std::chrono::seconds(4);
constexpr size_t kLargestProviderAnswer = 1 << 20;
constexpr size_t kQuotedBytes = 200;

}  // namespace

auth::WebClient WebClientFor(std::string ca_file) {
  return [ca_file = std::move(ca_file)](const std::string& address,
                                        const std::string& form) -> absl::StatusOr<std::string> {
    const auto url = boost::urls::parse_absolute_uri(address);
    const bool secure = url && url->scheme_id() == boost::urls::scheme::https;
    if (!url || (!secure && !cli::Address{url->host_address()}.IsLoopback()))
      return absl::UnavailableError("it is not an https:// address");
    management::HttpRequest request{
        .method = form.empty() ? "GET" : "POST",
        .target = Text(url->encoded_path().empty() ? "/" : "", std::string(url->encoded_target())),
        .body = form,
        .headers = {{"accept", "application/json"}, {"user-agent", "Quorate"}}};
    if (!form.empty())
      request.headers.emplace_back("content-type", "application/x-www-form-urlencoded");
    const uint16_t usual_port = secure ? 443 : 80;
    auto response = management::Fetch(
        {.host = url->host_address(),
         .port = url->has_port() ? url->port_number() : usual_port,
         .tls = secure ? std::optional(management::ClientTls{ca_file}) : std::nullopt},
        request, kProviderTimeout, kLargestProviderAnswer);
    if (!response.ok()) return absl::UnavailableError(response.status().message());
    if (response->status == 200) return std::move(response->body);
    return absl::FailedPreconditionError(
        Text("status ", response->status, ": ", response->body.substr(0, kQuotedBytes)));
  };
}

}  // namespace quorate::daemon
