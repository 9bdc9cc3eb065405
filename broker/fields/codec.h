#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "base/coding.h"
#include "broker/fields/field_table.h"
#include "broker/fields/strings.h"

// Reads and writes the fields of methods and properties, by their C++ type. A std::string_view is a
// short string.

namespace quorate::fields {

struct LongString {
  std::string_view bytes;

  bool operator==(const LongString&) const = default;
};

template <std::unsigned_integral T>
void ReadField(ByteReader& reader, T& field) {
  field = reader.Fixed<T>();
}
inline void ReadField(ByteReader& reader, std::string_view& field) {
  field = ReadShortString(reader);
}
inline void ReadField(ByteReader& reader, LongString& field) {
  field.bytes = ReadLongString(reader);
}
inline void ReadField(ByteReader& reader, TableView& field) {
  field = TableView(ReadLongString(reader));
  if (!field.Validate().ok()) reader.Fail();
}

template <std::unsigned_integral T>
void PutField(std::string& out, T field) {
  PutFixed(out, field);
}
inline void PutField(std::string& out, std::string_view field) { PutShortString(out, field); }
inline void PutField(std::string& out, LongString field) { PutLongString(out, field.bytes); }
inline void PutField(std::string& out, TableView field) { PutLongString(out, field.bytes()); }

}  // namespace quorate::fields
