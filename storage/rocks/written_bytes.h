#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "storage/rocks/bulk_files.h"
#include "storage/rocks/place.h"

namespace quorate::storage {

// Remembers where the bytes of buffers that are still in memory have been written.
//
// A queued message is a slice of its log entry's buffer. So a segment can refer to the bytes that
// the log wrote, and a backlog is written once. Equal addresses within one living buffer are equal
// bytes, since SharedBytes never change. It keeps no buffer alive.
class WrittenBytes {
 public:
  explicit WrittenBytes(const BulkFiles& files) : files_(files) {}

  void Remember(const SharedBytes& bytes, std::vector<Extent> extents);

  struct Run {
    // At least one.
    size_t count = 0;
    // Empty if those parts are better written again: unknown, small, or dear to read where they
    // lie.
    std::vector<Extent> extents;
  };
  // Describes the first of `parts`.
  Run FindRun(std::span<const SharedBytes> parts) const;

 private:
  struct Address {
    bool operator<(const Address& other) const;

    std::weak_ptr<const void> buffer;
    const char* begin = nullptr;
  };

  struct Written {
    size_t size = 0;
    uint64_t generation = 0;
    std::vector<Extent> extents;
  };

  using Known = std::map<Address, Written>;

  // Null unless `part` lies within something that is still on disk.
  const Known::value_type* Find(const SharedBytes& part) const;
  static bool Contains(const Known::value_type& known, const SharedBytes& part);

  const BulkFiles& files_;
  Known known_;
  size_t prune_at_ = 0;
};

}  // namespace quorate::storage
