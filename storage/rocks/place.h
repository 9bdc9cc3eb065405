#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/bytes.h"
#include "storage/disk.h"

// A large value lies in the bulk files, and RocksDB has an empty value under its key. What says
// where it lies is in Space::kState, under keys that no view shows.

namespace quorate::storage {

// No file has the number zero.
using FileNumber = uint64_t;

// Those keys begin with it, and no table's do.
inline constexpr std::string_view kEndOfKeys = "\xff";

struct Extent {
  uint64_t end() const { return uint64_t{offset} + size; }
  bool operator==(const Extent&) const = default;

  FileNumber file = 0;
  uint32_t offset = 0;
  uint32_t size = 0;
};

// Lengthens the last of `extents` instead, if `next` continues it.
void AddExtent(const Extent& next, std::vector<Extent>& extents);

// Whether one read should take both, and what lies between them.
bool FollowsClosely(const Extent& first, const Extent& second);

absl::btree_map<FileNumber, uint64_t> BytesByFile(std::span<const Extent> extents);

// The value is its extents, joined. Several values may share bytes.
struct Place {
  static std::optional<Place> Parse(std::string_view encoded);
  std::string Encode() const;
  bool operator==(const Place&) const = default;

  uint64_t checksum = 0;
  std::vector<Extent> extents;
};

uint64_t ChecksumOf(std::span<const SharedBytes> parts);
uint64_t ChecksumOf(std::string_view value);

inline bool MayLieInBulkFiles(Space space) { return space != Space::kState; }

// Holds a StoredPlace.
std::string PlaceKey(Space space, std::string_view key);
// Holds nothing, and says that the value of `place_key` has an extent in `file`.
std::string ReferrerKey(FileNumber file, std::string_view place_key);
// Holds a StoredFileUse.
std::string UseKey(FileNumber file);
// The inverse.
FileNumber FileOfUseKey(std::string_view key);
// Holds StoredDeletions.
std::string DeletionsKey(uint64_t number);

}  // namespace quorate::storage
