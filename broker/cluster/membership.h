#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "broker/cluster/canvass.h"
#include "broker/cluster/catalog_host.h"
#include "broker/cluster/clock_watch.h"
#include "broker/cluster/cluster_admin.h"
#include "broker/cluster/lease.h"
#include "broker/cluster/mesh.h"
#include "broker/cluster/steward.h"
#include "broker/cluster/witness_clerk.h"
#include "broker/cluster/worker.h"

namespace quorate::cluster {

// What the first loop runs once the node belongs to a cluster, and how those parts are connected.
class Membership final : private CatalogHost::Observer {
 public:
  static absl::StatusOr<std::unique_ptr<Membership>> Create(const Crew& crew,
                                                            const proto::Identity& identity,
                                                            absl::StatusOr<StoredReplica> catalog);

  void Tick();
  void Handle(const Message& message);

  Mesh& mesh() { return mesh_; }
  Lease& lease() { return *lease_; }
  ClusterAdmin& admin() { return *admin_; }
  Canvass& canvass() { return canvass_; }
  const Replica& catalog() const { return catalog_->replica(); }
  bool IsReady() const;

 private:
  Membership(const Crew& crew, const proto::Identity& identity);

  void OnCatalogProgress() override;
  void OnCatalogLeadershipChanged() override { steward_.reset(); }
  void OnLeadershipConfirmed(uint64_t token) override;

  void AnswerHello(const Message& message);
  void HandleRejection(const proto::Rejection& rejection) const;
  void FollowRoster();
  absl::Status CheckRoster() const;
  bool IsCaughtUp() const;

  const Crew& crew_;
  Context& context_;
  const proto::Identity identity_;
  WitnessClerk clerk_{context_};
  ClockWatch clocks_{context_};
  Mesh mesh_;
  Canvass canvass_;
  std::unique_ptr<CatalogHost> catalog_;
  std::optional<Lease> lease_;
  std::optional<ClusterAdmin> admin_;
  std::optional<Steward> steward_;
  proto::Roster followed_;
  bool has_caught_up_ = false;
  bool is_leaving_ = false;
};

}  // namespace quorate::cluster
