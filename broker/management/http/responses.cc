#include "broker/management/http/responses.h"

#include "base/log.h"

namespace quorate::management {

HttpResponse ObjectResponse(absl::FunctionRef<void(JsonWriter&)> write_members, unsigned status) {
  return {status, WriteJsonObject(write_members)};
}

HttpResponse ArrayResponse(absl::FunctionRef<void(JsonWriter&)> write_items) {
  JsonWriter out;
  out.Array([&] { write_items(out); });
  return {200, std::move(out).Finish()};
}

HttpResponse Done(bool created) { return {created ? 201U : 204U}; }

HttpResponse ErrorResponse(unsigned status, std::string_view error, std::string_view reason) {
  return ObjectResponse(
      [&](JsonWriter& out) {
        out.Member("error", error);
        out.Member("reason", reason);
      },
      status);
}

HttpResponse BadRequest(std::string_view reason) {
  return ErrorResponse(400, "bad_request", reason);
}

HttpResponse BadRequest(const absl::Status& status) {
  return BadRequest(FromAbsl(status.message()));
}

HttpResponse NoSuchObject() { return ErrorResponse(404, "Object Not Found", "Not Found"); }

HttpResponse NotAuthorised(std::string_view reason) {
  return ErrorResponse(401, "not_authorised", reason);
}

HttpResponse WrongMethod(const std::vector<std::string_view>& allowed) {
  std::string list;
  for (const std::string_view method : allowed) {
    list += Text(list.empty() ? "" : ", ", method, method == "GET" ? ", HEAD" : "");
  }
  HttpResponse response = ErrorResponse(405, "method_not_allowed", Text("this path takes ", list));
  response.headers.emplace_back("Allow", list);
  return response;
}

HttpResponse Unavailable(std::string_view reason) {
  return ErrorResponse(503, "unavailable", reason);
}

HttpResponse AcceptedUnless(const absl::Status& status) {
  const std::string_view reason = FromAbsl(status.message());
  if (status.ok()) return {202, "{}"};
  if (absl::IsNotFound(status)) return ErrorResponse(404, "not_found", reason);
  return absl::IsFailedPrecondition(status) ? ErrorResponse(409, "refused", reason)
                                            : Unavailable(reason);
}

HttpResponse HungUp() {
  return Unavailable("the client hung up while its request waited; nothing was changed");
}

HttpResponse Refused(const Error& error) {
  const std::string_view reason = error.text;
  switch (error.kind) {
    case Error::Kind::kNotFound:
      return ErrorResponse(404, "not_found", reason);
    case Error::Kind::kAccessRefused:
      return NotAuthorised(reason);
    default:
      return BadRequest(reason);
  }
}

}  // namespace quorate::management
