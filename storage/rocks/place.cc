#include "storage/rocks/place.h"

#include <xxhash.h>

#include <memory>

#include "base/coding.h"
#include "base/log.h"
#include "proto/storage.pb.h"

namespace quorate::storage {
namespace {

// It spans the padding of one commit, and a little of what other groups wrote.
constexpr uint64_t kWidestGap = 8 << 10;

std::string NumberedKey(char table, uint64_t number) {
  std::string key = Text(kEndOfKeys, std::string_view(&table, 1));
  PutFixed(key, number);
  return key;
}

}  // namespace

void AddExtent(const Extent& next, std::vector<Extent>& extents) {
  if (!extents.empty() && extents.back().file == next.file && extents.back().end() == next.offset) {
    extents.back().size += next.size;
  } else {
    extents.push_back(next);
  }
}

bool FollowsClosely(const Extent& first, const Extent& second) {
  return first.file == second.file && first.end() <= second.offset &&
         second.offset - first.end() <= kWidestGap;
}

absl::btree_map<FileNumber, uint64_t> BytesByFile(std::span<const Extent> extents) {
  absl::btree_map<FileNumber, uint64_t> bytes;
  auto last = bytes.end();
  for (const Extent& extent : extents) {
    if (last == bytes.end() || last->first != extent.file)
      last = bytes.try_emplace(extent.file).first;
    last->second += extent.size;
  }
  return bytes;
}

std::optional<Place> Place::Parse(std::string_view encoded) {
  proto::StoredPlace stored;
  if (!stored.ParseFromArray(encoded.data(), static_cast<int>(encoded.size())) ||
      stored.file_steps_size() != stored.sizes_size() ||
      stored.gaps_size() != stored.sizes_size()) {
    return std::nullopt;
  }
  Place place{.checksum = stored.checksum()};
  place.extents.reserve(stored.sizes_size());
  Extent last;
  for (int i = 0; i < stored.sizes_size(); ++i) {
    last = {last.file + stored.file_steps(i), static_cast<uint32_t>(last.end() + stored.gaps(i)),
            stored.sizes(i)};
    place.extents.push_back(last);
  }
  return place;
}

std::string Place::Encode() const {
  proto::StoredPlace stored;
  stored.set_checksum(checksum);
  Extent last;
  for (const Extent& extent : extents) {
    stored.add_file_steps(static_cast<int64_t>(extent.file - last.file));
    stored.add_gaps(static_cast<int64_t>(extent.offset - last.end()));
    stored.add_sizes(extent.size);
    last = extent;
  }
  return stored.SerializeAsString();
}

uint64_t ChecksumOf(std::span<const SharedBytes> parts) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  CHECK(XXH3_64bits_reset(state.get()) == XXH_OK);
  for (const SharedBytes& part : parts) {
    XXH3_64bits_update(state.get(), part.view().data(), part.size());
  }
  return XXH3_64bits_digest(state.get());
}

uint64_t ChecksumOf(std::string_view value) { return XXH3_64bits(value.data(), value.size()); }

std::string PlaceKey(Space space, std::string_view key) {
  const char space_byte = static_cast<char>(space);
  return Text(kEndOfKeys, "p", std::string_view(&space_byte, 1), key);
}

std::string ReferrerKey(FileNumber file, std::string_view place_key) {
  return NumberedKey('r', file).append(place_key);
}

std::string UseKey(FileNumber file) { return NumberedKey('u', file); }

std::string DeletionsKey(uint64_t number) { return NumberedKey('d', number); }

FileNumber FileOfUseKey(std::string_view key) {
  return ByteReader(key.substr(kEndOfKeys.size() + 1)).Fixed<FileNumber>();
}

}  // namespace quorate::storage
