#include "storage/rocks/database.h"

#include <rocksdb/cache.h>
#include <rocksdb/listener.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <cstdlib>
#include <string>
#include <system_error>

#include "absl/strings/ascii.h"
#include "base/heap.h"
#include "base/log.h"
#include "proto/storage.pb.h"

namespace quorate::storage {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMebibyte = 1 << 20;

fs::path DatabasePath(const fs::path& store) { return store / "db"; }

absl::Status FromRocks(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const bool is_damage = status.IsCorruption() || status.IsInvalidArgument() ||
                         status.IsNotFound() || status.IsPathNotFound();
  return {is_damage ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
          absl::StripAsciiWhitespace(status.ToString())};
}

// RocksDB's own log file would be one more thing to write to a full disk. Its errors reach us as
// statuses.
class SilentLogger final : public rocksdb::Logger {
 public:
  SilentLogger() : Logger(rocksdb::InfoLogLevel::HEADER_LEVEL) {}
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

class BackgroundErrorListener final : public rocksdb::EventListener {
 public:
  explicit BackgroundErrorListener(const Database& database) : database_(database) {}

  void OnBackgroundError(rocksdb::BackgroundErrorReason /*reason*/,
                         rocksdb::Status* error) override {
    // Closing abandons a flush, whose data is still in the write-ahead log.
    if (!error->IsShutdownInProgress()) database_.Require(*error);
  }

 private:
  const Database& database_;
};

// Each of RocksDB's threads would keep the buffers of its last job.
class HeapTrimmer final : public rocksdb::EventListener {
 public:
  void OnFlushCompleted(rocksdb::DB* /*db*/, const rocksdb::FlushJobInfo& /*job*/) override {
    TrimOwnHeap();
  }
  void OnCompactionCompleted(rocksdb::DB* /*db*/,
                             const rocksdb::CompactionJobInfo& /*job*/) override {
    TrimOwnHeap();
  }
};

rocksdb::DBOptions CommonOptions() {
  rocksdb::DBOptions options;
  options.info_log = std::make_shared<SilentLogger>();
  options.listeners.push_back(std::make_shared<HeapTrimmer>());
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.max_background_jobs = 3;
  options.max_file_opening_threads = 1;
  options.max_manifest_file_size = 16 * kMebibyte;
  // Keeps a flush from leaving so much to write back that a commit's sync waits behind it.
  options.bytes_per_sync = kMebibyte;
  // There is one writer.
  options.allow_concurrent_memtable_write = false;
  // Replay stops at the first bad record; the sync mark then says whether that lost anything.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kPointInTimeRecovery;
  // The tables then hold exactly the writes up to one sequence number, and the write-ahead log that
  // a restart replays is never longer than one set of memtables.
  options.atomic_flush = true;
  return options;
}

// In the order of Space.
std::vector<rocksdb::ColumnFamilyDescriptor> Families() {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::NewLRUCache(8 * kMebibyte, /*num_shard_bits=*/2);
  table.block_size = 16 << 10;

  rocksdb::ColumnFamilyOptions plain;
  plain.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  plain.compression = rocksdb::kNoCompression;
  // The FlushPacer acts first.
  plain.write_buffer_size = 192 * kMebibyte;
  plain.max_write_buffer_number = 3;
  // A group's keys in one table are mostly written, and deleted, in order. Searching the memtable
  // from its top for each would make a checkpoint hold up commits several times as long. The hints
  // are not known to be safe beside DeleteRange.
  plain.memtable_insert_with_hint_prefix_extractor.reset(
      rocksdb::NewCappedPrefixTransform(1 + sizeof(uint64_t)));
  plain.level_compaction_dynamic_level_bytes = true;
  plain.max_compaction_bytes = 256 * kMebibyte;
  // A delayed write looks like a stalled disk, which costs more than slower reads.
  plain.level0_slowdown_writes_trigger = 48;
  plain.level0_stop_writes_trigger = 64;

  // Compaction moves the keys of log entries and segments, and leaves their bodies where they are.
  // Nobody accounts for the room that copying them would take.
  rocksdb::ColumnFamilyOptions blobs = plain;
  blobs.enable_blob_files = true;
  blobs.min_blob_size = 1 << 10;
  blobs.blob_file_size = 16 * kMebibyte;

  return {{"log", blobs}, {rocksdb::kDefaultColumnFamilyName, plain}, {"segments", blobs}};
}

enum class Access : bool { kReadOnly, kReadWrite };

absl::Status OpenInstance(const rocksdb::DBOptions& options, const fs::path& store, Access access,
                          Database::Instance& instance) {
  rocksdb::DB* db = nullptr;
  std::vector<rocksdb::ColumnFamilyHandle*> handles;
  const std::string path = DatabasePath(store);
  const rocksdb::Status opened =
      access == Access::kReadOnly
          ? rocksdb::DB::OpenForReadOnly(options, path, Families(), &handles, &db)
          : rocksdb::DB::Open(options, path, Families(), &handles, &db);
  if (!opened.ok()) return FromRocks(opened);
  instance.db.reset(db);
  for (rocksdb::ColumnFamilyHandle* handle : handles) instance.families.emplace_back(handle);
  return absl::OkStatus();
}

absl::Status Populate(const fs::path& store, Room& room) {
  const std::unique_ptr<rocksdb::Env> environment =
      rocksdb::NewCompositeEnv(std::make_shared<PatientFileSystem>(room));
  rocksdb::DBOptions options = CommonOptions();
  options.env = environment.get();
  options.create_if_missing = true;
  options.create_missing_column_families = true;
  Database::Instance instance;
  absl::Status status = OpenInstance(options, store, Access::kReadWrite, instance);
  if (status.ok()) status = File::SyncDirectory(DatabasePath(store));
  return status.ok() ? SyncMark::Create(store) : status;
}

// Replays the write-ahead log only up to a sequence number, and notes the numbers that it holds.
class ReplayFilter final : public rocksdb::WalFilter {
 public:
  explicit ReplayFilter(uint64_t limit) : limit_(limit) {}

