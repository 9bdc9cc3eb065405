#include "broker/cluster/testing/test_cluster.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/topology_admin.h"

namespace quorate::cluster::testing {
namespace {

constexpr Duration kLatency{1};
constexpr Duration kWallOffset{1'700'000'000'000};

class ConfirmCounter final : public Publisher {
 public:
  void OnApplied(uint64_t /*first_tag*/, uint32_t count, size_t /*bytes*/, bool refused) override {
    if (!refused) confirmed += count;
  }

  size_t confirmed = 0;
};

}  // namespace

// One run of a node, and its only loop and its network.
class TestCluster::Process final : public Loop, public raft::Network {
 public:
  Process(TestCluster& cluster, std::string name) : cluster_(cluster), name_(std::move(name)) {}

  void Post(Task task) override { PostAfter(Duration(0), std::move(task)); }
  void PostAfter(Duration delay, Task task) override {
    if (!halted) cluster_.Schedule(this, delay, std::move(task));
  }
  Instant Now() const override { return cluster_.now_; }
  WallTime WallNow() const override { return WallTime(Now().time_since_epoch() + kWallOffset); }

  void Send(const std::string& address, raft::Track track,
            std::vector<raft::Packet> packets) override {
    for (raft::Packet& packet : packets) {
      cluster_.Send(name_, address, track.traffic, std::move(packet));
    }
  }

  bool halted = false;
  bool exiting = false;
  std::unique_ptr<Node> node;
  std::unique_ptr<TopologyAdmin> admin;

 private:
  TestCluster& cluster_;
  const std::string name_;
};

class TestCluster::Recorder final : public Consumer {
 public:
  void OnDelivery(const Delivery& delivery) override {
    inbox.bodies.emplace_back(delivery.record.body);
    if (delivery.redelivered) ++inbox.redelivered;
  }
  void OnCancelled() override {}
  void OnHungry() override {}
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}

  Inbox inbox;
};

TestCluster::TestCluster(NodeOptions options) : options_(std::move(options)) {
  SetLogLevel(LogLevel::kError);
}

TestCluster::~TestCluster() {
  for (const auto& [name, machine] : machines_) Kill(name);
}

void TestCluster::Found() {
  for (const char* name : {"a", "b", "c"}) Start(name);
  EXPECT_TRUE(RunUntilSteady()) << "no cluster was founded";
  EXPECT_TRUE(RunUntil([&] { return View("a", kCatalogGroup).leading; }));
}

void TestCluster::Start(const std::string& name) {
  Machine& machine = machines_[name];
  CHECK(machine.process == nullptr);
  machine.exit_status.reset();
  NodeOptions options = options_;
  options.name = options.address = options.boot_id = name;
  options.peers = {{"a", "a"}, {"b", "b"}, {"c", "c"}};
  options.seed = ++starts_;

  machine.process = std::make_unique<Process>(*this, name);
  Process& process = *machine.process;
  auto opened = Node::Open(std::move(options), {&process}, *machine.disk,
                           [this, name](const absl::Status& status) { Exit(name, status); });
  if (!opened.ok()) {
    machine.exit_status = opened.status();
    Kill(name);
    return;
  }
  process.node = *std::move(opened);
  process.admin = std::make_unique<TopologyAdmin>(process.node->gateway(0));
  process.node->Start(&process);
}

void TestCluster::Kill(const std::string& name) {
  const std::unique_ptr<Process> process = std::move(machines_.at(name).process);
  if (process == nullptr) return;
  process->halted = true;
  std::erase_if(events_, [&](const auto& event) { return event.second.owner == process.get(); });
  process->node.reset();
}

void TestCluster::Restart(const std::string& name) {
  Kill(name);
  Start(name);
}

// As Node::ExitHandler asks: a clean stop after OK, and otherwise none.
void TestCluster::Exit(const std::string& name, const absl::Status& status) {
  Process& process = *machines_.at(name).process;
  if (std::exchange(process.exiting, true)) return;
  const auto end = [this, name, status] {
    Schedule(nullptr, Duration(0), [this, name, status] {
      machines_.at(name).exit_status = status;
      Kill(name);
    });
  };
  if (status.ok()) {
    process.node->HandOver([&process, end] { process.node->Stop(end); });
  } else {
    end();
  }
}

