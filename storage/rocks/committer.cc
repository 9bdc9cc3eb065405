#include "storage/rocks/committer.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "storage/format.h"

namespace quorate::storage {
namespace {

// A smaller value costs less than the keys of its place, and than a read of its own.
constexpr size_t kSmallestPlaced = 4 << 10;
// With less than this, RocksDB's copies and checksums cost less than a second sync.
constexpr size_t kWorthASync = 32 << 10;
constexpr size_t kLargestKeptCommit = 4 << 20;
// Looking up the places of a whole backlog would hold up every other write.
constexpr size_t kMostReleasedAtOnce = 512;

}  // namespace

size_t SizeOf(const DiskBatch::Change& change) {
  size_t size = 0;
  if (!change.value) return size;
  for (const SharedBytes& part : *change.value) size += part.size();
  return size;
}

Committer::Committer(Database& database, const RocksDiskOptions& options)
    : database_(database),
      options_(options),
      crew_(options.writers),
      log_appender_(database.files(), database.room(), crew_, options.bulk_file_bytes),
      lasting_appender_(database.files(), database.room(), crew_, options.bulk_file_bytes),
      written_(database.files()),
      flushes_(options.buffer_bytes) {
  database_.Scan({}, Space::kState, PlaceKey(Space::kLog, ""), PlaceKey(Space::kLog, kEndOfKeys),
                 [this](std::string_view place_key, std::string_view /*place*/) {
                   placed_in_log_.insert(ChecksumOf(place_key));
                   return true;
                 });
}

void Committer::Commit(std::span<const DiskBatch> batches, Disk::Sync sync) {
  writing_since_ = Clock::now();
  const std::vector<std::optional<uint64_t>> checksums = ChoosePlaced(batches);
  auto checksum = checksums.begin();
  for (const DiskBatch& batch : batches) {
    for (const DiskBatch::Change& change : batch.changes) Add(change, *checksum++);
  }
  Finish(sync);
}

std::vector<std::optional<uint64_t>> Committer::ChoosePlaced(std::span<const DiskBatch> batches) {
  struct Large {
    size_t position = 0;
    const DiskBatch::Change* change = nullptr;
  };
  const bool has_bulk_files = database_.format() >= kBulkFilesFormat;
  std::vector<Large> large;
  std::array<size_t, kSpaceCount> bytes{};
  size_t count = 0;
  for (const DiskBatch& batch : batches) {
    for (const DiskBatch::Change& change : batch.changes) {
      const size_t size = SizeOf(change);
      if (has_bulk_files && MayLieInBulkFiles(change.space) && size >= kSmallestPlaced) {
        large.push_back({count, &change});
        bytes[static_cast<size_t>(change.space)] += size;
      }
      ++count;
    }
  }
  std::erase_if(large, [&](const Large& each) {
    return bytes[static_cast<size_t>(each.change->space)] < kWorthASync;
  });
  std::vector<std::optional<uint64_t>> checksums(count);
  if (large.empty()) return checksums;
  const size_t hands = std::min(large.size(), crew_.HandsFor(std::ranges::max(bytes)));
  crew_.Run(hands, [&](size_t hand) {
    for (size_t i = hand; i < large.size(); i += hands) {
      checksums[large[i].position] = ChecksumOf(*large[i].change->value);
    }
  });
  return checksums;
}

void Committer::Add(const DiskBatch::Change& change, std::optional<uint64_t> checksum) {
  CHECK(change.key < kEndOfKeys);
  const size_t size = SizeOf(change);
  written_bytes_ += change.key.size() + size;
  const bool is_placed = checksum.has_value();
  const std::string place_key = PlaceKey(change.space, change.key);
  const bool may_have_place = MayHavePlace(change.space, place_key);
  if (may_have_place && change.space == Space::kSegments && !change.value &&
      ++deleted_segments_ > kMostReleasedAtOnce) {
    deletions_.add_keys(change.key);
    if (std::cmp_equal(deletions_.keys_size(), kMostReleasedAtOnce)) StoreDeletions();
  } else if (may_have_place || is_placed) {
    ReplacePlace(place_key, may_have_place ? FindPlace(place_key) : std::nullopt,
                 is_placed ? std::optional(WriteValue(change.space, *change.value, *checksum))
                           : std::nullopt);
    if (change.space == Space::kLog) placed_in_log_.erase(ChecksumOf(place_key));
    if (change.space == Space::kLog && is_placed) placed_in_log_.insert(ChecksumOf(place_key));
  }
  if (!change.value) {
    Delete(change.space, change.key);
    return;
  }
  parts_.clear();
  if (!is_placed) {
    for (const SharedBytes& part : *change.value) parts_.emplace_back(part.view());
  }
  Put(change.space, change.key, parts_);
}

bool Committer::MayHavePlace(Space space, const std::string& place_key) const {
  if (space == Space::kLog) return placed_in_log_.contains(ChecksumOf(place_key));
  return MayLieInBulkFiles(space) && database_.files().live_bytes() > 0;
}

// No other change has this one's sequence number.
void Committer::StoreDeletions() {
  if (deletions_.keys().empty()) return;
  PutState(DeletionsKey(database_.db().GetLatestSequenceNumber() + commit_.Count() + 1),
           deletions_.SerializeAsString());
  deletions_.Clear();
}

bool Committer::ReleaseDeleted() {
  writing_since_ = Clock::now();
  bool has_found = false;
  database_.Scan({}, Space::kState, DeletionsKey(0), DeletionsKey(UINT64_MAX),
                 [&](std::string_view key, std::string_view value) {
                   proto::StoredDeletions deletions;
                   if (!deletions.ParseFromArray(value.data(), static_cast<int>(value.size()))) {
                     database_.Require(absl::DataLossError("a list of deletions cannot be read"));
                   }
                   for (const std::string& deleted : deletions.keys()) {
                     // It has been stored anew, which dealt with its old place.
                     if (database_.Get({}, Space::kSegments, deleted)) continue;
                     const std::string place_key = PlaceKey(Space::kSegments, deleted);
                     ReplacePlace(place_key, FindPlace(place_key), std::nullopt);
                   }
                   Delete(Space::kState, key);
                   has_found = true;
                   return false;
                 });
  Finish(Disk::Sync::kNo);
  return has_found;
}

Place Committer::WriteValue(Space space, std::span<const SharedBytes> parts, uint64_t checksum) {
  Place place{.checksum = checksum};
  if (space == Space::kLog) {
    for (const SharedBytes& part : parts) log_appender_.Append(part.view(), place.extents);
    if (parts.size() == 1) written_.Remember(parts.front(), place.extents);
    return place;
  }
  while (!parts.empty()) {
    const WrittenBytes::Run run = written_.FindRun(parts);
    for (const Extent& extent : run.extents) AddExtent(extent, place.extents);
    if (run.extents.empty()) {
      for (const SharedBytes& part : parts.first(run.count)) {
        lasting_appender_.Append(part.view(), place.extents);
      }
    }
    parts = parts.subspan(run.count);
  }
  return place;
}

void Committer::Move(std::span<const Remnant> remnants) {
  writing_since_ = Clock::now();
  for (const Remnant& remnant : remnants) {
    const std::optional<Place> old = FindPlace(remnant.place_key);
    if (old != remnant.place) continue;
    // Damage moves along, and the old checksum still tells it.
    Place place{.checksum = old->checksum};
    std::string_view rest = remnant.bytes;
    for (const Extent& extent : old->extents) {
      if (extent.file == remnant.file) {
        lasting_appender_.Append(rest.substr(0, extent.size), place.extents);
        rest.remove_prefix(extent.size);
      } else {
        AddExtent(extent, place.extents);
      }
    }
    CHECK(rest.empty());
    ReplacePlace(remnant.place_key, old, std::move(place));
  }
  Finish(Disk::Sync::kNo);
}

void Committer::SealFilesIfWasteful(uint64_t bytes) {
  writing_since_ = Clock::now();
  log_appender_.SealIfWasteful(bytes);
  lasting_appender_.SealIfWasteful(bytes);
  Finish(Disk::Sync::kNo);
}

std::optional<Place> Committer::FindPlace(const std::string& place_key) const {
  const auto changed = places_.find(place_key);
  return changed != places_.end() ? changed->second : database_.GetPlace({}, place_key);
}

void Committer::ReplacePlace(const std::string& place_key, const std::optional<Place>& old,
                             std::optional<Place> place) {
  if (!old && !place) return;
  if (old) {
    database_.files().Release(old->extents);
    for (const auto& [file, bytes] : BytesByFile(old->extents)) {
      Delete(Space::kState, ReferrerKey(file, place_key));
    }
  }
  if (place) {
    database_.files().Hold(place->extents);
    for (const auto& [file, bytes] : BytesByFile(place->extents)) {
      PutState(ReferrerKey(file, place_key), "");
    }
    PutState(place_key, place->Encode());
  } else {
    Delete(Space::kState, place_key);
  }
  places_[place_key] = std::move(place);
}

void Committer::Put(Space space, std::string_view key, std::span<const rocksdb::Slice> parts) {
  size_t size = 0;
  for (const rocksdb::Slice& part : parts) size += part.size();
  flushes_.OnChange(space, key, size);
  const rocksdb::Slice whole_key(key);
  database_.Require(commit_.Put(database_.family(space), rocksdb::SliceParts(&whole_key, 1),
                                rocksdb::SliceParts(parts.data(), static_cast<int>(parts.size()))));
}

void Committer::PutState(std::string_view key, std::string_view value) {
  Put(Space::kState, key, std::array{rocksdb::Slice(value)});
}

void Committer::Delete(Space space, std::string_view key) {
  flushes_.OnChange(space, key, 0);
  database_.Require(commit_.Delete(database_.family(space), key));
}

void Committer::Finish(Disk::Sync sync) {
  StoreDeletions();
  database_.Require(log_appender_.Sync());
  database_.Require(lasting_appender_.Sync());
  for (const auto& [file, use] : database_.files().ChangedUses()) {
    if (use.live_bytes == 0) {
      Delete(Space::kState, UseKey(file));
      sync = Disk::Sync::kYes;
      continue;
    }
    proto::StoredFileUse stored;
    stored.set_live_bytes(use.live_bytes);
    stored.set_size(use.size);
    PutState(UseKey(file), stored.SerializeAsString());
  }

  rocksdb::WriteOptions options;
  options.sync = sync == Disk::Sync::kYes;
  if (commit_.Count() > 0 || (options.sync && has_unsynced_)) {
    database_.Require(database_.db().Write(options, &commit_));
    const uint64_t sequence = database_.db().GetLatestSequenceNumber();
    if (options.sync) {
      database_.Require(database_.mark().Raise(sequence));
      if (options_.on_sync) options_.on_sync(Clock::now() - writing_since_.load());
    }
    has_unsynced_ = !options.sync;
    database_.files().OnCommitted(sequence);
  }
  if (commit_.GetDataSize() > kLargestKeptCommit) commit_ = rocksdb::WriteBatch();
  commit_.Clear();
  places_.clear();
  deleted_segments_ = 0;
  writing_since_ = kIdle;
}

void Committer::FlushIfDue() {
  if (!flushes_.IsDue()) return;
  rocksdb::FlushOptions options;
  options.wait = false;
  // Otherwise the call itself would wait for earlier flushes.
  options.allow_write_stall = true;
  writing_since_ = Clock::now();
  database_.Flush(options);
  writing_since_ = kIdle;
  flushes_.OnFlushed();
}

}  // namespace quorate::storage
