#include "broker/queue/shard/shard_state.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/queue/shard/queue_codec.h"

namespace quorate::queue {
namespace {

std::string EncodeShard(const ShardState& state) {
  proto::SavedShard saved;
  saved.set_now(ToMilliseconds(state.context.now));
  saved.set_paused(state.context.paused.count());
  saved.set_wall_offset(state.context.wall_offset.count());
  saved.set_next_queue(state.next_queue_id.value());
  saved.set_version(state.context.version);
  saved.set_rebuilt_as(state.rebuilt_as.value());
  saved.set_era(state.context.era);
  *saved.mutable_ended() = state.senders.ended();
  return saved.SerializeAsString();
}

bool RestoreShard(ShardState& state, std::string_view value) {
  proto::SavedShard saved;
  if (!ParseRecord(value, saved)) return false;
  state.context.now = FromMilliseconds(saved.now());
  state.context.paused = Duration(saved.paused());
  state.context.wall_offset = Duration(saved.wall_offset());
  state.next_queue_id = QueueId(saved.next_queue());
  state.context.version = saved.version();
  state.rebuilt_as = GroupId(saved.rebuilt_as());
  state.context.era = saved.era();
  state.senders.NoteEnded(saved.ended());
  return true;
}

void SaveConsumer(const Consumer& consumer, proto::SavedConsumer& saved) {
  // Neither is saved.
  CHECK(consumer.loan == 0 && consumer.unannounced == 0);
  saved.set_queue(consumer.queue->id().value());
  saved.mutable_limits()->set_prefetch(consumer.prefetch);
  saved.mutable_limits()->set_needs_loans(consumer.needs_loans);
  saved.mutable_limits()->set_credit_end(consumer.credit_end);
  saved.set_priority(consumer.priority);
  saved.set_exclusive(consumer.exclusive);
  saved.set_is_link(consumer.is_link);
  saved.set_subscribed(consumer.subscribed);
  saved.set_hungry(consumer.hungry);
  saved.set_arrival(consumer.arrival);
  saved.set_turn(consumer.turn);
  saved.set_next_number(consumer.next_number);
  saved.set_window_used(consumer.window_used);
  saved.set_look_ahead(consumer.reserve.wanted);
  saved.set_first_reserved(consumer.reserve.first);
  saved.set_recall(consumer.reserve.recall);
  if (!consumer.member) return;
  *saved.mutable_group() = consumer.member->group;
  saved.set_role(static_cast<uint32_t>(consumer.member->role));
}

bool RestoreConsumer(ShardState& state, Sender& sender, ConsumerId id, std::string_view value) {
  proto::SavedConsumer saved;
  Queue* queue = ParseRecord(value, saved) ? state.queues.Find(QueueId(saved.queue())) : nullptr;
  if (queue == nullptr || sender.FindConsumer(id) != nullptr) return false;
  if (!saved.subscribed() && (saved.look_ahead() != 0 || saved.first_reserved() != 0)) return false;
  Consumer& consumer = sender.AddConsumer(id, *queue);
  consumer.prefetch = saved.limits().prefetch();
  consumer.needs_loans = saved.limits().needs_loans();
  consumer.credit_end = saved.limits().credit_end();
  consumer.priority = saved.priority();
  consumer.exclusive = saved.exclusive();
  consumer.is_link = saved.is_link();
  consumer.subscribed = saved.subscribed();
  consumer.hungry = saved.hungry();
  consumer.arrival = saved.arrival();
  consumer.turn = saved.turn();
  consumer.next_number = saved.next_number();
  consumer.window_used = saved.window_used();
  consumer.reserve = {
      .first = saved.first_reserved(), .wanted = saved.look_ahead(), .recall = saved.recall()};
  QueueCodec::RestoreConsumer(consumer);
  if (!saved.has_group()) return true;
  consumer.member = std::make_unique<GroupMember>(
      GroupMember{saved.group(), static_cast<GroupMember::Role>(saved.role())});
  return queue->stream() != nullptr && queue->stream()->groups().Restore(consumer);
}

bool RestoreHeld(Consumer* consumer, std::string_view value) {
  proto::SavedMessages saved;
  if (consumer == nullptr || !ParseRecord(value, saved)) return false;
  const bool restored = RestoreMessages(saved, [&](uint64_t number, const TakenMessage& message) {
    return QueueCodec::RestoreHeld(*consumer, number, message);
  });
  consumer->queue->consumers().Refresh(*consumer);
  return restored;
}

std::optional<std::string> EncodeOfSender(const Sender& sender, const RecordKey& key) {
  if (key.kind == RecordKind::kSender) {
    return EncodePage<proto::SavedSender>([&](auto& saved) { sender.Save(saved); });
  }
  if (key.kind == RecordKind::kEvents) {
    return EncodePage<proto::SavedEvents>([&](auto& saved) { sender.SaveEvents(key.page, saved); });
  }
  const Consumer* consumer = sender.FindConsumer(ConsumerId(key.part));
  if (consumer == nullptr) return std::nullopt;
  if (key.kind == RecordKind::kConsumer) {
    return EncodePage<proto::SavedConsumer>([&](auto& saved) { SaveConsumer(*consumer, saved); });
  }
  return EncodePage<proto::SavedMessages>([&](auto& saved) {
    consumer->held.ForEach(PageRange(key.page), [&](uint64_t number, const TakenMessage& message) {
      SaveMessage(number, message, saved);
    });
  });
}

bool RestoreOfSender(ShardState& state, const RecordKey& key, std::string_view value) {
  if (key.kind == RecordKind::kSender) {
    proto::SavedSender saved;
    if (!ParseRecord(value, saved) || saved.first_event() == 0) return false;
    state.senders.FindOrAdd(SenderOf(key)).Restore(saved);
    return true;
  }
  Sender* sender = state.senders.Find(SenderOf(key));
  if (sender == nullptr) return false;
  switch (key.kind) {
    case RecordKind::kEvents: {
      proto::SavedEvents saved;
      return ParseRecord(value, saved) && sender->RestoreEvents(key.page, saved);
    }
    case RecordKind::kConsumer:
      return RestoreConsumer(state, *sender, ConsumerId(key.part), value);
    case RecordKind::kHeld:
      return RestoreHeld(sender->FindConsumer(ConsumerId(key.part)), value);
    default:
      return false;
  }
}

std::optional<std::string> Encode(const ShardState& state, const RecordKey& key) {
  if (key.kind == RecordKind::kShard) return EncodeShard(state);
  if (key.kind == RecordKind::kForwardMark) {
    proto::SavedForwardMark saved;
    if (!state.forward_marks.Save(key, saved)) return std::nullopt;
    return saved.SerializeAsString();
  }
  if (key.kind == RecordKind::kSharedLane) {
    return EncodePage<proto::SavedSharedLane>(
        [&](auto& saved) { state.shared_records.Save(key.owner, saved); });
  }
  if (IsOwnedBySender(key.kind)) {
    const Sender* sender = state.senders.Find(SenderOf(key));
    return sender == nullptr ? std::nullopt : EncodeOfSender(*sender, key);
  }
  const Queue* queue = state.queues.FindEvenIfDeleted(QueueId(key.owner));
  return queue == nullptr ? std::nullopt : QueueCodec::Encode(*queue, key);
}

bool Restore(ShardState& state, const RecordKey& key, std::string_view value) {
  if (key.kind == RecordKind::kShard) return RestoreShard(state, value);
  if (key.kind == RecordKind::kForwardMark) {
    proto::SavedForwardMark saved;
    return ParseRecord(value, saved) && state.forward_marks.Restore(key, saved);
  }
  if (key.kind == RecordKind::kSharedLane) {
    proto::SavedSharedLane saved;
    return ParseRecord(value, saved) && state.shared_records.Restore(key.owner, saved);
  }
  if (IsOwnedBySender(key.kind)) return RestoreOfSender(state, key, value);
  const QueueId id(key.owner);
  if (Queue* queue = state.queues.FindEvenIfDeleted(id)) {
    return QueueCodec::Restore(*queue, key, value);
  }
  if (key.kind != RecordKind::kQueue || !id || id >= state.next_queue_id) return false;
  std::unique_ptr<Queue> queue = QueueCodec::Decode(id, value, state.context);
  if (queue == nullptr) return false;
  state.queues.Add(std::move(queue));
  return true;
}

}  // namespace

std::optional<std::string> ShardState::EncodeRecord(const RecordKey& key) const {
  return Encode(*this, key);
}

bool ShardState::RestoreRecord(const RecordKey& key, std::string_view value) {
  return Restore(*this, key, value);
}

absl::Status ShardState::Load(std::span<const StateRecord> records) {
  std::vector<std::pair<RecordKey, std::string_view>> sorted;
  sorted.reserve(records.size());
  for (const StateRecord& record : records) {
    if (!record.value) continue;
    const std::optional<RecordKey> key = RecordKey::Decode(record.key);
    if (!key) return absl::DataLossError("a saved record of the shard has a malformed key");
    sorted.emplace_back(*key, *record.value);
  }
  std::sort(sorted.begin(), sorted.end());
  for (const auto& [key, value] : sorted) {
    if (!Restore(*this, key, value)) {
      return absl::DataLossError(Text("the shard's saved record ", static_cast<int>(key.kind), "/",
                                      key.owner, "/", key.part, "/", key.page,
                                      " is malformed or does not fit the others"));
    }
    context.tracker.Restore(key, value);
  }
  queues.OnLoaded();
  context.tracker.ForgetTouches();
  return absl::OkStatus();
}

ChangeTracker& ShardState::RefreshTracker() {
  context.tracker.Touch({RecordKind::kShard});
  context.tracker.Refresh([this](const RecordKey& key) { return Encode(*this, key); });
  return context.tracker;
}

bool ShardState::RefreshSomePages(size_t most) {
  return context.tracker.RefreshSomePages(
      most, [this](const RecordKey& key) { return Encode(*this, key); });
}

}  // namespace quorate::queue
