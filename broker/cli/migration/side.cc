#include "broker/cli/migration/side.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <thread>

#include "broker/cli/commands/table.h"
#include "broker/links/settings/bridge_names.h"
#include "broker/management/http/target.h"

namespace quorate::cli::migration {

namespace {

constexpr Duration kPollPeriod{200};
constexpr Duration kRemarkPeriod = std::chrono::seconds(2);
constexpr Duration kLongestSilence = std::chrono::minutes(2);

}  // namespace

std::string Path(std::string_view collection, std::initializer_list<std::string_view> names) {
  std::string path = Text("/api/", collection);
  for (const std::string_view name : names) path += "/" + management::PercentEncode(name);
  return path;
}

void Say(std::string_view line) { std::cout << Printable(line) << "\n" << std::flush; }

void Remark(std::string_view line) { std::cerr << "quorate: " << Printable(line) << "\n"; }

void Await(absl::FunctionRef<std::string()> find_obstacle, std::optional<Duration> patience) {
  const auto start = std::chrono::steady_clock::now();
  auto remarked_at = start;
  std::string remarked;
  for (std::string obstacle; !(obstacle = find_obstacle()).empty();
       std::this_thread::sleep_for(kPollPeriod)) {
    const auto now = std::chrono::steady_clock::now();
    if (patience && now - start > *patience) throw Halt("", obstacle);
    if (now - remarked_at < kRemarkPeriod || obstacle == remarked) continue;
    remarked_at = now;
    Remark(remarked = obstacle);
  }
}

Side::Side(std::string_view name, ApiClient api) : name_(name), api_(std::move(api)) {
  // A wrong address is not waited for.
  const absl::StatusOr<std::string> answer = api_.Ask("GET", "/api/whoami");
  if (!answer.ok()) throw Halt("", name_, ": ", answer.status().message());
  const Json self = Json::parse(*answer);
  user_ = self.at("name");
  if (std::ranges::count(self.at("tags"), Json("administrator")) == 0)
    throw Halt("", name_, ": the user ", user_, " is not an administrator");
}

management::HttpResponse Side::Send(const char* method, const std::string& path, const Json& body) {
  return SendText(method, path, body.is_null() ? "" : body.dump());
}

void Side::Upload(const std::string& path, const std::string& bytes) {
  const absl::Status taken = api_.BodyOf(SendText("POST", path, bytes)).status();
  if (!taken.ok()) throw Halt("", name_, ": ", taken.message());
}

management::HttpResponse Side::SendText(const char* method, const std::string& path,
                                        const std::string& text) {
  absl::StatusOr<management::HttpResponse> response;
  Await(
      [&]() -> std::string {
        response = api_.Exchange(method, path, text);
        if (response.ok() && response->status < 500) return "";
        const absl::Status failure =
            response.ok() ? api_.BodyOf(*response).status() : response.status();
        return Text(name_, ": ", failure.message());
      },
      kLongestSilence);
  return *std::move(response);
}

std::optional<Json> Side::Try(const char* method, const std::string& path, const Json& body) {
  management::HttpResponse response = Send(method, path, body);
  if (response.status == 404) return std::nullopt;
  const absl::StatusOr<std::string> answer = api_.BodyOf(std::move(response));
  if (!answer.ok()) throw Halt("", name_, ": ", answer.status().message());
  return answer->empty() ? Json::object() : Json::parse(*answer);
}

Json Side::Ask(const char* method, const std::string& path, const Json& body) {
  std::optional<Json> answer = Try(method, path, body);
  if (!answer) throw Halt("", name_, " has nothing at ", path);
  return *std::move(answer);
}

Side Side::As(const std::string& user, std::string_view password) const {
  Side other = *this;
  other.api_ = api_.As(user, password);
  other.user_ = user;
  return other;
}

Json Side::Clients(const std::vector<std::string>& vhosts) {
  const std::string path =
      "/api/"
      "connections?columns=name,vhost,user,protocol,peer_host,client_properties.product,client_"
      "properties.connection_name";
  // RabbitMQ has a new connection's details only after some seconds.
  std::map<std::string, Json> connections;
  for (const std::string& listing : {path, path + "&disable_stats=true"}) {
    for (const Json& connection : Ask("GET", listing))
      connections.try_emplace(Cell(connection, "/name"), connection);
  }
  Json clients = Json::array();
  for (const auto& [name, connection] : connections) {
    const bool is_bridge =
        Cell(connection, "/user").starts_with(links::kBridgePrefix) ||
        Cell(connection, "/client_properties/connection_name") == links::kBridgeTitle;
    if (!is_bridge && std::ranges::count(vhosts, Cell(connection, "/vhost")) > 0)
      clients.push_back(connection);
  }
  return clients;
}

Json Side::Queues(const std::string& vhost) {
  Json queues = Json::array();
  for (const Json& queue :
       Try("GET",
           Path("queues", {vhost}) +
               "?disable_stats=true&enable_queue_totals=true&columns=name,type,exclusive,messages")
           .value_or(Json::array())) {
    if (!IsSet(queue, "/exclusive")) queues.push_back(queue);
  }
  return queues;
}

std::string FormatClients(const Json& clients) {
  std::map<Row, size_t> counts;
  for (const Json& client : clients) {
    const std::string name = Cell(client, "/client_properties/connection_name");
    ++counts[{Cell(client, "/vhost"), Cell(client, "/protocol"), Cell(client, "/user"),
              Cell(client, "/peer_host"),
              name.empty() ? Cell(client, "/client_properties/product") : name}];
  }
  std::vector<Row> rows = {{"VHOST", "PROTOCOL", "USER", "FROM", "CLIENT", "CONNECTIONS"}};
  for (const auto& [row, count] : counts) rows.emplace_back(row).push_back(Text(count));
  return FormatTable(rows);
}

}  // namespace quorate::cli::migration
