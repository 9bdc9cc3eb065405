// Judging a transaction as a whole, so that each queue takes all of its share or none.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/coding.h"
#include "broker/queue/entry_runner.h"

namespace quorate::queue {
namespace {

// Counts off the messages that waiting consumers would take at once.
class Appetite {
 public:
  explicit Appetite(std::vector<const Consumer*> takers) : takers_(std::move(takers)) {}

  bool Take(size_t record_size) {
    if (next_ == takers_.size()) return false;
    const Consumer& taker = *takers_[next_];
    ++taken_;
    cost_ += DeliveryCost(record_size);
    if (taker.held.size() + taken_ == taker.prefetch ||
        taker.window_used + cost_ >= kConsumerWindow) {
      ++next_;
      taken_ = cost_ = 0;
    }
    return true;
  }

 private:
  const std::vector<const Consumer*> takers_;
  size_t next_ = 0;
  // By that one.
  uint64_t taken_ = 0;
  uint64_t cost_ = 0;
};

}  // namespace

bool Queue::Fits(std::span<const std::string_view> records) {
  QueueLength length = LimitedLength();
  Appetite appetite(consumers_.Takers(records.size()));
  bool has_line = has_ready();
  absl::btree_set<std::string_view> ids;
  for (const std::string_view encoded : records) {
    ByteReader reader(encoded);
    const Record record = ReadRecord(reader);
    if (deduplicator_ != nullptr && record.deduplication_id &&
        (deduplicator_->HasSeen(*record.deduplication_id, context_.now) ||
         !ids.insert(*record.deduplication_id).second)) {
      continue;
    }
    if (MustRefuse(config_, length, record.body.size())) return false;
    if (!has_line && appetite.Take(encoded.size())) continue;
    has_line = has_line || DeadlineOf(record, config_, context_.now) > context_.now;
    if (!has_line && !config_.keeps_dead_letters()) continue;
    ++length.messages;
    length.body_bytes += record.body.size();
  }
  return true;
}

absl::btree_set<QueueId> EntryRunner::FindOverflowedQueues(size_t end) {
  absl::btree_map<QueueId, std::vector<std::string_view>> shares;
  for (size_t message = message_, target = target_; message < end; ++message) {
    for (; target < batch_.messages[message].targets_end; ++target) {
      const Queue* queue = state_.queues.Find(batch_.targets[target]);
      if (queue != nullptr && MayRefuse(queue->config())) {
        shares[queue->id()].push_back(batch_.messages[message].record);
      }
    }
  }
  absl::btree_set<QueueId> overflowed;
  for (const auto& [id, records] : shares) {
    if (!state_.queues.FindToChange(id)->Fits(records)) overflowed.insert(id);
  }
  return overflowed;
}

}  // namespace quorate::queue
