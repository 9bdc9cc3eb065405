#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "broker/cluster/membership/catalog_host.h"
#include "broker/cluster/membership/catalog_leader.h"
#include "broker/cluster/membership/cluster_admin.h"
#include "broker/cluster/membership/lease.h"
#include "broker/cluster/membership/old_disk.h"
#include "broker/cluster/net/clock_watch.h"
#include "broker/cluster/net/member_poll.h"
#include "broker/cluster/net/mesh.h"
#include "broker/cluster/shard/loop_host.h"

namespace quorate::cluster {

// What the first loop runs once the node belongs to a cluster, and how those parts are connected.
class Membership final : private CatalogHost::Observer {
 public:
  static absl::StatusOr<std::unique_ptr<Membership>> Create(const LoopHosts& hosts,
                                                            const proto::Identity& identity,
                                                            absl::StatusOr<StoredReplica> catalog);

  void Tick();
  void Handle(const PeerMessage& message);

  Mesh& mesh() { return mesh_; }
  Lease& lease() { return *lease_; }
  ClusterAdmin& admin() { return *admin_; }
  MemberPoll& poll() { return poll_; }
  const Replica& catalog() const { return catalog_->replica(); }
  bool IsReady() const;

 private:
  Membership(const LoopHosts& hosts, const proto::Identity& identity);

  void OnCatalogProgress() override;
  void OnCatalogLeadershipChanged() override { leader_duties_.reset(); }
  void OnLeadershipConfirmed(uint64_t token) override;

  void AnswerHello(const PeerMessage& message);
  void HandleRejection(const proto::Rejection& rejection) const;
  void FollowRoster();
  absl::Status CheckRoster() const;
  bool IsCaughtUp() const;

  const LoopHosts& hosts_;
  LoopContext& context_;
  const proto::Identity identity_;
  WitnessClerk clerk_{context_};
  ClockWatch clocks_{context_};
  Mesh mesh_;
  MemberPoll poll_;
  std::unique_ptr<CatalogHost> catalog_;
  std::optional<Lease> lease_;
  std::optional<ClusterAdmin> admin_;
  std::optional<CatalogLeader> leader_duties_;
  proto::Roster followed_;
  bool has_caught_up_ = false;
  bool is_leaving_ = false;
};

}  // namespace quorate::cluster
