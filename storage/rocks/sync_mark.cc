#include "storage/rocks/sync_mark.h"

#include <fcntl.h>
#include <xxhash.h>

#include <string>

#include "base/coding.h"
#include "base/log.h"

namespace quorate::storage {
namespace {

constexpr char kFileName[] = "SYNCED";

std::string Encode(uint64_t sequence) {
  std::string bytes;
  PutFixed(bytes, sequence);
  PutFixed<uint64_t>(bytes, XXH3_64bits(bytes.data(), bytes.size()));
  return bytes;
}

// A copy-on-write file system may have no room even for the mark. Its old value is still true.
absl::Status UnlessFull(const absl::Status& status) {
  return absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
}

}  // namespace

absl::Status SyncMark::Create(const std::filesystem::path& store) {
  return File::Create(store / kFileName, Encode(0));
}

absl::StatusOr<std::unique_ptr<SyncMark>> SyncMark::Open(const std::filesystem::path& store) {
  const std::filesystem::path path = store / kFileName;
  const absl::StatusOr<std::string> bytes = File::Read(path, 64);
  if (!bytes.ok()) return bytes.status();
  const auto sequence = ByteReader(*bytes).Fixed<uint64_t>();
  if (*bytes != Encode(sequence)) {
    return absl::DataLossError(Text(path.string(), " fails its checksum"));
  }
  auto file = File::Open(path, O_WRONLY);
  if (!file.ok()) return file.status();
  return std::make_unique<SyncMark>(*std::move(file), sequence);
}

absl::Status SyncMark::Raise(uint64_t sequence) {
  sequence_ = sequence;
  const absl::Status written = file_.WriteAt(0, Encode(sequence));
  changed_ = true;
  return UnlessFull(written);
}

absl::Status SyncMark::Sync() {
  return changed_.exchange(false) ? UnlessFull(file_.Sync()) : absl::OkStatus();
}

}  // namespace quorate::storage
