#include "broker/cli/settings/rabbitmq_conf.h"

#include <toml++/toml.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "broker/cli/settings/rabbitmq_keys.h"
#include "broker/cli/settings/settings.h"
#include "broker/fields/strings.h"

namespace quorate::cli {
namespace {

struct ConfLine {
  size_t number = 0;
  std::string key;
  std::string value;
};

std::string Unquoted(absl::string_view value) {
  value = absl::StripAsciiWhitespace(value);
  const bool is_quoted = absl::StartsWith(value, "'") || absl::StartsWith(value, "\"");
  if (const size_t end = is_quoted ? value.find(value[0], 1) : std::string::npos;
      end != std::string::npos) {
    return std::string(value.substr(1, end - 1));
  }
  return std::string(absl::StripAsciiWhitespace(value.substr(0, value.find('#'))));
}

absl::StatusOr<std::vector<ConfLine>> ReadConfLines(std::string_view text) {
  std::vector<ConfLine> lines;
  size_t number = 0;
  const std::string plain = absl::StrReplaceAll(ToAbsl(text), {{"\r\n", "\n"}, {"\r", "\n"}});
  for (absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line[0] == '#') continue;
    if (line[0] == '[' || line[0] == '%') {
      return Invalid("line ", number,
                     " is Erlang, as in advanced.config. Only rabbitmq.conf, with its 'key = "
                     "value' lines, can be converted");
    }
    const size_t equals = absl::StartsWith(line, "include ") ? line.find(' ') : line.find('=');
    const std::string key(absl::StripAsciiWhitespace(line.substr(0, equals)));
    const bool is_key = !key.empty() && std::ranges::all_of(key, absl::ascii_isgraph);
    if (equals == std::string::npos || !is_key || !fields::IsUtf8(FromAbsl(line)))
      return Invalid("line ", number, " is not 'key = value'");
    lines.push_back({number, key, Unquoted(line.substr(equals + 1))});
  }
  return lines;
}

const KeyRule* FindRule(std::span<const KeyRule> rules, std::string_view key) {
  const auto found = std::ranges::find_if(rules, [&](const KeyRule& rule) {
    return rule.key.ends_with('.') || rule.key.ends_with('_') ? key.starts_with(rule.key)
                                                              : key == rule.key;
  });
  return found != rules.end() ? &*found : nullptr;
}

// To RabbitMQ, 2G and 2Gi are 2GiB.
std::string AsSize(const std::string& value) {
  if (value.ends_with('i')) return value + "B";
  return !value.empty() && absl::StrContains("kKmMgGtT", value.back()) ? value + "iB" : value;
}

std::string AsAddress(std::string host, const std::string& port) {
  if (absl::StrContains(host, ':') && !host.starts_with('[')) host = Text("[", host, "]");
  return Text(host.empty() ? "0.0.0.0" : host, ":", port);
}

std::string Quoted(const std::string& text) {
  std::ostringstream out;
  const toml::value<std::string> value(text);
  out << toml::toml_formatter(value, toml::format_flags::allow_unicode_strings);
  return out.str();
}

// Takes the lines in turn. Several may go into one setting.
class Converter {
 public:
  explicit Converter(const std::vector<ConfLine>& lines) : lines_(lines) {}

  Conversion Run() {
    for (const ConfLine& line : lines_) {
      line_ = &line;
      is_problem_ = false;
      const std::string outcome = Convert(line.key, line.value);
      const std::string remark = Text("line ", line.number, ", ", line.key, ": ", outcome);
      result_.toml += Text("# ", remark, "\n");
      if (is_problem_) result_.problems.push_back(remark);
    }
    AddWhatIsImplied();
    result_.toml += "\n";
    for (const Setting& setting : settings_) {
      const auto found = values_.find(setting.name);
      if (found != values_.end())
        result_.toml += Text(setting.name, " = ", Quoted(found->second), "\n");
    }
    return std::move(result_);
  }

 private:
  // The last line with that key.
  const ConfLine* Find(std::string_view key) const {
    const auto found = std::find_if(lines_.rbegin(), lines_.rend(),
                                    [&](const ConfLine& line) { return line.key == key; });
    return found != lines_.rend() ? &*found : nullptr;
  }

