#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/options.h"
#include "broker/net/socket.h"

// A loop, a socket and a cluster that do nothing until a test says so.

namespace quorate::session::testing {

class ManualLoop final : public Loop {
 public:
  void Post(Task task) override { PostAfter(Duration(0), std::move(task)); }
  void PostAfter(Duration delay, Task task) override {
    tasks_.emplace(now_ + delay, std::move(task));
  }
  Instant Now() const override { return now_; }
  WallTime WallNow() const override { return WallTime(now_.time_since_epoch()); }

  void RunFor(Duration span = Duration(0)) {
    const Instant end = now_ + span;
    while (!tasks_.empty() && tasks_.begin()->first <= end) {
      auto node = tasks_.extract(tasks_.begin());
      now_ = std::max(now_, node.key());
      node.mapped()();
    }
    now_ = std::max(now_, end);
  }
  // The running task takes this long.
  void Spend(Duration span) { now_ += span; }

 private:
  Instant now_;
  std::multimap<Instant, Task> tasks_;
};

// The client's end of a FakeSocket.
struct Wire {
  // Null once the broker has closed the socket.
  net::SocketObserver* observer = nullptr;
  bool reading = true;
  bool peer_gone = false;
  size_t room = SIZE_MAX;
  std::string written;
  int writes = 0;
  std::optional<tls::SessionInfo> tls;
};

class FakeSocket final : public net::Socket {
 public:
  explicit FakeSocket(Wire& wire) : wire_(wire) {}
  ~FakeSocket() override { wire_.observer = nullptr; }

  void Start(net::SocketObserver& observer) override { wire_.observer = &observer; }
  size_t Write(std::string_view bytes) override {
    const size_t size = std::min(bytes.size(), wire_.room);
    wire_.room -= size;
    wire_.written.append(bytes.substr(0, size));
    ++wire_.writes;
    return size;
  }
  void SetReading(bool reading) override { wire_.reading = reading; }
  bool IsPeerGone() override { return wire_.peer_gone; }
  std::optional<tls::SessionInfo> DescribeTls() const override { return wire_.tls; }

 private:
  Wire& wire_;
};

// Records what it is sent. Every command succeeds, when the test lets it.
class ScriptedGateway final : public cluster::Gateway {
 public:
  struct Published {
    WeakRef<cluster::Publisher> publisher;
    uint64_t tag = 0;
    size_t bytes = 0;
  };
  using Settled = std::pair<uint64_t, proto::ShardCommand::Settle::Outcome>;

  void AnswerCalls() {
    for (ReplyCallback& done : std::exchange(unanswered, {})) done(proto::ShardReply());
  }
  // There is an entry for each message and each of its queues.
  void Apply(size_t entry, bool refused = false) {
    const Published& message = published.at(entry);
    if (cluster::Publisher* publisher = message.publisher.get()) {
      publisher->OnApplied(message.tag, 1, message.bytes, refused);
    }
  }

  void SetObserver(cluster::GatewayObserver* /*observer*/) override {}
  Loop& loop() override { return manual_loop; }
  bool serving() const override { return has_lease; }
  std::string_view alarm() const override { return alarm_reason; }
  cluster::DiskShortage disk_shortage() const override { return shortage; }
  void NoteQuietClient() override { ++quiet_notes; }
  bool ShouldGiveWay() const override { return should_give_way; }
  SenderId sender() const override { return {Incarnation(1), 0}; }
  uint32_t version() const override { return cluster::kSupportedVersion; }
  uint64_t Random() override { return ++last_number_; }

