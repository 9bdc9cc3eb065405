#include "broker/cluster/coordinator.h"

#include <functional>
#include <utility>

#include "broker/cluster/context/options.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/cluster/membership/old_disk.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

using Sync = storage::Disk::Sync;

bool IsFor(MemberId self, const proto::Envelope& envelope) {
  const bool is_ping_for_anyone =
      envelope.has_ping() && envelope.to() == 0 && MemberId(envelope.from()) != self;
  return envelope.has_hello() || is_ping_for_anyone || MemberId(envelope.to()) == self;
}

}  // namespace

Coordinator::Coordinator(NodeContext& node, const LoopHosts& hosts, proto::Identity identity)
    : node_(node),
      hosts_(hosts),
      context_(hosts.front()->context()),
      identity_(std::move(identity)) {}

absl::Status Coordinator::Open(const storage::DiskView& view) {
  absl::Status status = ReadVerdict(view, identity_.cluster());
  status.Update(node_.history.Open(view, node_.self, context_.random() | 1, first_write_));
  status.Update(RestoreWitness(view, identity_.cluster(), node_.witness));
  if (!status.ok()) return status;
  identity_.set_starts(identity_.starts() + 1);
  PutIdentity(identity_, first_write_);
  storage::EraseLocalSegments(view, first_write_);
  if (identity_.cluster() == 0) return absl::OkStatus();
  absl::Status entered = Enter(LoadReplica(view, kCatalogGroup));
  if (entered.ok()) changeover_.Open(view);
  return entered;
}

void Coordinator::Start(raft::Network* network) {
  context_.Write(std::move(first_write_), Sync::kYes, lifetime_, [this, network] {
    refusals_.emplace(context_);
    if (membership_ == nullptr)
      bootstrap_.emplace(context_, std::bind_front(&Coordinator::Adopt, this));
    node_.network = network;
    Tick();
    OnEveryLoop(hosts_, [](LoopHost& host) { host.Tick(); });
  });
}

void Coordinator::Tick() {
  if (membership_ != nullptr) {
    node_.version = context_.roster().version();
    changeover_.Tick();
    membership_->Tick();
    const bool is_ready = membership_->IsReady() && !is_stopping_;
    ready_until_ = is_ready ? context_.standing.lease_until : Instant();
  } else {
    bootstrap_->Tick();
  }
  context_.loop.PostAfter(UntilNextTick(context_.loop.Now()), [this] { Tick(); });
}

void Coordinator::Adopt(uint64_t cluster, proto::Roster founding, uint64_t since,
                        uint32_t version) {
  storage::DiskBatch batch;
  changeover_.Adopt(version, batch);
  PutNewGroup(founding.placements(0), batch);
  storage::PutRecords(kCatalogGroup, {catalog::Catalog::RosterRecord(founding)}, batch);
  identity_.set_cluster(cluster);
  identity_.set_since(since);
  *identity_.mutable_founding() = std::move(founding);
  PutIdentity(identity_, batch);
  context_.Write(std::move(batch), Sync::kYes, lifetime_, [this] {
    context_.Read(
        lifetime_, [](const storage::DiskView& view) { return LoadReplica(view, kCatalogGroup); },
        [this](absl::StatusOr<StoredReplica> catalog) {
          if (const absl::Status entered = Enter(std::move(catalog)); !entered.ok()) {
            node_.on_exit(entered);
          }
        });
  });
}

absl::Status Coordinator::Enter(absl::StatusOr<StoredReplica> catalog) {
  absl::StatusOr<std::unique_ptr<Membership>> membership =
      Membership::Create(hosts_, identity_, std::move(catalog));
  if (!membership.ok()) return membership.status();
  membership_ = *std::move(membership);
  node_.cluster = identity_.cluster();
  if (!alarm_.reason.empty()) membership_->mesh().SetAlarm(alarm_);
  return absl::OkStatus();
}

void Coordinator::Handle(PeerMessage& message) {
  const proto::Envelope& envelope = message.envelope;
  if (membership_ == nullptr) {
    if (envelope.has_hello()) bootstrap_->HandleHello(message);
    if (envelope.has_hello_reply()) bootstrap_->HandleReply(message);
  } else if (!envelope.has_hello() && envelope.cluster() != identity_.cluster()) {
    HandleStranger(message);
  } else if (IsFor(node_.self, envelope)) {
    membership_->Handle(message);
  } else {
    context_.messenger.Relay(std::move(message));
  }
}

void Coordinator::HandleStranger(const PeerMessage& message) {
  const proto::Envelope& envelope = message.envelope;
  if (envelope.has_rejection()) refusals_->OnOtherCluster(envelope.rejection().address());
  if (!envelope.has_ping()) return;
  const std::string& address = envelope.ping().profile().address();
  refusals_->OnOtherCluster(address);
  PeerMessage answer;
  answer.envelope.mutable_rejection()->set_reason(proto::Rejection::OTHER_CLUSTER);
  answer.envelope.mutable_rejection()->set_address(node_.options.address);
  context_.messenger.SendToAddress(address, message.from(), std::move(answer));
}

void Coordinator::OnLinkEvent(const std::string& address, raft::LinkEvent event) {
  if (!refusals_) return;
  refusals_->OnLinkEvent(address, event);
  if (membership_ != nullptr) membership_->mesh().OnLinkEvent(address, event);
}

void Coordinator::SetAlarm(Alarm alarm) {
  alarm_ = std::move(alarm);
  if (membership_ != nullptr) membership_->mesh().SetAlarm(alarm_);
}

void Coordinator::OnStopping() {
  is_stopping_ = true;
  ready_until_ = Instant();
  if (membership_ == nullptr) return;
  membership_->mesh().SetMayLead(false);
  membership_->lease().SetStopping();
}

}  // namespace quorate::cluster
