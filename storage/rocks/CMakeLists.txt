quorate_library(storage_rocks
  PUBLIC quorate_base
  PRIVATE RocksDB::rocksdb-shared Threads::Threads ${XXHASH_LIBRARY})
