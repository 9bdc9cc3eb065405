#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <memory>
#include <string>

#include "base/log.h"
#include "broker/cli/commands/client_commands.h"
#include "broker/cli/commands/table.h"

namespace quorate::cli {

inline constexpr int kUsageError = 2;

// What the command that was named does. It returns the exit status.
using Action = std::function<int()>;

// The action runs only once the whole line has been parsed.
inline void OnCommand(CLI::App& command, Action& chosen, Action action) {
  command.callback([&chosen, action = std::move(action)] { chosen = action; });
}

inline int Fail(std::string_view message, int status) {
  std::cerr << "quorate: " << Printable(message) << "\n";
  return status;
}

inline int Finish(const absl::Status& status) {
  if (!status.ok()) return Fail(FromAbsl(status.message()), EXIT_FAILURE);
  return std::cout.flush() ? EXIT_SUCCESS : Fail("cannot write to standard output", EXIT_FAILURE);
}

// A command that asks a node, with the options that all of those share.
class ClientCommand {
 public:
  ClientCommand(CLI::App& parent, const std::string& name, const std::string& help)
      : command_(*parent.add_subcommand(name, help)) {
    ApiOptions& api = given_->api;
    const auto add = [&](const char* flags, std::string& value, const char* type,
                         const char* what) {
      return command_.add_option(flags, value, what)->type_name(type)->group("Connection");
    };
    add("--url,--http", api.url, "URL", "Any node's HTTP API")
        ->envname("QUORATE_URL")
        ->capture_default_str();
    add("-u,--user", api.user, "NAME", "(default: guest)")->envname("QUORATE_USER");
    add("-p,--password", api.password, "TEXT", "As a flag, it shows in ps")
        ->envname("QUORATE_PASSWORD");
    add("--password-file", api.password_file, "FILE", "Holds the password")
        ->envname("QUORATE_PASSWORD_FILE");
    add("--ca-file", api.ca_file, "FILE", "Whom to trust for HTTPS (default: as the system does)")
        ->envname("QUORATE_CA_FILE");
    add("--timeout", api.timeout, "TIME", "For each request")->capture_default_str();
  }

  ClientCommand& WithJson() {
    command_.add_flag("--json", given_->as_json, "Print JSON");
    return *this;
  }

  ClientCommand& WithVhost(const std::string& fallback) {
    command_
        .add_option_function<std::string>(
            "--vhost", [given = given_](const std::string& name) { given->vhost = name; },
            "The virtual host (default: " + fallback + ")")
        ->type_name("NAME");
    return *this;
  }

  // Adds a positional argument or an option, and returns where its value will be.
  std::shared_ptr<std::string> Add(const std::string& name, const std::string& help,
                                   std::string fallback = "") {
    auto value = std::make_shared<std::string>(std::move(fallback));
    command_.add_option(name, *value, help)->type_name("");
    return value;
  }

  std::shared_ptr<std::string> Require(const std::string& name, const std::string& help) {
    auto value = Add(name, help);
    command_.get_option(name)->required();
    return value;
  }

  CLI::App* operator->() { return &command_; }

  void Does(Action& action, std::function<absl::Status(const Invocation&)> run) {
    OnCommand(command_, action, [given = given_, run = std::move(run)] {
      const absl::StatusOr<ApiClient> api = ApiClient::Make(given->api);
      if (!api.ok()) return Fail(FromAbsl(api.status().message()), kUsageError);
      // An empty segment would make the path that of all of them.
      if (given->vhost == "") return Fail("--vhost is empty", kUsageError);
      return Finish(run({*api, given->vhost, given->as_json}));
    });
  }

 private:
  struct Given {
    ApiOptions api;
    std::optional<std::string> vhost;
    bool as_json = false;
  };

  CLI::App& command_;
  const std::shared_ptr<Given> given_ = std::make_shared<Given>();
};

}  // namespace quorate::cli
