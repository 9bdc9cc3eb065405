#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "broker/cli/settings/values.h"
#include "broker/management/http/http_client.h"

namespace quorate::cli {

// How a command reaches the HTTP API, as typed. Empty means not given.
struct ApiOptions {
  // [http[s]://][USER:PASSWORD@]HOST[:PORT][/PREFIX]
  std::string url = "http://127.0.0.1:15672";
  std::string user;
  std::string password;
  std::string password_file;
  std::string ca_file;
  std::string timeout = "60s";
  // For errors: what gives `url`, and how the other flags begin.
  std::string_view url_flag = "--url";
  std::string_view flag_prefix = "--";
};

// Asks one node. No error quotes the password.
class ApiClient {
 public:
  static absl::StatusOr<ApiClient> Make(const ApiOptions& options);
  // From now on it asks through that socket, and needs no password.
  void UseLocalSocket(std::string path);
  const Address& address() const { return address_; }
  // Whether the options have named a user or a password.
  bool has_login() const { return has_login_; }

  // Returns the body of a successful response. Unavailable means that none came, and NotFound
  // stands for 404. `path` is percent-encoded, and `body` is JSON.
  absl::StatusOr<std::string> Ask(std::string method, std::string_view path,
                                  std::string body = "") const;

  // The same, whatever the status.
  absl::StatusOr<management::HttpResponse> Exchange(std::string method, std::string_view path,
                                                    std::string body = "") const;
  // What Ask() makes of a response.
  absl::StatusOr<std::string> BodyOf(management::HttpResponse response) const;
  // One that logs in as another user.
  ApiClient As(std::string_view user, std::string_view password) const;

  // For a body that makes no sense.
  absl::Status Unintelligible() const;

 private:
  ApiClient() = default;

  Address address_;
  std::optional<management::ClientTls> tls_;
  std::string prefix_;
  std::string user_;
  std::string password_;
  bool has_login_ = false;
  std::string local_socket_;
  bool sends_login_ = true;
  Duration timeout_{};
  std::string_view url_flag_;
  std::string_view flag_prefix_;
};

}  // namespace quorate::cli
