#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "broker/cluster/client/loop_gateway.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/shard/due_records.h"
#include "broker/cluster/shard/outbox_progress.h"
#include "broker/cluster/shard/outbox_router.h"
#include "broker/cluster/shard/route_watch.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// On a shard's leader, sends the messages of its outboxes to the queues that they route to: dead
// letters, replayed ones, and delayed messages that are due. One that has no route and must not be
// dropped goes back to its queue.
//
// A message leaves its outbox only once every target has it, and a target ignores what it has had.
// So nothing here needs to survive: whoever leads next starts from the front of each outbox.
class Forwarder {
 public:
  Forwarder(LoopContext& context, LoopGateway& gateway, GroupId id, queue::Shard& shard);

  // Forgets what is under way, because the leader has changed or the shard has been replaced.
  void Restart(bool leading);
  // Cheap enough to call after every run of entries.
  void OnApplied();
  void Tick();

 private:
  struct Source {
    std::unique_ptr<OutboxProgress> progress;
    // The shard has been asked to drop the messages below this number.
    uint64_t trimmed_below = 0;
    // The last message that went to a caller. It has no marks, so it must not be sent one again.
    uint64_t replied_through = 0;
    // Its share of `bytes_in_flight_`.
    size_t counted_bytes = 0;
    bool awake = false;
    bool reading = false;
    bool reported_damage = false;
    bool reported_cost = false;
    Instant waits_until;
  };

  void Watch(QueueId queue);
  void Wake(QueueId queue);
  bool MayRoute() const;
  bool HasRoomInFlight() const;
  // Whether the disks, and the limit of its virtual host, allow more copies of its messages.
  bool MayStore(const proto::QueueConfig& config) const;
  void Pump();
  // Returns its work, in messages that are cheap to route.
  size_t Serve(QueueId queue, Source& source);
  void Trim(QueueId queue, Source& source);
  void Read(QueueId queue, Source& source, std::vector<queue::OutboxMessage> messages);
  // Returns false unless so many delayed messages are due that it is worth it.
  bool ReadAhead(QueueId queue, Source& source);
  // Sends from the start of `messages` for as long as they have records, there is room, and it has
  // not done a step's work. Returns that work.
  size_t Send(QueueId queue, Source& source, std::span<const queue::OutboxMessage> messages);
  // Returns false if the message has to wait in its outbox.
  bool Dispatch(QueueId queue, Source& source, const proto::QueueConfig& config,
                const queue::OutboxMessage& message, const queue::ForwardMark& mark);
  void ReportCost(QueueId queue, Source& source, const proto::QueueConfig& config);
  // Returns whether the message that was last routed has gone to any caller.
  bool Reply(Source& source, uint64_t number);
  void CountBytes(Source& source);

  LoopContext& context_;
  LoopGateway& gateway_;
  const GroupId id_;
  queue::Shard& shard_;
  bool leading_ = false;
  // Answers end with the incarnation that asked for them.
  Incarnation sending_as_;

  absl::btree_map<QueueId, Source> sources_;
  // Those that may have work, in turn.
  Fifo<QueueId> awake_;
  size_t bytes_in_flight_ = 0;
  size_t reads_ = 0;
  // For one source at a time, until that has come to the number `until`.
  struct {
    QueueId queue;
    uint64_t until = 0;
    Instant used_at;
    DueRecords records;
  } ahead_;

  OutboxRouter router_;
  RouteWatch route_watch_;
  Deferred pump_;
  // Lasts until the next restart.
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
