#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "storage/disk.h"

namespace quorate::storage {

// A disk's contents, in memory. It is a value, and a copy takes constant time and is unaffected by
// later changes: keep one as a view, or as what would survive a power cut.
class MemoryImage final : public DiskView {
 public:
  void Apply(const DiskBatch& batch);

  std::optional<std::string> Get(Space space, std::string_view key) const override;
  void Scan(Space space, std::string_view begin, std::string_view end,
            Visitor visit) const override;

  // The size of all keys and values in `space`. It visits each of them.
  size_t Bytes(Space space) const;

  struct Node;

 private:
  std::array<std::shared_ptr<const Node>, kSpaceCount> roots_;
};

// A Disk for tests, which finishes each write and job before the call returns.
class MemoryDisk : public Disk {
 public:
  void Write(DiskBatch batch, Sync sync, Task done) override;
  void Offload(Task job) override { job(); }
  std::shared_ptr<const DiskView> View() override;
  Duration StalledFor() const override { return {}; }

 private:
  std::mutex mutex_;
  MemoryImage image_;
};

}  // namespace quorate::storage
