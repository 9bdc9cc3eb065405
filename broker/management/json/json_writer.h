#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "broker/fields/field_table.h"

namespace quorate::management {

// Which members to show, at any depth. With none named, all are shown.
struct Columns {
  // From "name,message_stats.publish".
  static Columns Parse(std::string_view list);

  std::map<std::string, Columns, std::less<>> members;
};

// Writes JSON text as it goes, so that a long listing needs no tree and a column that is not
// wanted costs nothing.
//
// A value is a boolean, a number, a string, nullptr, an optional, an AMQP field or table, a range
// of values, or a function that writes the members of an object.
class JsonWriter {
 public:
  // Sorts absent values first, then numbers, then strings.
  using SortKey = std::variant<std::monostate, double, std::string>;

  // The value that `write` gives to the one path in `column`.
  static SortKey KeyOf(const Columns& column, absl::FunctionRef<void(JsonWriter&)> write);

  template <typename T>
  void Value(const T& value) {
    if constexpr (std::is_null_pointer_v<T>) {
      Null();
    } else if constexpr (std::is_same_v<T, bool>) {
      Bool(value);
    } else if constexpr (std::signed_integral<T>) {
      Signed(value);
    } else if constexpr (std::unsigned_integral<T>) {
      Unsigned(value);
    } else if constexpr (std::floating_point<T>) {
      Real(value);
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      String(value);
    } else if constexpr (std::is_same_v<T, fields::TableView>) {
      Table(value);
    } else if constexpr (std::is_convertible_v<const T&, fields::FieldView>) {
      Field(value);
    } else if constexpr (std::invocable<const T&>) {
      Enclose('{', '}', value);
    } else if constexpr (requires { value.has_value(); }) {
      value ? Value(*value) : Null();
    } else {
      Array([&] {
        for (const auto& item : value) Value(item);
      });
    }
  }

  // `write_items` calls Value() for each.
  void Array(absl::FunctionRef<void()> write_items) { Enclose('[', ']', write_items); }

  template <typename T>
  void Member(std::string_view name, const T& value) {
    if (Shows(name)) WriteMember(name, [&] { Value(value); });
  }
  void ArrayMember(std::string_view name, absl::FunctionRef<void()> write_items) {
    if (Shows(name)) WriteMember(name, [&] { Array(write_items); });
  }

  // Applies `columns` to the objects that `write` writes.
  void Select(const Columns& columns, absl::FunctionRef<void()> write);

  // Spares a long text the copies of growing. Pages that stay unused take no memory.
  void Reserve(size_t bytes) { text_.reserve(bytes); }
  size_t size() const { return text_.size(); }
  std::string Finish() && { return std::move(text_); }

 private:
  bool Shows(std::string_view name) const {
    return columns_ == nullptr || columns_->members.contains(name);
  }
  void WriteMember(std::string_view name, absl::FunctionRef<void()> write_value);
  void Enclose(char open, char close, absl::FunctionRef<void()> write_contents);
  // Adds a comma first if one is due.
  void Append(std::string_view token);

  void Null();
  void Bool(bool value);
  void Signed(int64_t value);
  void Unsigned(uint64_t value);
  void Real(double value);
  void String(std::string_view value);
  void Field(fields::FieldView value);
  void Table(fields::TableView table);

  std::string text_;
  // Null if all members are shown at this depth.
  const Columns* columns_ = nullptr;
  // Present within KeyOf(), which needs no text.
  std::optional<SortKey> key_;
};

// A client's bytes as a string that loses none of them: themselves if they are UTF-8, and otherwise
// in RabbitMQ's form, "Not UTF-8, base64 is: ...". AMQP fields and tables are always written so.
std::string LosslessText(std::string_view bytes);
std::string FromLosslessText(std::string_view text);

// The text of the object whose members `write` writes.
std::string WriteJsonObject(absl::FunctionRef<void(JsonWriter&)> write);

}  // namespace quorate::management
