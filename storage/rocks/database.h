#pragma once

#include <rocksdb/db.h>
#include <rocksdb/wal_filter.h>

#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/disk.h"
#include "storage/rocks/data_directory.h"
#include "storage/rocks/patient_file_system.h"
#include "storage/rocks/sync_mark.h"

namespace quorate::storage {

// An open RocksDB with a column family for each Space, which has been checked to hold every write
// that was ever synced.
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
  bool IsWaitingForRoom() const { return room_.is_awaited(); }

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

  DataDirectory directory_;
  Room room_;
  std::unique_ptr<rocksdb::Env> environment_ =
      rocksdb::NewCompositeEnv(std::make_shared<PatientFileSystem>(room_));
  std::unique_ptr<rocksdb::WalFilter> replay_limit_;
  std::unique_ptr<SyncMark> mark_;
  Instance instance_;
};

}  // namespace quorate::storage
