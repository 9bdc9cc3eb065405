#include "broker/cluster/client/loop_gateway.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace quorate::cluster {

bool LoopGateway::serving() const {
  const bool has_lease = clients_ != nullptr && context_.loop.Now() < context_.standing.lease_until;
  if (!has_lease) lapse_was_seen_ = true;
  return has_lease;
}

void LoopGateway::OnStandingChanged() {
  if (clients_ != nullptr && clients_->incarnation != context_.standing.incarnation) {
    // It outlives the call, so that nothing the observer destroys finds it half destroyed.
    const std::unique_ptr<Clients> ended = std::move(clients_);
    shared_.serving = false;
    if (observer_ != nullptr) observer_->OnSenderEnded(context_.standing.end_reason);
  }
  if (clients_ == nullptr && context_.standing.incarnation) {
    clients_ = std::make_unique<Clients>(context_, shared_);
  }
  if (clients_ != nullptr) clients_->detours.FollowCatalog();
  NoticeServing();
  OnCatalogChanged();
}

void LoopGateway::OnCatalogChanged() {
  if (clients_ == nullptr) return;
  clients_->detours.FollowCatalog();
  clients_->catalog.Advance();
}

// Connections that found the lease lapsed wait for this call, however short the lapse was.
void LoopGateway::NoticeServing() {
  const bool was_serving = std::exchange(shared_.serving, serving());
  const bool alarm_changed = announced_alarm_ != alarm();
  const bool has_resumed = shared_.serving && std::exchange(lapse_was_seen_, false);
  const uint64_t access = topology().access_revision();
  const bool access_changed = std::exchange(announced_access_, access) != access;
  if (was_serving == shared_.serving && !has_resumed && !alarm_changed && !access_changed) return;
  announced_alarm_ = alarm();
  TickClients();
  if (observer_ != nullptr) observer_->OnStateChanged();
}

void LoopGateway::Tick() {
  NoticeServing();
  if (clients_ == nullptr) return;
  clients_->catalog.batches().Tick();
  clients_->replies.Tick();
  clients_->detours.Tick();
  clients_->maker.Tick();
  clients_->streams.Tick();
  clients_->shards.ForgetSpent();
  TickClients();
}

void LoopGateway::TickClients() {
  if (clients_ != nullptr) clients_->shards.Tick();
}

void LoopGateway::SetCurrentHere(GroupId shard, bool is_current) {
  if (is_current) {
    shared_.current_here.insert(shard);
  } else {
    shared_.current_here.erase(shard);
  }
}

void LoopGateway::Handle(const PeerMessage& message) {
  const proto::Envelope& envelope = message.envelope;
  if (envelope.has_leader_notice()) {
    HandleLeaderNotice(message);
  } else if (!serving()) {
    // The feed's next poll uncovers what is dropped here.
    return;
  } else if (envelope.has_stream_answer()) {
    clients_->streams.Handle(message);
  } else if (envelope.has_direct_reply()) {
    clients_->replies.Handle(message);
  } else if (Incarnation(envelope.feed().incarnation()) == clients_->incarnation) {
    if (ShardClient* client = FindClient(GroupId(envelope.feed().group()))) {
      client->HandleFeed(message);
    }
  }
}

void LoopGateway::HandleLeaderNotice(const PeerMessage& message) {
  const proto::LeaderNotice& notice = message.envelope.leader_notice();
  const GroupId group(notice.group());
  const bool is_new = shared_.leaders.Learn(message.from(), notice, context_.loop.Now());
  ShardClient* client = FindClient(group);
  if (clients_ == nullptr || (client == nullptr && group != kCatalogGroup)) return;
  BatchSender& batches = client != nullptr ? client->batches() : clients_->catalog.batches();
  if (is_new) {
    batches.OnNewLeader();
    if (client != nullptr) client->Tick();
  } else if (notice.resend_from() != 0) {
    batches.OnGap(notice);
  }
}

void LoopGateway::ChangeTopology(proto::TopologyCommand command, ResultCallback done) {
  if (clients_ != nullptr) clients_->catalog.Change(std::move(command), std::move(done));
}

void LoopGateway::AwaitTopology(Task done) {
  if (clients_ != nullptr) clients_->catalog.Await(std::move(done));
}

void LoopGateway::AwaitPolicies(std::string vhost, Task done) {
  if (clients_ != nullptr) clients_->catalog.AwaitPolicies(std::move(vhost), std::move(done));
}

