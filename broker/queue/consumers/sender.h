#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "broker/queue/consumers/consumer.h"
#include "broker/queue/model/change_tracker.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// A sender as the owner in a RecordKey, and back.
constexpr uint64_t KeyOwner(SenderId sender) {
  return (sender.incarnation.value() * kMaxLoops) + sender.loop;
}
constexpr SenderId SenderOf(const RecordKey& key) {
  return {Incarnation(key.owner / kMaxLoops), static_cast<uint32_t>(key.owner % kMaxLoops)};
}

// What a shard keeps for one sender: its place, the events that it has not seen, its consumers.
class Sender {
 public:
  // Adds itself to `notified` with each event.
  Sender(SenderId id, ChangeTracker& tracker, absl::btree_set<SenderId>& notified)
      : id_(id), tracker_(tracker), notified_(notified) {}

  SenderId id() const { return id_; }
  uint64_t next_sequence() const { return next_sequence_; }
  // Moves on to the next sequence number, and forgets the events up to `seen`.
  void BeginBatch(uint64_t seen);

  uint64_t first_event() const { return first_event_; }
  std::span<const proto::ShardEvent> Events(uint64_t from) const;
  // To be filled in at once.
  proto::ShardEvent& NewEvent();

  Consumer* FindConsumer(ConsumerId id) const;
  // Null if there is none.
  Consumer* FirstConsumer() const;
  Consumer& AddConsumer(ConsumerId id, Queue& queue);
  // It must hold nothing.
  void RemoveConsumer(const Consumer& consumer);
  // Notes that the consumer has changed, and that it has gained or lost these deliveries.
  void Touch(const Consumer& consumer, IdRange numbers = {});

  void Save(proto::SavedSender& saved) const;
  void SaveEvents(uint64_t page, proto::SavedEvents& saved) const;
  void Restore(const proto::SavedSender& saved);
  // Returns false unless it is the next page.
  bool RestoreEvents(uint64_t page, const proto::SavedEvents& saved);

 private:
  uint64_t next_event() const { return first_event_ + events_.size(); }

  SenderId id_;
  ChangeTracker& tracker_;
  absl::btree_set<SenderId>& notified_;
  uint64_t next_sequence_ = 1;
  uint64_t first_event_ = 1;
  Fifo<proto::ShardEvent> events_;
  absl::btree_map<ConsumerId, std::unique_ptr<Consumer>> consumers_;
};

// The senders of a shard, and the incarnations that may have none any more.
class SenderTable {
 public:
  explicit SenderTable(ChangeTracker& tracker) : tracker_(tracker) {}

  Sender* Find(SenderId id) const;
  Sender& FindOrAdd(SenderId id);
  // It must have no consumers.
  void Remove(SenderId id);
  std::vector<SenderId> Ids() const;
  std::vector<SenderId> TakeNotified();

  bool HasEnded(Incarnation incarnation) const;
  // Adds to what is known. It removes no sender.
  void NoteEnded(const proto::ShardCommand::EndIncarnations& ended);
  const proto::ShardCommand::EndIncarnations& ended() const { return ended_; }

 private:
  ChangeTracker& tracker_;
  absl::btree_map<SenderId, std::unique_ptr<Sender>> senders_;
  absl::btree_set<SenderId> notified_;
  proto::ShardCommand::EndIncarnations ended_;
};

}  // namespace quorate::queue
