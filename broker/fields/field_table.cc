#include "broker/fields/field_table.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::fields {
namespace {

constexpr int kHasLength = -1;
constexpr int kUnknownType = -2;

struct TypeTraits {
  // Of the payload.
  int size;
  std::string_view name;
};

constexpr TypeTraits TraitsOf(FieldType type) {
  switch (type) {
    case FieldType::kBool:
      return {1, "bool"};
    case FieldType::kInt8:
      return {1, "byte"};
    case FieldType::kUint8:
      return {1, "unsignedbyte"};
    case FieldType::kInt16:
      return {2, "short"};
    case FieldType::kUint16:
      return {2, "unsignedshort"};
    case FieldType::kInt32:
      return {4, "signedint"};
    case FieldType::kUint32:
      return {4, "unsignedint"};
    case FieldType::kInt64:
    case FieldType::kSpecInt64:
      return {8, "long"};
    case FieldType::kFloat:
      return {4, "float"};
    case FieldType::kDouble:
      return {8, "double"};
    case FieldType::kDecimal:
      return {5, "decimal"};
    case FieldType::kString:
      return {kHasLength, "longstr"};
    case FieldType::kBytes:
      return {kHasLength, "binary"};
    case FieldType::kTimestamp:
      return {8, "timestamp"};
    case FieldType::kVoid:
      return {0, "void"};
    case FieldType::kArray:
      return {kHasLength, "array"};
    case FieldType::kTable:
      return {kHasLength, "table"};
  }
  return {kUnknownType, "unknown"};
}

template <typename T>
T Load(std::string_view payload) {
  return static_cast<T>(ByteReader(payload).Fixed<std::make_unsigned_t<T>>());
}

std::string Store(uint64_t value) {
  std::string payload;
  PutFixed(payload, value);
  return payload;
}

void AppendEntry(std::string& out, std::string_view name, FieldView value) {
  PutShortString(out, name);
  value.AppendTo(out);
}

absl::Status ValidateItems(FieldView container, int depth) {
  if (depth > kMaxNesting) {
    return absl::InvalidArgumentError(Text("tables are nested more than ", kMaxNesting, " deep"));
  }
  for (ByteReader reader(container.payload()); !reader.empty();) {
    const FieldView item = container.type() == FieldType::kTable ? TableEntry::Read(reader).value
                                                                 : FieldView::Read(reader);
    if (!reader.ok()) {
      return absl::InvalidArgumentError("a field is cut short or has an unknown type");
    }
    if (item.type() != FieldType::kTable && item.type() != FieldType::kArray) continue;
    if (absl::Status status = ValidateItems(item, depth + 1); !status.ok()) return status;
  }
  return absl::OkStatus();
}

FieldValue CanonicalValue(FieldView value, int depth) {
  if (const auto flag = value.AsBool()) return FieldValue::Bool(*flag);
  if (const auto integer = value.AsInteger()) return FieldValue::Integer(*integer);
  if (const auto real = value.AsDouble()) return FieldValue::Double(*real);
  if (const auto text = value.AsString()) return FieldValue::String(*text);
  if (depth > kMaxNesting) return FieldValue(value);

  if (const auto array = value.AsArray()) {
    std::vector<FieldValue> items;
    for (const FieldView item : *array) items.push_back(CanonicalValue(item, depth + 1));
    return FieldValue::Array(items);
  }
  if (const auto table = value.AsTable()) {
    std::vector<TableEntry> entries;
    for (const TableEntry& entry : *table) entries.push_back(entry);
    // Stable, so that Find() gives the same answer when a name is repeated.
    std::ranges::stable_sort(entries, {}, &TableEntry::name);
    std::string bytes;
    for (const auto& [name, item] : entries)
      AppendEntry(bytes, name, CanonicalValue(item, depth + 1));
    return FieldValue::Nested(TableView(bytes));
  }
  return FieldValue(value);
}

std::string DecimalText(std::string_view payload) {
  ByteReader reader(payload);
  const size_t places = reader.Fixed<uint8_t>();
  const int64_t number = static_cast<int32_t>(reader.Fixed<uint32_t>());
  std::string digits = Text(std::abs(number));
  if (digits.size() <= places) digits.insert(0, places + 1 - digits.size(), '0');
  const std::string_view all = digits;
  const size_t whole = all.size() - places;
  return Text(number < 0 ? "-" : "", all.substr(0, whole), places > 0 ? "." : "",
              all.substr(whole));
}

}  // namespace

std::string_view NameOf(FieldType type) { return TraitsOf(type).name; }

FieldView FieldView::Read(ByteReader& reader) {
  const auto type = static_cast<FieldType>(reader.Fixed<uint8_t>());
  const int size = TraitsOf(type).size;
  if (size == kUnknownType) {
    reader.Fail();
    return {};
  }
  return {type, size == kHasLength ? ReadLongString(reader) : reader.Bytes(size)};
}

void FieldView::AppendTo(std::string& out) const {
  out.push_back(static_cast<char>(type_));
  if (TraitsOf(type_).size == kHasLength) {
    PutLongString(out, payload_);
  } else {
    out.append(payload_);
  }
}

