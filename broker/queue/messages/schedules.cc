#include "broker/queue/messages/schedules.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>

#include "base/log.h"
#include "broker/queue/model/shard_types.h"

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
  CHECK(heads_.size() == pages_.size());
  tracker_.Touch({RecordKind::kDelays, queue_.value(), 0, number});
}

uint64_t DelaySchedule::TakeNext() {
  const uint64_t id = heads_.begin()->second;
  const uint64_t number = id / kPageSize;
  heads_.erase(heads_.begin());
  Page& page = pages_[number];
  CHECK(!page.empty() && HeadOf(number, page).second == id);
  page.pop_back();
  if (page.empty()) {
    pages_.erase(number);
  } else {
    if (page.size() <= page.capacity() / 2) page.shrink_to_fit();
    heads_.insert(HeadOf(number, page));
  }
  --size_;
  CHECK(heads_.size() == pages_.size() && pages_.empty() == (size_ == 0));
  tracker_.Touch({RecordKind::kDelays, queue_.value(), 0, number});
  return id;
}

std::vector<std::pair<WallTime, uint64_t>> DelaySchedule::List(uint64_t offset,
                                                               size_t count) const {
  if (offset >= size_) return {};
  const auto due_before = [](const Page& page, uint64_t time) -> uint64_t {
    return std::lower_bound(page.rbegin(), page.rend(), time * kPageSize) - page.rbegin();
  };
  const auto all_due_before = [&](uint64_t time) {
    uint64_t sum = 0;
    for (const auto& [number, page] : pages_) sum += due_before(page, time);
    return sum;
  };
  // Narrows down to the due time of the message at `offset`.
  uint64_t time = heads_.begin()->first;
  uint64_t too_late = 0;
  for (const auto& [number, page] : pages_) {
    too_late = std::max(too_late, (page.front() / kPageSize) + 1);
  }
  while (time + 1 < too_late) {
    const uint64_t middle = time + ((too_late - time) / 2);
    (all_due_before(middle) <= offset ? time : too_late) = middle;
  }

  // A page's next due time and id, and how many of its messages come before that one.
  using Cursor = std::tuple<uint64_t, uint64_t, const Page*, uint64_t>;
  std::priority_queue<Cursor, std::vector<Cursor>, std::greater<>> cursors;
  const auto resume = [&](uint64_t number, const Page& page, uint64_t passed) {
    if (passed == page.size()) return;
    const uint64_t entry = page[page.size() - 1 - passed];
    cursors.emplace(entry / kPageSize, PageRange(number).begin + (entry % kPageSize), &page,
                    passed);
  };
  uint64_t ties_to_pass = offset - all_due_before(time);
  for (const auto& [number, page] : pages_) {
    const uint64_t earlier = due_before(page, time);
    const uint64_t ties = std::min(ties_to_pass, due_before(page, time + 1) - earlier);
    ties_to_pass -= ties;
    resume(number, page, earlier + ties);
  }
  std::vector<std::pair<WallTime, uint64_t>> listed;
  while (listed.size() < count && !cursors.empty()) {
    const auto [due, id, page, passed] = cursors.top();
    cursors.pop();
    listed.emplace_back(FromMilliseconds(static_cast<int64_t>(due)), id);
    resume(id / kPageSize, *page, passed + 1);
  }
  return listed;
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

uint64_t RetryDelayMilliseconds(const proto::QueueConfig& config, bool failed, uint32_t returns) {
  using Config = proto::QueueConfig;
  const uint64_t step = config.delayed_retry_min_ms();
  if (step == 0 ||
      (config.delayed_retry() != Config::RETRY_ALL &&
       config.delayed_retry() != (failed ? Config::RETRY_FAILED : Config::RETRY_RETURNED))) {
    return 0;
  }
  const uint64_t longest = std::max(step, config.delayed_retry_max_ms());
  return returns > longest / step ? longest : step * returns;
}

WallTime RetrySchedule::NextDue() const { return order_.empty() ? kNever : order_.begin()->first; }

void RetrySchedule::Add(const TakenMessage& message, WallTime due) {
  const Key key{message.lane, message.meta.id};
  const bool is_new = messages_.emplace(key, Waiting{message, due}).second;
  CHECK(is_new);
  order_.emplace(due, key);
  Touch(key);
}

TakenMessage RetrySchedule::TakeNext() {
  const Key key = order_.begin()->second;
  order_.erase(order_.begin());
  const auto waiting = messages_.find(key);
  CHECK(waiting != messages_.end());
  const TakenMessage message = waiting->second.message;
  messages_.erase(waiting);
  CHECK(order_.size() == messages_.size());
  Touch(key);
  return message;
}

void RetrySchedule::Save(uint32_t lane, uint64_t page, proto::SavedMessages& saved) const {
  const IdRange ids = PageRange(page);
  const auto end = messages_.lower_bound({lane, ids.end});
  for (auto it = messages_.lower_bound({lane, ids.begin}); it != end; ++it) {
    SaveMessage(ToMilliseconds(it->second.due), it->second.message, saved);
  }
}

void RetrySchedule::Touch(Key key) {
  tracker_.Touch({RecordKind::kRetries, queue_.value(), key.first, key.second / kPageSize});
}

}  // namespace quorate::queue
