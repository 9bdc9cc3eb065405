#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/lifetime.h"
#include "base/loop.h"
#include "base/segment.h"
#include "broker/cluster/context/status.h"
#include "broker/message/receipt.h"
#include "broker/message/record.h"
#include "proto/roster.pb.h"
#include "proto/shard.pb.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {
class Topology;
class TopologyObserver;
}  // namespace quorate::catalog

namespace quorate::cluster {

struct StreamPage;

// Learns what became of the messages that it published.
class Publisher {
 public:
  virtual ~Publisher() = default;

  // One shard has applied the messages [first_tag, first_tag + count), which took `bytes` of what
  // Publish() returned. With `refused`, a queue turned each of them away or was lost.
  virtual void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) = 0;
  // In place of that, for queues that were not replicated and have ended with their node.
  virtual void OnQueuesEnded(uint64_t first_tag, uint32_t count, size_t bytes) {
    OnApplied(first_tag, count, bytes, /*refused=*/true);
  }
};

struct Delivery {
  // Names it in Settle(). It rises, with a gap where a queue was deleted under a delivery.
  uint64_t number = 0;
  bool redelivered = false;
  // How often it was given back before: the x-delivery-count header.
  uint32_t delivery_count = 0;
  // Its share of the consumer's window, to be returned in a Drained command.
  uint64_t cost = 0;
  // Valid only during the call, or for as long as `large_record` is kept.
  message::Record record;
  // The bytes of a record that is too large to copy for each consumer, or has just been annotated.
  // Otherwise empty.
  SharedBytes large_record;
  // It lies beyond the consumer's prefetch. See ShardCommand::LookAhead.
  bool reserved = false;
  // Only for a link.
  message::Receipt receipt;
  // Only for a consumer with credit: how many of its returns count toward the delivery limit.
  uint32_t failures = 0;
};

// Receives one consumer's events, in the order in which its shard made them.
class Consumer {
 public:
  virtual ~Consumer() = default;

  virtual void OnDelivery(const Delivery& delivery) = 0;
  // Its queue is gone or another has displaced it, and it holds nothing. No event follows.
  virtual void OnCancelled() = 0;
  virtual void OnHungry() = 0;
  virtual void OnLoanUsed(uint32_t lent, uint32_t used) = 0;
  // Only one that has asked to look ahead hears this.
  virtual void OnRecall(proto::ShardEvent::Recall::Urgency /*urgency*/) {}
  // Only a member of a stream's group hears this.
  virtual void OnTurn(bool /*is_active*/) {}
};

// Receives direct replies.
class ReplyConsumer {
 public:
  virtual ~ReplyConsumer() = default;
  virtual void OnReply(const message::Record& record) = 0;
};

class GatewayObserver {
 public:
  virtual ~GatewayObserver() = default;

  // serving(), alarm() or the topology's access_revision() has changed.
  virtual void OnStateChanged() = 0;

  // The sender has ended, and every consumer, local queue and pending callback with it: none of
  // those callbacks will run. Close every connection at once, and make no further call for them.
  virtual void OnSenderEnded(std::string_view reason) = 0;
  // It is asked once, and may be null.
  virtual catalog::TopologyObserver* topology_observer() { return nullptr; }
};

// The cluster, as the connections of one loop see it. Use it only from that loop.
//
// Commands about one queue are applied exactly once and in order, whatever fails elsewhere and
// wherever the queue moves. A shard's are sent as one batch when the loop's current work is done.
// No callback runs inside the call that gave it, and any callback may call the gateway.
class Gateway {
 public:
  using ReplyCallback = absl::AnyInvocable<void(const proto::ShardReply&)>;
  using ResultCallback = absl::AnyInvocable<void(const proto::TopologyResult&)>;

  using PageCallback = absl::AnyInvocable<void(std::shared_ptr<const StreamPage>)>;
  using OffsetCallback = absl::AnyInvocable<void(uint64_t offset)>;

  struct Ticket {
    // How many calls to OnApplied() will cover the message: one for each shard, and one for each
    // queue that is moving.
    uint32_t shards = 0;
    size_t bytes = 0;
  };

  virtual ~Gateway() = default;

  virtual void SetObserver(GatewayObserver* observer) = 0;
  virtual Loop& loop() = 0;

  // Whether the node holds a lease, by the clock now. Without one, topology() may be stale: handle
  // no client input until it is back. Consumers get no events meanwhile.
  virtual bool serving() const = 0;
  // Why publishers are blocked, as connection.blocked words it; empty if they are not.
  virtual std::string_view alarm() const = 0;
  // The worst of any member.
  virtual DiskShortage disk_shortage() const = 0;
  // A client with little on its way is waiting for a shard. Every node soon knows, for a second.
  virtual void NoteQuietClient() = 0;
  // Whether some node has such a client. Never while a shard has stopped answering: what waits for
  // that delays nobody, and must not hold up the rest of its connection.
  virtual bool ShouldGiveWay() const = 0;

  virtual SenderId sender() const = 0;
  virtual uint64_t Random() = 0;
  // Every member understands what this version brought.
  virtual uint32_t version() const = 0;

