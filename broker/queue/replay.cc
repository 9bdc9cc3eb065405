#include "broker/queue/replay.h"

#include <algorithm>
#include <limits>

#include "absl/container/btree_map.h"
#include "broker/amqp/properties.h"
#include "broker/queue/entry_runner.h"

namespace quorate::queue {
namespace {

std::string_view TextOf(std::optional<amqp::FieldView> field) {
  return field.value_or(amqp::FieldView()).AsString().value_or("");
}

std::optional<amqp::FieldView> FirstItem(std::optional<amqp::FieldView> field) {
  const auto items = field.value_or(amqp::FieldView()).AsArray();
  if (!items || items->empty()) return std::nullopt;
  return *items->begin();
}

}  // namespace

std::optional<Origin> OriginOf(const Record& record) {
  if (!record.dead_lettered) return std::nullopt;
  const absl::StatusOr<amqp::Properties> properties = amqp::Properties::Parse(record.properties);
  if (!properties.ok()) return std::nullopt;
  const auto death =
      FirstItem(properties->FindHeader("x-death")).value_or(amqp::FieldView()).AsTable();
  if (!death) return std::nullopt;
  return Origin{TextOf(death->Find("queue")), TextOf(death->Find("exchange")),
                TextOf(FirstItem(death->Find("routing-keys")))};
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
    }
  }

  if (!config_.has_route()) config_.mutable_route()->set_virtual_host(replay.virtual_host());
  moved = 0;
  for_each_message([&](Lane& lane, uint64_t id) {
    const std::optional<TakenMessage> message = lane.TakeReturned(id);
    if (!message) return;
    --ready_.messages;
    ready_.body_bytes -= message->meta.body_size;
    if (overdue_ > 0) overdue_ = ExceedsLimit(config_, ready_) ? overdue_ - 1 : 0;
    AddToOutbox(message->lane, message->ids(), message->meta.body_size, OutboxReason::kReplayed);
    ++*moved;
  });
  return true;
}

bool EntryRunner::Replay(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.replay().queue());
  if (queue == nullptr) return true;
  std::optional<uint64_t> moved;
  if (!queue->Replay(command.replay(), moved)) return false;
  Reply(command, moved ? proto::ShardReply::OK : proto::ShardReply::TOO_DEEP)
      .set_messages(moved.value_or(0));
  return true;
}

}  // namespace quorate::queue
