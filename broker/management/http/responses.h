#pragma once

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/error.h"
#include "broker/management/http/http.h"
#include "broker/management/json/json_writer.h"

// Responses in the forms that RabbitMQ's API gives.

namespace quorate::management {

HttpResponse ObjectResponse(absl::FunctionRef<void(JsonWriter&)> write_members,
                            unsigned status = 200);
HttpResponse ArrayResponse(absl::FunctionRef<void(JsonWriter&)> write_items);
// 201 or 204.
HttpResponse Done(bool created = false);

HttpResponse ErrorResponse(unsigned status, std::string_view error, std::string_view reason);
HttpResponse BadRequest(std::string_view reason);
HttpResponse BadRequest(const absl::Status& status);
// For a path that names nothing.
HttpResponse NoSuchObject();
// For a user who is known and lacks a right. It is 401 all the same.
HttpResponse NotAuthorised(std::string_view reason);
HttpResponse WrongMethod(const std::vector<std::string_view>& allowed);
HttpResponse Unavailable(std::string_view reason);
// For a change to the cluster that goes on after the answer: 202, 404, 409 or 503.
HttpResponse AcceptedUnless(const absl::Status& status);
// For a request that was dropped because its client had gone.
HttpResponse HungUp();
HttpResponse Refused(const Error& error);

}  // namespace quorate::management