bool LoopGateway::ShouldGiveWay() const {
  const Instant now = context_.loop.Now();
  return !shared_.stalled_shards.IsRecent(now) && (context_.node.own_quiet_clients.IsRecent(now) ||
                                                   context_.node.other_quiet_clients.IsRecent(now));
}

void LoopGateway::CreateQueue(proto::QueueConfig config, uint32_t replicas,
                              absl::AnyInvocable<void(QueueRef)> done) {
  if (clients_ != nullptr) clients_->maker.Make(std::move(config), replicas, std::move(done));
}

QueueRef LoopGateway::Locate(QueueRef queue) const {
  return clients_ != nullptr ? clients_->detours.Locate(queue) : queue;
}

template <typename Sender>
void LoopGateway::SendTo(QueueRef queue, Sender send) {
  if (clients_ == nullptr) return;
  queue = clients_->detours.Locate(queue);
  if (clients_->detours.IsFrozen(queue)) return clients_->detours.Park(queue, std::move(send));
  send(clients_->shards.Of(queue.shard), queue.id);
}

void LoopGateway::Call(QueueRef queue, proto::ShardCommand command, ReplyCallback done) {
  SendTo(queue, [command = std::move(command), done = std::move(done)](ShardClient& shard,
                                                                       QueueId id) mutable {
    SetQueue(command, id);
    shard.Call(std::move(command), std::move(done));
  });
}

void LoopGateway::CallShard(GroupId shard, proto::ShardCommand command, ReplyCallback done) {
  if (clients_ != nullptr) clients_->shards.Of(shard).Call(std::move(command), std::move(done));
}

void LoopGateway::AwaitShard(GroupId shard, Task done) {
  if (clients_ != nullptr) clients_->detours.AwaitShard(shard, std::move(done));
}

void LoopGateway::Settle(QueueRef queue, ConsumerId consumer, IdRange numbers,
                         proto::ShardCommand::Settle::Outcome outcome) {
  SendTo(queue,
         [=](ShardClient& shard, QueueId /*id*/) { shard.Settle(consumer, numbers, outcome); });
}

void LoopGateway::AcknowledgeSoon(QueueRef queue, ConsumerId consumer, uint64_t number) {
  SendTo(queue,
         [=](ShardClient& shard, QueueId /*id*/) { shard.AcknowledgeSoon(consumer, number); });
}

Gateway::Ticket LoopGateway::Publish(std::span<const QueueRef> queues,
                                     const message::Record& record,
                                     const WeakRef<Publisher>& publisher, uint64_t tag) {
  return Send(queues, record, publisher, tag, nullptr);
}

Gateway::Ticket LoopGateway::Forward(std::span<const QueueRef> queues,
                                     const message::Record& record,
                                     const WeakRef<Publisher>& publisher, uint64_t tag,
                                     const queue::ForwardMark& mark) {
  return Send(queues, record, publisher, tag, &mark);
}

Gateway::Ticket LoopGateway::Send(std::span<const QueueRef> queues, const message::Record& record,
                                  const WeakRef<Publisher>& publisher, uint64_t tag,
                                  const queue::ForwardMark* mark) {
  // A shard that never answers: a ticket for none would read as a message safely routed nowhere.
  if (clients_ == nullptr) return {.shards = 1};
  Ticket ticket;
  // A message that returns to its outbox's queue must not wait: the move waits for that outbox.
  if (!std::ranges::is_sorted(queues) ||
      !(clients_->detours.empty() || (mark != nullptr && mark->returns))) {
    ticket = TakeDetours(queues, record, publisher, tag, mark);
    queues = sorted_queues_;
  }
  for (auto queue = queues.begin(); queue != queues.end(); ++ticket.shards) {
    const GroupId shard = queue->shard;
    shard_queues_.clear();
    for (; queue != queues.end() && queue->shard == shard; ++queue) {
      shard_queues_.push_back(queue->id);
    }
    ticket.bytes += clients_->shards.Of(shard).Publish(shard_queues_, record, publisher, tag, mark);
  }
  return ticket;
}

