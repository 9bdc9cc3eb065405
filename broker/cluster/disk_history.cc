#include "broker/cluster/disk_history.h"

#include <algorithm>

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

}  // namespace quorate::cluster
