#include "broker/cluster/node.h"

#include <random>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster.h"
#include "broker/cluster/browsing_responder.h"
#include "broker/cluster/coordinator.h"
#include "broker/cluster/departure.h"
#include "broker/cluster/site.h"
#include "broker/cluster/stop_gate.h"
#include "broker/cluster/stored_state.h"
#include "broker/cluster/worker.h"
#include "storage/backup.h"

namespace quorate::cluster {

Node::Node() = default;
Node::~Node() = default;

absl::StatusOr<std::unique_ptr<Node>> Node::Open(NodeOptions options, std::vector<Loop*> loops,
                                                 storage::Disk& disk, ExitHandler on_exit) {
  CHECK(!loops.empty() && loops.size() <= kMaxLoops);
  const std::shared_ptr<const storage::DiskView> view = disk.View();
  if (storage::ReadBackupState(*view) != storage::BackupState::kNone) {
    return absl::FailedPreconditionError(
        "the data directory is a backup. To restore it as a new cluster, run 'quorate recover' on "
        "it. To rejoin a running cluster, use an empty directory");
  }
  absl::StatusOr<proto::Identity> identity = ReadIdentity(*view);
  if (!identity.ok()) return identity.status();
  if (identity->id() == 0) identity->set_id(std::mt19937_64(options.seed)() | 1);
  if (identity->cluster() != 0 && identity->name() != options.name) {
    return absl::FailedPreconditionError(Text("the data directory belongs to the node named ",
                                              identity->name(), ", not ", options.name,
                                              "; check --data-dir and --node-name"));
  }
  identity->set_name(options.name);

  std::unique_ptr<Node> node(new Node());
  Site& site = *(node->site_ = std::make_unique<Site>());
  site.options = std::move(options);
  site.self = MemberId(identity->id());
  site.loops = std::move(loops);
  site.disk = &disk;
  const Loop& first = *site.loops.front();
  site.wall_offset = first.WallNow().time_since_epoch() - first.Now().time_since_epoch();
  site.on_exit = std::move(on_exit);
  site.handle = [&self = *node](uint32_t loop, Message& message) {
    const proto::Envelope& envelope = message.envelope;
    if (MemberId(envelope.to()) == self.site_->self &&
        envelope.destination_case() != proto::Envelope::DESTINATION_NOT_SET) {
      self.workers_[loop]->Handle(message);
    } else {
      self.coordinator_->Handle(message);
    }
  };
  for (uint32_t loop = 0; loop < site.loops.size(); ++loop) {
    node->workers_.push_back(std::make_unique<Worker>(site, loop, node->workers_));
    if (absl::Status opened = node->workers_.back()->shards().Open(*view); !opened.ok()) {
      return opened;
    }
  }
  site.responders[Subject::kBrowsing] = BrowsingResponder(node->workers_);
  node->coordinator_ = std::make_unique<Coordinator>(site, node->workers_, *std::move(identity));
  node->stop_gate_ =
      std::make_unique<StopGate>(node->workers_.front()->context(), *node->coordinator_);
  site.responders[Subject::kStopping] = [&gate = *node->stop_gate_](const SharedBytes& question,
                                                                    auto answer) {
    answer(gate.Answer(question));
  };
  if (absl::Status opened = node->coordinator_->Open(*view); !opened.ok()) return opened;
  return node;
}

void Node::Start(raft::Network* network) {
  coordinator_->Attach(network);
  site_->loops.front()->Post([this, network] { coordinator_->Start(network); });
}

Gateway& Node::gateway(size_t loop) { return workers_[loop]->gateway(); }

bool Node::ready() const { return coordinator_->ready(); }

uint32_t Node::ClusterVersion() const { return site_->version; }

WallTime Node::WallNow() const { return site_->WallNow(); }

Duration Node::ClockError() const { return site_->clock_error; }

void Node::SetAlarm(std::string reason) {
  site_->loops.front()->Post(
      [this, reason = std::move(reason)]() mutable { coordinator_->SetAlarm(std::move(reason)); });
}

void Node::AskToStop(absl::AnyInvocable<void(std::string)> done) {
  site_->loops.front()->Post(
      [this, done = std::move(done)]() mutable { stop_gate_->AskToStop(std::move(done)); });
}

void Node::HandOver(Task done) {
  site_->loops.front()->Post([this, done = std::move(done)]() mutable {
    coordinator_->OnStopping();
    HandOverLeadership(workers_, std::move(done));
  });
}

void Node::Stop(Task done) {
  site_->loops.front()->Post([this, done = std::move(done)]() mutable {
    coordinator_->OnStopping();
    if (Membership* membership = coordinator_->membership()) {
      Resign(workers_, *membership, [this, done = std::move(done)]() mutable {
        SaveEverything(workers_, std::move(done));
      });
    } else {
      done();
    }
  });
}

void Node::Describe(absl::AnyInvocable<void(ClusterStatus)> done) {
  site_->loops.front()->Post([this, done = std::move(done)]() mutable {
    if (Membership* membership = coordinator_->membership()) {
      membership->admin().Describe(std::move(done));
    } else {
      done({});
    }
  });
}

void Node::Inspect(absl::AnyInvocable<void(ClusterStatus)> done) {
  site_->loops.front()->Post(
      [this, done = std::move(done)]() mutable { stop_gate_->Inspect(std::move(done)); });
}

MemberCounts Node::CountMembers() const {
  MemberCounts counts;
  Membership* membership = coordinator_->membership();
  if (membership == nullptr) return counts;
  const proto::Roster& roster = workers_.front()->context().roster();
  for (const proto::Member& member : roster.members()) {
    if (catalog::FindMember(roster, member.profile().name()) != &member) continue;
    ++counts.all;
    if (membership->mesh().IsReachable(catalog::IdOf(member))) ++counts.reachable;
  }
  return counts;
}

void Node::RemoveMember(std::string name, absl::AnyInvocable<void(absl::Status)> done) {
  site_->loops.front()->Post([this, name = std::move(name), done = std::move(done)]() mutable {
    if (Membership* membership = coordinator_->membership()) {
      membership->admin().RemoveMember(std::move(name), std::move(done));
    } else {
      done(absl::UnavailableError("this node is not in a cluster yet"));
    }
  });
}

void Node::Ask(std::string question, Duration limit,
               absl::AnyInvocable<void(std::vector<MemberAnswer>)> done, Subject subject) {
  question.insert(question.begin(), static_cast<char>(subject));
  site_->loops.front()->Post(
      [this, bytes = SharedBytes(std::move(question)), limit, done = std::move(done)]() mutable {
        if (Membership* membership = coordinator_->membership()) {
          membership->canvass().Ask(bytes, limit, std::move(done));
        } else {
          done({});
        }
      });
}

void Node::SetResponder(Responder responder, Subject subject) {
  site_->responders[subject] = std::move(responder);
}

void Node::VisitGroups(size_t loop, absl::FunctionRef<void(const GroupView&)> visit) const {
  Worker& worker = *workers_[loop];
  for (const auto& [id, group] : worker.context().groups) {
    GroupView view{.id = id, .shard = worker.shards().Find(id), .leading = group->leading()};
    if (const Replica* replica = group->replica()) replica->Describe(view);
    visit(view);
  }
}

queue::ShardActivity Node::Activity(size_t loop) const {
  return workers_[loop]->context().activity;
}

std::vector<ReplicaDigest> Node::Digests(size_t loop) const {
  std::vector<ReplicaDigest> digests = workers_[loop]->shards().Digests();
  const Context& context = workers_[loop]->context();
  if (context.roster().revision() == 0) return digests;
  const bool leading = loop == 0 && context.groups.at(kCatalogGroup)->leading();
  digests.push_back({kCatalogGroup, context.catalog_applied, context.catalog.Hash(), leading,
                     static_cast<bool>(context.catalog.diverged_at())});
  return digests;
}

void Node::OnPackets(std::vector<raft::Packet> packets) {
  if (site_->network == nullptr) return;
  const uint64_t cluster = site_->cluster;
  const Instant now = site_->loops.front()->Now();
  std::vector<Message> messages;
  messages.reserve(packets.size());
  for (raft::Packet& packet : packets) {
    Message message{.payloads = std::move(packet.payloads)};
    proto::Envelope& envelope = message.envelope;
    const std::string_view header = packet.header.view();
    if (!envelope.ParseFromArray(header.data(), static_cast<int>(header.size()))) {
      LogWarning("ignoring a malformed packet from a peer");
      continue;
    }
    // No group hears from outside its cluster.
    const bool is_from_member = cluster != 0 && envelope.cluster() == cluster;
    const bool is_to_relay = envelope.to() != 0 && MemberId(envelope.to()) != site_->self;
    if (is_from_member && !is_to_relay && !site_->witness.Admits(envelope, now)) continue;
    if (is_from_member || envelope.destination_case() == proto::Envelope::DESTINATION_NOT_SET) {
      messages.push_back(std::move(message));
    }
  }
  site_->Deliver(std::move(messages));
}

void Node::OnLinkEvent(const std::string& address, raft::LinkEvent event) {
  site_->loops.front()->Post([this, address, event] { coordinator_->OnLinkEvent(address, event); });
}

}  // namespace quorate::cluster
