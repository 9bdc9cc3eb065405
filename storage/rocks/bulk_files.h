#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "storage/rocks/place.h"

namespace quorate::storage {

struct FileUse {
  uint64_t live_bytes = 0;
  uint64_t size = 0;
};

using FileUses = absl::btree_map<FileNumber, FileUse>;

// Keeps account of the bulk files, and decides when one may be written over or deleted.
//
// A file is begun, grows, is sealed, and dies with the last value in it. It is free once no view
// shows it alive. Moments are RocksDB's sequence numbers.
// Thread-safe, and no call waits for another's I/O.
class BulkFiles {
 public:
  // `uses` is what the database says as of `sequence`, which must be synced. Returns DataLoss if
  // one of those files is missing or short. Otherwise it deletes all others.
  static absl::StatusOr<std::unique_ptr<BulkFiles>> Open(std::filesystem::path folder,
                                                         const FileUses& uses, uint64_t sequence);

  BulkFiles(std::filesystem::path folder, uint64_t sequence)
      : folder_(std::move(folder)), committed_(sequence) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path PathOf(FileNumber file) const;
  // The sum of all values' extents.
  uint64_t live_bytes() const;

  // These are for the one thread that commits.

  struct Begun {
    FileNumber file = 0;
    // Otherwise it exists, and syncing what is written over it changes no metadata.
    bool is_new = false;
  };
  Begun Begin(uint64_t most_room);
  void Grow(FileNumber file, uint64_t size);
  void Seal(FileNumber file);
  void Hold(std::span<const Extent> extents);
  void Release(std::span<const Extent> extents);
  // What the commit must store. If that leaves a file without live bytes, the commit must be
  // synced, or a power cut could bring back values that have been written over.
  FileUses ChangedUses() const;
  void OnCommitted(uint64_t sequence);

  // Rises with each Begin().
  uint64_t generation() const;
  // Whether further values may refer to what was written at `extents` in that generation.
  bool StillHas(std::span<const Extent> extents, uint64_t generation) const;
  // How much of the file's room no value needs.
  uint64_t Waste(FileNumber file) const;

  // `open` makes a view and returns its moment. The files that it shows stay until Unpin().
  void Pin(absl::FunctionRef<uint64_t()> open);
  void Unpin(uint64_t sequence);

  // Deletes the files that have been free since the last call.
  void Sweep();

  struct Sparse {
    FileNumber file = 0;
    uint64_t live_bytes = 0;
  };
  // The sealed files whose live bytes are worth moving, emptiest first. They waste `worthwhile` at
  // least. The less room the disk has `available`, the more is worth it. Call it periodically: it
  // passes over what may be gone soon anyway, and what an old view would keep.
  std::vector<Sparse> FindSparse(uint64_t worthwhile, uint64_t available);

 private:
  struct Living {
    uint64_t waste() const { return room - std::min(room, use.live_bytes); }

    FileUse use;
    // What it takes on disk.
    uint64_t room = 0;
    uint64_t born = 0;
    uint64_t generation = 0;
    bool is_sealed = false;
    bool was_sparse = false;
  };

  struct Dead {
    FileNumber file = 0;
    uint64_t room = 0;
    uint64_t born = 0;
    uint64_t died = 0;
    bool was_free = false;
  };

  Living& Change(FileNumber file);
  bool IsShownBetween(uint64_t begin, uint64_t end) const;
  bool IsFree(const Dead& dead) const;

  const std::filesystem::path folder_;
  mutable std::mutex mutex_;
  absl::btree_map<FileNumber, Living> living_;
  std::vector<Dead> dead_;
  absl::btree_set<FileNumber> changed_;
  absl::btree_multiset<uint64_t> views_;
  uint64_t live_bytes_ = 0;
  FileNumber last_file_ = 0;
  uint64_t generation_ = 0;
  uint64_t committed_;
  uint64_t last_search_ = 0;
};

}  // namespace quorate::storage
