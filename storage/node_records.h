#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/disk.h"

// Values that belong to the node rather than to a group, such as its identity.

namespace quorate::storage {

void PutNodeRecord(std::string_view name, std::string value, DiskBatch& batch);

std::optional<std::string> GetNodeRecord(const DiskView& view, std::string_view name);

}  // namespace quorate::storage
