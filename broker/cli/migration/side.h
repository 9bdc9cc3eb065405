#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/log.h"
#include "broker/cli/commands/answers.h"

namespace quorate::cli::migration {

// Ends a step. Each is a script of requests, any of which may fail, so they throw this.
struct Halt : std::runtime_error {
  template <typename... Pieces>
  explicit Halt(const char* start, const Pieces&... rest)
      : std::runtime_error(Text(start, rest...)) {}
};

// "/api/", the collection and the names, each encoded.
std::string Path(std::string_view collection, std::initializer_list<std::string_view> names);

// RabbitMQ has null, or nothing, for what it does not know.
inline bool IsSet(const Json& object, const char* pointer) {
  return Cell(object, pointer) == "yes";
}
inline uint64_t CountIn(const Json& object, const char* member) {
  return object.contains(member) && object.at(member).is_number_unsigned()
             ? object.at(member).get<uint64_t>()
             : 0;
}

// A line for standard output, and one for standard error.
void Say(std::string_view line);
void Remark(std::string_view line);

// Polls until `find_obstacle` returns nothing, and shows what it returns now and then. It gives up
// after `patience`, if there is one.
void Await(absl::FunctionRef<std::string()> find_obstacle,
           std::optional<Duration> patience = std::nullopt);

// One of the two brokers, through the management API that both have. It waits for one that falls
// silent, so each request must bear repeating.
class Side {
 public:
  // Fails unless the user is an administrator.
  Side(std::string_view name, ApiClient api);

  std::string_view name() const { return name_; }
  const std::string& host() const { return api_.address().host; }
  const std::string& user() const { return user_; }

  // Whatever the status, unless it says to try again.
  management::HttpResponse Send(const char* method, const std::string& path,
                                const Json& body = nullptr);
  // Nothing stands for 404.
  std::optional<Json> Try(const char* method, const std::string& path, const Json& body = nullptr);
  Json Ask(const char* method, const std::string& path, const Json& body = nullptr);
  // Posts bytes that are no JSON.
  void Upload(const std::string& path, const std::string& bytes);
  Side As(const std::string& user, std::string_view password) const;

  // The connections to those virtual hosts, but for the bridges' own.
  Json Clients(const std::vector<std::string>& vhosts);
  // Those that can outlast their client. `messages` counts unacknowledged ones too, and is missing
  // while it is not known.
  Json Queues(const std::string& vhost);

 private:
  management::HttpResponse SendText(const char* method, const std::string& path,
                                    const std::string& text);

  std::string_view name_;
  ApiClient api_;
  std::string user_;
};

// A table with one row for the connections that are alike.
std::string FormatClients(const Json& clients);

}  // namespace quorate::cli::migration
