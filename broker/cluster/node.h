#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/loop.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/context/status.h"
#include "broker/queue/model/shard_types.h"
#include "raft/network.h"
#include "storage/disk.h"

namespace quorate::cluster {

class Backups;
class Gateway;
class Coordinator;
class NodeContext;
class StopGate;
class LoopHost;

// One member of a cluster: its replicas, its lease, and a gateway for each loop.
//
// It reaches the world only through the loops, the disk and the network that it is given. To end
// it, stop those from running tasks and callbacks, and then destroy it; without Stop() first, that
// is a crash. Methods are thread-safe, and callbacks run on the first loop, unless said otherwise.
class Node final : public raft::NetworkListener {
 public:
  // Called from any loop when the node cannot go on. With an error, exit at once with its message.
  // Aborted means that its data counts for nothing: Open() will say so too.
  // With OK, the node has been removed from the cluster: shut down as for SIGTERM.
  using ExitHandler = std::function<void(const absl::Status&)>;

  // Reads the disk, so call it before the loops run. Fails if the data is damaged, belongs to a
  // node of another name, or needs a newer release. After Aborted, set the data aside, and open an
  // empty disk with `must_join`.
  static absl::StatusOr<std::unique_ptr<Node>> Open(NodeOptions options, std::vector<Loop*> loops,
                                                    storage::Disk& disk, ExitHandler on_exit);
  ~Node() override;

  // `network` is null for a node without a cluster listener. Packets that came earlier are dropped.
  void Start(raft::Network* network);

  // Use each only from that loop.
  Gateway& gateway(size_t loop);
  Backups& backups(size_t loop) { return *backups_[loop]; }

  // Whether it holds a lease, is not stopping, has been a caught-up voter in all its groups, and
  // has not fallen far behind in one since.
  bool ready() const;

  // As far as this node knows. Zero until it belongs to a cluster.
  uint32_t ClusterVersion() const;
  // The wall time that most members show.
  WallTime WallNow() const;
  // How far this node's wall clock is ahead of that. Zero unless it is clearly wrong.
  Duration ClockError() const;

  // Blocks publishers on every node until it is called with an empty reason.
  void SetAlarm(Alarm alarm);
  // How much more its disk takes before an alarm.
  void SetDiskRoom(uint64_t bytes);

  // The least of that among the shard's replicas. Use it only from that loop.
  uint64_t DiskRoom(size_t loop, GroupId shard) const;

  // While it is drained it is not ready, and passes on every leadership that another can take. Its
  // replicas go on voting. `done` runs within about half a second.
  void SetDrained(bool drained, Task done);

  // Answers with why the node should serve on for now, or with nothing. Ask again only after the
  // answer. From the first call the others know that it wants to stop, and from an empty answer
  // they count it as gone.
  void AskToStop(absl::AnyInvocable<void(std::string obstacle)> done);
  // The first step of a clean stop: hands over leadership, and takes none again. `done` runs within
  // about half a second. Close the connections meanwhile.
  void HandOver(Task done);
  // The last step: ends the incarnation and checkpoints. `done` runs within about two seconds.
  void Stop(Task done);

  // Answers within about half a second, with what could be learnt by then.
  void Describe(absl::AnyInvocable<void(ClusterStatus)> done);
  // The same, and finds out which replicas are current. That takes up to about two seconds.
  void Inspect(absl::AnyInvocable<void(ClusterStatus)> done);
  // Use it only from the first loop.
  MemberCounts CountMembers() const;
  // OK means that the member is now leaving; it disappears from Describe() once its replicas have
  // moved. Otherwise NotFound, FailedPrecondition, or Unavailable if no leader answered in time.
  void RemoveMember(std::string name, absl::AnyInvocable<void(absl::Status)> done);

  // Gives up the missing replicas of those of `groups` that have a loss, and with them whatever
  // only they had. It fails like RemoveMember().
  void RebuildShards(std::vector<GroupStatus> groups, absl::AnyInvocable<void(absl::Status)> done);

  // Puts a question to the responder of every member, this one included, and lists all members in
  // the roster's order. It waits up to `limit`, and not at all for one that is known to be down.
  void Ask(std::string question, Duration limit,
           absl::AnyInvocable<void(std::vector<MemberAnswer>)> done,
           Subject subject = Subject::kManagement);
  // Call it before the loops run.
  void SetResponder(Responder responder, Subject subject = Subject::kManagement);

  // Shows the groups of one loop, which for the first include the catalog. Use it only from that
  // loop, and keep no pointer.
  void VisitGroups(size_t loop, absl::FunctionRef<void(const GroupView&)> visit) const;

  // What that loop's shards have done while they led. It only grows. Use it only from that loop.
  queue::ShardActivity Activity(size_t loop) const;

  // The longest that its work has had to wait lately. Use it only from that loop.
  Duration LongestStall(size_t loop) const;
  // Hashes the replicas of one loop, and its copy of the catalog. Use it only from that loop.
  std::vector<ReplicaDigest> Digests(size_t loop) const;

  void OnPackets(std::vector<raft::Packet> packets) override;
  void OnLinkEvent(const std::string& address, raft::LinkEvent event) override;

 private:
  Node();

  std::unique_ptr<NodeContext> context_;
  std::vector<std::unique_ptr<LoopHost>> hosts_;
  std::vector<std::unique_ptr<Backups>> backups_;
  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<StopGate> stop_gate_;
};

}  // namespace quorate::cluster
