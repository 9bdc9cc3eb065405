#include "broker/cli/rabbitmqctl/rows.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "broker/cli/commands/table.h"

namespace quorate::cli::rabbitmqctl {
namespace {

// These hold AMQP tables, which RabbitMQ shows as lists of Erlang tuples.
bool IsFieldTable(std::string_view column) {
  return column == "arguments" || column == "client_properties";
}

// These are tuples there.
bool IsTuple(std::string_view column) { return column == "protocol"; }

std::string_view TypeOf(const Json& value) {
  if (value.is_number_integer())
    return std::in_range<int32_t>(value.get<int64_t>()) ? "signedint" : "long";
  if (value.is_number()) return "double";
  if (value.is_boolean()) return "bool";
  if (value.is_object()) return "table";
  return value.is_array() ? "array" : "longstr";
}

std::string AsTerm(const Json& value) {
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> items;
  for (const auto& [name, item] : value.items()) {
    items.push_back(value.is_object() ? Text("{", Json(name).dump(), ",", AsTerm(item), "}")
                                      : AsTerm(item));
  }
  return Text("[", absl::StrJoin(items, ","), "]");
}

std::string AsText(const std::string& column, const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return AsTerm(value);
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(AsText("", item));
  return IsTuple(column) ? Text("{", absl::StrJoin(items, ","), "}")
                         : Text("[", absl::StrJoin(items, ", "), "]");
}

Json AsJson(const std::string& column, const Json& value) {
  Json items = Json::array();
  if (value.is_object() && IsFieldTable(column)) {
    for (const auto& [name, item] : value.items()) items.push_back({name, TypeOf(item), item});
    return items;
  }
  if (value.is_object() && value.empty()) return items;
  if (!value.is_string() || (column != "host" && column != "peer_host")) return value;
  for (const absl::string_view part : absl::StrSplit(value.get_ref<const std::string&>(), '.')) {
    int number = 0;
    if (!absl::SimpleAtoi(part, &number)) return value;
    items.push_back(number);
  }
  return items;
}

Json CellOf(const Json& row, const std::string& column) {
  const Json value = row.value(column, Json());
  return value.is_null() ? Json("") : value;
}

void PrintJsonRows(const Json& rows, const Columns& columns, RowStyle style) {
  if (rows.empty() && !style.is_streamed) return Request::Write("[]");
  std::cout << "[\n";
  for (const char* comma = ""; const Json& row : rows) {
    Json shown = Json::object();
    for (const std::string& column : columns) shown[column] = AsJson(column, CellOf(row, column));
    std::cout << std::exchange(comma, ",") << shown.dump() << "\n";
  }
  std::cout << "]\n";
}

}  // namespace

std::string CompactText(const Json& value) { return nlohmann::json(value).dump(); }

void PrintRows(const Request& request, const Json& rows, const Columns& columns, RowStyle style) {
  if (request.as_json()) return PrintJsonRows(rows, columns, style);
  if (rows.empty() && !style.is_streamed) Request::Write("");
  if (rows.empty()) return;
  const std::string formatter = request.Option("formatter", "table");
  std::vector<Row> lines;
  if (formatter != "table" ||
      (style.has_header && !request.Has("no-table-headers") && !request.Has("silent")))
    lines.push_back(columns);
  for (const Json& row : rows) {
    Row& line = lines.emplace_back();
    for (const std::string& column : columns) line.push_back(AsText(column, CellOf(row, column)));
  }
  if (formatter == "pretty_table") {
    std::cout << FormatTable(lines);
    return;
  }
  const bool is_csv = formatter == "csv";
  const auto write = [&](std::string* out, const std::string& cell) {
    *out +=
        is_csv ? Quoted(absl::StrReplaceAll(Printable(cell), {{"\"", "\"\""}})) : Printable(cell);
  };
  for (const Row& line : lines)
    std::cout << absl::StrJoin(line, is_csv ? "," : "\t", write) << "\n";
}

Columns ChooseColumns(const Request& request, std::string_view usual, std::string_view others) {
  const auto split = [](const std::string& list) -> Columns {
    return absl::StrSplit(list, absl::ByAnyChar(" ,"), absl::SkipEmpty());
  };
  if (request.words.empty()) return split(std::string(usual));
  const Columns known = split(Text(usual, " ", others));
  Columns columns = split(absl::StrJoin(request.words, " "));
  Columns unknown = columns;
  std::erase_if(unknown,
                [&](const std::string& column) { return std::ranges::count(known, column) > 0; });
  if (unknown.empty()) return columns;
  throw Failure(kUsage,
                Text("Error (argument validation): Info key(s) ", absl::StrJoin(unknown, ","),
                     " are not supported\nThere are: ", absl::StrJoin(known, ", ")));
}

}  // namespace quorate::cli::rabbitmqctl
