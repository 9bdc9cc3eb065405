#include "broker/cluster/membership/catalog_host.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/cluster/membership/old_disk.h"

namespace quorate::cluster {

absl::StatusOr<std::unique_ptr<CatalogHost>> CatalogHost::Create(const LoopHosts& hosts,
                                                                 Observer& observer,
                                                                 StoredReplica stored) {
  std::unique_ptr<CatalogHost> host(new CatalogHost(hosts, observer));
  std::vector<StateRecord> records = std::exchange(stored.group.records, {});
  if (absl::Status loaded = host->context_.catalog.Load(records); !loaded.ok()) return loaded;
  absl::StatusOr<std::unique_ptr<Replica>> replica =
      Replica::Create(host->context_, kCatalogGroup, *host, std::move(stored));
  if (!replica.ok()) return replica.status();
  host->replica_ = *std::move(replica);
  host->LoadCopies(std::move(records));
  return host;
}

CatalogHost::CatalogHost(const LoopHosts& hosts, Observer& observer)
    : hosts_(hosts),
      context_(hosts.front()->context()),
      observer_(observer),
      applied_by_loop_(hosts.size()) {}

Index CatalogHost::applied_everywhere() const { return std::ranges::min(applied_by_loop_); }

void CatalogHost::Tick() {
  replica_->Tick();
  const catalog::Catalog& catalog = context_.catalog;
  if (catalog.diverged_at() && !std::exchange(reported_divergence_, true)) {
    LogDivergence(kCatalogGroup, catalog.diverged_at());
  }
  // All else on the node rests on its catalog.
  if (replica_->is_outvoted()) {
    Condemn(context_,
            "this node's catalog differs from that of a majority. This is a bug, or a fault of "
            "this machine: please report it");
  }
  if (replica_->leading() && verifying_.Beats(context_.loop.Now()) &&
      replica_->applied() > Index(catalog.verified().index())) {
    proto::CatalogEntry entry;
    *entry.mutable_verify() = catalog.verified();
    replica_->Propose(SharedBytes(entry.SerializeAsString()));
  }
}

bool CatalogHost::Apply(const raft::Entry& entry) {
  const absl::Status applied = context_.catalog.Apply(entry.index, entry.data.view());
  if (!applied.ok()) LogError("skipping an entry of the catalog: ", applied.message());
  unshared_.push_back(entry);
  return true;
}

StateHash CatalogHost::LastHash() const {
  return {Index(context_.catalog.verified().index()), context_.catalog.verified().hash()};
}

void CatalogHost::OnApplied() {
  UpdateCopies([entries = std::exchange(unshared_, {})](catalog::Catalog& copy) {
    for (const raft::Entry& entry : entries)
      copy.Apply(entry.index, entry.data.view()).IgnoreError();
  });
  observer_.OnCatalogProgress();
  hosts_.front()->gateway().OnCatalogChanged();
}

absl::StatusOr<std::vector<LiveIds>> CatalogHost::Survey(
    std::span<const StateRecord> records) const {
  if (absl::Status loaded = catalog::Catalog().Load(records); !loaded.ok()) return loaded;
  return std::vector<LiveIds>();
}

void CatalogHost::Install(std::vector<StateRecord> records) {
  CHECK(context_.catalog.Load(records).ok());
  LoadCopies(std::move(records));
  OnApplied();
}

void CatalogHost::LoadCopies(std::vector<StateRecord> records) {
  const auto shared = std::make_shared<const std::vector<StateRecord>>(std::move(records));
  UpdateCopies([shared](catalog::Catalog& copy) {
    copy.StopTrackingChanges();
    CHECK(copy.Load(*shared).ok());
  });
}

void CatalogHost::UpdateCopies(const std::function<void(catalog::Catalog&)>& update) {
  const Index applied = replica_->applied();
  context_.catalog_applied = applied_by_loop_.front() = applied;
  for (size_t loop = 1; loop < hosts_.size(); ++loop) {
    context_.node.loops[loop]->Post([this, loop, applied, update] {
      LoopHost& host = *hosts_[loop];
      update(host.context().catalog);
      host.context().catalog_applied = applied;
      context_.loop.Post([this, loop, applied] {
        applied_by_loop_[loop] = applied;
        observer_.OnCatalogProgress();
      });
      host.gateway().OnCatalogChanged();
    });
  }
}

}  // namespace quorate::cluster
