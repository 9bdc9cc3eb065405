#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/replication/replica.h"
#include "broker/cluster/replication/state_machine.h"
#include "broker/cluster/shard/loop_host.h"

namespace quorate::cluster {

// This node's replica of the catalog, on the first loop. It passes each entry on to the other
// loops, which keep copies of their own to route with.
class CatalogHost final : private StateMachine {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;

    // Entries were applied on some loop.
    virtual void OnCatalogProgress() = 0;
    virtual void OnCatalogLeadershipChanged() = 0;
    virtual void OnLeadershipConfirmed(uint64_t token) = 0;
  };

  // The other loops load their copies when they next run.
  static absl::StatusOr<std::unique_ptr<CatalogHost>> Create(const LoopHosts& hosts,
                                                             Observer& observer,
                                                             StoredReplica stored);

  Replica& replica() { return *replica_; }
  // What every loop has applied.
  Index applied_everywhere() const;
  void Tick();

 private:
  CatalogHost(const LoopHosts& hosts, Observer& observer);

  bool Apply(const raft::Entry& entry) override;
  void OnApplied() override;
  void OnLeadershipChanged() override { observer_.OnCatalogLeadershipChanged(); }
  void OnReadConfirmed(const raft::ConfirmedRead& read) override {
    observer_.OnLeadershipConfirmed(read.token);
  }
  StateHash LastHash() const override;
  Changes TakeChanges() override { return {context_.catalog.TakeChanges(), {}}; }
  absl::StatusOr<std::vector<LiveIds>> Survey(std::span<const StateRecord> records) const override;
  void Install(std::vector<StateRecord> records) override;

  void LoadCopies(std::vector<StateRecord> records);
  void UpdateCopies(const std::function<void(catalog::Catalog&)>& update);

  const LoopHosts& hosts_;
  LoopContext& context_;
  Observer& observer_;
  std::unique_ptr<Replica> replica_;
  std::vector<raft::Entry> unshared_;
  // As each loop has last reported it.
  std::vector<Index> applied_by_loop_;
  Metronome verifying_{kVerifyPeriod};
  bool reported_divergence_ = false;
};

}  // namespace quorate::cluster
