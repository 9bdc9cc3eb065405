#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "broker/queue/model/change_tracker.h"
#include "broker/queue/model/shard_types.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// A stream's bookmarks of one kind.
class Bookmarks {
 public:
  // `shard_count` is the sum of size() over the shard, which this keeps up.
  Bookmarks(QueueId queue, proto::Bookmark::Kind kind, ChangeTracker& tracker, size_t& shard_count)
      : queue_(queue), kind_(kind), tracker_(tracker), shard_count_(shard_count) {}

  size_t size() const { return marks_.size(); }
  std::optional<uint64_t> Find(std::string_view name) const;
  // See kMostBookmarks.
  void Set(std::string_view name, uint64_t value);
  void Clear();
  void List(google::protobuf::RepeatedPtrField<proto::Bookmark>& list) const;

  void Save(uint64_t page, proto::SavedBookmarks& saved) const;
  // Returns false if it cannot be true.
  bool Restore(uint64_t page, const proto::SavedBookmarks& saved);

 private:
  // A page, and a name.
  using Key = std::pair<uint64_t, std::string>;

  struct Mark {
    uint64_t value = 0;
    uint64_t use = 0;
  };

  static Key KeyOf(std::string_view name);
  void Touch(const Key& key) {
    tracker_.Touch(
        {RecordKind::kBookmarks, queue_.value(), static_cast<uint64_t>(kind_), key.first});
  }

  const QueueId queue_;
  const proto::Bookmark::Kind kind_;
  ChangeTracker& tracker_;
  size_t& shard_count_;
  std::map<Key, Mark> marks_;
  absl::btree_map<uint64_t, const Key*> by_use_;
};

}  // namespace quorate::queue
