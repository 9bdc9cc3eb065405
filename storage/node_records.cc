#include "storage/node_records.h"

#include <utility>

#include "storage/keys.h"

namespace quorate::storage {

void PutNodeRecord(std::string_view name, std::string value, DiskBatch& batch) {
  Put(Space::kState, Key(Table::kNodeRecord).append(name), std::move(value), batch);
}

std::optional<std::string> GetNodeRecord(const DiskView& view, std::string_view name) {
  return view.Get(Space::kState, Key(Table::kNodeRecord).append(name));
}

}  // namespace quorate::storage
