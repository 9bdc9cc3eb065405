#pragma once

#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "base/coding.h"

// Field tables, kept encoded. The views read them without allocating, and are safe on any bytes:
// iteration ends at the first malformed entry. FieldValue and Table own their bytes.
//
// "The bytes" of a table or an array never include its 32-bit length.

namespace quorate::fields {

// The letters of the 0-9-1 errata, which every client uses.
enum class FieldType : char {
  kBool = 't',
  kInt8 = 'b',
  kUint8 = 'B',
  kInt16 = 's',
  kUint16 = 'u',
  kInt32 = 'I',
  kUint32 = 'i',
  kInt64 = 'l',
  // The specification's letter for kInt64, which py-amqp sends.
  kSpecInt64 = 'L',
  kFloat = 'f',
  kDouble = 'd',
  kDecimal = 'D',
  kString = 'S',
  kBytes = 'x',
  kTimestamp = 'T',
  kVoid = 'V',
  kArray = 'A',
  kTable = 'F',
};

// How deeply tables and arrays may lie within one another.
inline constexpr int kMaxNesting = 64;

class FieldView;
struct TableEntry;
class ArrayView;
class TableView;

// One value of any type. Each As...() gives nothing for a value of another kind.
class FieldView {
 public:
  FieldView() = default;
  // `payload` has the size that `type` requires, and no length in front.
  FieldView(FieldType type, std::string_view payload) : type_(type), payload_(payload) {}

  // Takes a type letter and its value from `reader`, which fails if there are none.
  static FieldView Read(ByteReader& reader);
  void AppendTo(std::string& out) const;

  FieldType type() const { return type_; }
  std::string_view payload() const { return payload_; }

  std::optional<bool> AsBool() const;
  // Of any width.
  std::optional<int64_t> AsInteger() const;
  // A float or a double.
  std::optional<double> AsDouble() const;
  // A string or a byte array.
  std::optional<std::string_view> AsString() const;
  std::optional<uint64_t> AsTimestamp() const;
  std::optional<ArrayView> AsArray() const;
  std::optional<TableView> AsTable() const;

  // For an error message: a scalar's value, or else the type's name.
  std::string ToText() const;

  // Ignores the width of numbers, the difference between strings and byte arrays, and the order of
  // a table's entries.
  bool operator==(const FieldView& other) const;

 private:
  FieldType type_ = FieldType::kVoid;
  std::string_view payload_;
};

// RabbitMQ's name for the type, as its error messages show it: "longstr".
std::string_view NameOf(FieldType type);

struct TableEntry {
  static TableEntry Read(ByteReader& reader);

  std::string_view name;
  FieldView value;
};

// Steps through encoded items.
template <typename Item>
class FieldIterator {
 public:
  explicit FieldIterator(std::string_view bytes) : reader_(bytes) { ++*this; }

  const Item& operator*() const { return item_; }
  FieldIterator& operator++() {
    item_ = Item::Read(reader_);
    return *this;
  }
  bool operator==(std::default_sentinel_t /*end*/) const { return !reader_.ok(); }

 private:
  ByteReader reader_;
  Item item_;
};

class ArrayView {
 public:
  explicit ArrayView(std::string_view bytes) : bytes_(bytes) {}

  FieldIterator<FieldView> begin() const { return FieldIterator<FieldView>(bytes_); }
  std::default_sentinel_t end() const { return {}; }
  bool empty() const { return bytes_.empty(); }

 private:
  std::string_view bytes_;
};

class TableView {
 public:
  TableView() = default;
  explicit TableView(std::string_view bytes) : bytes_(bytes) {}

  // Whether every entry is well formed, at every depth up to kMaxNesting.
  absl::Status Validate() const;

  FieldIterator<TableEntry> begin() const { return FieldIterator<TableEntry>(bytes_); }
  std::default_sentinel_t end() const { return {}; }
  bool empty() const { return bytes_.empty(); }
  std::string_view bytes() const { return bytes_; }

  // The first entry of that name.
  std::optional<FieldView> Find(std::string_view name) const;

  // The bytes of an equal table with sorted entries and widened numbers. Two valid tables give the
  // same bytes exactly when they are equal as values.
  std::string Canonical() const;

  // Compares the bytes. To compare as values, use Canonical().
  bool operator==(const TableView&) const = default;

 private:
  std::string_view bytes_;
};

// A value that owns its bytes.
class FieldValue {
 public:
  // Void.
  FieldValue() = default;
  explicit FieldValue(FieldView view) : type_(view.type()), payload_(view.payload()) {}

  static FieldValue Bool(bool value);
  // 64 bits wide.
  static FieldValue Integer(int64_t value);
  static FieldValue Double(double value);
  static FieldValue String(std::string_view value);
  static FieldValue Timestamp(uint64_t seconds);
  static FieldValue Array(std::span<const FieldValue> items);
  static FieldValue Nested(TableView table);

  FieldView view() const { return {type_, payload_}; }
  // Implicit, as from a string to a string_view.
  operator FieldView() const { return view(); }  // NOLINT(google-explicit-constructor)

 private:
  FieldValue(FieldType type, std::string payload) : type_(type), payload_(std::move(payload)) {}

  FieldType type_ = FieldType::kVoid;
  std::string payload_;
};

// A table that owns its bytes. Edits leave the other entries exactly as they were.
class Table {
 public:
  Table() = default;
  explicit Table(TableView view) : bytes_(view.bytes()) {}

  // Removes any entry of that name and adds one at the end. `value` may view this table.
  Table& Set(std::string_view name, FieldView value);
  // Removes every entry of that name.
  Table& Erase(std::string_view name);

  // Any edit invalidates them.
  TableView view() const { return TableView(bytes_); }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace quorate::fields
