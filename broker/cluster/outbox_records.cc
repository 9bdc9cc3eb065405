#include "broker/cluster/outbox_records.h"

#include <limits>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/log.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr size_t kReadBytes = size_t{1} << 20;

}  // namespace

absl::StatusOr<std::vector<queue::OutboxMessage>> ReadOutboxRecords(
    const storage::DiskView& view, GroupId shard, std::vector<queue::OutboxMessage> messages) {
  // Delayed messages leave in the order of their times, which need not be that of their ids.
  absl::btree_map<std::pair<LaneId, uint64_t>, SharedBytes*> lacking;
  for (queue::OutboxMessage& message : messages) {
    if (message.record.empty()) lacking[{message.lane, message.id}] = &message.record;
  }
  size_t bytes = 0;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    if (!message->record.empty()) continue;
    if (bytes >= kReadBytes) {
      messages.erase(message, messages.end());
      break;
    }
    const absl::StatusOr<std::vector<StoredMessage>> segment = storage::ReadMessages(
        view, shard, message->lane, {message->id, std::numeric_limits<uint64_t>::max()},
        /*about_bytes=*/1);
    if (!segment.ok()) return segment.status();
    if (segment->empty() || segment->front().meta.id != message->id) {
      return absl::DataLossError(
          Text("message ", message->id, " of queue ", message->lane.queue, " is missing"));
    }
    for (auto wanted = lacking.find({message->lane, message->id});
         const StoredMessage& stored : *segment) {
      if (wanted == lacking.end()) break;
      if (wanted->first != std::pair(message->lane, stored.meta.id)) continue;
      // A copy, so that a small record does not keep its whole segment in memory.
      *wanted->second = SharedBytes(std::string(stored.record.view()));
      bytes += stored.record.size();
      wanted = lacking.erase(wanted);
    }
  }
  return messages;
}

}  // namespace quorate::cluster
