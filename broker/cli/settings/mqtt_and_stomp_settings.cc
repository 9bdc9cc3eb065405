#include "broker/cli/settings/mqtt_and_stomp_settings.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "broker/cli/settings/setting_makers.h"
#include "broker/net/web_origin.h"

namespace quorate::cli {
namespace {

constexpr uint64_t kSmallestStompFrame = 4096;

absl::StatusOr<std::vector<std::string>> ParseOrigins(std::string_view list) {
  std::vector<std::string> origins;
  if (absl::StripAsciiWhitespace(ToAbsl(list)) == "*") return origins;
  for (absl::string_view item : absl::StrSplit(ToAbsl(list), ',', absl::SkipWhitespace())) {
    item = absl::StripAsciiWhitespace(item);
    const std::optional<std::string> origin = net::NormalizeOrigin(FromAbsl(item));
    if (!origin || origin->starts_with("ws:") || origin->starts_with("wss:")) {
      return Invalid("'", item,
                     "' is not a page's origin, such as https://shop.example or "
                     "http://localhost:3000. It has a scheme, and no path or wildcard");
    }
    origins.push_back(*origin);
  }
  // Whoever empties the list may mean to allow none.
  if (origins.empty()) return Invalid("list at least one origin, or give * for all");
  return origins;
}

// To MQTT, the largest number of seconds means never.
absl::StatusOr<Duration> ParseSessionExpiry(std::string_view text) {
  if (absl::EqualsIgnoreCase(ToAbsl(text), "infinity")) return std::chrono::seconds(UINT32_MAX);
  return ParseDuration(text, Duration(0));
}

absl::StatusOr<std::string> ParseVhostName(std::string_view text) {
  if (text.empty()) return Invalid("a virtual host's name cannot be empty");
  return ShortString(text);
}

}  // namespace

std::vector<Setting> MqttAndStompSettings(Configuration& configuration) {
  mqtt::Options& mqtt = configuration.mqtt;
  stomp::Options& stomp = configuration.stomp;
  return {
      Parsed("anonymous-user", "NAME", configuration.clients.anonymous_user, ShortString,
             "The user of a client without credentials (default: guest, from loopback only)"),
      Parsed("websocket-origins", "ORIGIN,...", configuration.websocket_origins, ParseOrigins,
             "The pages that may connect, such as https://shop.example (default: *, all)",
             Setting::Kind::kList),
      Parsed("mqtt-vhost", "NAME", mqtt.vhost, ParseVhostName,
             WithDefault("For a client whose user name names none", mqtt.vhost)),
      Parsed("mqtt-max-session-expiry", "TIME", mqtt.max_session_expiry, ParseSessionExpiry,
             WithDefault("The longest that a session outlasts its connection, or infinity",
                         FormatDuration(mqtt.max_session_expiry)),
             Setting::Kind::kNumber),
      Count("mqtt-prefetch", mqtt.prefetch, 1, UINT16_MAX,
            WithDefault("Unacknowledged deliveries to one client", Text(mqtt.prefetch))),
      Size("mqtt-retained-limit", mqtt.retained_bytes, 0, UINT64_MAX,
           "Of a virtual host's retained messages (default: a 32nd of --memory-limit)"),
      Parsed("stomp-vhost", "NAME", stomp.vhost, ParseVhostName,
             WithDefault("For a client that sends no host", stomp.vhost)),
      Size("stomp-max-frame-size", stomp.max_frame_size, kSmallestStompFrame,
           session::Options::kLargestMessageSize,
           WithDefault("The largest frame from a client", FormatSize(stomp.max_frame_size))),
  };
}

}  // namespace quorate::cli
