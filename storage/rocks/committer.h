#pragma once

#include <rocksdb/write_batch.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "proto/storage.pb.h"
#include "storage/disk.h"
#include "storage/rocks/bulk_io.h"
#include "storage/rocks/database.h"
#include "storage/rocks/flush_pacer.h"
#include "storage/rocks/rocks_disk.h"
#include "storage/rocks/written_bytes.h"

namespace quorate::storage {

// What a value has in a file that is mostly dead.
struct Remnant {
  std::string place_key;
  Place place;
  FileNumber file = 0;
  std::string bytes;
};

// Writes to the database. Large values are synced in the bulk files before RocksDB hears of them,
// so RocksDB alone decides what a crash has kept. For one thread, except where it says otherwise.
class Committer {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kIdle = {};

  Committer(Database& database, const RocksDiskOptions& options);

  // All or none. The batches must stay alive until it returns.
  void Commit(std::span<const DiskBatch> batches, Disk::Sync sync);
  // Skips those whose values have changed since they were read.
  void Move(std::span<const Remnant> remnants);
  // A commit that deletes very many segments leaves their places for this, which takes a step.
  // Returns whether there was one to take.
  bool ReleaseDeleted();
  void SealFilesIfWasteful(uint64_t bytes);
  void FlushIfDue();

  // These two are thread-safe.
  Clock::time_point writing_since() const { return writing_since_; }
  // Of keys and values, since the last call.
  size_t TakeWrittenBytes() { return written_bytes_.exchange(0); }

 private:
  // For each change of the batches, in order: its value's checksum, if that goes to a bulk file.
  std::vector<std::optional<uint64_t>> ChoosePlaced(std::span<const DiskBatch> batches);
  void Add(const DiskBatch::Change& change, std::optional<uint64_t> checksum);
  bool MayHavePlace(Space space, const std::string& place_key) const;
  void StoreDeletions();
  Place WriteValue(Space space, std::span<const SharedBytes> parts, uint64_t checksum);
  std::optional<Place> FindPlace(const std::string& place_key) const;
  void ReplacePlace(const std::string& place_key, const std::optional<Place>& old,
                    std::optional<Place> place);
  void Put(Space space, std::string_view key, std::span<const rocksdb::Slice> parts);
  void PutState(std::string_view key, std::string_view value);
  void Delete(Space space, std::string_view key);
  void Finish(Disk::Sync sync);

  Database& database_;
  const RocksDiskOptions& options_;
  Crew crew_;
  // Most of the log dies within seconds, and its files then die whole.
  BulkAppender log_appender_;
  BulkAppender lasting_appender_;
  WrittenBytes written_;
  FlushPacer flushes_;
  // The hashes of the log's place keys. They spare each small entry four lookups.
  absl::flat_hash_set<uint64_t> placed_in_log_;

  rocksdb::WriteBatch commit_;
  // The places that it changes.
  absl::flat_hash_map<std::string, std::optional<Place>> places_;
  size_t deleted_segments_ = 0;
  // Those whose places it leaves.
  proto::StoredDeletions deletions_;
  std::vector<rocksdb::Slice> parts_;
  bool has_unsynced_ = false;
  std::atomic<Clock::time_point> writing_since_ = kIdle;
  std::atomic<size_t> written_bytes_ = 0;
};

// Of its value.
size_t SizeOf(const DiskBatch::Change& change);

}  // namespace quorate::storage
