#pragma once

#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/api_client.h"

namespace quorate::cli::rabbitmqctl {

// The exit statuses of RabbitMQ's tools.
enum Status : uint8_t {
  kUsage = 64,
  kBadData = 65,
  kNoUser = 67,
  kUnavailable = 69,
  kFailed = 70,
  kTimedOut = 75
};

// Ends a command. Each is a short script of requests, any of which may fail, so they throw this.
struct Failure : std::runtime_error {
  Failure(Status exit_status, const std::string& text)
      : std::runtime_error(text), status(exit_status) {}
  Status status;
};

// Throws one in the form that most have.
template <typename... Pieces>
[[noreturn]] void Fail(Status status, const Pieces&... pieces) {
  throw Failure(status, Text("Error:\n", pieces...));
}

// A command line, and the node that it is for.
class Request {
 public:
  // The words after the command's name.
  std::vector<std::string> words;
  // By long name. A flag's value is empty.
  std::map<std::string, std::string, std::less<>> options;

  bool Has(std::string_view option) const { return options.contains(option); }
  std::string Option(std::string_view name, std::string_view fallback = "") const;
  std::string vhost() const { return Option("vhost", "/"); }
  bool as_json() const { return Option("formatter") == "json"; }
  Duration Timeout(Duration usual) const;

  // Says what is about to be done, unless the output is for a program.
  template <typename... Pieces>
  void Announce(const Pieces&... pieces) const {
    if (!Has("quiet") && !Has("silent") && !as_json() && Option("formatter") != "csv")
      Write(Text(pieces...));
  }
  // Prints the result as a line, or as `json` if that is wanted.
  void Conclude(const std::string& line, const Json& json = {{"result", "ok"}}) const;
  static void Write(std::string_view line);

  // Finds the node when it is first needed. Forget() has it look again.
  const ApiClient& api();
  void Forget();
  // What the node that answers says of itself. It must be the one that --node names.
  Json DescribeNode();
  // The name for messages.
  std::string NodeName();

  // Nothing stands for 404.
  std::optional<Json> Try(const char* method, const std::string& path, const Json& body = nullptr);
  // For these, 404 means that the virtual host does not exist.
  Json Ask(const char* method, const std::string& path, const Json& body = nullptr);
  Json Get(const std::string& path) { return Ask("GET", path); }
  // Whatever the status, unless the login is refused.
  management::HttpResponse Exchange(const char* method, const std::string& path,
                                    std::string body = "");

 private:
  ApiClient Locate() const;
  bool NamesAnyNode() const;
  bool Names(std::string_view node) const;
  [[noreturn]] void FailToReach(std::string_view why) const;

  std::optional<ApiClient> api_;
};

// "/api/" and the segments, each encoded.
std::string Path(std::string_view start, std::initializer_list<std::string_view> names = {});
// In double quotes, as the tools' messages have names.
inline std::string Quoted(std::string_view name) { return Text("\"", name, "\""); }
// For repeating an argument. An address in it may hold a password, and scripts' output is kept.
inline std::string_view WithoutSecrets(std::string_view text) {
  return text.find("://") != std::string_view::npos && text.find('@') != std::string_view::npos
             ? "****"
             : text;
}
Json ParseArgument(const std::string& text);

struct Command {
  std::string_view name;
  // One word for each argument. Those in brackets may be left out, and "..." allows any number.
  std::string_view arguments;
  void (*run)(Request& request);
};

std::span<const Command> UserCommands();
std::span<const Command> VhostCommands();
std::span<const Command> PolicyCommands();
std::span<const Command> LinkCommands();
std::span<const Command> ListingCommands();
std::span<const Command> QueueCommands();
std::span<const Command> StreamCommands();
std::span<const Command> NodeCommands();
std::span<const Command> CheckCommands();
std::span<const Command> PluginCommands();

}  // namespace quorate::cli::rabbitmqctl
