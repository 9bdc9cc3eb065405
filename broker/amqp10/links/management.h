#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "base/error.h"
#include "broker/amqp10/codec/composite.h"
#include "broker/session/connection.h"

namespace quorate::amqp10 {

// The requests that RabbitMQ's clients send to /management, which look like those of HTTP.

struct ManagementRequest {
  std::string_view method;
  std::string_view path;
  Value body;
};

struct ManagementResponse {
  int status = 0;
  // The encoding of a value, or empty for null.
  std::string body;
  // In place of those: the user lacks a permission, or the connection's new token is refused.
  Refusal forbidden;
};

// `done` may run inside the call, or never. The caller must keep it from running once it has gone.
void HandleManagementRequest(session::Connection& connection, const ManagementRequest& request,
                             absl::AnyInvocable<void(ManagementResponse)> done);

}  // namespace quorate::amqp10
