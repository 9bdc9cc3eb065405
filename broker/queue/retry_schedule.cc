#include "broker/queue/retry_schedule.h"

#include <algorithm>

#include "broker/queue/waits.h"

namespace quorate::queue {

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
  messages_.emplace(key, Waiting{message, due});
  order_.emplace(due, key);
  Touch(key);
}

TakenMessage RetrySchedule::TakeNext() {
  const Key key = order_.begin()->second;
  order_.erase(order_.begin());
  const auto waiting = messages_.find(key);
  const TakenMessage message = waiting->second.message;
  messages_.erase(waiting);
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
  ledger_.Touch({RecordKind::kRetries, queue_.value(), key.first, key.second / kPageSize});
}

}  // namespace quorate::queue
