#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/fifo.h"
#include "broker/queue/model/change_tracker.h"
#include "broker/queue/model/shard_types.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// The messages that a queue is done with and that have yet to reach other queues, under rising
// numbers. They stay live in their lanes; this holds only runs of ids.
class Outbox {
 public:
  Outbox(QueueId queue, ChangeTracker& tracker, uint64_t next_number)
      : queue_(queue), tracker_(tracker), next_number_(next_number) {}

  uint64_t size() const { return runs_.empty() ? 0 : next_number_ - runs_.front().number; }
  size_t run_count() const { return runs_.size(); }
  uint64_t next_number() const { return next_number_; }
  bool Contains(uint64_t number) const {
    return number < next_number_ && number >= next_number_ - size();
  }
  // The sum of what Add() was told. A run that is partly trimmed counts in proportion.
  uint64_t body_bytes() const { return body_bytes_; }
  // Whether any goes back to the queue if it finds no target, whatever the queue's settings.
  bool has_returnable() const { return returnable_ > 0; }

  void Add(uint32_t lane, IdRange ids, uint64_t body_bytes, message::OutboxReason reason,
           WallTime now, std::string_view destination = "");
  // Removes those numbered up to `through`, passing their ids to `release`.
  void Trim(uint64_t through, absl::FunctionRef<void(uint32_t lane, IdRange ids)> release);
  // The number of the last message before the first that entered after `time`.
  uint64_t LastEnteredBy(WallTime time) const;
  // The same, before the first that a user has replayed or moved.
  uint64_t LastBeforeMoved() const;

  // Without their records.
  std::vector<OutboxMessage> Read(uint64_t from, size_t limit) const;

  void Save(uint64_t page, proto::SavedOutbox& saved) const;
  // Pages come in order. Returns false if this one is malformed, or as soon as `revive` does.
  bool Restore(const proto::SavedOutbox& saved,
               absl::FunctionRef<bool(uint32_t lane, IdRange ids)> revive);

 private:
  struct Run {
    uint64_t number = 0;
    uint64_t count = 0;
    uint64_t id = 0;
    uint64_t body_bytes = 0;
    WallTime time;
    uint32_t lane = 0;
    message::OutboxReason reason{};
    std::shared_ptr<const std::string> destination;
  };

  // The first run with a message numbered `number` or higher.
  const Run* Find(uint64_t number) const;
  // Null for an empty name. Neighbouring runs share one string.
  std::shared_ptr<const std::string> Share(std::string_view destination) const;
  // A run is saved in the page of its first number.
  void Touch(const Run& run);

  QueueId queue_;
  ChangeTracker& tracker_;
  uint64_t next_number_;
  uint64_t body_bytes_ = 0;
  uint64_t returnable_ = 0;
  Fifo<Run> runs_;
};

}  // namespace quorate::queue
