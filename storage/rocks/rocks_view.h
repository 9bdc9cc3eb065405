#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "storage/disk.h"
#include "storage/rocks/bulk_io.h"
#include "storage/rocks/database.h"
#include "storage/rocks/place.h"

namespace quorate::storage {

// A snapshot of the database, which keeps the bulk files that it shows.
class RocksView final : public DiskView {
 public:
  explicit RocksView(const Database& database);
  RocksView(const RocksView&) = delete;
  RocksView& operator=(const RocksView&) = delete;
  ~RocksView() override;

  std::optional<std::string> Get(Space space, std::string_view key) const override;
  std::vector<std::vector<SharedBytes>> GetInParts(
      Space space, std::span<const std::string> keys) const override;
  void Scan(Space space, std::string_view begin, std::string_view end,
            Visitor visit) const override;

  // Visits the values that have an extent in `file`, until `visit` returns false.
  void ScanReferrers(FileNumber file,
                     absl::FunctionRef<bool(std::string_view place_key, Place)> visit) const;

 private:
  rocksdb::ReadOptions Options() const;
  // For a key whose stored value is empty.
  std::string ReadPlaced(Space space, std::string_view key, BulkReader& reader) const;

  void RequireChecksum(const Place& place, uint64_t checksum) const;

  const Database& database_;
  const rocksdb::Snapshot* snapshot_ = nullptr;
};

}  // namespace quorate::storage
