#include "broker/cluster/client/loop_gateway.h"

#include <algorithm>
#include <tuple>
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
    clients_ = std::make_unique<Clients>(context_, shared_.leaders);
  }
  NoticeServing();
  OnCatalogChanged();
}

void LoopGateway::OnCatalogChanged() {
  if (clients_ != nullptr) clients_->catalog.Advance();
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
  absl::erase_if(clients_->shards, [](const auto& entry) { return entry.second->IsSpent(); });
  TickClients();
}

void LoopGateway::TickClients() {
  if (clients_ == nullptr) return;
  for (const auto& [shard, client] : clients_->shards) client->Tick();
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
  const bool is_new = shared_.leaders.Learn(message.from(), notice);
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

// The emptiest shard, and among equals one that this node leads, since whoever declares a queue
// usually goes on to use it.
GroupId LoopGateway::ChooseShard(bool replicated) {
  if (!replicated) return LocalShardOf(sender());
  // Queues that are declared together are often bound together, and a body that goes to several
  // queues of one shard is replicated once. So a shard takes a few in a row.
  constexpr size_t kQueuesInARow = 4;
  absl::btree_map<uint64_t, size_t> queues_led;
  for (const proto::Placement& placement : context_.roster().placements()) {
    queues_led[placement.targets(0)] += topology().CountQueues(GroupId(placement.group()));
  }
  const auto burden = [&](const proto::Placement& placement) {
    const GroupId group(placement.group());
    const size_t queues = topology().CountQueues(group);
    return std::tuple(group == kCatalogGroup, queues / kQueuesInARow, queues % kQueuesInARow == 0,
                      queues_led[placement.targets(0)],
                      MemberId(placement.targets(0)) != context_.node.self,
                      context_.node.LoopOf(group) != context_.loop_index);
  };
  return GroupId(std::ranges::min_element(context_.roster().placements(), {}, burden)->group());
}

void LoopGateway::Call(GroupId shard, proto::ShardCommand command, ReplyCallback done) {
  if (clients_ != nullptr) ClientOf(shard).Call(std::move(command), std::move(done));
}

void LoopGateway::Settle(GroupId shard, ConsumerId consumer, IdRange numbers,
                         proto::ShardCommand::Settle::Outcome outcome) {
  if (clients_ != nullptr) ClientOf(shard).Settle(consumer, numbers, outcome);
}

void LoopGateway::AcknowledgeSoon(GroupId shard, ConsumerId consumer, uint64_t number) {
  if (clients_ != nullptr) ClientOf(shard).AcknowledgeSoon(consumer, number);
}

Gateway::Receipt LoopGateway::Publish(std::span<const QueueRef> queues,
                                      const message::Record& record,
                                      const WeakRef<Publisher>& publisher, uint64_t tag) {
  return Send(queues, record, publisher, tag, nullptr);
}

Gateway::Receipt LoopGateway::Forward(std::span<const QueueRef> queues,
                                      const message::Record& record,
                                      const WeakRef<Publisher>& publisher, uint64_t tag,
                                      const queue::ForwardMark& mark) {
  return Send(queues, record, publisher, tag, &mark);
}

Gateway::Receipt LoopGateway::Send(std::span<const QueueRef> queues, const message::Record& record,
                                   const WeakRef<Publisher>& publisher, uint64_t tag,
                                   const queue::ForwardMark* mark) {
  // A shard that never answers: a receipt for none would read as a message safely routed nowhere.
  if (clients_ == nullptr) return {.shards = 1};
  if (!std::ranges::is_sorted(queues)) {
    sorted_queues_.assign(queues.begin(), queues.end());
    std::ranges::sort(sorted_queues_);
    queues = sorted_queues_;
  }
  Receipt receipt;
  for (auto queue = queues.begin(); queue != queues.end(); ++receipt.shards) {
    const GroupId shard = queue->shard;
    shard_queues_.clear();
    for (; queue != queues.end() && queue->shard == shard; ++queue) {
      shard_queues_.push_back(queue->id);
    }
    receipt.bytes += ClientOf(shard).Publish(shard_queues_, record, publisher, tag, mark);
  }
  return receipt;
}

void LoopGateway::Atomically(absl::FunctionRef<void()> send) {
  if (shared_.commit != 0) return send();
  shared_.commit = ++last_commit_;
  send();
  shared_.commit = 0;
}

ConsumerId LoopGateway::AddConsumer(GroupId shard, Consumer* consumer) {
  const ConsumerId id = ++last_consumer_;
  if (clients_ != nullptr) {
    ClientOf(shard).AddConsumer(id, consumer);
    clients_->consumer_shards[id] = shard;
  }
  return id;
}

void LoopGateway::RemoveConsumer(ConsumerId id) {
  if (clients_ == nullptr) return;
  const auto entry = clients_->consumer_shards.extract(id);
  if (!entry) return;
  if (ShardClient* client = FindClient(entry.mapped())) client->RemoveConsumer(id);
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

ShardClient& LoopGateway::ClientOf(GroupId shard) {
  std::unique_ptr<ShardClient>& client = clients_->shards[shard];
  if (client == nullptr) client = std::make_unique<ShardClient>(context_, shared_, shard);
  return *client;
}

ShardClient* LoopGateway::FindClient(GroupId shard) const {
  if (clients_ == nullptr) return nullptr;
  const auto found = clients_->shards.find(shard);
  return found == clients_->shards.end() ? nullptr : found->second.get();
}

}  // namespace quorate::cluster
