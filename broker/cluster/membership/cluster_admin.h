#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "broker/cluster/client/batch_sender.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/context/status.h"
#include "broker/cluster/net/clock_watch.h"
#include "broker/cluster/net/mesh.h"
#include "broker/cluster/replication/replica.h"

namespace quorate::cluster {

// Carries an operator's requests to the leaders that can answer them.
class ClusterAdmin {
 public:
  using StatusCallback = absl::AnyInvocable<void(ClusterStatus)>;
  using RemovalCallback = absl::AnyInvocable<void(absl::Status)>;

  ClusterAdmin(LoopContext& context, const Replica& catalog, const Mesh& mesh,
               const ClockWatch& clocks, const Leaders& leaders)
      : context_(context), catalog_(catalog), mesh_(mesh), clocks_(clocks), leaders_(leaders) {}

  void Describe(StatusCallback done);
  void RemoveMember(std::string name, RemovalCallback done);

  // Those of `groups` that have a loss.
  void RebuildShards(const std::vector<GroupStatus>& groups, RemovalCallback done);

  void HandleRemnant(const PeerMessage& message);
  void HandleReport(const PeerMessage& message);
  void HandleRemoveReply(const proto::RemoveReply& reply);
  void Tick();

 private:
  struct Inquiry {
    StatusCallback done;
    absl::btree_map<GroupId, PeerMessage> reports;
    absl::btree_map<GroupId, absl::btree_map<MemberId, proto::Remnant>> remnants;
  };
  struct Removal {
    // For the catalog's leader.
    PeerMessage request;
    RemovalCallback done;
  };

  void FinishInquiry(uint64_t request);
  GroupStatus StatusOf(const proto::Placement& placement, const Inquiry& inquiry) const;
  std::optional<Loss> FindLoss(const proto::Placement& placement, const Inquiry& inquiry) const;
  void Request(uint64_t number, Removal removal);
  void FinishRemoval(uint64_t request, absl::Status status);

  LoopContext& context_;
  const Replica& catalog_;
  const Mesh& mesh_;
  const ClockWatch& clocks_;
  const Leaders& leaders_;
  absl::btree_map<uint64_t, Inquiry> inquiries_;
  absl::btree_map<uint64_t, Removal> removals_;
  Metronome retries_{kRetryPeriod};
};

}  // namespace quorate::cluster
