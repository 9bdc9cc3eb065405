#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "broker/cluster/client/catalog_client.h"
#include "broker/cluster/client/detours.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/queue_maker.h"
#include "broker/cluster/client/reply_exchange.h"
#include "broker/cluster/client/shard_client.h"
#include "broker/cluster/client/shard_clients.h"
#include "broker/cluster/client/stream_pages.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// The gateway of one loop. Between two incarnations it has no sender, and drops what it is given.
class LoopGateway final : public Gateway {
 public:
  explicit LoopGateway(LoopContext& context) : context_(context) { shared_.gateway = this; }

  // For a shard's own leader. It goes there at once, even if its queue is frozen.
  void CallShard(GroupId shard, proto::ShardCommand command, ReplyCallback done);
  // Publishes a message from another queue's outbox.
  Ticket Forward(std::span<const QueueRef> queues, const message::Record& record,
                 const WeakRef<Publisher>& publisher, uint64_t tag, const queue::ForwardMark& mark);

  void Handle(const PeerMessage& message);
  void Tick();
  void OnStandingChanged();
  void OnCatalogChanged();
  void SetCurrentHere(GroupId shard, bool is_current);
  const Leaders& leaders() const { return shared_.leaders; }

  void SetObserver(GatewayObserver* observer) override {
    observer_ = observer;
    context_.catalog.set_observer(observer != nullptr ? observer->topology_observer() : nullptr);
  }
  Loop& loop() override { return context_.loop; }
  bool serving() const override;
  std::string_view alarm() const override { return context_.standing.alarm.reason; }
  DiskShortage disk_shortage() const override { return context_.standing.alarm.disk; }
  void NoteQuietClient() override { context_.node.own_quiet_clients.Note(context_.loop.Now()); }
  bool ShouldGiveWay() const override;
  SenderId sender() const override { return context_.sender(); }
  uint64_t Random() override { return context_.random(); }
  uint32_t version() const override { return context_.roster().version(); }

  const proto::Roster& roster() const override { return context_.roster(); }
  const catalog::Topology& topology() const override { return context_.catalog.topology(); }
  void ChangeTopology(proto::TopologyCommand command, ResultCallback done) override;
  void AwaitTopology(Task done) override;
  void AwaitPolicies(std::string vhost, Task done) override;
  void SetOverflowingVhosts(std::vector<std::string> vhosts) override {
    context_.overflowing_vhosts = {vhosts.begin(), vhosts.end()};
  }
  void CreateQueue(proto::QueueConfig config, uint32_t replicas,
                   absl::AnyInvocable<void(QueueRef)> done) override;
  QueueRef Locate(QueueRef queue) const override;

  bool HasEnded(GroupId shard) const override { return HasEndedShard(context_.roster(), shard); }
  void Call(QueueRef queue, proto::ShardCommand command, ReplyCallback done) override;
  void AwaitShard(GroupId shard, Task done) override;
  void Settle(QueueRef queue, ConsumerId consumer, IdRange numbers,
              proto::ShardCommand::Settle::Outcome outcome) override;
  void AcknowledgeSoon(QueueRef queue, ConsumerId consumer, uint64_t number) override;
  Ticket Publish(std::span<const QueueRef> queues, const message::Record& record,
                 const WeakRef<Publisher>& publisher, uint64_t tag) override;
  Ticket PublishOnce(std::span<const QueueRef> queues, const message::Record& record,
                     const WeakRef<Publisher>& publisher, uint64_t tag,
                     const message::Receipt& receipt) override {
    return Forward(queues, record, publisher, tag,
                   {{GroupId(receipt.series), queue::kLinkSource}, receipt.number, receipt.floor});
  }
  void Atomically(absl::FunctionRef<void()> send) override;

  ConsumerId AddConsumer(QueueRef queue, Consumer* consumer) override;
  void RemoveConsumer(ConsumerId id) override;

  std::shared_ptr<const StreamPage> ReadStream(QueueRef stream, IdRange known,
                                               const Lifetime& waiter, PageCallback done) override;
  void FindStreamTime(QueueRef stream, WallTime time, uint64_t end, const Lifetime& waiter,
                      OffsetCallback done) override;
  std::vector<std::string> NodesOf(GroupId shard) const override;
  std::vector<std::string> StreamServers(GroupId shard, bool with_tls) const override;
  std::string AddReplyConsumer(ReplyConsumer* consumer) override;
  void RemoveReplyConsumer(std::string_view address) override;
  bool SendReply(std::string_view address, const message::Record& record) override;
  void FindReplyConsumer(std::string_view address,
                         absl::AnyInvocable<void(bool found)> done) override;

 private:
  // All that ends with an incarnation.
  struct Clients {
    Clients(LoopContext& context, ShardClient::Shared& shared)
        : incarnation(context.standing.incarnation),
          catalog(context, shared.leaders),
          replies(context),
          shards(context, shared),
          detours(context, shared, shards),
          maker(context, shared.leaders, shards),
          streams(context, shared) {}

    Incarnation incarnation;
    CatalogClient catalog;
    ReplyExchange replies;
    ShardClients shards;
    Detours detours;
    QueueMaker maker;
    StreamPages streams;
  };

  ShardClient* FindClient(GroupId shard) const;
  // Calls `send` with the queue's shard and id: at once, or when the queue is no longer frozen.
  template <typename Sender>
  void SendTo(QueueRef queue, Sender send);
  // Leaves in `sorted_queues_` where those of `queues` are that are not frozen.
  Ticket TakeDetours(std::span<const QueueRef> queues, const message::Record& record,
                     const WeakRef<Publisher>& publisher, uint64_t tag,
                     const queue::ForwardMark* mark);
  Ticket Send(std::span<const QueueRef> queues, const message::Record& record,
              const WeakRef<Publisher>& publisher, uint64_t tag, const queue::ForwardMark* mark);
  void HandleLeaderNotice(const PeerMessage& message);
  void TickClients();
  void NoticeServing();

  LoopContext& context_;
  GatewayObserver* observer_ = nullptr;
  ShardClient::Shared shared_;
  std::unique_ptr<Clients> clients_;
  std::string announced_alarm_;
  uint64_t announced_access_ = 0;
  mutable bool lapse_was_seen_ = false;
  ConsumerId last_consumer_;
  uint64_t last_commit_ = 0;
  std::vector<QueueRef> sorted_queues_;
  std::vector<QueueId> shard_queues_;
};

}  // namespace quorate::cluster
