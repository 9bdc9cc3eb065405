#include "broker/daemon/disk_reserve.h"

#include <fcntl.h>

#include "base/log.h"

namespace quorate::daemon {

void DiskReserve::Tend(uint64_t free, uint64_t alarm_limit) {
  if (file_ && free < bytes_ / 4) {
    file_.reset();
    LogWarning("the disk is nearly full, so its reserve of ", bytes_ >> 20,
               " MiB is now free for purges and deletes");
  }
  if (file_ || is_impossible_ || free < 2 * bytes_ || free - (2 * bytes_) < alarm_limit) return;

  absl::StatusOr<storage::File> file = storage::File::Open(directory_, O_TMPFILE | O_WRONLY);
  const absl::Status taken = file.ok() ? file->Allocate(bytes_) : file.status();
  if (taken.ok()) {
    file_.emplace(*std::move(file));
  } else if (!absl::IsResourceExhausted(taken)) {
    is_impossible_ = true;
    LogWarning("this disk gets no reserve for purges and deletes: ", taken.message());
  }
}

}  // namespace quorate::daemon
