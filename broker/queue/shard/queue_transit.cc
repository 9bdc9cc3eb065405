// What the two ends of a move do with a queue, and how a shard is made to fit the catalog after a
// disaster.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/coding.h"
#include "base/work.h"
#include "broker/message/record.h"
#include "broker/queue/shard/entry_runner.h"
#include "broker/queue/shard/parcel.h"
#include "broker/queue/shard/queue.h"

namespace quorate::queue {

using proto::SavedTransit;

SavedTransit& Queue::EnterStage(SavedTransit::Stage stage) {
  transit_ = std::make_unique<SavedTransit>();
  transit_->set_stage(stage);
  return *transit_;
}

bool Queue::CopyIn(const proto::ShardCommand::CopyIn& copy) {
  // Leaves room, so that ids never wrap around.
  constexpr uint64_t kHighestId = uint64_t{1} << 62;
  if (!IsAt(SavedTransit::INCOMING) || copy.lane() > (stream_ ? 0 : kKeptLane) ||
      copy.ids_size() != copy.deadlines_size()) {
    return false;
  }
  const SharedBytes records{std::string(copy.records())};
  const Lane* known = FindLane(copy.lane());
  uint64_t lowest = known != nullptr ? known->tail() : 1;
  std::vector<StoredMessage> messages;
  ByteReader reader(records.view());
  for (int i = 0; i < copy.ids_size(); ++i) {
    ChargeWork(std::chrono::nanoseconds(200));
    const std::string_view rest = reader.rest();
    const auto body_size = static_cast<uint32_t>(message::ReadRecord(reader).body.size());
    const auto size = static_cast<uint32_t>(rest.size() - reader.rest().size());
    if (!reader.ok() || copy.ids(i) < lowest || copy.ids(i) > kHighestId) return false;
    lowest = copy.ids(i) + 1;
    // A stream has wall times there, which are the same in every shard.
    const WallTime deadline =
        FromMilliseconds(ShiftTime(copy.deadlines(i), stream_ ? 0 : transit_->time_shift()));
    messages.push_back(
        {{copy.ids(i), body_size, size, deadline}, records.Share(rest.substr(0, size))});
  }
  // A parcel from before these messages would not know them.
  transit_->clear_parcel();
  Lane& lane = FindOrAddLane(copy.lane());
  for (StoredMessage& message : messages) lane.CopyIn(message.meta, {std::move(message.record)});
  return true;
}

bool Queue::HasCopiesFor(const Queue& arrived) const {
  const auto is_known = [&](const Lane& copy) {
    const Lane* lane = arrived.FindLane(copy.id().lane);
    return lane != nullptr && copy.tail() <= lane->tail();
  };
  const auto is_copied = [&](const Lane& lane) {
    const std::vector<IdRange> live = lane.Live().ranges;
    const Lane* copy = FindLane(lane.id().lane);
    return live.empty() || (copy != nullptr && live.back().end <= copy->tail());
  };
  return std::ranges::all_of(lanes_, is_known) && std::ranges::all_of(arrived.lanes_, is_copied);
}

void Queue::InheritMessages(Queue& copy) {
  for (Lane& lane : copy.lanes_) {
    Lane& heir = *FindLane(lane.id().lane);
    heir.Inherit(std::move(lane));
  }
  if (kept_.messages > 0) context_.changed_keepers.insert(id_);
  if (stream_) context_.grown_streams.insert(id_);
}

void Queue::Vacate() {
  if (IsAt(SavedTransit::INCOMING)) {
    for (Lane& lane : lanes_) {
      if (lane.head() > 1) lane.Release({1, lane.head()});
    }
  }
  transit_.reset();
  if (stream_) stream_->Clear(lanes_.front());
  Purge();
  DropKept();
  ForgetDeduplicationIds();
  Configure(proto::QueueConfig(*config_));
}

void EntryRunner::CopyIn(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.copy_in().queue());
  if (queue == nullptr) return;
  Reply(command,
        queue->CopyIn(command.copy_in()) ? proto::ShardReply::OK : proto::ShardReply::OUTDATED);
}

void EntryRunner::LeaveParcel(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.leave_parcel().queue());
  if (queue == nullptr) return;
  const proto::QueueParcel& parcel = command.leave_parcel().parcel();
  if (!queue->IsAt(SavedTransit::INCOMING) || !FitsCopies(parcel, *queue)) {
    Reply(command, proto::ShardReply::OUTDATED);
    return;
  }
  const int64_t time_shift = queue->transit()->time_shift();
  SavedTransit& transit = queue->EnterStage(SavedTransit::INCOMING);
  transit.set_time_shift(time_shift);
  *transit.mutable_parcel() = parcel;
  Reply(command);
}

void EntryRunner::Arrive(Queue& queue) {
  if (!queue.IsAt(SavedTransit::INCOMING)) return;
  state_.queues.MarkChanged(queue);
  // Only a disaster can have taken it.
  if (!queue.transit()->has_parcel()) return queue.Vacate();
  UnpackParcel(state_, queue);
}

void EntryRunner::Handover(const Command::Handover& handover) {
  Queue* queue = state_.queues.Find(QueueId(handover.queue()));
  if (queue == nullptr) return;
  const bool was_sealed = queue->IsAt(SavedTransit::SEALED);
  state_.queues.MarkChanged(*queue);
  if (queue->transit() != nullptr) return;
  if (handover.step() == Command::Handover::SEAL) {
    // Targets know an outbox's numbers by the address of its queue.
    if (queue->outbox_size() > 0 || queue->config().holds_delayed()) return;
    queue->EnterStage(SavedTransit::SEALED);
  } else if (handover.step() == Command::Handover::DEPART && was_sealed) {
    DropConsumersAndMarks(*queue);
    queue->Vacate();
    queue->EnterStage(SavedTransit::DEPARTED);
  }
}

void EntryRunner::Repair(const Command::Repair& repair) {
  for (const Queue* each : state_.queues.All()) {
    Queue* queue = state_.queues.Find(each->id());
    if (queue == nullptr) continue;
    if (!std::ranges::binary_search(repair.listed(), queue->id().value())) {
      Delete(*queue);
    } else if (std::ranges::binary_search(repair.moving(), queue->id().value())) {
      continue;
    } else if (queue->IsAt(SavedTransit::INCOMING)) {
      Arrive(*queue);
    } else if (queue->transit() != nullptr) {
      state_.queues.MarkChanged(*queue);
      if (queue->IsAt(SavedTransit::DEPARTED)) queue->Vacate();
    }
  }
  if (repair.rebuilt_as() == 0) return;
  state_.rebuilt_as = GroupId(repair.rebuilt_as());
  for (const SenderId id : state_.senders.Ids()) EndSender(id);
}

}  // namespace quorate::queue
