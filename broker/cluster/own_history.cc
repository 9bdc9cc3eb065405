#include "broker/cluster/own_history.h"

#include <string>
#include <string_view>
#include <utility>

#include "base/coding.h"
#include "broker/cluster/disk_history.h"
#include "broker/cluster/stored_state.h"
#include "storage/node_records.h"

namespace quorate::cluster {
namespace {

constexpr std::string_view kHistoryRecord = "history";
constexpr std::string_view kWritesRecord = "writes";

}  // namespace

absl::Status OwnHistory::Open(const storage::DiskView& view, MemberId self, uint64_t start_id,
                              storage::DiskBatch& first_write) {
  if (absl::Status read = ReadNodeRecord(view, kHistoryRecord, at_start_); !read.ok()) return read;
  const std::string writes = storage::GetNodeRecord(view, kWritesRecord).value_or("");
  synced_ = queued_ = writes.empty() ? 0 : ByteReader(writes).Varint();
  if (!at_start_.starts().empty()) NoteWrites(at_start_, queued_);
  at_start_.set_member(self.value());
  start_id_ = start_id;
  AddStart(at_start_, start_id);
  storage::PutNodeRecord(kHistoryRecord, at_start_.SerializeAsString(), first_write);
  return absl::OkStatus();
}

void OwnHistory::Write(storage::Disk& disk, storage::DiskBatch batch, Task done) {
  const std::scoped_lock lock(mutex_);
  std::string writes;
  PutVarint(writes, ++queued_);
  storage::PutNodeRecord(kWritesRecord, std::move(writes), batch);
  disk.Write(std::move(batch), storage::Disk::Sync::kYes,
             [this, number = queued_, done = std::move(done)]() mutable {
               synced_ = number;
               done();
             });
}

proto::DiskHistory OwnHistory::Current() const {
  proto::DiskHistory history = at_start_;
  NoteWrites(history, synced_);
  return history;
}

}  // namespace quorate::cluster
