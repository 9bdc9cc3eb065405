#include "broker/cli/commands/answers.h"

#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "broker/cli/settings/values.h"
#include "broker/management/http/target.h"

namespace quorate::cli {

using management::PercentEncode;

std::string PathIn(const Invocation& call, std::string_view collection) {
  return Text("/api/", collection, call.vhost ? "/" + PercentEncode(*call.vhost) : "");
}

std::string PathOf(const Invocation& call, std::string_view collection, std::string_view name) {
  return Text("/api/", collection, "/", PercentEncode(call.vhost.value_or("/")), "/",
              PercentEncode(name));
}

absl::StatusOr<std::string> Encode(const Json& request, std::string_view what) {
  try {
    return request.dump();
  } catch (const Json::type_error&) {
    return Invalid(what, " must be UTF-8");
  }
}

absl::StatusOr<Json> PropertiesOf(const Publication& publication) {
  Json properties = Json::parse(publication.properties, nullptr, /*allow_exceptions=*/false);
  if (!properties.is_object() || !properties.value("headers", Json::object()).is_object()) {
    return Invalid(R"(--properties is not a JSON object such as {"content_type": "text/plain"})");
  }
  for (const std::string& header : publication.headers) {
    const size_t equals = header.find('=');
    if (equals == std::string::npos) return Invalid("--header: '", header, "' is not NAME=VALUE");
    properties["headers"][header.substr(0, equals)] = header.substr(equals + 1);
  }
  return properties;
}

absl::Status NoSuch(const Invocation& call, std::string_view kind, std::string_view name) {
  return absl::NotFoundError(
      Text("there is no ", kind, " '", name, "' in virtual host '", call.vhost.value_or("/"), "'"));
}

absl::Status WithAnswer(const Invocation& call, const absl::StatusOr<std::string>& answer,
                        absl::FunctionRef<absl::Status(const Json&)> use) {
  if (absl::IsNotFound(answer.status()) && call.vhost) {
    return absl::NotFoundError(Text("there is no virtual host '", *call.vhost, "'"));
  }
  if (!answer.ok()) return answer.status();
  try {
    return use(answer->empty() ? Json::object() : Json::parse(*answer));
  } catch (const Json::exception&) {
    return call.api.Unintelligible();
  }
}

bool AskForYes(std::string_view question, std::istream& in, std::ostream& out) {
  out << question << std::flush;
  std::string answer;
  if (!std::getline(in, answer)) out << "\n";
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer)) == "yes";
}

absl::Status Print(std::string_view text) {
  std::cout << text;
  return absl::OkStatus();
}

absl::Status PrintJson(const Json& json) { return Print(json.dump(2) + "\n"); }

std::string Cell(const Json& object, const char* pointer) {
  const Json::json_pointer place(pointer);
  const Json value = object.contains(place) ? object.at(place) : Json();
  if (value.is_null()) return "";
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number_float()) return absl::StrFormat("%.1f", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace quorate::cli
