#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "broker/queue/consumer.h"
#include "broker/queue/ledger.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// A stream as the owner in a RecordKey, and back.
constexpr uint64_t KeyOwner(StreamId stream) {
  return (stream.incarnation.value() * kMaxLoops) + stream.loop;
}
constexpr StreamId StreamOf(const RecordKey& key) {
  return {Incarnation(key.owner / kMaxLoops), static_cast<uint32_t>(key.owner % kMaxLoops)};
}

// What a shard keeps for one sender: its place, the events that it has not seen, its consumers.
class Stream {
 public:
  // Adds itself to `notified` with each event.
  Stream(StreamId id, Ledger& ledger, absl::btree_set<StreamId>& notified)
      : id_(id), ledger_(ledger), notified_(notified) {}

  StreamId id() const { return id_; }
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

  void Save(proto::SavedStream& saved) const;
  void SaveEvents(uint64_t page, proto::SavedEvents& saved) const;
  void Restore(const proto::SavedStream& saved);
  // Returns false unless it is the next page.
  bool RestoreEvents(uint64_t page, const proto::SavedEvents& saved);

 private:
  uint64_t next_event() const { return first_event_ + events_.size(); }

  StreamId id_;
  Ledger& ledger_;
  absl::btree_set<StreamId>& notified_;
  uint64_t next_sequence_ = 1;
  uint64_t first_event_ = 1;
  Fifo<proto::ShardEvent> events_;
  absl::btree_map<ConsumerId, std::unique_ptr<Consumer>> consumers_;
};

// The streams of a shard, and the incarnations that may have none any more.
class StreamTable {
 public:
  explicit StreamTable(Ledger& ledger) : ledger_(ledger) {}

  Stream* Find(StreamId id) const;
  Stream& FindOrAdd(StreamId id);
  // It must have no consumers.
  void Remove(StreamId id);
  std::vector<StreamId> Ids() const;
  std::vector<StreamId> TakeNotified();

  bool HasEnded(Incarnation incarnation) const;
  // Adds to what is known. It removes no stream.
  void NoteEnded(const proto::ShardCommand::EndIncarnations& ended);
  const proto::ShardCommand::EndIncarnations& ended() const { return ended_; }

 private:
  Ledger& ledger_;
  absl::btree_map<StreamId, std::unique_ptr<Stream>> streams_;
  absl::btree_set<StreamId> notified_;
  proto::ShardCommand::EndIncarnations ended_;
};

}  // namespace quorate::queue