  std::string ValueOf(std::string_view key, const char* fallback = "") const {
    const ConfLine* line = Find(key);
    return line != nullptr ? line->value : fallback;
  }

  bool HasBackEnd(std::string_view role, std::string_view name) const {
    return std::ranges::any_of(lines_, [&](const ConfLine& line) {
      const bool is_in_role = !line.key.ends_with(role == "authn" ? "authz" : "authn");
      return (line.key.starts_with("auth_backends.") ||
              line.key.starts_with("auth_cache.cached_backend")) &&
             is_in_role && line.value.ends_with(name);
    });
  }

  static bool Says(const std::string& value, const char* word) {
    return absl::EqualsIgnoreCase(value, word);
  }

  static std::string Needless(std::string_view why) { return Text("not needed: ", why); }

  std::string Manual(std::string_view what) {
    is_problem_ = true;
    return Text("NOT CONVERTED: ", what);
  }

  std::string Set(std::string_view name, const std::string& value) {
    const Setting& setting = *std::ranges::find(settings_, name, &Setting::name);
    if (const absl::Status valid = setting.set(value); !valid.ok()) {
      misread_.emplace(name);
      return Manual(Text(name, ": ", valid.message()));
    }
    const auto [entry, is_new] = values_.emplace(name, value);
    if (!is_new && entry->second != value)
      return Manual(Text("there is one ", name, ", and an earlier line has set it"));
    return Text("became ", name);
  }

  std::string Append(std::string_view name, const std::string& item,
                     std::string_view separator = ",") {
    const auto earlier = values_.extract(std::string(name));
    std::string outcome = Set(name, earlier ? Text(earlier.mapped(), separator, item) : item);
    if (earlier) values_.emplace(name, earlier.mapped());
    return outcome;
  }

  std::string Convert(const std::string& key, const std::string& value) {
    if (const ConfLine* last = Find(key); last != line_ && key != "include")
      return Needless(Text("line ", last->number, " overrides it"));
    if (absl::StrContains(value, "$("))
      return Manual(
          "its value comes from the environment. Give the setting as a QUORATE_ variable");
    if (const KeyRule* rule = FindRule(kRenamedKeys, key)) return Set(rule->outcome, value);
    if (const KeyRule* rule = FindRule(kListKeys, key)) return Append(rule->outcome, value);
    if (const KeyRule* rule = FindRule(kTimeKeys, key))
      return Set(rule->outcome, Says(value, "false") ? "0s" : value + "ms");
    for (const auto group :
         {&Converter::ConvertListener, &Converter::ConvertLimit, &Converter::ConvertLogin,
          &Converter::ConvertDirectory, &Converter::ConvertTokens, &Converter::ConvertPlugin}) {
      if (std::string outcome = (this->*group)(key, value); !outcome.empty()) return outcome;
    }
    if (const KeyRule* rule = FindRule(kManualKeys, key))
      return Says(value, "false") ? Needless("it is off") : Manual(rule->outcome);
    if (const KeyRule* rule = FindRule(kNeedlessKeys, key)) return Needless(rule->outcome);
    return Manual("there is no such setting");
  }

