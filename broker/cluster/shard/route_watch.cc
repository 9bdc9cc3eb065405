#include "broker/cluster/shard/route_watch.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/shard/outbox_router.h"

namespace quorate::cluster {
namespace {

// With these, a shard looks at no more than about 10,000 letters or 10 MiB a second.
constexpr int64_t kLettersPerTick = 256;
constexpr size_t kBytesPerLetter = 1024;
constexpr size_t kRoutingStepsPerLetter = 256;
constexpr int64_t kLettersPerRead = 16;

}  // namespace

void RouteWatch::Restart(bool leading) {
  lifetime_.Reset();
  keepers_.clear();
  awake_.clear();
  reading_ = false;
  leading_ = leading;
  if (!leading) return;
  for (const QueueId queue : shard_.Keepers()) Watch(queue);
}

void RouteWatch::OnApplied() {
  for (const QueueId queue : shard_.TakeChangedKeepers()) {
    if (leading_) Watch(queue);
  }
}

void RouteWatch::Tick() {
  allowance_ = std::min(allowance_ + kLettersPerTick, kLettersPerTick);
  if (keepers_.empty()) return;
  FollowTopology();
  Pump();
}

void RouteWatch::Watch(QueueId queue) {
  if (!shard_.Contains(queue)) return;
  Keeper& keeper = keepers_[queue];
  const std::string route = shard_.Config(queue)->route().SerializeAsString();
  if (std::exchange(keeper.route, route) != route) StartLap(queue, keeper);
  Wake(queue, keeper);
}

void RouteWatch::Wake(QueueId queue, Keeper& keeper) {
  if (!std::exchange(keeper.awake, true)) awake_.push_back(queue);
}

void RouteWatch::StartLap(QueueId queue, Keeper& keeper) {
  const IdRange kept = shard_.KeptIds(queue);
  keeper.unseen = kept.end;
  keeper.left_in_lap = kept.end - kept.begin;
  Wake(queue, keeper);
}

void RouteWatch::FollowTopology() {
  const uint64_t hash = context_.catalog.topology().Hash();
  if (std::exchange(topology_hash_, hash) == hash) return;
  for (auto& [queue, keeper] : keepers_) StartLap(queue, keeper);
}

void RouteWatch::Pump() {
  for (; allowance_ > 0 && !reading_ && !awake_.empty() && gateway_.serving(); --allowance_) {
    const QueueId queue = awake_.front();
    awake_.pop_front();
    Keeper& keeper = keepers_.at(queue);
    keeper.awake = false;
    if (keeper.retrying) continue;
    if (const IdRange kept = shard_.KeptIds(queue); kept.begin == kept.end) {
      keepers_.erase(queue);
      continue;
    }
    std::vector<queue::OutboxMessage> letters = shard_.ReadKept(queue, NextIds(queue, keeper));
    if (letters.empty()) continue;
    if (letters.front().record.empty()) {
      Read(queue, std::move(letters));
    } else {
      Examine(queue, letters);
    }
  }
}

IdRange RouteWatch::NextIds(QueueId queue, const Keeper& keeper) const {
  const IdRange kept = shard_.KeptIds(queue);
  IdRange ids{std::max(keeper.unseen, kept.begin), kept.end};
  if (keeper.left_in_lap > 0 && kept.begin < keeper.unseen) {
    ids.begin = keeper.cursor < keeper.unseen ? std::max(keeper.cursor, kept.begin) : kept.begin;
    ids.end = std::min(keeper.unseen, ids.begin + keeper.left_in_lap);
  }
  return {ids.begin, std::min(ids.end, ids.begin + kLettersPerTick)};
}

void RouteWatch::Read(QueueId queue, std::vector<queue::OutboxMessage> letters) {
  reading_ = true;
  allowance_ -= kLettersPerRead;
  context_.Read(
      lifetime_,
      [id = id_, letters = std::move(letters)](const storage::DiskView& view) mutable {
        return ReadOutboxRecords(view, id, std::move(letters));
      },
      [this, queue](const absl::StatusOr<std::vector<queue::OutboxMessage>>& read) {
        if (!read.ok()) {
          context_.FailStorage(id_, read.status());
          return;
        }
        reading_ = false;
        FollowTopology();
        Examine(queue, *read);
        Pump();
      });
}

void RouteWatch::Examine(QueueId queue, std::span<const queue::OutboxMessage> letters) {
  Keeper& keeper = keepers_.at(queue);
  Wake(queue, keeper);
  if (!shard_.Contains(queue)) return;
  const proto::QueueConfig::Route& route = shard_.Config(queue)->route();
  for (const queue::OutboxMessage& letter : letters) {
    if (letter.record.empty()) return;
    allowance_ -= 1 + static_cast<int64_t>(letter.record.size() / kBytesPerLetter);
    const bool has_route = !router_.Route(queue, route, letter).empty();
    const auto routing_cost = static_cast<int64_t>(router_.steps() / kRoutingStepsPerLetter);
    allowance_ -= routing_cost;
    if (has_route) return Retry(queue, keeper);
    if (letter.id >= keeper.unseen) {
      keeper.unseen = letter.id + 1;
    } else {
      keeper.cursor = letter.id + 1;
      if (keeper.left_in_lap > 0) --keeper.left_in_lap;
    }
    // Cheap ones are worth finishing, since they have been read.
    if (routing_cost > 0 && allowance_ <= 0) return;
  }
}

void RouteWatch::Retry(QueueId queue, Keeper& keeper) {
  keeper.retrying = true;
  proto::ShardCommand command;
  command.mutable_retry_kept();
  gateway_.Call({id_, queue}, std::move(command),
                lifetime_.Guard([this, queue](const proto::ShardReply& /*reply*/) {
                  Keeper& retried = keepers_.at(queue);
                  retried.retrying = false;
                  StartLap(queue, retried);
                }));
}

}  // namespace quorate::cluster
