#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

// The test program replaces the C library's calls that need room on a disk, for RocksDB too.

namespace quorate::storage {

enum class Call : uint8_t { kCreate, kRename, kWrite, kSync };

// Sees those calls on all threads, while it is `file_watcher`.
class FileWatcher {
 public:
  virtual ~FileWatcher() = default;

  // Sets errno if it does. A sync is not asked about here.
  virtual bool Refuses(Call /*call*/) { return false; }
  virtual void OnEmptied(int /*descriptor*/) {}
  virtual void BeforeWrite(int descriptor, size_t size, off_t offset) = 0;
  // Takes the place of the call.
  virtual int Sync(int descriptor) = 0;

 protected:
  static std::string LinkOf(int descriptor);
  static std::string NameOf(int descriptor);
};

inline std::atomic<FileWatcher*> file_watcher = nullptr;

}  // namespace quorate::storage