  const proto::Roster& roster() const override { return proto::Roster::default_instance(); }
  const catalog::Topology& topology() const override { return catalog; }
  void ChangeTopology(proto::TopologyCommand command, ResultCallback done) override {
    loop().Post(
        [result = catalog.Apply(command), done = std::move(done)]() mutable { done(result); });
  }
  void AwaitTopology(Task done) override { loop().Post(std::move(done)); }
  void AwaitPolicies(std::string /*vhost*/, Task done) override { AwaitTopology(std::move(done)); }
  void SetOverflowingVhosts(std::vector<std::string> /*vhosts*/) override {}
  void CreateQueue(proto::QueueConfig config, uint32_t /*replicas*/,
                   absl::AnyInvocable<void(QueueRef)> done) override {
    proto::ShardCommand command;
    *command.mutable_create_queue()->mutable_config() = std::move(config);
    Call({}, std::move(command), [done = std::move(done)](const proto::ShardReply& reply) mutable {
      done({GroupId(2), QueueId(reply.queue())});
    });
  }
  std::shared_ptr<const cluster::StreamPage> ReadStream(QueueRef /*stream*/, IdRange /*known*/,
                                                        const Lifetime& /*waiter*/,
                                                        PageCallback /*done*/) override {
    return nullptr;
  }
  void FindStreamTime(QueueRef /*stream*/, WallTime /*time*/, uint64_t /*end*/,
                      const Lifetime& /*waiter*/, OffsetCallback /*done*/) override {}
  std::vector<std::string> StreamServers(GroupId /*shard*/, bool /*with_tls*/) const override {
    return {};
  }
  std::vector<std::string> NodesOf(GroupId /*shard*/) const override { return {"here"}; }
  bool HasEnded(GroupId /*shard*/) const override { return false; }
  QueueRef Locate(QueueRef queue) const override { return queue; }
  void AwaitShard(GroupId shard, Task done) override {
    proto::ShardCommand command;
    command.mutable_barrier();
    Call({shard}, std::move(command),
         [done = std::move(done)](const proto::ShardReply& /*reply*/) mutable { done(); });
  }

  void Call(QueueRef /*queue*/, proto::ShardCommand command, ReplyCallback done) override {
    commands.push_back(std::move(command));
    if (done) unanswered.push_back(std::move(done));
  }
  void Settle(QueueRef /*queue*/, ConsumerId /*consumer*/, IdRange numbers,
              proto::ShardCommand::Settle::Outcome outcome) override {
    for (; numbers.begin < numbers.end; ++numbers.begin)
      settled.emplace_back(numbers.begin, outcome);
  }
  void AcknowledgeSoon(QueueRef queue, ConsumerId consumer, uint64_t number) override {
    ++unhurried;
    Settle(queue, consumer, {number, number + 1}, proto::ShardCommand::Settle::ACKNOWLEDGED);
  }
  // Takes each queue to be in a shard of its own.
  Ticket Publish(std::span<const QueueRef> queues, const message::Record& record,
                 const WeakRef<cluster::Publisher>& publisher, uint64_t tag) override {
    manual_loop.Spend(time_per_publish);
    message::AppendRecord(record, records.emplace_back());
    const size_t bytes = records.back().size();
    published.insert(published.end(), queues.size(), {publisher, tag, bytes});
    return {static_cast<uint32_t>(queues.size()), bytes * queues.size()};
  }
  Ticket PublishOnce(std::span<const QueueRef> queues, const message::Record& record,
                     const WeakRef<cluster::Publisher>& publisher, uint64_t tag,
                     const message::Receipt& /*receipt*/) override {
    return Publish(queues, record, publisher, tag);
  }
  void Atomically(absl::FunctionRef<void()> send) override { send(); }

  ConsumerId AddConsumer(QueueRef /*queue*/, cluster::Consumer* consumer) override {
    return consumers.emplace(ConsumerId(++last_number_), consumer).first->first;
  }
  void RemoveConsumer(ConsumerId id) override { consumers.erase(id); }

  std::string AddReplyConsumer(cluster::ReplyConsumer* /*consumer*/) override { return "here"; }
  void RemoveReplyConsumer(std::string_view /*address*/) override {}
  bool SendReply(std::string_view /*address*/, const message::Record& /*record*/) override {
    return false;
  }
  void FindReplyConsumer(std::string_view /*address*/,
                         absl::AnyInvocable<void(bool)> done) override {
    loop().Post([done = std::move(done)]() mutable { done(false); });
  }

  ManualLoop manual_loop;
  catalog::Topology catalog;
  bool has_lease = true;
  bool should_give_way = false;
  int quiet_notes = 0;
  std::string alarm_reason;
  cluster::DiskShortage shortage = cluster::DiskShortage::kNone;
  Duration time_per_publish{0};

  std::vector<proto::ShardCommand> commands;
  std::vector<ReplyCallback> unanswered;
  std::vector<Settled> settled;
  // How many of those could wait.
  size_t unhurried = 0;
  std::deque<std::string> records;
  std::vector<Published> published;
  std::map<ConsumerId, cluster::Consumer*> consumers;

 private:
  uint64_t last_number_ = 0;
};

}  // namespace quorate::session::testing
