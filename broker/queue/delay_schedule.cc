#include "broker/queue/delay_schedule.h"

#include <algorithm>
#include <functional>

#include "broker/queue/waits.h"

namespace quorate::queue {

WallTime DelaySchedule::NextDue() const {
  return heads_.empty() ? kNever : FromMilliseconds(heads_.begin()->first);
}

void DelaySchedule::Add(uint64_t id, WallTime due) {
  const uint64_t number = id / kPageSize;
  Page& page = pages_[number];
  if (!page.empty()) heads_.erase(HeadOf(number, page));
  const uint64_t entry =
      (static_cast<uint64_t>(ToMilliseconds(due)) * kPageSize) + (id % kPageSize);
  page.insert(std::lower_bound(page.begin(), page.end(), entry, std::greater<>()), entry);
  heads_.insert(HeadOf(number, page));
  ++size_;
  ledger_.Touch({RecordKind::kDelays, queue_.value(), 0, number});
}

uint64_t DelaySchedule::TakeNext() {
  const uint64_t id = heads_.begin()->second;
  const uint64_t number = id / kPageSize;
  heads_.erase(heads_.begin());
  Page& page = pages_[number];
  page.pop_back();
  if (page.empty()) {
    pages_.erase(number);
  } else {
    if (page.size() <= page.capacity() / 2) page.shrink_to_fit();
    heads_.insert(HeadOf(number, page));
  }
  --size_;
  ledger_.Touch({RecordKind::kDelays, queue_.value(), 0, number});
  return id;
}

void DelaySchedule::Save(uint64_t page, proto::SavedDelays& saved) const {
  const auto found = pages_.find(page);
  if (found == pages_.end()) return;
  for (const uint64_t entry : found->second) {
    saved.add_offset(entry % kPageSize);
    saved.add_due(static_cast<int64_t>(entry / kPageSize));
  }
}

bool DelaySchedule::Restore(uint64_t page, const proto::SavedDelays& saved,
                            absl::FunctionRef<bool(uint64_t id)> revive) {
  if (saved.offset_size() != saved.due_size()) return false;
  for (int i = 0; i < saved.offset_size(); ++i) {
    const uint64_t id = PageRange(page).begin + saved.offset(i);
    if (!revive(id)) return false;
    Add(id, FromMilliseconds(saved.due(i)));
  }
  return true;
}

DelaySchedule::Head DelaySchedule::HeadOf(uint64_t number, const Page& page) {
  return {static_cast<int64_t>(page.back() / kPageSize),
          PageRange(number).begin + (page.back() % kPageSize)};
}

}  // namespace quorate::queue
