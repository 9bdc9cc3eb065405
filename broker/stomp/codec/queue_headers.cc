#include "broker/stomp/codec/queue_headers.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/coding.h"
#include "broker/auth/crypto.h"
#include "broker/fields/field_table.h"

namespace quorate::stomp {

namespace {

using fields::FieldValue;

// RabbitMQ's name, so that a durable subscription finds the queue that was migrated from there. It
// has the MD5 of the pair in Erlang's external term format.
std::string NameOfSubscription(std::string_view key, std::string_view id) {
  std::string term = "\x83h\x02";
  for (const std::string_view text : {key, id}) {
    term.push_back(text.empty() ? 'j' : 'k');
    if (!text.empty()) PutFixed(term, static_cast<uint16_t>(text.size()));
    term.append(text);
  }
  return "stomp-subscription-" + absl::WebSafeBase64Escape(auth::Digest(EVP_md5(), term));
}

std::string ReadQueueArguments(HeaderReader& headers) {
  fields::Table arguments;
  for (const std::string_view name :
       {"x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-max-priority",
        "x-stream-max-segment-size-bytes", "x-stream-filter-size-bytes"}) {
    if (const auto number = headers.Integer(name))
      arguments.Set(name, FieldValue::Integer(*number));
  }
  for (const std::string_view name :
       {"x-queue-type", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-max-age"}) {
    if (const auto text = headers.Name(name)) arguments.Set(name, FieldValue::String(*text));
  }
  return arguments.bytes();
}

// The session layer judges any other text.
FieldValue ReadStreamOffset(std::string_view text) {
  absl::string_view rest = ToAbsl(text);
  const bool is_offset = absl::ConsumePrefix(&rest, "offset=");
  int64_t number = 0;
  if ((!is_offset && !absl::ConsumePrefix(&rest, "timestamp=")) ||
      !absl::SimpleAtoi(rest, &number) || number < 0)
    return FieldValue::String(text);
  return is_offset ? FieldValue::Integer(number) : FieldValue::Timestamp(number);
}

}  // namespace

bool SaysDurable(HeaderReader& headers) {
  return headers.Flag("durable").value_or(headers.Flag("persistent").value_or(false));
}

catalog::QueueDeclaration ReadDeclaration(HeaderReader& headers, const Destination& destination,
                                          std::string_view random) {
  catalog::QueueDeclaration declaration{.arguments = ReadQueueArguments(headers)};
  if (destination.is_queue()) {
    // The header persistent is about the message.
    declaration.name = destination.key;
    declaration.durable = headers.Flag("durable").value_or(true);
    declaration.exclusive = declaration.auto_delete = !declaration.durable;
  } else {
    declaration.durable = SaysDurable(headers);
    if (declaration.durable) headers.Require("id");
    const std::string_view id = declaration.durable ? headers.Name("id").value_or("") : random;
    declaration.name =
        headers.Name("x-queue-name").value_or(NameOfSubscription(destination.key, id));
    declaration.exclusive = destination.kind == Destination::Kind::kExchange;
    declaration.auto_delete = true;
  }
  declaration.exclusive = headers.Flag("exclusive").value_or(declaration.exclusive);
  declaration.auto_delete = headers.Flag("auto-delete").value_or(declaration.auto_delete);
  if (headers.frame().Find("x-queue-type") == "stream") {
    declaration.durable = true;
    declaration.exclusive = false;
  }
  return declaration;
}

std::string ReadConsumerArguments(HeaderReader& headers) {
  fields::Table arguments;
  if (const auto priority = headers.Integer("x-priority"))
    arguments.Set("x-priority", FieldValue::Integer(*priority));
  if (const auto offset = headers.Name("x-stream-offset"))
    arguments.Set("x-stream-offset", ReadStreamOffset(*offset));
  if (const auto filter = headers.frame().Find("x-stream-filter")) {
    std::vector<FieldValue> values;
    for (const absl::string_view value : absl::StrSplit(ToAbsl(*filter), ',', absl::SkipEmpty()))
      values.push_back(FieldValue::String(FromAbsl(value)));
    arguments.Set("x-stream-filter", FieldValue::Array(values));
  }
  if (const auto matches = headers.Flag("x-stream-match-unfiltered"))
    arguments.Set("x-stream-match-unfiltered", FieldValue::Bool(*matches));
  return arguments.bytes();
}

}  // namespace quorate::stomp
