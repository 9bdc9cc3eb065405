#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "base/ids.h"
#include "base/segment.h"
#include "broker/queue/model/change_tracker.h"

namespace quorate::queue {

// What consumers have noted on the messages of one queue, whose records never change.
class AnnotationTable {
 public:
  // `shard_bytes` is the sum of bytes() over the shard, which this keeps up.
  AnnotationTable(QueueId queue, ChangeTracker& tracker, size_t& shard_bytes)
      : queue_(queue), tracker_(tracker), shard_bytes_(shard_bytes) {}

  bool empty() const { return annotations_.empty(); }
  size_t bytes() const { return bytes_; }
  // Empty if there are none.
  std::string_view Find(uint32_t lane, uint64_t id) const;
  // See kMostAnnotatedBytes.
  void Merge(uint32_t lane, uint64_t id, std::string_view newer);
  void Erase(uint32_t lane, IdRange ids);
  // Returns false if it cannot be true.
  bool Restore(uint32_t lane, uint64_t id, std::string_view annotations);

 private:
  // A lane and an id.
  using Key = std::pair<uint32_t, uint64_t>;

  void Count(size_t added, size_t removed);
  void Touch(const Key& key) {
    tracker_.Touch({RecordKind::kAnnotations, queue_.value(), key.first, key.second});
  }

  const QueueId queue_;
  ChangeTracker& tracker_;
  size_t& shard_bytes_;
  size_t bytes_ = 0;
  absl::btree_map<Key, std::string> annotations_;
};

}  // namespace quorate::queue
