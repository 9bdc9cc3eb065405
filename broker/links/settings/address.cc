#include "broker/links/settings/address.h"

#include <algorithm>
#include <boost/url.hpp>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "broker/amqp10/codec/frame.h"
#include "broker/fields/strings.h"

namespace quorate::links {
namespace {

constexpr uint16_t kAmqpPort = 5672;
constexpr uint16_t kAmqpsPort = 5671;

absl::Status BadUri(std::string_view why) { return absl::InvalidArgumentError(std::string(why)); }

// A slash, a question mark or an @ in a password would leave the rest of it in a part that is
// shown.
boost::urls::result<boost::urls::url_view> ParseUri(std::string_view uri) {
  auto url = boost::urls::parse_absolute_uri(uri);
  if (url && std::ranges::count(uri, '@') != (url->has_userinfo() ? 1 : 0))
    return boost::urls::error::bad_pct_hexdig;
  return url;
}

absl::Status ReadOption(const std::string& name, const std::string& value, Address& address,
                        net::ClientTls& tls) {
  uint32_t number = 0;
  const bool is_number = absl::SimpleAtoi(value, &number);
  if (name == "cacertfile") {
    tls.files.authorities = value;
  } else if (name == "certfile") {
    tls.files.certificate = value;
  } else if (name == "keyfile") {
    tls.files.key = value;
  } else if (name == "verify") {
    if (value != "verify_peer" && value != "verify_none")
      return BadUri("verify is verify_peer or verify_none");
    tls.verifies = value == "verify_peer";
  } else if (name == "server_name_indication") {
    tls.server_name = value == "disable" ? "" : value;
  } else if (name == "auth_mechanism") {
    address.is_external = address.is_external || value == "external";
  } else if (name == "heartbeat") {
    if (!is_number || number > UINT16_MAX)
      return BadUri("heartbeat is a number of seconds up to 65535");
    address.heartbeat_seconds = number;
  } else if (name == "connection_timeout") {
    if (!is_number || number == 0)
      return BadUri("connection_timeout is a positive number of milliseconds");
    address.place.timeout = Duration(number);
  } else if (name == "password") {
    return BadUri("a key with a passphrase is not supported");
  }
  // RabbitMQ passes over those that it does not know, too.
  return absl::OkStatus();
}

absl::Status ReadAmqp10Option(const std::string& name, const std::string& value,
                              Address::Amqp10& settings) {
  constexpr uint32_t kLargestFrameSize = 1 << 20;
  uint32_t number = 0;
  const bool is_number = absl::SimpleAtoi(value, &number);
  if (name == "hostname" || name == "container_id") {
    if (value.size() > 2 * fields::kMaxShortString || !fields::IsUtf8(value))
      return BadUri(Text(name, " is too long, or not UTF-8"));
    (name == "hostname" ? settings.hostname : settings.container_id) = value;
  } else if (name == "idle_time_out") {
    if (!is_number) return BadUri("idle_time_out is a number of milliseconds");
    settings.idle_time_out = Duration(number);
  } else if (name == "max_frame_size") {
    if (!is_number || number < amqp10::kMinFrameMax)
      return BadUri(Text("max_frame_size is a number of bytes from ", amqp10::kMinFrameMax));
    settings.max_frame_size = std::min(number, kLargestFrameSize);
  }
  return absl::OkStatus();
}

absl::Status ReadSasl(const boost::urls::url_view& url, Address& address) {
  const auto option = url.params().find("sasl");
  const std::string sasl = option == url.params().end() ? "" : (*option).value;
  const bool has_user = !url.encoded_userinfo().empty();
  if (!sasl.empty() && sasl != "plain" && sasl != "anon" && sasl != "external")
    return BadUri("sasl is plain, anon or external");
  if (sasl == "plain" && !has_user) return BadUri("sasl=plain needs a user and a password");
  address.is_external = address.is_external || sasl == "external";
  address.amqp10.is_anonymous = !address.is_external && (sasl == "anon" || !has_user);
  // Brokers take it for guest, so the rule about guest has to.
  if (address.amqp10.is_anonymous) address.user = Address().user;
  return absl::OkStatus();
}

absl::Status ReadAmqp10(const boost::urls::url_view& url, Address& address) {
  constexpr std::string_view kVhostPrefix = "vhost:";
  Address::Amqp10& settings = address.amqp10;
  settings.idle_time_out = std::chrono::seconds(address.heartbeat_seconds);
  for (const auto& option : url.params()) {
    if (absl::Status read = ReadAmqp10Option(option.key, option.value, settings); !read.ok())
      return read;
  }
  const bool has_path = url.encoded_path().size() > 1;
  if (!settings.hostname.empty()) {
    if (has_path) return BadUri("it has both a virtual host and a hostname");
    address.shown += "?hostname=" + boost::urls::encode(settings.hostname, boost::urls::pchars);
  }
  if (settings.hostname.starts_with(kVhostPrefix))
    address.vhost = settings.hostname.substr(kVhostPrefix.size());
  if (has_path || address.is_local()) settings.hostname = Text(kVhostPrefix, address.vhost);
  if (settings.hostname.empty()) settings.hostname = address.place.endpoint.host;
  return ReadSasl(url, address);
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view uri, std::string_view default_vhost,
                                       Protocol protocol) {
  const auto url = ParseUri(uri);
  if (!url || !url->has_authority() || (url->has_port() && url->port_number() == 0)) {
    return BadUri(
        "it is not like amqp://USER:PASSWORD@HOST:PORT/VHOST, with any other sign in those "
        "percent-encoded");
  }
  const bool is_secure = url->scheme() == "amqps";
  if (!is_secure && url->scheme() != "amqp")
    return BadUri("it begins with neither amqp:// nor amqps://");
  if (url->encoded_segments().size() > 1 || url->encoded_path() == "//")
    return BadUri("write a slash in its virtual host as %2F");

  Address address;
  address.place.endpoint = {url->host_address(), is_secure ? kAmqpsPort : kAmqpPort};
  if (url->has_port()) address.place.endpoint.port = url->port_number();
  if (url->has_port() && address.is_local()) address.place.endpoint.host = "localhost";
  address.vhost =
      url->encoded_path().size() > 1 ? url->path().substr(1) : std::string(default_vhost);
  if (address.vhost.size() > fields::kMaxShortString) return BadUri("its virtual host is too long");
  if (url->has_userinfo()) address.user = url->user();
  if (url->has_password()) address.password = url->password();
  address.shown =
      Text(std::string_view(url->scheme()), "://", std::string_view(url->encoded_host_and_port()),
           std::string_view(url->encoded_path()));

  net::ClientTls tls;
  for (const auto& option : url->params()) {
    if (option.key.empty()) continue;
    if (absl::Status read = ReadOption(option.key, option.value, address, tls); !read.ok())
      return read;
  }
  // RabbitMQ takes the key from the certificate's file too.
  if (tls.files.key.empty()) tls.files.key = tls.files.certificate;
  if (is_secure) address.place.tls = std::move(tls);
  address.protocol = protocol;
  if (absl::Status read = address.is_amqp10() ? ReadAmqp10(*url, address) : absl::OkStatus();
      !read.ok())
    return read;
  return address;
}

std::string HidePasswords(std::string_view uri) {
  const auto parsed = ParseUri(uri);
  if (!parsed || !Address::Parse(uri, "").ok()) return std::string(kHiddenPassword);
  return parsed->has_password()
             ? std::string(boost::urls::url(*parsed).set_encoded_password(kHiddenPassword).buffer())
             : std::string(uri);
}

}  // namespace quorate::links
