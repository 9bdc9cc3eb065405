#include "broker/queue/consumers/held_messages.h"

#include <utility>

#include "base/log.h"

namespace quorate::queue {

size_t HeldMessages::Find(uint64_t number) const {
  if (entries_.empty() || number <= entries_.front().number) return 0;
  return std::partition_point(entries_.begin(), entries_.end(),
                              [number](const Entry& entry) { return entry.number < number; }) -
         entries_.begin();
}

void HeldMessages::Remove(IdRange numbers) {
  for (size_t i = Find(numbers.begin); i < entries_.size() && entries_[i].number < numbers.end;
       ++i) {
    if (!entries_[i].held()) continue;
    entries_[i].message.meta.id = 0;
    --size_;
  }
  size_t leading = 0;
  while (leading < entries_.size() && !entries_[leading].held()) ++leading;
  entries_.pop_front(leading);
  CHECK(size_ <= entries_.size() && entries_.empty() == (size_ == 0));

  constexpr size_t kGapsTolerated = 64;
  constexpr size_t kSpareTolerated = 1024;
  if (entries_.size() <= (2 * size_) + kGapsTolerated && peak_ <= (16 * size_) + kSpareTolerated) {
    return;
  }
  Fifo<Entry> compact;
  for (const Entry& entry : entries_) {
    if (entry.held()) compact.push_back(entry);
  }
  CHECK(compact.size() == size_);
  entries_ = std::move(compact);
  peak_ = size_;
}

}  // namespace quorate::queue
