#pragma once

#include <rocksdb/db.h>
#include <rocksdb/wal_filter.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/disk.h"
#include "storage/rocks/bulk_files.h"
#include "storage/rocks/data_directory.h"
#include "storage/rocks/patient_file_system.h"
#include "storage/rocks/sync_mark.h"

namespace quorate::storage {

// An open RocksDB with a column family for each Space, and its bulk files, which have been checked
// to hold every write that was ever synced.
class Database {
 public:
  // Waits while the disk is full. An error's message is one line for an operator.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& path,
                                                        bool create);

  explicit Database(DataDirectory directory) : directory_(std::move(directory)) {}

  rocksdb::DB& db() const { return *instance_.db; }
  rocksdb::ColumnFamilyHandle* family(Space space) const {
    return instance_.families[static_cast<size_t>(space)].get();
  }
  const std::filesystem::path& path() const { return directory_.path(); }
  SyncMark& mark() const { return *mark_; }
  BulkFiles& files() const { return *files_; }
  Room& room() { return room_; }

  int format() const { return format_; }
  // Does nothing if the format is that high already. For one thread at a time.
  absl::Status RaiseFormat(int format);

  // What RocksDB itself has under `key`.
  std::optional<std::string> Get(const rocksdb::ReadOptions& options, Space space,
                                 std::string_view key) const;
  void Scan(rocksdb::ReadOptions options, Space space, std::string_view begin, std::string_view end,
            DiskView::Visitor visit) const;
  std::optional<Place> GetPlace(const rocksdb::ReadOptions& options,
                                std::string_view place_key) const;

  // Flushes the memtables of all spaces together.
  void Flush(const rocksdb::FlushOptions& options) const;

  // Unless `status` is OK, logs what happened and what to do, and ends the process.
  void Require(const rocksdb::Status& status) const;
  void Require(const absl::Status& status) const;

  struct Instance {
    std::unique_ptr<rocksdb::DB> db;
    std::vector<std::unique_ptr<rocksdb::ColumnFamilyHandle>> families;
  };

 private:
  absl::Status Recover();
  absl::Status OpenBulkFiles();

  DataDirectory directory_;
  Room room_;
  std::unique_ptr<rocksdb::Env> environment_ =
      rocksdb::NewCompositeEnv(std::make_shared<PatientFileSystem>(room_));
  std::unique_ptr<rocksdb::WalFilter> replay_limit_;
  std::unique_ptr<SyncMark> mark_;
  Instance instance_;
  std::unique_ptr<BulkFiles> files_;
  std::atomic<int> format_ = 0;
};

}  // namespace quorate::storage
