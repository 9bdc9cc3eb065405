#include "broker/message/annotations.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_set.h"
#include "broker/fields/field_table.h"
#include "broker/fields/strings.h"

namespace quorate::message {

namespace {

// The length of its name, its type, and the length of its value.
constexpr size_t kFieldOverhead = 6;

bool IsFree(std::string_view key) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"x-death", "x-opt-deaths", "x-delivery-count", "x-exchange", "x-routing-key"});
  constexpr auto kPrefixes =
      std::to_array<std::string_view>({"x-first-death-", "x-last-death-", "x-basic-"});
  return key.starts_with("x-") && key.size() <= fields::kMaxShortString && fields::IsAscii(key) &&
         std::ranges::count(kNames, key) == 0 &&
         std::ranges::none_of(kPrefixes,
                              [&](std::string_view prefix) { return key.starts_with(prefix); });
}

}  // namespace

std::string ReadAnnotations(const amqp10::Value& map) {
  std::string table;
  map.ForEachEntry([&](const amqp10::Value& key, const amqp10::Value& value) {
    const std::string_view name = key.AsText().value_or("");
    if (!IsFree(name) ||
        table.size() + name.size() + value.encoded.size() + kFieldOverhead > kMostAnnotationBytes)
      return;
    fields::PutShortString(table, name);
    fields::FieldView(fields::FieldType::kBytes, value.encoded).AppendTo(table);
  });
  return table;
}

std::string MergeAnnotations(std::string_view older, std::string_view newer) {
  std::string merged(newer);
  if (older.empty()) return merged;
  absl::flat_hash_set<std::string_view> names;
  for (const fields::TableEntry& entry : fields::TableView(newer)) names.insert(entry.name);
  for (const auto& [name, value] : fields::TableView(older)) {
    if (names.contains(name)) continue;
    fields::PutShortString(merged, name);
    value.AppendTo(merged);
  }
  if (merged.size() > kMostAnnotationBytes) merged.resize(newer.size());
  return merged;
}

}  // namespace quorate::message
