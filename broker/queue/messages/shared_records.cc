#include "broker/queue/messages/shared_records.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace quorate::queue {

SharedId SharedRecords::NewId(std::span<const QueueId> queues) {
  // Every release must come to the same lane, on every kind of machine.
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t hash = 0;
  for (const QueueId queue : queues) hash = (hash ^ (hash >> 32) ^ queue.value()) * kGoldenRatio;
  const auto lane = static_cast<uint32_t>((hash >> 32) % SharedId::kLanes);
  tracker_.Touch({RecordKind::kSharedLane, lane});
  return {lane, lanes_[lane].next++};
}

void SharedRecords::Separate(std::vector<LaneMessages>& added) {
  for (auto& [lane, tails] : lanes_) tails.stored = tails.next;

  struct Holders {
    StoredMessage* first = nullptr;
    bool has_others = false;
  };
  absl::flat_hash_map<uint64_t, Holders> by_id;
  for (LaneMessages& lane : added) {
    for (StoredMessage& message : lane.messages) {
      if (!message.shared) continue;
      const auto [entry, is_new] = by_id.try_emplace(message.shared.value(), Holders{&message});
      entry->second.has_others = !is_new;
    }
  }

  std::vector<const StoredMessage*> shared;
  for (const auto& [id, holders] : by_id) {
    if (holders.has_others) {
      shared.push_back(holders.first);
    } else {
      holders.first->shared = {};
    }
  }
  std::ranges::sort(shared, {}, &StoredMessage::shared);

  std::vector<LaneMessages> lanes;
  for (const StoredMessage* message : shared) {
    const LaneId lane = message->shared.lane();
    if (lanes.empty() || lanes.back().lane != lane) lanes.push_back({lane});
    lanes.back().messages.push_back(
        {{message->shared.id(), message->meta.body_size, message->meta.record_size},
         message->record});
  }
  added.insert(added.begin(), std::make_move_iterator(lanes.begin()),
               std::make_move_iterator(lanes.end()));
}

std::vector<LiveIds> SharedRecords::Lanes() const {
  std::vector<LiveIds> all;
  for (const auto& [lane, tails] : lanes_) {
    all.push_back({{QueueId(), lane}, {{1, tails.next}}, tails.next});
  }
  return all;
}

std::vector<LiveIds> SharedRecords::StoredTails() const {
  std::vector<LiveIds> all;
  for (const auto& [lane, tails] : lanes_) {
    all.push_back({.lane = {QueueId(), lane}, .tail = tails.stored});
  }
  return all;
}

void SharedRecords::Save(uint64_t lane, proto::SavedSharedLane& saved) const {
  saved.set_tail(lanes_.at(static_cast<uint32_t>(lane)).next);
}

bool SharedRecords::Restore(uint64_t lane, const proto::SavedSharedLane& saved) {
  if (lane >= SharedId::kLanes || saved.tail() <= 1) return false;
  lanes_[static_cast<uint32_t>(lane)] = {saved.tail(), saved.tail()};
  return true;
}

}  // namespace quorate::queue