  // Each of these gives nothing for a key that is not its own.
  std::string ConvertListener(const std::string& key, const std::string& value) {
    for (const auto& [start, name] :
         {std::pair("listeners.tcp", "amqp-listen"), std::pair("listeners.ssl", "amqps-listen"),
          std::pair("stream.listeners.tcp", "stream-listen"),
          std::pair("stream.listeners.ssl", "streams-listen"),
          std::pair("mqtt.listeners.tcp", "mqtt-listen"),
          std::pair("mqtt.listeners.ssl", "mqtts-listen"),
          std::pair("stomp.listeners.tcp", "stomp-listen"),
          std::pair("stomp.listeners.ssl", "stomps-listen"),
          std::pair("web_mqtt.tcp.listener", "web-mqtt-listen"),
          std::pair("web_mqtt.ssl.listener", "web-mqtts-listen"),
          std::pair("web_stomp.tcp.listener", "web-stomp-listen"),
          std::pair("web_stomp.ssl.listener", "web-stomps-listen"),
          std::pair("web_stomp.port", "web-stomp-listen")}) {
      if (!key.starts_with(start)) continue;
      const size_t colon = value.rfind(':');
      return Set(name, value == "none"
                           ? "off"
                           : AsAddress(colon == std::string::npos ? "" : value.substr(0, colon),
                                       value.substr(colon + 1)));
    }
    const char* old_style =
        Says(ValueOf("management.listener.ssl"), "true") ? "https-listen" : "http-listen";
    for (const auto& [start, name, port] :
         {std::tuple("management.tcp.", "http-listen", "15672"),
          std::tuple("management.listener.", old_style, "15672"),
          std::tuple("management.ssl.", "https-listen", "15671"),
          std::tuple("prometheus.tcp.", "metrics-listen", "15692"),
          std::tuple("prometheus.ssl.", "metrics-listen", "15691"),
          std::tuple("web_mqtt.tcp.", "web-mqtt-listen", "15675"),
          std::tuple("web_mqtt.ssl.", "web-mqtts-listen", "15676"),
          std::tuple("web_stomp.tcp.", "web-stomp-listen", "15674"),
          std::tuple("web_stomp.ssl.", "web-stomps-listen", "15673")}) {
      if (key != Text(start, "port") && key != Text(start, "ip") && key != Text(start, "ssl"))
        continue;
      std::string outcome =
          Set(name, AsAddress(ValueOf(Text(start, "ip")), ValueOf(Text(start, "port"), port)));
      if (key.starts_with("prometheus.ssl.") && !is_problem_) Set("metrics-tls", "on");
      return outcome;
    }
    if (key == "management.listener.ssl_opts.certfile") return Set("tls-cert-file", value);
    if (key == "management.listener.ssl_opts.keyfile") return Set("tls-key-file", value);
    if (key != "ssl_options.cacertfile" && key != "ssl_options.verify" &&
        key != "ssl_options.fail_if_no_peer_cert")
      return "";
    if (ValueOf("ssl_options.verify") != "verify_peer")
      return Needless("clients are not asked for certificates");
    if (key == "ssl_options.cacertfile") return Set("tls-client-ca-file", value);
    return Set("tls-client-certificate",
               Says(ValueOf("ssl_options.fail_if_no_peer_cert"), "true") ? "required" : "optional");
  }

  std::string ConvertLimit(const std::string& key, const std::string& value) {
    if (key == "vm_memory_high_watermark.relative") {
      double share = 0;
      if (Find("vm_memory_high_watermark.absolute") != nullptr)
        return Needless("the absolute limit overrides it");
      return absl::SimpleAtod(value, &share) ? Set("memory-limit", Text(share * 100, "%"))
                                             : Manual("it is not a number such as 0.6");
    }
    if (key == "vm_memory_high_watermark.absolute") return Set("memory-limit", AsSize(value));
    if (key == "disk_free_limit.absolute") return Set("disk-free-limit", AsSize(value));
    if (key == "max_message_size") return Set("max-message-size", AsSize(value));
    if (key == "connection_max") return Set("max-connections", value == "infinity" ? "0" : value);
    if (key == "log.console.level" || key == "log.file.level" || key == "log.default.level") {
      if (values_.contains("log-level"))
        return Needless("there is one log, and an earlier line has set its level");
      const bool is_rare = value == "critical" || value == "none";
      return Set("log-level", is_rare ? "error" : absl::StrReplaceAll(value, {{"notice", "info"}}));
    }
    if (key == "log.console.formatter" || key == "log.file.formatter")
      return Set("log-format", value == "json" ? "json" : "text");
    return "";
  }

