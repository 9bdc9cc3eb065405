#include "storage/rocks/rocks_view.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace quorate::storage {

RocksView::RocksView(const Database& database) : database_(database) {
  database_.files().Pin([this] {
    snapshot_ = database_.db().GetSnapshot();
    return snapshot_->GetSequenceNumber();
  });
}

RocksView::~RocksView() {
  database_.files().Unpin(snapshot_->GetSequenceNumber());
  database_.db().ReleaseSnapshot(snapshot_);
}

std::optional<std::string> RocksView::Get(Space space, std::string_view key) const {
  std::optional<std::string> value = database_.Get(Options(), space, key);
  if (!value || !value->empty()) return value;
  BulkReader reader(database_.files());
  return ReadPlaced(space, key, reader);
}

std::vector<std::vector<SharedBytes>> RocksView::GetInParts(
    Space space, std::span<const std::string> keys) const {
  std::vector<std::vector<SharedBytes>> values(keys.size());
  std::vector<Place> places(keys.size());
  std::vector<Extent> extents;
  for (size_t i = 0; i < keys.size(); ++i) {
    std::optional<std::string> value = database_.Get(Options(), space, keys[i]);
    if (value && value->empty() && MayLieInBulkFiles(space))
      places[i] = database_.GetPlace(Options(), PlaceKey(space, keys[i])).value_or(Place());
    if (value && places[i].extents.empty()) values[i].emplace_back(*std::move(value));
    extents.insert(extents.end(), places[i].extents.begin(), places[i].extents.end());
  }
  absl::StatusOr<std::vector<SharedBytes>> parts = ReadExtents(database_.files(), extents);
  database_.Require(parts.status());
  auto next = parts->begin();
  for (size_t i = 0; i < keys.size(); ++i) {
    for (size_t left = places[i].extents.size(); left > 0; --left)
      values[i].push_back(std::move(*next++));
    if (!places[i].extents.empty()) RequireChecksum(places[i], ChecksumOf(values[i]));
  }
  return values;
}

void RocksView::Scan(Space space, std::string_view begin, std::string_view end,
                     Visitor visit) const {
  BulkReader reader(database_.files());
  database_.Scan(Options(), space, begin, std::min(end, kEndOfKeys),
                 [&](std::string_view key, std::string_view value) {
                   return value.empty() ? visit(key, ReadPlaced(space, key, reader))
                                        : visit(key, value);
                 });
}

void RocksView::ScanReferrers(
    FileNumber file, absl::FunctionRef<bool(std::string_view place_key, Place)> visit) const {
  const std::string prefix = ReferrerKey(file, "");
  database_.Scan(Options(), Space::kState, prefix, ReferrerKey(file + 1, ""),
                 [&](std::string_view key, std::string_view /*nothing*/) {
                   const std::string_view place_key = key.substr(prefix.size());
                   std::optional<Place> place = database_.GetPlace(Options(), place_key);
                   CHECK(place);
                   return visit(place_key, *std::move(place));
                 });
}

rocksdb::ReadOptions RocksView::Options() const {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  return options;
}

std::string RocksView::ReadPlaced(Space space, std::string_view key, BulkReader& reader) const {
  if (!MayLieInBulkFiles(space)) return {};
  const std::optional<Place> place = database_.GetPlace(Options(), PlaceKey(space, key));
  if (!place) return {};
  absl::StatusOr<std::string> value = reader.Read(place->extents);
  database_.Require(value.status());
  RequireChecksum(*place, ChecksumOf(*value));
  return *std::move(value);
}

void RocksView::RequireChecksum(const Place& place, uint64_t checksum) const {
  if (checksum == place.checksum) return;
  const Extent& first = place.extents.front();
  database_.Require(absl::DataLossError(Text("the value that begins at byte ", first.offset, " of ",
                                             database_.files().PathOf(first.file).string(),
                                             " fails its checksum")));
}

}  // namespace quorate::storage
