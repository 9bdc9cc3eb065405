#include "broker/cluster/net/peer_compatibility.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/btree_set.h"
#include "base/log.h"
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

namespace {

constexpr std::string_view kWrongSecret =
    "another cluster secret: give every node the same --cluster-secret-file";
constexpr std::string_view kWrongProtocol =
    "a release whose peer protocol this one does not speak: upgrade one release at a time";
constexpr std::string_view kOtherCluster =
    "the data of another cluster: check --data-dir and --peers, or empty the data directory of "
    "each node that should join anew";

// A node with the data of a cluster of one has its lease before it has met anybody.
constexpr Duration kStartingPeriod{2000};
constexpr size_t kMostRemembered = 256;

absl::btree_set<std::string> PeerAddresses(const LoopContext& context) {
  absl::btree_set<std::string> addresses;
  for (const Peer& peer : context.node.options.peers) {
    if (peer.name != context.node.options.name) addresses.insert(peer.address);
  }
  for (const auto& [member, peer] : context.messenger.peers()) addresses.insert(peer.address);
  return addresses;
}

}  // namespace

void Refusals::OnLinkEvent(const std::string& address, raft::LinkEvent event) {
  if (event == raft::LinkEvent::kWrongSecret) Note(address, kWrongSecret);
  if (event == raft::LinkEvent::kWrongProtocol) Note(address, kWrongProtocol);
  if (event == raft::LinkEvent::kUp) causes_.erase(address);
}

void Refusals::OnOtherCluster(const std::string& address) { Note(address, kOtherCluster); }

void Refusals::Note(const std::string& address, std::string_view cause) {
  if (causes_.size() >= kMostRemembered) causes_.clear();
  if (std::exchange(causes_[address], cause) == cause) return;
  const absl::btree_set<std::string> peers = PeerAddresses(context_);
  const size_t refusing = std::ranges::count_if(causes_, [&](const auto& entry) {
    return entry.second == cause && peers.contains(entry.first);
  });
  const bool is_starting =
      !context_.standing.has_had_lease || context_.loop.Now() - started_at_ < kStartingPeriod;
  if (is_starting && 2 * refusing > peers.size()) {
    context_.node.on_exit(absl::FailedPreconditionError(Text("most peers have ", cause)));
  } else {
    LogWarning("the node at ", address, " has ", cause);
  }
}

}  // namespace quorate::cluster
