#include "storage/rocks/reclaim.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <system_error>
#include <utility>
#include <vector>

#include "storage/rocks/bulk_io.h"
#include "storage/rocks/rocks_view.h"

namespace quorate::storage {
namespace {

// Less than this is not worth a flush or a compaction.
constexpr uint64_t kWorthReclaimingWhenBusy = 16 << 20;
constexpr uint64_t kWorthReclaimingWhenIdle = 1 << 20;
// Other writes wait for one step.
constexpr size_t kMoveStepBytes = 1 << 20;

struct Usage {
  uint64_t table_bytes = 0;
  uint64_t table_values = 0;
  // In tables and memtables.
  uint64_t deletions = 0;
  uint64_t live_blob_bytes = 0;
  uint64_t dead_blob_bytes = 0;
};

Usage Measure(const Database& database, Space space) {
  rocksdb::ColumnFamilyMetaData metadata;
  database.db().GetColumnFamilyMetaData(database.family(space), &metadata);
  Usage usage{.table_bytes = metadata.size};
  database.db().GetIntProperty(
      database.family(space), rocksdb::DB::Properties::kNumDeletesActiveMemTable, &usage.deletions);
  rocksdb::TablePropertiesCollection tables;
  database.Require(database.db().GetPropertiesOfAllTables(database.family(space), &tables));
  for (const auto& [name, table] : tables) {
    usage.table_values += table->num_entries - table->num_deletions;
    usage.deletions += table->num_deletions;
  }
  for (const rocksdb::BlobMetaData& blob : metadata.blob_files) {
    usage.live_blob_bytes += blob.total_blob_bytes - blob.garbage_blob_bytes;
    usage.dead_blob_bytes += blob.garbage_blob_bytes;
  }
  return usage;
}

uint64_t FreeRoom(const Database& database) {
  std::error_code error;
  return std::filesystem::space(database.path(), error).available;
}

// A compaction frees its input only once its output is written.
bool HasRoomToCopy(const Database& database, uint64_t bytes) {
  return FreeRoom(database) / 2 > bytes;
}

// Its view ends with it. One that waited for the writer could keep the room that the writer needs.
std::vector<Remnant> ReadRemnants(const Database& database, FileNumber file) {
  const RocksView view(database);
  BulkReader reader(database.files());
  std::vector<Remnant> step;
  size_t bytes = 0;
  view.ScanReferrers(file, [&](std::string_view place_key, Place place) {
    std::vector<Extent> within;
    std::ranges::copy_if(place.extents, std::back_inserter(within),
                         [&](const Extent& extent) { return extent.file == file; });
    absl::StatusOr<std::string> read = reader.Read(within);
    database.Require(read.status());
    bytes += read->size();
    step.push_back({std::string(place_key), std::move(place), file, *std::move(read)});
    return bytes < kMoveStepBytes;
  });
  return step;
}

bool TablesNeedCompacting(const Database& database, const Usage& usage, uint64_t worthwhile) {
  if (usage.deletions == 0) return false;
  // Compacting a few keys costs little, and shows which of their blobs are dead.
  if (usage.table_bytes < worthwhile) {
    return usage.live_blob_bytes >= worthwhile && HasRoomToCopy(database, usage.table_bytes);
  }
  if (usage.deletions >= usage.table_values) return HasRoomToCopy(database, 0);
  const uint64_t live = usage.table_values - usage.deletions;
  // Rewrite no more than is likely to be freed.
  const uint64_t bytes_per_key = usage.table_bytes / usage.table_values;
  const uint64_t bytes_per_value = bytes_per_key + (usage.live_blob_bytes / usage.table_values);
  return usage.deletions * bytes_per_value >= live * bytes_per_key &&
         HasRoomToCopy(database, live * bytes_per_key);
}

void Compact(const Database& database, Space space, rocksdb::CompactRangeOptions options) {
  options.exclusive_manual_compaction = false;
  // Otherwise a table of deletions may be moved down whole, and stay.
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  const rocksdb::Status status =
      database.db().CompactRange(options, database.family(space), nullptr, nullptr);
  if (!status.IsManualCompactionPaused()) database.Require(status);
}

// A blob file goes once all of it is dead, so a few old messages can keep many of them.
void RewriteBlobsIfMostlyDead(const Database& database, Space space, uint64_t worthwhile) {
  const Usage usage = Measure(database, space);
  if (usage.dead_blob_bytes < std::max(usage.live_blob_bytes, worthwhile) ||
      !HasRoomToCopy(database, usage.live_blob_bytes)) {
    return;
  }
  rocksdb::CompactRangeOptions options;
  options.blob_garbage_collection_policy = rocksdb::BlobGarbageCollectionPolicy::kForce;
  options.blob_garbage_collection_age_cutoff = 1;
  Compact(database, space, options);
}

// Frees the memtables and the write-ahead log, which may hold only what has been consumed.
void FlushIfLarge(const Database& database) {
  uint64_t bytes = 0;
  database.db().GetAggregatedIntProperty(rocksdb::DB::Properties::kCurSizeActiveMemTable, &bytes);
  // Each memtable that is in use takes a mebibyte at once.
  if (bytes <= (kSpaceCount + 1) * kWorthReclaimingWhenIdle) return;
  database.Flush({});
}

}  // namespace

void MoveRemnants(const Database& database, uint64_t worthwhile,
                  absl::FunctionRef<bool(std::span<const Remnant>)> move) {
  for (const auto& [file, live_bytes] :
       database.files().FindSparse(worthwhile, FreeRoom(database))) {
    if (!HasRoomToCopy(database, live_bytes)) return;
    // Once it has died, the file may be filled anew.
    for (uint64_t moved = 0; moved < live_bytes; moved += kMoveStepBytes) {
      const std::vector<Remnant> step = ReadRemnants(database, file);
      if (step.empty()) break;
      if (!move(step)) return;
    }
  }
}

void ReclaimSpace(const Database& database, bool idle) {
  if (idle) FlushIfLarge(database);
  const uint64_t worthwhile = idle ? kWorthReclaimingWhenIdle : kWorthReclaimingWhenBusy;
  for (const Space space : {Space::kLog, Space::kState, Space::kSegments}) {
    if (TablesNeedCompacting(database, Measure(database, space), worthwhile)) {
      Compact(database, space, {});
    }
  }
  for (const Space space : {Space::kLog, Space::kSegments}) {
    RewriteBlobsIfMostlyDead(database, space, worthwhile);
  }
}

}  // namespace quorate::storage