  std::string ConvertLogin(const std::string& key, const std::string& value) {
    if (key == "loopback_users.guest" || key == "loopback_users") {
      if (Says(value, "false") || Says(value, "none")) return Set("guest-from", "anywhere");
      return Says(value, "true") ? Set("guest-from", "loopback")
                                 : Manual("it is neither true nor false");
    }
    if (key == "anonymous_login_user") return ConvertAnonymousUser(value);
    if (key == "ssl_cert_login_from")
      return Set("tls-certificate-login", absl::StrReplaceAll(value, {{"_", "-"}}));
    if (key == "password_hashing_module")
      return Needless("imported hashes work, and new passwords get Argon2id. See password-hashing");
    if (!key.starts_with("auth_backends.")) return "";
    if (value.ends_with("http") || value.ends_with("dummy"))
      return Manual("there is no such back end. Use built-in users, LDAP or OAuth 2");
    if (value.ends_with("ldap") && HasBackEnd("authz", "ldap"))
      return Manual(
          "say in ldap-groups what each of the directory's groups may do, as the queries in "
          "advanced.config did");
    if (!HasBackEnd("authn", "internal")) return Set("built-in-logins", "off");
    return Needless("built-in users are tried first, and then whatever else is set up");
  }

  std::string ConvertAnonymousUser(const std::string& user) {
    if (user == "none" || user == "guest")
      return Needless("a login without credentials is guest's, and only from loopback");
    if (Says(ValueOf("mqtt.allow_anonymous"), "false"))
      return Manual("anonymous-user would let in MQTT clients too. Set it if that suits");
    return Set("anonymous-user", user);
  }

  std::string ConvertPlugin(const std::string& key, const std::string& value) {
    if (key == "mqtt.max_session_expiry_interval_seconds")
      return Set("mqtt-max-session-expiry", value == "infinity" ? value : value + "s");
    const std::string anonymous = ValueOf("anonymous_login_user", "guest");
    if (key == "mqtt.allow_anonymous" && Says(value, "true") && anonymous != "guest")
      return Needless("anonymous_login_user decides that");
    const auto* fixed = std::ranges::find(kFixedKeys, key, &FixedKey::key);
    if (fixed != kFixedKeys.end()) {
      return absl::EqualsIgnoreCase(value, ToAbsl(fixed->value)) ? Needless(fixed->fact)
                                                                 : Manual(fixed->fact);
    }
    for (const Plugin& plugin : kPlugins) {
      if (!key.starts_with(plugin.prefix)) continue;
      const std::string rest = key.substr(plugin.prefix.size());
      if (const KeyRule* rule = FindRule(kManualPluginKeys, rest))
        return Says(value, "false") ? Needless("it is off") : Manual(rule->outcome);
      if (const KeyRule* rule = FindRule(kNeedlessPluginKeys, rest)) return Needless(rule->outcome);
    }
    return "";
  }

  std::string ConvertDirectory(const std::string& key, const std::string& value) {
    const bool is_ldaps = Says(ValueOf("auth_ldap.use_ssl"), "true");
    if (key.starts_with("auth_ldap.servers.")) {
      return Append("ldap-urls", Text(is_ldaps ? "ldaps://" : "ldap://",
                                      AsAddress(value, ValueOf("auth_ldap.port", "389"))));
    }
    const bool is_switch = key == "auth_ldap.use_ssl" || key == "auth_ldap.use_starttls";
    if (is_switch && !Says(value, "true") && !Says(value, "false"))
      return Manual("it is neither true nor false");
    if (is_switch || key == "auth_ldap.port") return "became part of ldap-urls";
    if (key == "auth_ldap.dn_lookup_attribute")
      return Set("ldap-user-filter", Text("(", value, "=${username})"));
    return key == "auth_ldap.user_dn_pattern" ? Set("ldap-user-dn", value) : "";
  }

  std::string ConvertTokens(const std::string& key, const std::string& value) {
    absl::string_view name = key;
    if (key == "auth_oauth2.verify_aud")
      return Set("oauth-verify-audience", Says(value, "false") ? "off" : "on");
    if (key == "auth_oauth2.additional_scopes_key")
      return Set("oauth-scope-claims", absl::StrReplaceAll(value, {{" ", ","}}));
    if (absl::ConsumePrefix(&name, "auth_oauth2.signing_keys."))
      return Append("oauth-key-files", Text(name, "=", value));
    if (!absl::ConsumePrefix(&name, "auth_oauth2.scope_aliases.")) return "";
    if (absl::EndsWith(name, ".alias")) return "became part of oauth-scope-aliases";
    const bool is_indexed = absl::ConsumeSuffix(&name, ".scope");
    return Append("oauth-scope-aliases",
                  Text(is_indexed ? ValueOf(Text("auth_oauth2.scope_aliases.", name, ".alias"))
                                  : std::string(name),
                       " => ", value),
                  "; ");
  }

