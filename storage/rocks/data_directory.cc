#include "storage/rocks/data_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "storage/format.h"

namespace quorate::storage {
namespace {

namespace fs = std::filesystem;

constexpr char kStore[] = "quorate-store";
constexpr char kUnfinishedStore[] = "quorate-store.new";
constexpr char kSetAside[] = "set-aside";
constexpr char kFormatFile[] = "FORMAT";
constexpr char kNewFormatFile[] = "FORMAT.new";
constexpr char kFormatPrefix[] = "Quorate data format ";

std::string FormatLine(int format) { return Text(kFormatPrefix, format, "\n"); }

absl::Status Unusable(const fs::path& path, const absl::Status& cause) {
  if (absl::IsResourceExhausted(cause)) return cause;
  return absl::FailedPreconditionError(
      Text("cannot use the data directory ", path.string(), " (", cause.message(),
           "). Check its disk and its permissions, then start the node again"));
}

absl::Status NoData(const fs::path& path) {
  return absl::NotFoundError(Text(path.string(), " holds no Quorate data. Check --data-dir"));
}

// Syncs each new directory into its parent, so that none vanishes with data that was confirmed.
absl::Status CreateDirectories(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error)) return absl::OkStatus();
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  if (parent == path) return FileError("open", path, error.value());
  if (absl::Status created = CreateDirectories(parent); !created.ok()) return created;
  if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) return FileError("create", path, errno);
  absl::Status synced = File::SyncDirectory(parent);
  // The next attempt would otherwise take it for synced.
  if (!synced.ok()) fs::remove(path, error);
  return synced;
}

}  // namespace

absl::StatusOr<DataDirectory> DataDirectory::Open(const fs::path& path, bool create,
                                                  Populate populate) {
  if (create) {
    if (absl::Status made = CreateDirectories(path); !made.ok()) return Unusable(path, made);
  }
  auto lock = File::Open(path, O_RDONLY | O_DIRECTORY);
  if (absl::IsNotFound(lock.status()) && !create) return NoData(path);
  if (!lock.ok()) return Unusable(path, lock.status());
  const absl::Status locked = lock->TryLock();
  if (absl::IsUnavailable(locked)) {
    return absl::UnavailableError(
        Text("the data directory ", path.string(),
             " is locked by another process. Stop that node, or choose another --data-dir"));
  }
  if (!locked.ok()) return Unusable(path, locked);

  DataDirectory directory(path, *std::move(lock));
  const absl::StatusOr<bool> has_store = directory.HasStore();
  if (!has_store.ok()) return has_store.status();
  if (!*has_store) {
    if (!create) return NoData(path);
    if (absl::Status made = directory.CreateStore(populate); !made.ok()) {
      return Unusable(path, made);
    }
  }
  // Also when the store exists: the process that renamed it may have been killed before this step.
  if (absl::Status synced = directory.lock_.Sync(); !synced.ok()) return Unusable(path, synced);
  if (const auto format = directory.ReadFormat(); !format.ok()) return format.status();
  return directory;
}

fs::path DataDirectory::store() const { return path_ / kStore; }

absl::Status DataDirectory::Explain(const absl::Status& cause) const {
  if (!absl::IsDataLoss(cause) && !absl::IsNotFound(cause)) return Unusable(path_, cause);
  return absl::DataLossError(
      Text("the data directory ", path_.string(), " is damaged (", cause.message(),
           "). If the rest of the cluster is running, empty the directory and start this node with "
           "the same flags: it will copy its data from the others. Otherwise restore a backup"));
}

absl::StatusOr<bool> DataDirectory::HasStore() const {
  std::string stranger;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name == kStore) return true;
    if (name != kUnfinishedStore && !name.starts_with(kSetAside) && name != "lost+found")
      stranger = name;
  }
  if (error) return Unusable(path_, FileError("list", path_, error.value()));
  if (stranger.empty()) return false;
  return absl::FailedPreconditionError(Text(path_.string(),
                                            " is not a Quorate data directory: it holds '",
                                            stranger, "'. Choose an empty or new --data-dir"));
}

absl::Status DataDirectory::CreateStore(Populate populate) const {
  const fs::path unfinished = path_ / kUnfinishedStore;
  std::error_code error;
  fs::remove_all(unfinished, error);
  if (error) return FileError("remove", unfinished, error.value());
  // Messages and password hashes are for the node's own user only.
  if (::mkdir(unfinished.c_str(), 0700) != 0) return FileError("create", unfinished, errno);
  absl::Status status = File::Create(unfinished / kFormatFile, FormatLine(kOldestDataFormat));
  if (status.ok()) status = populate(unfinished);
  if (status.ok()) status = File::SyncDirectory(unfinished);
  if (!status.ok()) return status;
  fs::rename(unfinished, store(), error);
  return error ? FileError("rename", unfinished, error.value()) : absl::OkStatus();
}

absl::StatusOr<int> DataDirectory::ReadFormat() const {
  const fs::path file = store() / kFormatFile;
  const absl::StatusOr<std::string> contents = File::Read(file, 64);
  if (!contents.ok()) return Explain(contents.status());
  absl::string_view text = *contents;
  int format = 0;
  if (!absl::ConsumePrefix(&text, kFormatPrefix) || !absl::SimpleAtoi(text, &format)) {
    return Explain(absl::DataLossError(Text(file.string(), " names no format")));
  }
  if (format >= kOldestDataFormat && format <= kDataFormat) return format;
  return absl::FailedPreconditionError(Text("the data directory ", path_.string(), " has format ",
                                            format, ", and this version reads only formats ",
                                            kOldestDataFormat, " to ", kDataFormat,
                                            ". Run the version that wrote it"));
}

absl::Status DataDirectory::WriteFormat(int format) const {
  std::error_code error;
  fs::remove(store() / kNewFormatFile, error);
  absl::Status made = File::Create(store() / kNewFormatFile, FormatLine(format));
  if (!made.ok()) return made;
  fs::rename(store() / kNewFormatFile, store() / kFormatFile, error);
  return error ? FileError("replace", store() / kFormatFile, error.value())
               : File::SyncDirectory(store());
}

absl::StatusOr<fs::path> DataDirectory::ProvideFolder(std::string_view name) const {
  fs::path folder = store() / name;
  absl::Status status = CreateDirectories(folder);
  // The process that made it, or that replaced the format, may have been killed before its sync.
  if (status.ok()) status = File::SyncDirectory(store());
  if (!status.ok()) return status;
  return folder;
}

absl::Status DataDirectory::SetStoreAside() const {
  const fs::path aside = SetAsidePath(path_);
  if (absl::Status made = CreateDirectories(aside); !made.ok()) return Unusable(path_, made);
  std::error_code error;
  const bool is_taken = fs::exists(aside / kStore, error);
  fs::remove_all(path_ / kUnfinishedStore, error);
  fs::rename(store(), is_taken ? path_ / kUnfinishedStore : aside / kStore, error);
  absl::Status status = error ? FileError("move", store(), error.value()) : absl::OkStatus();
  if (status.ok()) status = File::SyncDirectory(aside);
  if (status.ok()) status = File::SyncDirectory(path_);
  return status.ok() ? status : Unusable(path_, status);
}

fs::path SetAsidePath(const fs::path& path) { return path / kSetAside; }

}  // namespace quorate::storage
