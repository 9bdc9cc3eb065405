#include "broker/queue/messages/annotation_table.h"

#include "broker/message/annotations.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::queue {

namespace {

// With its place here, and among the shard's records.
size_t CostOf(std::string_view annotations) {
  return annotations.empty() ? 0 : annotations.size() + 128;
}

}  // namespace

std::string_view AnnotationTable::Find(uint32_t lane, uint64_t id) const {
  const auto found = annotations_.find({lane, id});
  return found == annotations_.end() ? std::string_view() : found->second;
}

void AnnotationTable::Merge(uint32_t lane, uint64_t id, std::string_view newer) {
  if (bytes_ + CostOf(newer) > kMostAnnotatedBytes ||
      shard_bytes_ + CostOf(newer) > kMostAnnotatedBytesOfShard)
    return;
  std::string& kept = annotations_[{lane, id}];
  std::string merged = message::MergeAnnotations(kept, newer);
  Count(CostOf(merged), CostOf(kept));
  kept = std::move(merged);
  Touch({lane, id});
}

void AnnotationTable::Erase(uint32_t lane, IdRange ids) {
  auto place = annotations_.lower_bound({lane, ids.begin});
  for (; place != annotations_.end() && place->first < Key(lane, ids.end);
       place = annotations_.erase(place)) {
    Count(0, CostOf(place->second));
    Touch(place->first);
  }
}

bool AnnotationTable::Restore(uint32_t lane, uint64_t id, std::string_view annotations) {
  if (annotations.empty() || !annotations_.emplace(Key(lane, id), annotations).second) return false;
  Count(CostOf(annotations), 0);
  return true;
}

void AnnotationTable::Count(size_t added, size_t removed) {
  bytes_ = bytes_ + added - removed;
  shard_bytes_ = shard_bytes_ + added - removed;
}

}  // namespace quorate::queue
