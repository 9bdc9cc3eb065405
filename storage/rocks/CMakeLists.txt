quorate_library(storage_rocks
  PUBLIC quorate_storage
  PRIVATE RocksDB::rocksdb-shared Threads::Threads ${XXHASH_LIBRARY})
