#pragma once

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "broker/amqp/error.h"
#include "broker/management/http.h"
#include "broker/management/json_writer.h"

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
HttpResponse Refused(const amqp::Error& error);

// An AMQP reply text without the name of its code.
std::string_view DetailOf(std::string_view reply_text);

}  // namespace quorate::management
