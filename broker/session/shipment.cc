#include "broker/session/shipment.h"

#include <algorithm>
#include <utility>

#include "base/coding.h"

namespace quorate::session {

uint32_t Shipment::CountShards(std::span<const QueueRef> queues) {
  uint32_t count = 0;
  for (size_t i = 0; i < queues.size(); ++i) {
    if (i == 0 || queues[i].shard != queues[i - 1].shard) ++count;
  }
  return count;
}

void Shipment::Add(uint64_t tag, const message::Record& record, std::span<const QueueRef> queues,
                   const message::Receipt& receipt) {
  messages_.push_back({tag, queues.size(), receipt});
  message::AppendRecord(record, records_);
  queues_.insert(queues_.end(), queues.begin(), queues.end());
  for (GroupId last; const QueueRef queue : queues) {
    if (std::exchange(last, queue.shard) != queue.shard) bytes_by_shard_[last] += BytesOf(record);
  }
}

void Shipment::TakeNext(Visitor visit) {
  const GroupId shard = bytes_by_shard_.extract(bytes_by_shard_.begin()).key();
  ByteReader records(records_);
  std::span<const QueueRef> queues = queues_;
  for (const auto& [tag, queue_count, receipt] : messages_) {
    const message::Record record = message::ReadRecord(records);
    const auto there =
        std::ranges::equal_range(queues.first(queue_count), shard, {}, &QueueRef::shard);
    if (!there.empty()) visit(tag, record, there, receipt);
    queues = queues.subspan(queue_count);
  }
}

}  // namespace quorate::session
