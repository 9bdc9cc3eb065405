#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "storage/rocks/bulk_files.h"
#include "storage/rocks/file.h"
#include "storage/rocks/patient_file_system.h"
#include "storage/rocks/place.h"
#include "storage/rocks/threads.h"

// Writes and reads the bulk files, past the page cache. They hold values and nothing else.

namespace quorate::storage {

// Fills one file after another.
class BulkAppender {
 public:
  BulkAppender(BulkFiles& files, Room& room, Crew& crew, uint32_t file_bytes);

  // Adds where `bytes` will lie to `extents`. They must stay valid until Sync().
  void Append(std::string_view bytes, std::vector<Extent>& extents);
  // Waits while the disk is full. What follows begins in a new block, so that no write can tear
  // what is synced.
  absl::Status Sync();

  // Gives up the present file if it wastes that much, so that its room can be had back.
  void SealIfWasteful(uint64_t bytes);

 private:
  // What goes into one file at the next sync.
  struct Stretch {
    BulkFiles::Begun target;
    uint32_t offset = 0;
    std::vector<std::string_view> parts;
    size_t size = 0;
  };

  void Seal();
  absl::Status OpenFor(const Stretch& stretch);
  absl::Status Write(const Stretch& stretch) const;
  // Writes its bytes from `begin`, which is at the start of a block, up to `end`.
  absl::Status WriteShare(const Stretch& stretch, size_t begin, size_t end,
                          const DirectBuffer& buffer) const;

  BulkFiles& files_;
  Room& room_;
  Crew& crew_;
  const uint32_t file_bytes_;
  // One for each of the crew.
  std::vector<DirectBuffer> buffers_;
  std::optional<BulkFiles::Begun> current_;
  uint32_t size_ = 0;
  std::vector<Stretch> unwritten_;
  // That of the last stretch.
  std::optional<File> open_;
};

// The bytes of each extent. Neighbours share one read, and its buffer. A file that is too short is
// DataLoss.
absl::StatusOr<std::vector<SharedBytes>> ReadExtents(const BulkFiles& files,
                                                     std::span<const Extent> extents);

// Reads ahead while the reads run on. What it has read is good for as long as one view is.
class BulkReader {
 public:
  explicit BulkReader(const BulkFiles& files) : files_(files) {}

  // Returns the bytes of `extents`, joined. A file that is too short is DataLoss.
  absl::StatusOr<std::string> Read(std::span<const Extent> extents);

 private:
  // Makes the window hold the start of `wanted`, and what follows closely in `later`.
  absl::Status MoveWindow(const Extent& wanted, std::span<const Extent> later);

  const BulkFiles& files_;
  std::optional<File> file_;
  DirectBuffer buffer_{0};
  // What the buffer holds.
  Extent window_;
};

}  // namespace quorate::storage