  const char* Name() const override { return "ReplayFilter"; }

  WalProcessingOption LogRecordFound(unsigned long long /*number*/, const std::string& /*name*/,
                                     const rocksdb::WriteBatch& batch,
                                     rocksdb::WriteBatch* /*replacement*/,
                                     bool* /*replaced*/) override {
    // A serialised batch starts with the sequence number of its first change.
    const uint64_t first =
        boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(batch.Data().data()));
    if (runs_.empty() || runs_.back().end != first) runs_.push_back({first, first});
    runs_.back().end += batch.Count();
    return first <= limit_ ? WalProcessingOption::kContinueProcessing
                           : WalProcessingOption::kIgnoreCurrentRecord;
  }

  // How far the log carries on from `sequence` without a gap.
  uint64_t Extend(uint64_t sequence) const {
    for (const Run& run : runs_) {
      if (run.begin > sequence + 1) break;
      sequence = std::max(sequence + 1, run.end) - 1;
    }
    return sequence;
  }

 private:
  struct Run {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  uint64_t limit_;
  std::vector<Run> runs_;
};

// RocksDB checks its tables when it opens, but its blob files only when it reads them.
absl::Status CheckBlobFiles(const Database::Instance& instance, const fs::path& store) {
  rocksdb::ColumnFamilyMetaData metadata;
  instance.db->GetColumnFamilyMetaData(
      instance.families[static_cast<size_t>(Space::kSegments)].get(), &metadata);
  for (const rocksdb::BlobMetaData& blob : metadata.blob_files) {
    const fs::path path = DatabasePath(store) / fs::path(blob.blob_file_name).filename();
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    if (error) return FileError("open", path, error.value());
    if (size != blob.blob_file_size) {
      return absl::DataLossError(
          Text(path.string(), " has ", size, " bytes instead of ", blob.blob_file_size));
    }
  }
  return absl::OkStatus();
}

// Returns the last write that can be recovered along with all before it, or DataLoss if that is
// below `synced`. It changes nothing, so that a file that was moved away can still be put back.
absl::StatusOr<uint64_t> Probe(const fs::path& store, uint64_t synced) {
  ReplayFilter filter(/*limit=*/0);
  rocksdb::DBOptions options = CommonOptions();
  options.wal_filter = &filter;
  Database::Instance instance;
  absl::Status status = OpenInstance(options, store, Access::kReadOnly, instance);
  if (status.ok()) status = CheckBlobFiles(instance, store);
  if (!status.ok()) return status;
  const uint64_t recoverable = filter.Extend(instance.db->GetLatestSequenceNumber());
  if (recoverable >= synced) return recoverable;
  return absl::DataLossError(Text("a file in ", DatabasePath(store).string(),
                                  " is missing or corrupt: ", synced,
                                  " changes were synced, and only ", recoverable, " can be read"));
}

// A power cut can leave the last sectors of the manifest unwritten. RocksDB takes a short last
// record for a torn one, but not one that ends in zeros, so probe again without those.
absl::StatusOr<uint64_t> ProbeWithoutTornManifest(const fs::path& store, uint64_t synced) {
  constexpr size_t kSector = 512;
  const absl::StatusOr<std::string> current = File::Read(DatabasePath(store) / "CURRENT", 64);
  if (!current.ok()) return current.status();
  const fs::path manifest = DatabasePath(store) / current->substr(0, current->find('\n'));
  std::error_code error;
  const uintmax_t size = fs::file_size(manifest, error);
  if (error) return FileError("open", manifest, error.value());
  const absl::StatusOr<std::string> contents = File::Read(manifest, size);
  if (!contents.ok()) return contents.status();
  const size_t written = (contents->find_last_not_of('\0') + kSector) / kSector * kSector;
  if (written >= size) return absl::DataLossError("the manifest is not torn");

  fs::resize_file(manifest, written, error);
  absl::StatusOr<uint64_t> recoverable = Probe(store, synced);
  if (!recoverable.ok()) fs::resize_file(manifest, size, error);
  return recoverable;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& path, bool create) {
  Room room;
  std::unique_ptr<Database> database;
  absl::Status opened = room.Await([&] {
    auto directory = DataDirectory::Open(
        path, create, [&](const fs::path& store) { return Populate(store, room); });
    if (!directory.ok()) return directory.status();
    database = std::make_unique<Database>(*std::move(directory));
    return absl::OkStatus();
  });
  if (!opened.ok()) return opened;
  const absl::StatusOr<int> format = database->directory_.ReadFormat();
  if (!format.ok()) return format.status();
  database->format_ = *format;
  absl::Status recovered = database->Recover();
  if (recovered.ok()) recovered = database->room_.Await([&] { return database->OpenBulkFiles(); });
  if (!recovered.ok()) return database->directory_.Explain(recovered);
  return database;
}

absl::Status Database::Recover() {
  const fs::path store = directory_.store();
  auto mark = SyncMark::Open(store);
  if (!mark.ok()) return mark.status();
  mark_ = *std::move(mark);

  absl::StatusOr<uint64_t> recoverable = Probe(store, mark_->sequence());
  if (absl::IsDataLoss(recoverable.status())) {
    if (auto second = ProbeWithoutTornManifest(store, mark_->sequence()); second.ok()) {
      recoverable = *second;
    }
  }
  if (!recoverable.ok()) return recoverable.status();

  replay_limit_ = std::make_unique<ReplayFilter>(*recoverable);
  rocksdb::DBOptions options = CommonOptions();
  options.env = environment_.get();
  options.wal_filter = replay_limit_.get();
  options.listeners.push_back(std::make_shared<BackgroundErrorListener>(*this));
  const absl::Status opened = OpenInstance(options, store, Access::kReadWrite, instance_);
  // Opening has moved what it replayed into synced tables, and the node will now rely on it.
  return opened.ok() ? mark_->Raise(*recoverable) : opened;
}

absl::Status Database::OpenBulkFiles() {
  FileUses uses;
  bool is_intact = true;
  Scan({}, Space::kState, UseKey(0), UseKey(UINT64_MAX),
       [&](std::string_view key, std::string_view value) {
         proto::StoredFileUse use;
         is_intact = use.ParseFromArray(value.data(), static_cast<int>(value.size()));
         uses[FileOfUseKey(key)] = {use.live_bytes(), use.size()};
         return is_intact;
       });
  if (!is_intact) return absl::DataLossError("the account of a bulk file cannot be read");
  absl::StatusOr<fs::path> folder = directory_.ProvideFolder("bulk");
  if (!folder.ok()) return folder.status();
  auto files = BulkFiles::Open(*std::move(folder), uses, db().GetLatestSequenceNumber());
  if (!files.ok()) return files.status();
  files_ = *std::move(files);
  return absl::OkStatus();
}

absl::Status Database::RaiseFormat(int format) {
  if (format <= format_) return absl::OkStatus();
  absl::Status written = directory_.WriteFormat(format);
  if (written.ok()) format_ = format;
  return written;
}

std::optional<std::string> Database::Get(const rocksdb::ReadOptions& options, Space space,
                                         std::string_view key) const {
  std::string value;
  const rocksdb::Status status = db().Get(options, family(space), key, &value);
  if (status.IsNotFound()) return std::nullopt;
  Require(status);
  return value;
}

void Database::Scan(rocksdb::ReadOptions options, Space space, std::string_view begin,
                    std::string_view end, DiskView::Visitor visit) const {
  const rocksdb::Slice bound(end);
  options.iterate_upper_bound = &bound;
  options.fill_cache = space != Space::kLog;
  const std::unique_ptr<rocksdb::Iterator> cursor(db().NewIterator(options, family(space)));
  cursor->Seek(begin);
  while (cursor->Valid() && visit(cursor->key().ToStringView(), cursor->value().ToStringView())) {
    cursor->Next();
  }
  Require(cursor->status());
}

std::optional<Place> Database::GetPlace(const rocksdb::ReadOptions& options,
                                        std::string_view place_key) const {
  const std::optional<std::string> encoded = Get(options, Space::kState, place_key);
  if (!encoded) return std::nullopt;
  std::optional<Place> place = Place::Parse(*encoded);
  if (!place || place->extents.empty()) {
    Require(absl::DataLossError("the place of a value in the bulk files cannot be read"));
  }
  return place;
}

void Database::Flush(const rocksdb::FlushOptions& options) const {
  Require(
      db().Flush(options, {family(Space::kLog), family(Space::kState), family(Space::kSegments)}));
}

void Database::Require(const rocksdb::Status& status) const {
  if (!status.ok()) Require(FromRocks(status));
}

void Database::Require(const absl::Status& status) const {
  if (status.ok()) return;
  LogError(directory_.Explain(status).message());
  // After a failed sync nothing more may be written, so no destructor must run.
  std::_Exit(EXIT_FAILURE);
}

}  // namespace quorate::storage
