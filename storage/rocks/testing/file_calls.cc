#include "storage/rocks/testing/file_calls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/log.h"

namespace quorate::storage {
namespace {

bool IsRefused(Call call) {
  FileWatcher* watcher = file_watcher;
  return watcher != nullptr && watcher->Refuses(call);
}

int SyncOrRefuse(int descriptor, long number) {
  FileWatcher* watcher = file_watcher;
  return watcher != nullptr ? watcher->Sync(descriptor)
                            : static_cast<int>(syscall(number, descriptor));
}

}  // namespace

// NOLINTBEGIN(misc-use-internal-linkage): the linker must see them.
int FakeOpen(const char* path, int flags, mode_t mode) asm("open");
int FakeMkdir(const char* path, mode_t mode) asm("mkdir");
int FakeRename(const char* from, const char* to) asm("rename");
ssize_t FakePwrite(int descriptor, const void* bytes, size_t size, off_t offset) asm("pwrite");
int FakeFsync(int descriptor) asm("fsync");
int FakeFdatasync(int descriptor) asm("fdatasync");
// NOLINTEND(misc-use-internal-linkage)

int FakeOpen(const char* path, int flags, mode_t mode) {
  if ((flags & O_CREAT) != 0 && access(path, F_OK) != 0 && IsRefused(Call::kCreate)) return -1;
  const int descriptor = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  FileWatcher* watcher = file_watcher;
  if (watcher != nullptr && descriptor >= 0 && (flags & O_TRUNC) != 0)
    watcher->OnEmptied(descriptor);
  return descriptor;
}

int FakeMkdir(const char* path, mode_t mode) {
  return IsRefused(Call::kCreate) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int FakeRename(const char* from, const char* to) {
  return IsRefused(Call::kRename) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

ssize_t FakePwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  constexpr size_t kBlock = 4096;
  if (IsRefused(Call::kWrite)) return -1;
  // The last of the room takes a part of the write.
  if (size > 2 * kBlock && IsRefused(Call::kWrite)) size = kBlock;
  if (FileWatcher* watcher = file_watcher) watcher->BeforeWrite(descriptor, size, offset);
  return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}

int FakeFsync(int descriptor) { return SyncOrRefuse(descriptor, SYS_fsync); }
int FakeFdatasync(int descriptor) { return SyncOrRefuse(descriptor, SYS_fdatasync); }

std::string FileWatcher::LinkOf(int descriptor) { return Text("/proc/self/fd/", descriptor); }

std::string FileWatcher::NameOf(int descriptor) {
  return std::filesystem::read_symlink(LinkOf(descriptor));
}

}  // namespace quorate::storage
