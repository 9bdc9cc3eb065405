#include "broker/cli/rabbitmqctl/request.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/local_socket.h"
#include "broker/management/http/target.h"
#include "broker/management/json/cluster_report.h"

namespace quorate::cli::rabbitmqctl {
namespace {

std::string Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

std::string_view ShortName(std::string_view name, char end) {
  return name.substr(0, name.find(end));
}

bool IsThisMachine(std::string_view host) {
  std::array<char, HOST_NAME_MAX + 1> own{};
  gethostname(own.data(), own.size() - 1);
  return Address{std::string(host)}.IsLoopback() ||
         ShortName(host, '.') == ShortName(own.data(), '.');
}

bool Serves(const LocalSocket& socket, const Address& wanted) {
  const absl::StatusOr<Address> own = ParseAddress(socket.http_address);
  return own.ok() && own->port == wanted.port && wanted.IsLoopback() &&
         (own->IsWildcard() || own->host == wanted.host ||
          (wanted.host == "localhost" && own->host == "127.0.0.1"));
}

}  // namespace

std::string Path(std::string_view start, std::initializer_list<std::string_view> names) {
  std::string path = Text("/api/", start);
  for (const std::string_view name : names) {
    // An empty segment would make the path that of all of them.
    if (name.empty()) throw Failure(kUsage, "Error (argument validation): a name is empty.");
    path += "/" + management::PercentEncode(name);
  }
  return path;
}

Json ParseArgument(const std::string& text) {
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded())
    Fail(kUnavailable, "Could not parse JSON document: ", WithoutSecrets(text));
  return value;
}

std::string Request::Option(std::string_view name, std::string_view fallback) const {
  const auto found = options.find(name);
  return found != options.end() ? found->second : std::string(fallback);
}

Duration Request::Timeout(Duration usual) const {
  int32_t seconds = 0;
  if (!Has("timeout")) return usual;
  if (Option("timeout") == "infinity") return std::chrono::hours(24);
  if (absl::SimpleAtoi(Option("timeout"), &seconds) && seconds > 0)
    return std::chrono::seconds(seconds);
  throw Failure(kUsage, "Error (argument validation): --timeout takes a number of seconds.");
}

void Request::Write(std::string_view line) { std::cout << Printable(line) << "\n" << std::flush; }

void Request::Conclude(const std::string& line, const Json& json) const {
  if (as_json()) {
    std::cout << json.dump() << "\n";
  } else if (!Has("silent")) {
    Write(line);
  }
}

// Scripts call every node rabbit@ and its host.
bool Request::NamesAnyNode() const {
  const std::pair<std::string, std::string> name =
      absl::StrSplit(Option("node", "rabbit"), absl::MaxSplits('@', 1));
  return name.first == "rabbit" && (name.second.empty() || IsThisMachine(name.second) ||
                                    (api_ && api_->address().host == name.second));
}

bool Request::Names(std::string_view node) const {
  const std::string name = Option("node");
  return node == name || node == ShortName(name, '@') || ShortName(node, '@') == name ||
         name == Text("rabbit@", node);
}

void Request::FailToReach(std::string_view why) const {
  throw Failure(kUnavailable,
                Text("Error: unable to perform an operation on node '", Option("node", "rabbit"),
                     "'. Please see diagnostics information and suggestions below.\n\n", why));
}

ApiClient Request::Locate() const {
  ApiOptions given{.user = Variable("QUORATE_USER"),
                   .password = Variable("QUORATE_PASSWORD"),
                   .password_file = Variable("QUORATE_PASSWORD_FILE"),
                   .ca_file = Variable("QUORATE_CA_FILE"),
                   .timeout = FormatDuration(Timeout(std::chrono::minutes(5)))};
  const std::string url = Variable("QUORATE_URL");
  if (!url.empty()) given.url = url;
  absl::StatusOr<ApiClient> api = ApiClient::Make(given);
  if (!api.ok()) Fail(kUsage, api.status().message());
  const std::string socket = Variable("QUORATE_LOCAL_SOCKET");
  if (api->has_login() || socket == "off") return *std::move(api);
  std::vector<LocalSocket> found =
      socket.empty() || !url.empty() ? FindLocalSockets() : std::vector{LocalSocket{socket}};
  if (!url.empty())
    std::erase_if(found, [&](const LocalSocket& each) { return !Serves(each, api->address()); });
  const auto is_named = [&](const LocalSocket& each) {
    return Has("node") && (Names(each.node) || IsOf(each, Option("node")));
  };
  if (std::ranges::any_of(found, is_named)) std::erase_if(found, std::not_fn(is_named));
  if (found.size() == 1) api->UseLocalSocket(found.front().path);
  if (found.size() <= 1 || !url.empty()) return *std::move(api);
  const auto name = [](std::string* out, const LocalSocket& each) { *out += each.node; };
  FailToReach(Text("Several nodes run on this machine: ", absl::StrJoin(found, ", ", name),
                   ". Choose one with -n or QUORATE_URL."));
}

const ApiClient& Request::api() {
  if (api_) return *api_;
  api_ = Locate();
  if (NamesAnyNode()) return api_.value();
  // What holds for the whole cluster may be asked of any member.
  const Json members = Get(Path("cluster")).at("members");
  if (std::ranges::none_of(members, [&](const Json& member) {
        return Names(member.at("name").get<std::string>());
      })) {
    FailToReach(
        "The cluster that answers has no member of that name. 'rabbitmqctl cluster_status' lists "
        "them.");
  }
  return api_.value();
}

void Request::Forget() { api_.reset(); }

Json Request::DescribeNode() {
  Json node = Get(Path("node"));
  const std::string name = node.at("name");
  if (!NamesAnyNode() && !Names(name)) {
    FailToReach(
        Text("This command is about one node, and ", name,
             " has answered. Run it on the other's machine, or point QUORATE_URL at that."));
  }
  return node;
}

std::string Request::NodeName() { return DescribeNode().at("name"); }

management::HttpResponse Request::Exchange(const char* method, const std::string& path,
                                           std::string body) {
  absl::StatusOr<management::HttpResponse> response = api().Exchange(method, path, std::move(body));
  if (!response.ok()) {
    FailToReach(Text(response.status().message(),
                     ".\nOn the node's machine, run this as the node's user or as root. Elsewhere, "
                     "set QUORATE_URL, QUORATE_USER and QUORATE_PASSWORD."));
  }
  if (response->status == 401) {
    Fail(kUnavailable, "The node has refused: ", management::ReasonOf(response->body),
         ". Set QUORATE_USER and QUORATE_PASSWORD, or run this on the node's machine as its user.");
  }
  return *std::move(response);
}

std::optional<Json> Request::Try(const char* method, const std::string& path, const Json& body) {
  const absl::StatusOr<std::string> text = body.is_null() ? "" : Encode(body, "every argument");
  if (!text.ok()) Fail(kBadData, text.status().message());
  const management::HttpResponse response = Exchange(method, path, *text);
  if (response.status == 404) return std::nullopt;
  if (response.status / 100 != 2) Fail(kUnavailable, management::ReasonOf(response.body));
  return response.body.empty() ? Json::object() : Json::parse(response.body);
}

Json Request::Ask(const char* method, const std::string& path, const Json& body) {
  std::optional<Json> answer = Try(method, path, body);
  if (!answer) throw Failure(kBadData, Text("Virtual host '", vhost(), "' does not exist"));
  return *std::move(answer);
}

}  // namespace quorate::cli::rabbitmqctl
