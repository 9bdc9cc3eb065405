#include "broker/cluster/context/disk_history.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "base/coding.h"
#include "broker/cluster/context/stored_state.h"
#include "storage/node_records.h"

namespace quorate::cluster {
namespace {

constexpr int kKeptStarts = 16;

uint64_t FirstNumber(const proto::DiskHistory& history) {
  return history.last_number() + 1 - history.starts_size();
}

const proto::DiskHistory::Start& StartAt(const proto::DiskHistory& history, uint64_t number) {
  return history.starts(static_cast<int>(number - FirstNumber(history)));
}

// Whether the process after start `number` found fewer writes than `other` knows that start made.
bool Forgot(const proto::DiskHistory& history, const proto::DiskHistory& other, uint64_t number) {
  return number < history.last_number() &&
         StartAt(history, number).writes() < StartAt(other, number).writes();
}

}  // namespace

Kinship Compare(const proto::DiskHistory& one, const proto::DiskHistory& other) {
  const uint64_t first = std::max(FirstNumber(one), FirstNumber(other));
  const uint64_t last = std::min(one.last_number(), other.last_number());
  if (first > last) {
    const bool is_later = one.last_number() > other.last_number();
    const bool has_shrunk =
        LastStart(is_later ? one : other).writes() < LastStart(is_later ? other : one).writes();
    return has_shrunk ? Kinship::kForked : Kinship::kApart;
  }
  for (uint64_t number = first; number <= last; ++number) {
    if (StartAt(one, number).id() != StartAt(other, number).id() || Forgot(one, other, number) ||
        Forgot(other, one, number)) {
      return Kinship::kForked;
    }
  }
  return Kinship::kOneLine;
}

bool HasWrittenSinceFork(const proto::DiskHistory& line, const proto::DiskHistory& other) {
  const uint64_t last = std::min(line.last_number(), other.last_number());
  uint64_t shared_writes = 0;
  for (uint64_t number = std::max(FirstNumber(line), FirstNumber(other));
       number <= last && StartAt(line, number).id() == StartAt(other, number).id(); ++number) {
    shared_writes = std::min(StartAt(line, number).writes(), StartAt(other, number).writes());
  }
  return LastStart(line).writes() > shared_writes;
}

void AddStart(proto::DiskHistory& history, uint64_t id) {
  const uint64_t writes = history.starts().empty() ? 0 : LastStart(history).writes();
  if (history.starts_size() >= kKeptStarts) history.mutable_starts()->DeleteSubrange(0, 1);
  proto::DiskHistory::Start& start = *history.add_starts();
  start.set_id(id);
  start.set_writes(writes);
  history.set_last_number(history.last_number() + 1);
}

bool NoteWrites(proto::DiskHistory& history, uint64_t writes) {
  if (writes <= LastStart(history).writes()) return false;
  history.mutable_starts()->rbegin()->set_writes(writes);
  return true;
}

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
