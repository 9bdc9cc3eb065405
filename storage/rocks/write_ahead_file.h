#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "storage/rocks/patient_file_system.h"

namespace quorate::storage {

// Creates one file of RocksDB's write-ahead log, with syncs that cost less than its own.
//
// The log is read only after a crash, so it bypasses the page cache. Small writes go to blocks that
// were zeroed beforehand, which spares their sync a change of the file's size. RocksDB skips zeros
// at the end of a log.
rocksdb::IOStatus CreateWriteAheadFile(const std::string& name, Room& room,
                                       std::unique_ptr<rocksdb::FSWritableFile>& result);

}  // namespace quorate::storage
