#include "storage/rocks/bulk_files.h"

#include <algorithm>
#include <iterator>
#include <system_error>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "storage/rocks/file.h"

namespace quorate::storage {
namespace {

namespace fs = std::filesystem;

// A backlog that is being consumed always has a file or two that are mostly dead, and soon gone.
constexpr uint64_t kLiveBytesPerToleratedWaste = 4;
// On a disk that has less room free than wasted.
constexpr uint64_t kMostCopiedPerFreed = 7;

// The next start tries again.
void RemoveBulkFile(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  if (error) LogWarning(FileError("remove", path, error.value()).message());
}

}  // namespace

absl::StatusOr<std::unique_ptr<BulkFiles>> BulkFiles::Open(fs::path folder, const FileUses& uses,
                                                           uint64_t sequence) {
  auto files = std::make_unique<BulkFiles>(std::move(folder), sequence);
  std::error_code error;
  for (const auto& [file, use] : uses) {
    const fs::path path = files->PathOf(file);
    const uintmax_t room = fs::file_size(path, error);
    if (error) return FileError("open", path, error.value());
    if (room < use.size) {
      return absl::DataLossError(
          Text(path.string(), " has ", room, " bytes instead of ", use.size));
    }
    files->living_[file] = {.use = use, .room = room, .is_sealed = true};
    files->live_bytes_ += use.live_bytes;
    files->last_file_ = file;
  }
  for (fs::directory_iterator entry(files->folder_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    FileNumber file = 0;
    if (absl::SimpleAtoi(entry->path().filename().string(), &file) && !uses.contains(file)) {
      RemoveBulkFile(entry->path());
    }
  }
  if (error) return FileError("list", files->folder_, error.value());
  return files;
}

fs::path BulkFiles::PathOf(FileNumber file) const {
  return folder_ / Text(absl::Dec(file, absl::kZeroPad8));
}

uint64_t BulkFiles::live_bytes() const {
  const std::scoped_lock lock(mutex_);
  return live_bytes_;
}

BulkFiles::Begun BulkFiles::Begin(uint64_t most_room) {
  const std::scoped_lock lock(mutex_);
  Living living{.born = committed_, .generation = ++generation_};
  // The newest, so that those which are not needed grow old and go.
  const auto spare = std::find_if(dead_.rbegin(), dead_.rend(), [&](const Dead& dead) {
    return dead.room <= most_room && IsFree(dead);
  });
  if (spare == dead_.rend()) {
    living_[++last_file_] = living;
    return {last_file_, /*is_new=*/true};
  }
  const FileNumber file = spare->file;
  living.room = spare->room;
  living_[file] = living;
  dead_.erase(std::next(spare).base());
  return {file, /*is_new=*/false};
}

void BulkFiles::Grow(FileNumber file, uint64_t size) {
  const std::scoped_lock lock(mutex_);
  Living& living = Change(file);
  CHECK(!living.is_sealed && living.use.size <= size);
  living.use.size = size;
  living.room = std::max(living.room, size);
}

void BulkFiles::Seal(FileNumber file) {
  const std::scoped_lock lock(mutex_);
  Change(file).is_sealed = true;
}

void BulkFiles::Hold(std::span<const Extent> extents) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [file, bytes] : BytesByFile(extents)) {
    Change(file).use.live_bytes += bytes;
    live_bytes_ += bytes;
  }
}

void BulkFiles::Release(std::span<const Extent> extents) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [file, bytes] : BytesByFile(extents)) {
    FileUse& use = Change(file).use;
    CHECK(use.live_bytes >= bytes);
    use.live_bytes -= bytes;
    live_bytes_ -= bytes;
  }
}

BulkFiles::Living& BulkFiles::Change(FileNumber file) {
  const auto found = living_.find(file);
  CHECK(found != living_.end());
  changed_.insert(file);
  return found->second;
}

FileUses BulkFiles::ChangedUses() const {
  const std::scoped_lock lock(mutex_);
  FileUses uses;
  for (const FileNumber file : changed_) uses[file] = living_.at(file).use;
  return uses;
}

void BulkFiles::OnCommitted(uint64_t sequence) {
  const std::scoped_lock lock(mutex_);
  committed_ = sequence;
  for (const FileNumber file : changed_) {
    const Living& living = living_.at(file);
    if (!living.is_sealed || living.use.live_bytes > 0) continue;
    dead_.push_back({file, living.room, living.born, sequence});
    living_.erase(file);
  }
  changed_.clear();
}

uint64_t BulkFiles::generation() const {
  const std::scoped_lock lock(mutex_);
  return generation_;
}

bool BulkFiles::StillHas(std::span<const Extent> extents, uint64_t generation) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(extents, [&](const Extent& extent) {
    const auto found = living_.find(extent.file);
    return found != living_.end() && found->second.generation <= generation;
  });
}

uint64_t BulkFiles::Waste(FileNumber file) const {
  const std::scoped_lock lock(mutex_);
  return living_.at(file).waste();
}

void BulkFiles::Pin(absl::FunctionRef<uint64_t()> open) {
  const std::scoped_lock lock(mutex_);
  views_.insert(open());
}

void BulkFiles::Unpin(uint64_t sequence) {
  const std::scoped_lock lock(mutex_);
  views_.erase(views_.find(sequence));
}

bool BulkFiles::IsShownBetween(uint64_t begin, uint64_t end) const {
  const auto view = views_.lower_bound(begin);
  return view != views_.end() && *view < end;
}

bool BulkFiles::IsFree(const Dead& dead) const { return !IsShownBetween(dead.born, dead.died); }

void BulkFiles::Sweep() {
  std::vector<FileNumber> unwanted;
  {
    const std::scoped_lock lock(mutex_);
    for (const Dead& dead : dead_) {
      if (dead.was_free) unwanted.push_back(dead.file);
    }
    std::erase_if(dead_, [](const Dead& dead) { return dead.was_free; });
    for (Dead& dead : dead_) dead.was_free = IsFree(dead);
  }
  for (const FileNumber file : unwanted) RemoveBulkFile(PathOf(file));
}

std::vector<BulkFiles::Sparse> BulkFiles::FindSparse(uint64_t worthwhile, uint64_t available) {
  const std::scoped_lock lock(mutex_);
  uint64_t all_waste = 0;
  for (const auto& [file, living] : living_) all_waste += living.waste();
  const bool is_pressed = all_waste > available;
  const uint64_t copied_per_freed = is_pressed ? kMostCopiedPerFreed : 1;
  const uint64_t old_views_end = std::exchange(last_search_, committed_) + 1;

  std::vector<Sparse> sparse;
  uint64_t waste = 0;
  for (auto& [file, living] : living_) {
    const bool is_sparse =
        living.is_sealed && living.waste() * copied_per_freed > living.use.live_bytes;
    if (!std::exchange(living.was_sparse, is_sparse) || !is_sparse ||
        IsShownBetween(living.born, old_views_end)) {
      continue;
    }
    sparse.push_back({file, living.use.live_bytes});
    waste += living.waste();
  }
  if (waste < worthwhile || (!is_pressed && waste < live_bytes_ / kLiveBytesPerToleratedWaste)) {
    return {};
  }
  std::ranges::sort(sparse, {}, &Sparse::live_bytes);
  return sparse;
}

}  // namespace quorate::storage
