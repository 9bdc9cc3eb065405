#pragma once

#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "storage/rocks/file.h"

namespace quorate::storage {

// A node's locked data directory. It holds one folder, the store, which is built under another name
// and then renamed, so that a power cut leaves either a whole store or none.
class DataDirectory {
 public:
  // Puts a new node's files into an empty store, and syncs them.
  using Populate = absl::FunctionRef<absl::Status(const std::filesystem::path& store)>;

  // Returns NotFound, touching nothing, if there is no store and `create` is false.
  static absl::StatusOr<DataDirectory> Open(const std::filesystem::path& path, bool create,
                                            Populate populate);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path store() const;

  // A new store has the oldest format.
  absl::StatusOr<int> ReadFormat() const;
  // Releases that are older than `format` will refuse the store.
  absl::Status WriteFormat(int format) const;

  // Makes the store's folder of that name, unless it is there.
  absl::StatusOr<std::filesystem::path> ProvideFolder(std::string_view name) const;

  // Moves the store to SetAsidePath(), so that the next Open() makes an empty one. If a store is
  // there already, this one never caught up, and is dropped instead.
  absl::Status SetStoreAside() const;

  // Turns the `cause` of a failure into a line that tells an operator what to do. DataLoss and
  // NotFound count as damage.
  absl::Status Explain(const absl::Status& cause) const;

 private:
  DataDirectory(std::filesystem::path path, File lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  absl::StatusOr<bool> HasStore() const;
  absl::Status CreateStore(Populate populate) const;

  std::filesystem::path path_;
  File lock_;
};

// A data directory within the one at `path`, which is there only while that one is being rebuilt.
std::filesystem::path SetAsidePath(const std::filesystem::path& path);

}  // namespace quorate::storage
