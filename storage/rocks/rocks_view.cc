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
  if (ChecksumOf(*value) != place->checksum) {
    const Extent& first = place->extents.front();
    database_.Require(absl::DataLossError(
        Text("the value that begins at byte ", first.offset, " of ",
             database_.files().PathOf(first.file).string(), " fails its checksum")));
  }
  return *std::move(value);
}

}  // namespace quorate::storage