  void Imply(const char* name, const char* value, const char* why) {
    // RabbitMQ's default may be more open than the line that could not be read.
    if (misread_.contains(name)) return;
    if (values_.emplace(name, value).second) result_.toml += Text("# ", name, ": ", why, "\n");
  }

  void AddWhatIsImplied() {
    constexpr const char* kEverywhere =
        "RabbitMQ listens on every interface unless it is told otherwise";
    Imply("amqp-listen", "0.0.0.0:5672", kEverywhere);
    if (values_.contains("https-listen"))
      Imply("http-listen", "off", "RabbitMQ serves only HTTPS if only that is set up");
    Imply("http-listen", "0.0.0.0:15672", kEverywhere);
    Imply("metrics-listen", "0.0.0.0:15692", kEverywhere);
    for (const Plugin& plugin : kPlugins) {
      const auto is_its = [&](const ConfLine& line) { return line.key.starts_with(plugin.prefix); };
      if (std::ranges::any_of(lines_, is_its))
        Imply(plugin.listener, plugin.usual_address,
              "the plugin's default, since the file sets it up");
    }
    if (values_.contains("admin-password")) Imply("admin-user", "guest", "RabbitMQ's default");
    if (values_.contains("admin-user"))
      Imply("admin-password", "guest", "RabbitMQ's default. Change it");
    if (!values_.contains("ldap-urls")) return;
    if (!HasBackEnd("authz", "ldap"))
      Imply("ldap-rights", "built-in", "the directory only checks passwords");
    if (Says(ValueOf("auth_ldap.use_ssl", "false"), "false") &&
        Says(ValueOf("auth_ldap.use_starttls", "false"), "false"))
      Imply("ldap-tls", "off", "RabbitMQ's default. Remove it if the server has TLS");
  }

  const std::vector<ConfLine>& lines_;
  // Only for checking values.
  Configuration scratch_;
  const std::vector<Setting> settings_ = SettingsOf(scratch_);
  std::map<std::string, std::string, std::less<>> values_;
  std::set<std::string, std::less<>> misread_;
  const ConfLine* line_ = nullptr;
  bool is_problem_ = false;
  Conversion result_;
};

}  // namespace

bool IsForRabbitMq(std::string_view path, std::string_view text) {
  const absl::StatusOr<std::vector<ConfLine>> lines = ReadConfLines(text);
  if (!lines.ok())
    return path.ends_with("rabbitmq.conf") || path.ends_with("advanced.config") ||
           path.ends_with("rabbitmq.config");
  Configuration scratch;
  const std::vector<Setting> settings = SettingsOf(scratch);
  return std::ranges::any_of(*lines, [&](const ConfLine& line) {
    if (std::ranges::count(settings, absl::StrReplaceAll(line.key, {{"_", "-"}}), &Setting::name) >
        0)
      return false;
    return absl::StrContains(line.key, '.') || FindRule(kRenamedKeys, line.key) != nullptr ||
           FindRule(kManualKeys, line.key) != nullptr ||
           FindRule(kNeedlessKeys, line.key) != nullptr || line.key == "loopback_users" ||
           line.key == "anonymous_login_user";
  });
}

absl::StatusOr<Conversion> ConvertRabbitMqConf(std::string_view text) {
  constexpr size_t kMostLines = 5000;
  const absl::StatusOr<std::vector<ConfLine>> lines = ReadConfLines(text);
  if (!lines.ok()) return lines.status();
  if (lines->size() > kMostLines) return Invalid("it has more than ", kMostLines, " settings");
  return Converter(*lines).Run();
}

}  // namespace quorate::cli
