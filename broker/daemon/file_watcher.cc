#include "broker/daemon/file_watcher.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/files.h"
#include "base/log.h"

namespace quorate::daemon {
namespace {

constexpr size_t kLongestFile = 4 << 20;

bool IsRegular(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

}  // namespace

absl::Status FileWatcher::Add(std::string what, std::vector<std::string> paths,
                              std::function<absl::Status()> load) {
  std::erase(paths, "");
  // A pipe can be read only once.
  if (!std::ranges::all_of(paths, IsRegular)) return load();
  const Contents contents = Read(paths);
  watches_.push_back({std::move(what), std::move(paths), std::move(load), contents, contents});
  return watches_.back().load();
}

void FileWatcher::Poll() {
  for (Watch& watch : watches_) {
    const Contents earlier = std::exchange(watch.seen, Read(watch.paths));
    if (watch.seen != earlier || watch.seen == watch.loaded) continue;
    watch.loaded = watch.seen;
    if (const absl::Status status = watch.load(); status.ok()) {
      LogInfo("reloaded ", watch.what);
    } else {
      LogError("keeping ", watch.what, " as before: ", status.message());
    }
  }
}

FileWatcher::Contents FileWatcher::Read(const std::vector<std::string>& paths) {
  Contents contents;
  for (const std::string& path : paths) {
    absl::StatusOr<std::string> read = ReadFile(path, kLongestFile);
    contents.push_back(read.ok() ? *std::move(read) : read.status().ToString());
  }
  return contents;
}

}  // namespace quorate::daemon
