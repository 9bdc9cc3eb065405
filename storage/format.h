#pragma once

namespace quorate::storage {

// The version of all that is stored, which docs/formats.md describes.
inline constexpr int kDataFormat = 10;
// Each format only adds to the one before, so older data opens as it is.
inline constexpr int kOldestDataFormat = 1;
// The first in which large values may lie outside RocksDB.
inline constexpr int kBulkFilesFormat = 4;

}  // namespace quorate::storage
