#pragma once

#include <future>
#include <utility>

#include "storage/disk.h"

namespace quorate::cli {

// Returns once the batch would survive a power cut.
inline void WriteAndWait(storage::Disk& disk, storage::DiskBatch batch) {
  std::promise<void> written;
  const std::future<void> finished = written.get_future();
  disk.Write(std::move(batch), storage::Disk::Sync::kYes,
             [written = std::move(written)]() mutable { written.set_value(); });
  finished.wait();
}

}  // namespace quorate::cli
