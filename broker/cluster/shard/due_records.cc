#include "broker/cluster/shard/due_records.h"

#include <algorithm>
#include <string>
#include <utility>

#include "storage/segments.h"

namespace quorate::cluster {

absl::StatusOr<DueRecords> DueRecords::Read(const storage::DiskView& view, GroupId shard,
                                            LaneId lane, std::vector<uint64_t> ids,
                                            size_t most_bytes) {
  std::ranges::sort(ids);
  DueRecords read;
  read.lane_ = lane;
  std::string records;
  for (auto wanted = ids.begin(); wanted != ids.end() && records.size() < most_bytes;) {
    const absl::StatusOr<std::vector<StoredMessage>> segment =
        storage::ReadMessages(view, shard, lane, {*wanted, ids.back() + 1}, /*about_bytes=*/1);
    if (!segment.ok()) return segment.status();
    if (segment->empty()) break;
    for (const StoredMessage& message : *segment) {
      while (wanted != ids.end() && *wanted < message.meta.id) ++wanted;
      if (wanted == ids.end() || *wanted != message.meta.id) continue;
      ++wanted;
      read.places_.push_back(
          {message.meta.id, static_cast<uint32_t>(records.size()), message.meta.record_size});
      records += message.record.view();
    }
  }
  read.records_ = SharedBytes(std::move(records));
  return read;
}

void DueRecords::Fill(std::span<queue::OutboxMessage> messages) const {
  for (queue::OutboxMessage& message : messages) {
    if (!message.record.empty() || message.lane != lane_) continue;
    const auto place = std::ranges::lower_bound(places_, message.id, {}, &Place::id);
    if (place == places_.end() || place->id != message.id) continue;
    message.record = records_.Share(records_.view().substr(place->offset, place->size));
  }
}

}  // namespace quorate::cluster
