#include "broker/management/json/json_writer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/management/json/json_codec.h"

namespace quorate::management {
namespace {

// A listing is mostly such strings, and the library takes long to start on each.
bool NeedsNoEscape(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
}

std::string Quoted(std::string_view text) {
  return NeedsNoEscape(text) ? Text("\"", text, "\"") : JsonString(text);
}

// The first place from `position` on that is not within a character of UTF-8.
size_t EndOfCharacter(std::string_view text, size_t position) {
  while (position < text.size() && (static_cast<uint8_t>(text[position]) & 0xC0U) == 0x80U) {
    ++position;
  }
  return position;
}

}  // namespace

Columns Columns::Parse(std::string_view list) {
  Columns all;
  for (const absl::string_view path : absl::StrSplit(ToAbsl(list), ',', absl::SkipWhitespace())) {
    Columns* level = &all;
    for (const absl::string_view name : absl::StrSplit(absl::StripAsciiWhitespace(path),
                                                       absl::MaxSplits('.', fields::kMaxNesting))) {
      level = &level->members[std::string(name)];
    }
  }
  return all;
}

JsonWriter::SortKey JsonWriter::KeyOf(const Columns& column,
                                      absl::FunctionRef<void(JsonWriter&)> write) {
  JsonWriter writer;
  writer.key_.emplace();
  writer.Select(column, [&] { write(writer); });
  return *std::move(writer.key_);
}

void JsonWriter::Select(const Columns& columns, absl::FunctionRef<void()> write) {
  const Columns* outer = std::exchange(columns_, columns.members.empty() ? nullptr : &columns);
  write();
  columns_ = outer;
}

void JsonWriter::WriteMember(std::string_view name, absl::FunctionRef<void()> write_value) {
  if (!key_) {
    Append(Quoted(name));
    text_ += ':';
  }
  columns_ == nullptr ? write_value() : Select(columns_->members.find(name)->second, write_value);
}

void JsonWriter::Enclose(char open, char close, absl::FunctionRef<void()> write_contents) {
  Append({&open, 1});
  write_contents();
  text_ += close;
}

void JsonWriter::Append(std::string_view token) {
  if (!text_.empty() && text_.back() != '{' && text_.back() != '[' && text_.back() != ':') {
    text_ += ',';
  }
  text_ += token;
}

void JsonWriter::Null() { Append("null"); }

void JsonWriter::Bool(bool value) {
  key_ ? Signed(value ? 1 : 0) : Append(value ? "true" : "false");
}

void JsonWriter::Signed(int64_t value) {
  key_ ? Real(static_cast<double>(value)) : Append(Text(value));
}

void JsonWriter::Unsigned(uint64_t value) {
  key_ ? Real(static_cast<double>(value)) : Append(Text(value));
}

void JsonWriter::Real(double value) {
  if (!key_) {
    Append(value == 0 ? "0.0" : JsonNumber(value));
  } else if (!std::isnan(value)) {
    key_ = value;
  }
}

void JsonWriter::String(std::string_view value) {
  if (key_) {
    key_ = std::string(value);
    return;
  }
  // In pieces, since escaping makes several copies.
  constexpr size_t kPieceBytes = 64 << 10;
  Append("\"");
  while (!value.empty()) {
    const std::string_view piece = value.substr(0, EndOfCharacter(value, kPieceBytes));
    value.remove_prefix(piece.size());
    if (NeedsNoEscape(piece)) {
      text_ += piece;
    } else {
      const std::string quoted = JsonString(piece);
      text_.append(quoted, 1, quoted.size() - 2);
    }
  }
  text_ += '"';
}

void JsonWriter::Field(fields::FieldView value) {
  if (const auto flag = value.AsBool()) return Bool(*flag);
  if (const auto number = value.AsInteger()) return Signed(*number);
  if (const auto seconds = value.AsTimestamp()) return Unsigned(*seconds);
  if (const auto real = value.AsDouble()) return Real(*real);
  if (const auto text = value.AsString()) return String(LosslessText(*text));
  if (const auto table = value.AsTable()) return Table(*table);
  if (const auto array = value.AsArray()) return Value(*array);
  if (value.type() != fields::FieldType::kDecimal) return Null();
  ByteReader decimal(value.payload());
  const auto places = decimal.Fixed<uint8_t>();
  Real(static_cast<int32_t>(decimal.Fixed<uint32_t>()) / std::pow(10.0, places));
}

void JsonWriter::Table(fields::TableView table) {
  Value([&] {
    for (const auto& [name, value] : table) Member(LosslessText(name), value);
  });
}

std::string LosslessText(std::string_view bytes) {
  if (fields::IsUtf8(bytes)) return std::string(bytes);
  return "Not UTF-8, base64 is: " + absl::Base64Escape(ToAbsl(bytes));
}

std::string FromLosslessText(std::string_view text) {
  absl::string_view rest = ToAbsl(text);
  std::string bytes;
  const bool is_encoded = absl::ConsumePrefix(&rest, "Not UTF-8, base64 is: ") &&
                          absl::Base64Unescape(rest, &bytes) && !fields::IsUtf8(bytes);
  return is_encoded ? bytes : std::string(text);
}

std::string WriteJsonObject(absl::FunctionRef<void(JsonWriter&)> write) {
  JsonWriter writer;
  writer.Value([&] { write(writer); });
  return std::move(writer).Finish();
}

}  // namespace quorate::management