Gateway::Ticket LoopGateway::TakeDetours(std::span<const QueueRef> queues,
                                         const message::Record& record,
                                         const WeakRef<Publisher>& publisher, uint64_t tag,
                                         const queue::ForwardMark* mark) {
  Detours& detours = clients_->detours;
  Ticket ticket;
  SharedBytes copy;
  sorted_queues_.clear();
  for (const QueueRef known_as : queues) {
    const QueueRef queue = detours.Locate(known_as);
    if (!detours.IsFrozen(queue)) {
      sorted_queues_.push_back(queue);
      continue;
    }
    if (copy.empty()) {
      std::string encoded;
      message::AppendRecord(record, encoded);
      copy = SharedBytes(std::move(encoded));
    }
    // What parking costs beside the record.
    constexpr size_t kParkedBytes = 192;
    const size_t bytes = copy.size() + kParkedBytes;
    ++ticket.shards;
    ticket.bytes += bytes;
    detours.Park(queue, [copy, publisher, tag, bytes,
                         its_mark = mark != nullptr ? std::optional(*mark) : std::nullopt](
                            ShardClient& shard, QueueId id) {
      ByteReader reader(copy.view());
      shard.Publish({&id, 1}, message::ReadRecord(reader), publisher, tag,
                    its_mark ? &*its_mark : nullptr, bytes);
    });
  }
  std::ranges::sort(sorted_queues_);
  return ticket;
}

void LoopGateway::Atomically(absl::FunctionRef<void()> send) {
  if (shared_.commit != 0) return send();
  shared_.commit = ++last_commit_;
  send();
  shared_.commit = 0;
}

ConsumerId LoopGateway::AddConsumer(QueueRef queue, Consumer* consumer) {
  const ConsumerId id = ++last_consumer_;
  if (clients_ != nullptr) clients_->detours.AddConsumer(Locate(queue), id, consumer);
  return id;
}

void LoopGateway::RemoveConsumer(ConsumerId id) {
  if (clients_ != nullptr) clients_->detours.RemoveConsumer(id);
}

std::shared_ptr<const StreamPage> LoopGateway::ReadStream(QueueRef stream, IdRange known,
                                                          const Lifetime& waiter,
                                                          PageCallback done) {
  return clients_ != nullptr
             ? clients_->streams.Read(Locate(stream), known, waiter, std::move(done))
             : nullptr;
}

void LoopGateway::FindStreamTime(QueueRef stream, WallTime time, uint64_t end,
                                 const Lifetime& waiter, OffsetCallback done) {
  if (clients_ != nullptr)
    clients_->streams.FindTime(Locate(stream), time, end, waiter, std::move(done));
}

std::vector<std::string> LoopGateway::StreamServers(GroupId shard, bool with_tls) const {
  std::vector<std::string> addresses;
  const proto::Placement* placement = catalog::FindPlacement(roster(), shard);
  if (placement == nullptr) return addresses;
  for (const uint64_t target : placement->targets()) {
    const MemberId member(target);
    std::string address;
    if (member != context_.node.self) {
      const auto peer = context_.messenger.peers().find(member);
      // One that is stopping or drained would turn the client away.
      if (peer == context_.messenger.peers().end() || !peer->second.reachable ||
          !peer->second.may_lead)
        continue;
      address = with_tls ? peer->second.streams_address : peer->second.stream_address;
      if (address.empty()) continue;
    }
    addresses.insert(
        member == shared_.leaders.Of(roster(), shard) ? addresses.begin() : addresses.end(),
        std::move(address));
  }
  return addresses;
}

std::vector<std::string> LoopGateway::NodesOf(GroupId shard) const {
  std::vector<std::string> names;
  if (IsLocalShard(shard)) {
    if (const proto::Member* owner = catalog::FindMember(roster(), OwnerOf(shard).incarnation))
      names.push_back(catalog::NameOf(roster(), catalog::IdOf(*owner)));
  } else if (const proto::Placement* placement = catalog::FindPlacement(roster(), shard)) {
    for (const uint64_t target : placement->targets()) {
      const bool leads = MemberId(target) == shared_.leaders.Of(roster(), shard);
      names.insert(leads ? names.begin() : names.end(),
                   catalog::NameOf(roster(), MemberId(target)));
    }
  }
  return names;
}

std::string LoopGateway::AddReplyConsumer(ReplyConsumer* consumer) {
  return clients_ != nullptr ? clients_->replies.Add(consumer) : "";
}

void LoopGateway::RemoveReplyConsumer(std::string_view address) {
  if (clients_ != nullptr) clients_->replies.Remove(address);
}

bool LoopGateway::SendReply(std::string_view address, const message::Record& record) {
  return clients_ != nullptr && clients_->replies.Send(address, record);
}

void LoopGateway::FindReplyConsumer(std::string_view address,
                                    absl::AnyInvocable<void(bool found)> done) {
  if (clients_ != nullptr) clients_->replies.Find(address, std::move(done));
}

ShardClient* LoopGateway::FindClient(GroupId shard) const {
  return clients_ != nullptr ? clients_->shards.Find(shard) : nullptr;
}

}  // namespace quorate::cluster