  // Where the groups are. It lasts until the loop's current task ends.
  virtual const proto::Roster& roster() const = 0;
  // The names of the nodes that should have the shard. Its leader comes first, if that is known.
  virtual std::vector<std::string> NodesOf(GroupId shard) const = 0;
  // Pointers into it last until the loop's current task ends.
  virtual const catalog::Topology& topology() const = 0;
  // `done` runs once every serving node has applied the command, and topology() shows it.
  virtual void ChangeTopology(proto::TopologyCommand command, ResultCallback done) = 0;
  // `done` runs once every serving node has applied all that topology() shows now.
  virtual void AwaitTopology(Task done) = 0;
  // The same, once the policies that it shows there have reached every queue and exchange.
  virtual void AwaitPolicies(std::string vhost, Task done) = 0;
  // These hold so much that the shards of this loop must forward none of their messages.
  virtual void SetOverflowingVhosts(std::vector<std::string> vhosts) = 0;
  // Makes a queue in a working shard with so many replicas, or with zero in this sender's local
  // one. The caller has the catalog list it, or deletes it.
  virtual void CreateQueue(proto::QueueConfig config, uint32_t replicas,
                           absl::AnyInvocable<void(QueueRef)> done) = 0;
  // Whether it is a local shard that has gone with its node, queues and all, or one that has been
  // rebuilt as another.
  virtual bool HasEnded(GroupId shard) const = 0;
  // Where a queue is that topology() has once shown there. Every call here takes either address.
  virtual QueueRef Locate(QueueRef queue) const = 0;

  // For a command about the queue or one of its consumers. It fills in the queue's id.
  //
  // `done` may be null. A shard that has ended answers NO_SUCH_QUEUE. A command that has to wait
  // for reserved messages takes effect after later ones, and `done` never sees RECALLING.
  virtual void Call(QueueRef queue, proto::ShardCommand command, ReplyCallback done) = 0;
  // `done` runs once all that was sent for the queues then in that shard has been applied.
  virtual void AwaitShard(GroupId shard, Task done) = 0;
  // Adds to a Settle command, so that a run of acknowledgements makes one.
  virtual void Settle(QueueRef queue, ConsumerId consumer, IdRange numbers,
                      proto::ShardCommand::Settle::Outcome outcome) = 0;
  // The same for an acknowledgement that nothing waits for. It keeps its place, but is sent only
  // with the next command, or after a few milliseconds.
  virtual void AcknowledgeSoon(QueueRef queue, ConsumerId consumer, uint64_t number) = 0;
  // `queues` has no duplicates. Consecutive tags are reported together.
  virtual Ticket Publish(std::span<const QueueRef> queues, const message::Record& record,
                         const WeakRef<Publisher>& publisher, uint64_t tag) = 0;
  // The same, but a queue that has had `receipt` takes nothing. It needs catalog::kLinksVersion.
  virtual Ticket PublishOnce(std::span<const QueueRef> queues, const message::Record& record,
                             const WeakRef<Publisher>& publisher, uint64_t tag,
                             const message::Receipt& receipt) = 0;

  // All that `send` sends to one shard is applied in one entry, and each queue takes all of its
  // messages or none.
  virtual void Atomically(absl::FunctionRef<void()> send) = 0;

  // Gives the id for a Consume or a Get on `queue`. `consumer` must stay until RemoveConsumer(),
  // which tells the shard nothing and may be called from the consumer's own events.
  virtual ConsumerId AddConsumer(QueueRef queue, Consumer* consumer) = 0;
  virtual void RemoveConsumer(ConsumerId id) = 0;

  // Streams. A callback does not run once `waiter` has ended, and may never if the stream is gone.
  //
  // Gives committed records, from the one that holds offset `known.begin` or else the next that
  // there is. If they are not at hand it returns null, and `done` gets them once they exist.
  // `known.end` is how far the stream is known to reach.
  virtual std::shared_ptr<const StreamPage> ReadStream(QueueRef stream, IdRange known,
                                                       const Lifetime& waiter,
                                                       PageCallback done) = 0;
  // Finds where the first record of that time or later begins. The stream has reached `end`, which
  // is the highest answer.
  virtual void FindStreamTime(QueueRef stream, WallTime time, uint64_t end, const Lifetime& waiter,
                              OffsetCallback done) = 0;
  // For the stream protocol: HOST:PORT of the other nodes that can be reached and have a replica.
  // The leader comes first. An empty address stands for this node.
  virtual std::vector<std::string> StreamServers(GroupId shard, bool with_tls) const = 0;

  // Direct reply-to. An address is printable ASCII that is hard to guess and works on any node.
  virtual std::string AddReplyConsumer(ReplyConsumer* consumer) = 0;
  virtual void RemoveReplyConsumer(std::string_view address) = 0;
  // At most once. Returns false if `address` names no live sender.
  virtual bool SendReply(std::string_view address, const message::Record& record) = 0;
  virtual void FindReplyConsumer(std::string_view address,
                                 absl::AnyInvocable<void(bool found)> done) = 0;
};

}  // namespace quorate::cluster
