#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/peer_message.h"
#include "broker/cluster/node.h"
#include "storage/memory_disk.h"

namespace quorate::cluster::testing {

// A packet between two nodes, as a filter sees it.
struct Transit {
  std::string from;
  std::string to;
  raft::Traffic traffic = raft::Traffic::kControl;
  PeerMessage message;
};

enum class Fate { kDeliver, kDrop, kHold };

// What a consumer has been given. It acknowledges nothing.
struct Inbox {
  std::vector<std::string> bodies;
  int redelivered = 0;
};

// Real nodes on one thread, with a manual clock, disks in memory, and a network on which a packet
// takes a millisecond. The same calls always have the same outcome.
//
// A node goes by its name, which is also its address. Each has one loop, and "a", "b" and "c" as
// its peers. Time passes only in the calls that say that they run or wait. One that waits in vain
// fails the test.
class TestCluster {
 public:
  using Filter = std::function<Fate(const Transit&)>;
  using DiskCopy = std::shared_ptr<const storage::DiskView>;

  static constexpr Duration kPatience{30'000};

  // What tells nodes apart is filled in for each.
  explicit TestCluster(NodeOptions options = {.shards_per_member = 1});
  ~TestCluster();

  // --- Processes and disks.

  // Starts "a", "b" and "c", and waits until they are steady. Then "a" leads the catalog, and the
  // shard of the first queue that is declared through it.
  void Found();
  void Start(const std::string& name);
  // Its disk keeps every write, and its port refuses connections.
  void Kill(const std::string& name);
  void Restart(const std::string& name);
  // These two need the node to be down.
  void Wipe(const std::string& name);
  void RestoreDisk(const std::string& name, const DiskCopy& copy);
  DiskCopy CopyDisk(const std::string& name);
  // Its disk reads nothing until the second call.
  void HoldReads(const std::string& name) { machines_.at(name).disk->held.emplace(); }
  void ReleaseReads(const std::string& name);

  // --- The network.

  // Decides on each packet as it is sent, in place of any earlier filter.
  void SetFilter(Filter filter) { filter_ = std::move(filter); }
  // A filter that silently drops all that the node sends or is sent.
  void Isolate(const std::string& name);
  // Sends on what has been held, in order.
  void Release();
  // Removes the filter, and releases.
  void Heal();

  // --- Time.

  Instant now() const { return now_; }
  void RunFor(Duration duration);
  // Looks every millisecond. Returns false if `limit` passes first.
  [[nodiscard]] bool RunUntil(absl::FunctionRef<bool()> condition, Duration limit = kPatience);
  // Until every running node is ready, none is leaving, and every group is led and in its place.
  [[nodiscard]] bool RunUntilSteady();

  // --- Clients and operators. Each acts through the node `via`, and waits for the answer.

  QueueRef DeclareQueue(const std::string& via, const std::string& name);
  void Publish(const std::string& via, QueueRef queue, const std::vector<std::string>& bodies);
  // The inbox lasts as long as the cluster.
  const Inbox& Consume(const std::string& via, QueueRef queue);
  absl::Status RemoveMember(const std::string& via, const std::string& name);
  ClusterStatus Describe(const std::string& via);

  // --- Looking at a node, which must be running.

  Node& node(const std::string& name);
  Gateway& gateway(const std::string& name) { return node(name).gateway(0); }
  // Both are empty if it has no replica of the group.
  GroupView View(const std::string& name, GroupId group);
  ReplicaDigest Digest(const std::string& name, GroupId group);
  // Whether both have a replica of the group, at the same entry and with the same hash.
  bool Agree(const std::string& one, const std::string& other, GroupId group);

  // Why its last process ended or failed to start. Absent if it is running, or was killed.
  std::optional<absl::Status> ExitStatus(const std::string& name);

 private:
  class Process;
  class Recorder;

  struct WatchedDisk final : storage::MemoryDisk {
    void Offload(Task job) override { held ? held->push_back(std::move(job)) : job(); }

    std::optional<std::vector<Task>> held;
  };
  struct Machine {
    std::unique_ptr<WatchedDisk> disk = std::make_unique<WatchedDisk>();
    std::unique_ptr<Process> process;
    std::optional<absl::Status> exit_status;
  };
  struct Event {
    // It ends with this process. Null for what happens outside any.
    const Process* owner = nullptr;
    Task task;
  };

  void Schedule(const Process* owner, Duration delay, Task task);
  void Send(const std::string& from, const std::string& to, raft::Traffic traffic,
            raft::Packet packet);
  void Arrive(const std::string& from, const std::string& to, raft::Packet packet);
  void Exit(const std::string& name, const absl::Status& status);
  // Calls `ask` with a callback, and waits for the value that this is given.
  template <typename Answer, typename Ask>
  std::optional<Answer> Await(Ask ask);

  const NodeOptions options_;
  Instant now_{Duration(1'000'000)};
  uint64_t starts_ = 0;
  // Those of one instant keep the order in which they came.
  std::multimap<Instant, Event> events_;
  Filter filter_;
  std::vector<Task> held_;
  std::vector<std::unique_ptr<Recorder>> recorders_;
  std::map<std::string, Machine> machines_;
};

// `count` different bodies of `size` bytes, numbered from `first`.
std::vector<std::string> Bodies(int first, int count, size_t size = 8);

}  // namespace quorate::cluster::testing
