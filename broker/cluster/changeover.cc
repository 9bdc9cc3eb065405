#include "broker/cluster/changeover.h"

#include <string_view>
#include <utility>

#include "storage/node_records.h"

namespace quorate::cluster {
namespace {

constexpr uint32_t kProvenPeersVersion = 2;
constexpr std::string_view kChangedOverRecord = "changed-over";

}  // namespace

void Changeover::Open(const storage::DiskView& view) {
  const bool is_over = storage::GetNodeRecord(view, kChangedOverRecord) ||
                       context_.roster().version() >= kProvenPeersVersion;
  old_peers_ = is_over ? raft::OldPeers::kNone : raft::OldPeers::kPossible;
}

void Changeover::Start(raft::Network* network) {
  network_ = network;
  Expect(old_peers_);
}

void Changeover::Adopt(uint32_t version, storage::DiskBatch& batch) {
  const bool is_over = version >= kProvenPeersVersion;
  if (is_over) storage::PutNodeRecord(kChangedOverRecord, "1", batch);
  Expect(is_over ? raft::OldPeers::kNone : raft::OldPeers::kPossible);
}

void Changeover::Tick() {
  if (old_peers_ == raft::OldPeers::kNone || context_.roster().version() < kProvenPeersVersion) {
    return;
  }
  storage::DiskBatch batch;
  Adopt(context_.roster().version(), batch);
  context_.Write(std::move(batch), storage::Disk::Sync::kYes, lifetime_, [] {});
}

void Changeover::Expect(raft::OldPeers old_peers) {
  old_peers_ = old_peers;
  if (network_ != nullptr) network_->Expect(old_peers);
}

}  // namespace quorate::cluster
