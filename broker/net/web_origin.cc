#include "broker/net/web_origin.h"

#include <boost/url/parse.hpp>

#include "absl/strings/ascii.h"
#include "base/log.h"

namespace quorate::net {

std::optional<std::string> NormalizeOrigin(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(text));
  const auto url = boost::urls::parse_absolute_uri(lower);
  if (!url || url->has_userinfo() || url->has_query() || url->encoded_path().size() > 1)
    return std::nullopt;
  const std::string scheme = url->scheme();
  const std::string host(url->encoded_host());
  const uint16_t port = url->port_number();
  if (host.empty() || host.find_first_of("*%") != std::string::npos ||
      (url->has_port() && port == 0)) {
    return std::nullopt;
  }
  const bool is_usual_port =
      port == 0 || (scheme == "http" && port == 80) || (scheme == "https" && port == 443);
  return Text(scheme, "://", host, is_usual_port ? "" : Text(":", port));
}

}  // namespace quorate::net