std::optional<bool> FieldView::AsBool() const {
  if (type_ != FieldType::kBool) return std::nullopt;
  return Load<uint8_t>(payload_) != 0;
}

std::optional<int64_t> FieldView::AsInteger() const {
  switch (type_) {
    case FieldType::kInt8:
      return Load<int8_t>(payload_);
    case FieldType::kUint8:
      return Load<uint8_t>(payload_);
    case FieldType::kInt16:
      return Load<int16_t>(payload_);
    case FieldType::kUint16:
      return Load<uint16_t>(payload_);
    case FieldType::kInt32:
      return Load<int32_t>(payload_);
    case FieldType::kUint32:
      return Load<uint32_t>(payload_);
    case FieldType::kInt64:
    case FieldType::kSpecInt64:
      return Load<int64_t>(payload_);
    default:
      return std::nullopt;
  }
}

std::optional<double> FieldView::AsDouble() const {
  if (type_ == FieldType::kFloat) return std::bit_cast<float>(Load<uint32_t>(payload_));
  if (type_ == FieldType::kDouble) return std::bit_cast<double>(Load<uint64_t>(payload_));
  return std::nullopt;
}

std::optional<std::string_view> FieldView::AsString() const {
  if (type_ != FieldType::kString && type_ != FieldType::kBytes) return std::nullopt;
  return payload_;
}

std::optional<uint64_t> FieldView::AsTimestamp() const {
  if (type_ != FieldType::kTimestamp) return std::nullopt;
  return Load<uint64_t>(payload_);
}

std::optional<ArrayView> FieldView::AsArray() const {
  if (type_ != FieldType::kArray) return std::nullopt;
  return ArrayView(payload_);
}

std::optional<TableView> FieldView::AsTable() const {
  if (type_ != FieldType::kTable) return std::nullopt;
  return TableView(payload_);
}

std::string FieldView::ToText() const {
  if (const auto flag = AsBool()) return *flag ? "true" : "false";
  if (const auto integer = AsInteger()) return Text(*integer);
  if (const auto real = AsDouble()) return Text(*real);
  if (const auto seconds = AsTimestamp()) return Text(*seconds);
  if (type_ == FieldType::kDecimal) return DecimalText(payload_);
  return std::string(AsString().value_or(NameOf(type_)));
}

bool FieldView::operator==(const FieldView& other) const {
  // The common kinds need no allocation.
  if (const auto integer = AsInteger()) return integer == other.AsInteger();
  if (const auto text = AsString()) return text == other.AsString();
  // Widening makes no value nine times as long, so the cost is bounded by the shorter of the two.
  constexpr size_t kMostWidening = 9;
  const auto [shorter, longer] = std::minmax({payload_.size(), other.payload_.size()});
  if (longer > kMostWidening * shorter) return false;
  const FieldValue mine = CanonicalValue(*this, 1);
  const FieldValue theirs = CanonicalValue(other, 1);
  return mine.view().type_ == theirs.view().type_ && mine.view().payload_ == theirs.view().payload_;
}

TableEntry TableEntry::Read(ByteReader& reader) {
  return {.name = ReadShortString(reader), .value = FieldView::Read(reader)};
}

absl::Status TableView::Validate() const { return ValidateItems({FieldType::kTable, bytes_}, 1); }

std::optional<FieldView> TableView::Find(std::string_view name) const {
  for (const TableEntry& entry : *this) {
    if (entry.name == name) return entry.value;
  }
  return std::nullopt;
}

std::string TableView::Canonical() const {
  return std::string(CanonicalValue({FieldType::kTable, bytes_}, 1).view().payload());
}

FieldValue FieldValue::Bool(bool value) {
  return {FieldType::kBool, std::string(1, static_cast<char>(value))};
}

FieldValue FieldValue::Integer(int64_t value) { return {FieldType::kInt64, Store(value)}; }

FieldValue FieldValue::Double(double value) {
  return {FieldType::kDouble, Store(std::bit_cast<uint64_t>(value))};
}

FieldValue FieldValue::String(std::string_view value) {
  return {FieldType::kString, std::string(value)};
}

FieldValue FieldValue::Timestamp(uint64_t seconds) {
  return {FieldType::kTimestamp, Store(seconds)};
}

FieldValue FieldValue::Array(std::span<const FieldValue> items) {
  std::string payload;
  for (const FieldValue& item : items) item.view().AppendTo(payload);
  return {FieldType::kArray, std::move(payload)};
}

FieldValue FieldValue::Nested(TableView table) {
  return {FieldType::kTable, std::string(table.bytes())};
}

Table& Table::Set(std::string_view name, FieldView value) {
  std::string added;
  AppendEntry(added, name, value);
  Erase(name).bytes_.append(added);
  return *this;
}

Table& Table::Erase(std::string_view name) {
  std::string kept;
  for (const TableEntry& entry : view()) {
    if (entry.name != name) AppendEntry(kept, entry.name, entry.value);
  }
  bytes_ = std::move(kept);
  return *this;
}

}  // namespace quorate::fields
