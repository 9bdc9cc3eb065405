#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/log.h"
#include "broker/queue/shard/entry_runner.h"
#include "broker/queue/shard/queue.h"

// What a queue does with the messages that left through its outbox and found no target, and with
// those that are replayed, moved or deleted.

namespace quorate::queue {

void Queue::TakeBack(uint64_t number, const message::Record& record, EncodedRecord encoded) {
  if (outbox_ == nullptr || !outbox_->Contains(number)) return;
  TrimOutbox(number);
  if (record.demise) {
    Park(kKeptLane, record, std::move(encoded));
    ++kept_.messages;
    kept_.body_bytes += record.body.size();
    context_.changed_keepers.insert(id_);
  } else if (!config_->holds_delayed()) {
    // Like a requeued message, it had its room already, and is no duplicate of itself.
    Append(record, std::move(encoded));
  }
}

IdRange Queue::kept_ids() const {
  const Lane* lane = FindLane(kKeptLane);
  return lane == nullptr ? IdRange{} : IdRange{lane->tail() - kept_.messages, lane->tail()};
}

std::vector<OutboxMessage> Queue::ReadKept(IdRange ids) const {
  const IdRange kept = kept_ids();
  const Lane* lane = FindLane(kKeptLane);
  std::vector<OutboxMessage> letters;
  for (uint64_t id = std::max(ids.begin, kept.begin); id < std::min(ids.end, kept.end); ++id) {
    letters.push_back({.reason = message::OutboxReason::kKept,
                       .lane = lane->id(),
                       .id = id,
                       .record = lane->cache().Record(id)});
  }
  return letters;
}

void Queue::RetryKept() {
  if (kept_.messages == 0) return;
  AddToOutbox(kKeptLane, kept_ids(), kept_.body_bytes, message::OutboxReason::kKept);
  kept_ = {};
}

void Queue::DropKept() {
  if (kept_.messages == 0) return;
  Release(kKeptLane, kept_ids());
  kept_ = {};
  context_.changed_keepers.erase(id_);
}

void Queue::PurgeDeadLetters() {
  if (outbox_ == nullptr) return;
  const uint64_t waited =
      outbox_->LastEnteredBy(context_.now + context_.wall_offset - kDeadLetterGrace);
  TrimOutbox(context_.version >= kSparingPurgeVersion ? std::min(waited, outbox_->LastBeforeMoved())
                                                      : waited);
}

bool Queue::IsAnswerable() const {
  return kept_.messages > 0 ||
         (outbox_size() > 0 && (config_->keeps_dead_letters() || outbox_->has_returnable()));
}

bool Queue::Replay(const proto::ShardCommand::Replay& replay, std::optional<uint64_t>& moved) {
  const auto for_each_message = [&](auto visit) {
    for (int i = 0; i + 1 < replay.messages_size(); i += 2) {
      if (replay.messages(i) > std::numeric_limits<uint32_t>::max()) continue;
      Lane* lane = FindLane(static_cast<uint32_t>(replay.messages(i)));
      const uint64_t id = replay.messages(i + 1);
      if (lane != nullptr && id < lane->tail()) visit(*lane, id);
    }
  };
  // By lane, the highest id wanted from its backlog.
  absl::btree_map<uint32_t, uint64_t> deepest;
  for_each_message([&](const Lane& lane, uint64_t id) {
    if (id >= lane.head()) deepest[lane.id().lane] = std::max(deepest[lane.id().lane], id);
  });
  // Stepping leaves this sum as it is, or takes a lane out of it. So a stall refuses nothing.
  uint64_t reached = 0;
  for (const auto& [number, id] : deepest) {
    const Lane& lane = *FindLane(number);
    reached += lane.returned().size() + (id + 1 - lane.head());
  }
  moved.reset();
  if (reached > kMostPassedOver + (replay.messages_size() / 2)) return true;
  for (const auto& [number, id] : deepest) {
    for (Lane& lane = *FindLane(number); lane.head() <= id;) {
      if (!lane.StepOverHead()) return Stall(lane);
      ++requeued_;
    }
  }

  if (!config_->has_route()) {
    proto::QueueConfig routed = *config_;
    routed.mutable_route()->set_virtual_host(replay.virtual_host());
    config_ = context_.ShareConfig(std::move(routed));
  }
  moved = 0;
  for_each_message([&](Lane& lane, uint64_t id) {
    const std::optional<TakenMessage> message = lane.TakeReturned(id);
    if (!message) return;
    CHECK(has_ready());
    --requeued_;
    --ready_.messages;
    ready_.body_bytes -= message->meta.body_size;
    if (overdue_ > 0) overdue_ = ExceedsLimit(*config_, ready_) ? overdue_ - 1 : 0;
    if (replay.drops()) {
      Release(message->lane, message->ids());
    } else {
      AddToOutbox(message->lane, message->ids(), message->meta.body_size,
                  replay.destination().empty() ? message::OutboxReason::kReplayed
                                               : message::OutboxReason::kMoved,
                  replay.destination());
    }
    ++*moved;
  });
  return true;
}

bool EntryRunner::Replay(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.replay().queue());
  if (queue == nullptr || !GatherOrRefuse(command, *queue)) return true;
  std::optional<uint64_t> moved;
  if (!queue->Replay(command.replay(), moved)) return false;
  Reply(command, moved ? proto::ShardReply::OK : proto::ShardReply::TOO_DEEP)
      .set_messages(moved.value_or(0));
  return true;
}

}  // namespace quorate::queue
