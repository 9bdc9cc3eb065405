#pragma once

#include <cstdint>

#include "proto/witness.pb.h"

// Two accounts of one disk must be of one line: one continues the other. A disk that was put back
// to an older copy starts a second line. Every history here has at least one start.

namespace quorate::cluster {

enum class Kinship : uint8_t {
  kOneLine,
  kApart,  // they share no start, and nothing shows that they are not one line
  kForked,
};

Kinship Compare(const proto::DiskHistory& one, const proto::DiskHistory& other);

// Of two that have forked: whether `line` has synced anything that `other` lacks.
bool HasWrittenSinceFork(const proto::DiskHistory& line, const proto::DiskHistory& other);

// Adds a start, and forgets the oldest if there are many. Here `history` may be empty.
void AddStart(proto::DiskHistory& history, uint64_t id);

// Raises the count of the last start's writes, and returns whether it rose.
bool NoteWrites(proto::DiskHistory& history, uint64_t writes);

inline const proto::DiskHistory::Start& LastStart(const proto::DiskHistory& history) {
  return *history.starts().rbegin();
}

}  // namespace quorate::cluster