void TestCluster::Wipe(const std::string& name) {
  CHECK(machines_.at(name).process == nullptr);
  machines_.at(name).disk = std::make_unique<WatchedDisk>();
}

void TestCluster::RestoreDisk(const std::string& name, const DiskCopy& copy) {
  using storage::Space;
  Wipe(name);
  storage::DiskBatch batch;
  const std::string past_every_key(64, '\xff');
  for (const Space space : {Space::kLog, Space::kState, Space::kSegments}) {
    copy->Scan(space, "", past_every_key, [&](std::string_view key, std::string_view value) {
      batch.changes.push_back(
          {space, std::string(key), std::vector{SharedBytes(std::string(value))}});
      return true;
    });
  }
  machines_.at(name).disk->Write(std::move(batch), storage::Disk::Sync::kYes, nullptr);
}

TestCluster::DiskCopy TestCluster::CopyDisk(const std::string& name) {
  return machines_.at(name).disk->View();
}

void TestCluster::Isolate(const std::string& name) {
  SetFilter([name](const Transit& transit) {
    return transit.from == name || transit.to == name ? Fate::kDrop : Fate::kDeliver;
  });
}

void TestCluster::Release() {
  for (Task& arrival : std::exchange(held_, {})) Schedule(nullptr, kLatency, std::move(arrival));
}

void TestCluster::Heal() {
  SetFilter(nullptr);
  Release();
}

void TestCluster::ReleaseReads(const std::string& name) {
  auto jobs = std::exchange(machines_.at(name).disk->held, std::nullopt);
  for (Task& job : jobs.value()) job();
}

void TestCluster::Send(const std::string& from, const std::string& to, raft::Traffic traffic,
                       raft::Packet packet) {
  Fate fate = Fate::kDeliver;
  if (filter_) {
    Transit transit{from, to, traffic, {.payloads = packet.payloads}};
    CHECK(transit.message.envelope.ParseFromString(std::string(packet.header.view())));
    fate = filter_(transit);
  }
  if (fate == Fate::kDrop) return;
  Task arrival = [this, from, to, packet = std::move(packet)] { Arrive(from, to, packet); };
  if (fate == Fate::kHold) {
    held_.push_back(std::move(arrival));
  } else {
    Schedule(nullptr, kLatency, std::move(arrival));
  }
}

void TestCluster::Arrive(const std::string& from, const std::string& to, raft::Packet packet) {
  if (const Process* receiver = machines_[to].process.get()) {
    receiver->node->OnPackets({std::move(packet)});
  } else if (const Process* sender = machines_[from].process.get()) {
    sender->node->OnLinkEvent(to, raft::LinkEvent::kRefused);
  }
}

void TestCluster::Schedule(const Process* owner, Duration delay, Task task) {
  events_.emplace(now_ + delay, Event{owner, std::move(task)});
}

void TestCluster::RunFor(Duration duration) {
  const Instant end = now_ + duration;
  while (!events_.empty() && events_.begin()->first <= end) {
    auto event = events_.extract(events_.begin());
    now_ = std::max(now_, event.key());
    event.mapped().task();
  }
  now_ = end;
}

bool TestCluster::RunUntil(absl::FunctionRef<bool()> condition, Duration limit) {
  for (const Instant end = now_ + limit; !condition(); RunFor(Duration(1))) {
    if (now_ >= end) return false;
  }
  return true;
}

bool TestCluster::RunUntilSteady() {
  const auto is_steady = [&](const auto& entry) {
    const auto& [name, machine] = entry;
    if (machine.process == nullptr) return true;
    if (!machine.process->node->ready()) return false;
    const ClusterStatus status = Describe(name);
    return std::ranges::none_of(status.members, &MemberStatus::leaving) &&
           std::ranges::none_of(status.groups, [](const GroupStatus& group) {
             return group.moving || group.leader.empty();
           });
  };
  return RunUntil([&] { return std::ranges::all_of(machines_, is_steady); });
}

