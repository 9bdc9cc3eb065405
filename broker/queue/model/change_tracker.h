#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "base/segment.h"
#include "base/state_record.h"

namespace quorate::queue {

// The numbers are saved, and records are loaded in their order. The comments give a key's owner,
// part and page; proto/shard_state.proto has the values.
enum class RecordKind : uint8_t {
  kShard = 1,
  kQueue = 2,          // queue
  kReturned = 3,       // queue, lane, page of ids
  kRetries = 4,        // queue, lane, page of ids
  kDelays = 5,         // queue, 0, page of ids
  kOutbox = 6,         // queue, 0, page of numbers
  kDeduplication = 7,  // queue, 0, page of positions
  kForwardMark = 8,    // queue, source shard, source queue
  kSender = 9,         // sender
  kEvents = 10,        // sender, 0, page of numbers
  kConsumer = 11,      // sender, consumer
  kHeld = 12,          // sender, consumer, page of delivery numbers
  kSharedLane = 13,    // lane
  kBookmarks = 14,     // queue, their kind, page of hashes
  kAnnotations = 15,   // queue, lane, id; the value is as in broker/message/annotations.h
  kSession = 16,       // queue, 0, its first claim; the values of both are in proto/registry.proto
  kRetained = 17,      // queue, 0, version
};

constexpr bool IsOwnedBySender(RecordKind kind) {
  return kind >= RecordKind::kSender && kind <= RecordKind::kHeld;
}

inline constexpr uint64_t kPageSize = 128;

constexpr IdRange PageRange(uint64_t page) { return {page * kPageSize, (page + 1) * kPageSize}; }

// Saved as a byte of kind and three varints.
struct RecordKey {
  RecordKind kind{};  // NOLINT(bugprone-invalid-enum-default-initialization): no record has it.
  uint64_t owner = 0;
  uint64_t part = 0;
  uint64_t page = 0;

  static std::optional<RecordKey> Decode(std::string_view bytes);
  std::string Encode() const;

  auto operator<=>(const RecordKey&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const RecordKey& key) {
    return Hash::combine(std::move(hash), key.kind, key.owner, key.part, key.page);
  }
};

// Knows which of a shard's records may have changed, and the hash of each. So both a checkpoint and
// the hash of the whole state cost only as much as has changed.
class ChangeTracker {
 public:
  // Gives a record's present value, or nothing if it should not exist.
  using Encoder = absl::FunctionRef<std::optional<std::string>(const RecordKey&)>;

  // Notes that a record may have changed, appeared or gone.
  void Touch(const RecordKey& key) {
    if (key == last_touched_) return;
    last_touched_ = key;
    touched_.insert(key);
  }
  // Touches the pages that hold `items`.
  void TouchPages(RecordKind kind, uint64_t owner, uint64_t part, IdRange items);
  // Touches every record of this kind and owner.
  void TouchAll(RecordKind kind, uint64_t owner);

  // Adds the keys of the records from `first` until `end`, as of the last Refresh().
  void List(const RecordKey& first, const RecordKey& end, std::vector<RecordKey>& keys) const;

  // Brings hash() and TakeChanges() up to date.
  void Refresh(Encoder encode);
  // Does a part of the next Refresh(), if that would encode over `most` pages of messages: that
  // many of those that were touched by the first such call. Returns false, doing nothing,
  // otherwise.
  bool RefreshSomePages(size_t most, Encoder encode);
  // For a shard that is never saved.
  void ForgetTouches();

  uint64_t hash() const { return hash_; }
  std::vector<StateRecord> TakeChanges();

  // Notes a record that is already saved.
  void Restore(const RecordKey& key, std::string_view value);

 private:
  // Returns whether the value differs from the last.
  bool Update(const RecordKey& key, std::optional<std::string_view> value);

  absl::flat_hash_set<RecordKey> touched_;
  RecordKey last_touched_;
  // What RefreshSomePages() has left, once it has begun.
  std::optional<std::vector<RecordKey>> pages_;
  absl::btree_map<RecordKey, uint64_t> hashes_;
  // Their sum.
  uint64_t hash_ = 0;
  absl::btree_map<RecordKey, std::optional<std::string>> changes_;
};

}  // namespace quorate::queue
