#include <vector>

#include "base/log.h"
#include "broker/fields/field_table.h"
#include "broker/management/json/json_writer.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {
namespace {

using fields::FieldType;
using fields::FieldValue;
using fields::Table;
using fields::TableView;

void CheckEdits(TableView table) {
  const fields::TableEntry first = *table.begin();
  Table edited(table);
  CHECK(!edited.Erase(first.name).view().Find(first.name));
  CHECK(edited.Set(first.name, first.value).view().Validate().ok());
  CHECK(edited.view().Find(first.name)->payload() == first.value.payload());
}

bool RunFieldTables(std::string_view input) {
  const TableView table(input);
  // The views promise to be safe on any bytes.
  for (const auto& [name, value] : table) {
    CHECK(table.Find(name).has_value());
    value.ToText();
  }
  if (!table.Validate().ok()) return false;

  const std::string canonical = table.Canonical();
  CHECK(TableView(canonical).Validate().ok());
  CHECK(TableView(canonical).Canonical() == canonical);
  if (!table.empty()) CheckEdits(table);
  management::JsonWriter().Value(table);
  return true;
}

std::vector<std::string> FieldTablesSeeds() { return {SampleTable()}; }

}  // namespace

std::string SampleTable() {
  Table scalars;
  const auto add = [&](size_t size, std::initializer_list<FieldType> types) {
    for (const FieldType type : types) {
      scalars.Set(fields::NameOf(type), fields::FieldView(type, std::string(size, '\1')));
    }
  };
  using enum FieldType;
  add(0, {kVoid});
  add(1, {kBool, kInt8, kUint8});
  add(2, {kInt16, kUint16, kString, kBytes});
  add(4, {kInt32, kUint32, kFloat});
  add(5, {kDecimal});
  add(8, {kInt64, kDouble, kTimestamp});
  const std::vector items = {FieldValue::String("a"), FieldValue::Nested(scalars.view())};
  return Table(scalars.view()).Set("list", FieldValue::Array(items)).bytes();
}

const Target kFieldTables{"field_tables", RunFieldTables, FieldTablesSeeds};

}  // namespace quorate::fuzzing