template <typename Answer, typename Ask>
std::optional<Answer> TestCluster::Await(Ask ask) {
  // It is shared, since the answer may come after the wait has failed.
  const auto answer = std::make_shared<std::optional<Answer>>();
  ask([answer](const Answer& given) { *answer = given; });
  EXPECT_TRUE(RunUntil([&] { return answer->has_value(); })) << "a request was never answered";
  return *answer;
}

QueueRef TestCluster::DeclareQueue(const std::string& via, const std::string& name) {
  CHECK(gateway(via).serving());
  Await<catalog::AdminResult>([&](const auto& done) {
    machines_.at(via).process->admin->DeclareQueue("/", {.name = name, .durable = true},
                                                   /*connection=*/0, done);
  });
  const catalog::Queue* queue = gateway(via).topology().FindQueue("/", name);
  CHECK(queue != nullptr);
  return queue->ref;
}

void TestCluster::Publish(const std::string& via, QueueRef queue,
                          const std::vector<std::string>& bodies) {
  ConfirmCounter counter;
  const Lifetime lifetime;
  uint64_t tag = 0;
  for (const std::string& body : bodies) {
    gateway(via).Publish({&queue, 1}, {.body = body}, lifetime.Refer<Publisher>(counter), ++tag);
  }
  EXPECT_TRUE(RunUntil([&] { return counter.confirmed == bodies.size(); }))
      << "only " << counter.confirmed << " of " << bodies.size() << " were confirmed";
}

const Inbox& TestCluster::Consume(const std::string& via, QueueRef queue) {
  Recorder& recorder = *recorders_.emplace_back(std::make_unique<Recorder>());
  proto::ShardCommand command;
  command.mutable_consume()->set_consumer(gateway(via).AddConsumer(queue, &recorder).value());
  const auto reply =
      Await<proto::ShardReply>([&](const auto& done) { gateway(via).Call(queue, command, done); });
  EXPECT_TRUE(reply && reply->status() == proto::ShardReply::OK) << "the consumer did not start";
  return recorder.inbox;
}

absl::Status TestCluster::RemoveMember(const std::string& via, const std::string& name) {
  return Await<absl::Status>([&](const auto& done) { node(via).RemoveMember(name, done); })
      .value_or(absl::DeadlineExceededError("no answer"));
}

ClusterStatus TestCluster::Describe(const std::string& via) {
  return Await<ClusterStatus>([&](const auto& done) { node(via).Describe(done); })
      .value_or(ClusterStatus());
}

Node& TestCluster::node(const std::string& name) {
  CHECK(machines_.at(name).process != nullptr);
  return *machines_.at(name).process->node;
}

GroupView TestCluster::View(const std::string& name, GroupId group) {
  GroupView found;
  node(name).VisitGroups(0, [&](const GroupView& view) {
    if (view.id == group) found = view;
  });
  found.shard = nullptr;
  return found;
}

ReplicaDigest TestCluster::Digest(const std::string& name, GroupId group) {
  const std::vector<ReplicaDigest> digests = node(name).Digests(0);
  const auto found = std::ranges::find(digests, group, &ReplicaDigest::group);
  return found == digests.end() ? ReplicaDigest() : *found;
}

bool TestCluster::Agree(const std::string& one, const std::string& other, GroupId group) {
  if (View(one, group).applied != View(other, group).applied) return false;
  const ReplicaDigest first = Digest(one, group);
  const ReplicaDigest second = Digest(other, group);
  return first.group == group && second.group == group && first.hash == second.hash;
}

std::optional<absl::Status> TestCluster::ExitStatus(const std::string& name) {
  return machines_.at(name).exit_status;
}

std::vector<std::string> Bodies(int first, int count, size_t size) {
  std::vector<std::string> bodies;
  bodies.reserve(count);
  for (int number = first; number < first + count; ++number) {
    bodies.emplace_back(Text(number)).resize(size, '.');
  }
  return bodies;
}

}  // namespace quorate::cluster::testing
