#pragma once

#include <istream>
#include <nlohmann/json.hpp>
#include <ostream>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "broker/cli/commands/client_commands.h"

// What the commands that use the HTTP API share, to ask it and to show its answers.

namespace quorate::cli {

using Json = nlohmann::ordered_json;

// `collection`, narrowed to the virtual host if there is one.
std::string PathIn(const Invocation& call, std::string_view collection);
std::string PathOf(const Invocation& call, std::string_view collection, std::string_view name);
// Fails, naming `what`, unless all its text is UTF-8.
absl::StatusOr<std::string> Encode(const Json& request, std::string_view what);
// With its headers.
absl::StatusOr<Json> PropertiesOf(const Publication& publication);

absl::Status NoSuch(const Invocation& call, std::string_view kind, std::string_view name);

// Gives a successful answer to `use`. A member that it misses, or finds of another type, means that
// something else has answered.
absl::Status WithAnswer(const Invocation& call, const absl::StatusOr<std::string>& answer,
                        absl::FunctionRef<absl::Status(const Json&)> use);

// Returns whether the answer is yes.
bool AskForYes(std::string_view question, std::istream& in, std::ostream& out);

absl::Status Print(std::string_view text);
absl::Status PrintJson(const Json& json);

// A cell for the member at `pointer`. It is empty for a figure that is absent because a node is
// down.
std::string Cell(const Json& object, const char* pointer);

}  // namespace quorate::cli
