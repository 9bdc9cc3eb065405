#include "storage/keys.h"

#include <utility>
#include <vector>

namespace quorate::storage {

std::string PrefixEnd(std::string prefix) {
  // The table's byte is never 0xff, so something remains.
  while (prefix.back() == '\xff') prefix.pop_back();
  prefix.back() = static_cast<char>(static_cast<uint8_t>(prefix.back()) + 1);
  return prefix;
}

void Put(Space space, std::string key, std::string value, DiskBatch& batch) {
  batch.changes.push_back({space, std::move(key), std::vector{SharedBytes(std::move(value))}});
}

void Delete(Space space, std::string key, DiskBatch& batch) {
  batch.changes.push_back({space, std::move(key), std::nullopt});
}

}  // namespace quorate::storage
