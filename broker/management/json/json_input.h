#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "broker/fields/field_table.h"

// JSON is read into AMQP's field values, which is what arguments, headers and policies are kept as.

namespace quorate::management {

// Fails unless `text` is one JSON object, nested at most fields::kMaxNesting deep, whose keys fit a
// short string. A byte-order mark may lead.
absl::StatusOr<fields::Table> ParseJsonObject(std::string_view text);

// Reads the members of an object. Each read gives nothing for a member that is absent, null or
// invalid; the first fault is remembered, so a caller reads all and checks once.
//
// Booleans and numbers may be spelt as strings, as rabbitmqadmin sends them.
class JsonObject {
 public:
  explicit JsonObject(fields::TableView members) : members_(members) {}

  std::optional<fields::FieldView> Find(std::string_view name) const;
  // Makes it a fault for any of them to be absent.
  void Require(std::initializer_list<std::string_view> names);

  std::optional<std::string_view> String(std::string_view name);
  // A string that fits where AMQP puts names and routing keys.
  std::optional<std::string_view> Name(std::string_view name);
  // Gives the position in `choices`.
  std::optional<int> Choice(std::string_view name, std::initializer_list<std::string_view> choices);
  std::optional<bool> Bool(std::string_view name);
  std::optional<int64_t> Integer(std::string_view name, int64_t min = INT64_MIN,
                                 int64_t max = INT64_MAX);
  // `[]` counts as an empty object, because Erlang and PHP write one so.
  std::optional<fields::TableView> Table(std::string_view name);
  std::optional<fields::ArrayView> Array(std::string_view name);
  // An array of strings, or one string with commas.
  std::optional<std::vector<std::string>> Words(std::string_view name);

  // Remembers "'<name>' <complaint>".
  void Refuse(std::string_view name, std::string_view complaint);
  // InvalidArgument after a fault.
  const absl::Status& status() const { return status_; }

 private:
  // `convert` gives nothing for a value that is not what is `expected`.
  template <typename Convert>
  auto Read(std::string_view name, std::string_view expected, Convert convert);

  fields::TableView members_;
  absl::Status status_;
};

}  // namespace quorate::management
