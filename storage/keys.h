#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/coding.h"
#include "base/ids.h"
#include "proto/raft.pb.h"
#include "raft/types.h"
#include "storage/disk.h"

namespace quorate::storage {

inline proto::RaftPosition ToProto(raft::Position position) {
  proto::RaftPosition stored;
  stored.set_term(position.term.value());
  stored.set_index(position.index.value());
  return stored;
}

inline raft::Position FromProto(const proto::RaftPosition& stored) {
  return {Term(stored.term()), Index(stored.index())};
}

// The layout of keys, for use within storage/ only. proto/storage.proto describes the values.

// A key's first byte. Numbers follow it as eight big-endian bytes each.
enum class Table : char {
  // Space::kLog
  kHardState = 'h',     // group -> StoredHardState
  kVoteFloor = 'f',     // group -> RaftPosition
  kEntryOutline = 'o',  // group, index -> EntryOutline
  kEntryData = 'e',     // group, index -> the entry's data
  // Space::kState
  kNodeRecord = 'n',   // name -> a value
  kCheckpoint = 'c',   // group -> StoredCheckpoint
  kStateRecord = 'r',  // group, the state machine's key -> its value
  kSegment = 's',      // group, queue, lane, last id, first id -> SegmentIndex
  // For a segment of shared records, with the same numbers: a varint of how many stored messages
  // refer to it.
  kReferences = 'u',
  // Space::kSegments has the same segment keys, each with the records, joined.
};

inline uint64_t KeyNumber(uint64_t number) { return number; }
template <typename Tag>
uint64_t KeyNumber(Number<Tag> number) {
  return number.value();
}

template <typename... Numbers>
std::string Key(Table table, Numbers... numbers) {
  std::string key(1, static_cast<char>(table));
  (PutFixed(key, KeyNumber(numbers)), ...);
  return key;
}

// Reads the numbers of `key`.
inline ByteReader KeyReader(std::string_view key) { return ByteReader(key.substr(1)); }

// The first key after all those that start with `prefix`.
std::string PrefixEnd(std::string prefix);

void Put(Space space, std::string key, std::string value, DiskBatch& batch);
void Delete(Space space, std::string key, DiskBatch& batch);

}  // namespace quorate::storage
