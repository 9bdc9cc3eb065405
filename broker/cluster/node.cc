#include "broker/cluster/node.h"

#include <algorithm>
#include <bit>
#include <random>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/backup/backups.h"
#include "broker/cluster/clean_stop.h"
#include "broker/cluster/context/node_context.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/cluster/coordinator.h"
#include "broker/cluster/shard/browsing_responder.h"
#include "broker/cluster/shard/loop_host.h"
#include "broker/cluster/shard/move_attempt.h"
#include "broker/cluster/stop_gate.h"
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
  NodeContext& context = *(node->context_ = std::make_unique<NodeContext>());
  context.options = std::move(options);
  context.self = MemberId(identity->id());
  context.loops = std::move(loops);
  context.disk = &disk;
  const Loop& first = *context.loops.front();
  context.wall_offset = first.WallNow().time_since_epoch() - first.Now().time_since_epoch();
  context.on_exit = std::move(on_exit);
  context.handle = [&self = *node](uint32_t loop, PeerMessage& message) {
    const proto::Envelope& envelope = message.envelope;
    if (MemberId(envelope.to()) == self.context_->self &&
        envelope.destination_case() != proto::Envelope::DESTINATION_NOT_SET) {
      envelope.has_backup() ? self.backups_[loop]->Handle(message)
                            : self.hosts_[loop]->Handle(message);
    } else {
      self.coordinator_->Handle(message);
    }
  };
  for (uint32_t loop = 0; loop < context.loops.size(); ++loop) {
    node->hosts_.push_back(std::make_unique<LoopHost>(context, loop, node->hosts_));
    node->backups_.push_back(std::make_unique<Backups>(*node->hosts_.back()));
    if (absl::Status opened = node->hosts_.back()->shards().Open(*view); !opened.ok()) {
      return opened;
    }
  }
  context.responders[Subject::kBrowsing] = BrowsingResponder(node->hosts_);
  node->coordinator_ = std::make_unique<Coordinator>(context, node->hosts_, *std::move(identity));
  node->stop_gate_ =
      std::make_unique<StopGate>(node->hosts_.front()->context(), *node->coordinator_);
  context.responders[Subject::kStopping] = [&gate = *node->stop_gate_](const SharedBytes& question,
                                                                       auto answer) {
    answer(gate.Answer(question));
  };
  if (absl::Status opened = node->coordinator_->Open(*view); !opened.ok()) return opened;
  return node;
}

void Node::Start(raft::Network* network) {
  coordinator_->Attach(network);
  context_->loops.front()->Post([this, network] { coordinator_->Start(network); });
}

Gateway& Node::gateway(size_t loop) { return hosts_[loop]->gateway(); }

bool Node::ready() const { return coordinator_->ready(); }

uint32_t Node::ClusterVersion() const { return context_->version; }

WallTime Node::WallNow() const { return context_->WallNow(); }

Duration Node::ClockError() const { return context_->clock_error; }

void Node::SetDiskRoom(uint64_t bytes) {
  // Each change is news to every member, so it keeps only the first four bits.
  const int dropped = std::max(static_cast<int>(std::bit_width(bytes)), 4) - 4;
  context_->disk_room = bytes >> dropped << dropped;
}

uint64_t Node::DiskRoom(size_t loop, GroupId shard) const {
  return LeastDiskRoom(hosts_[loop]->context(), shard);
}

void Node::SetAlarm(Alarm alarm) {
  context_->loops.front()->Post(
      [this, alarm = std::move(alarm)]() mutable { coordinator_->SetAlarm(std::move(alarm)); });
}

void Node::AskToStop(absl::AnyInvocable<void(std::string)> done) {
  context_->loops.front()->Post(
      [this, done = std::move(done)]() mutable { stop_gate_->AskToStop(std::move(done)); });
}

void Node::SetDrained(bool drained, Task done) {
  context_->loops.front()->Post([this, drained, done = std::move(done)]() mutable {
    if (Membership* membership = coordinator_->membership())
      membership->lease().SetDrained(drained);
    drained ? HandOverLeadership(hosts_, std::move(done)) : done();
  });
}

void Node::HandOver(Task done) {
  context_->loops.front()->Post([this, done = std::move(done)]() mutable {
    coordinator_->OnStopping();
    HandOverLeadership(hosts_, std::move(done));
  });
}

void Node::Stop(Task done) {
  context_->loops.front()->Post([this, done = std::move(done)]() mutable {
    coordinator_->OnStopping();
    if (Membership* membership = coordinator_->membership()) {
      Resign(hosts_, *membership,
             [this, done = std::move(done)]() mutable { SaveEverything(hosts_, std::move(done)); });
    } else {
      done();
    }
  });
}

void Node::Describe(absl::AnyInvocable<void(ClusterStatus)> done) {
  context_->loops.front()->Post([this, done = std::move(done)]() mutable {
    if (Membership* membership = coordinator_->membership()) {
      membership->admin().Describe(std::move(done));
    } else {
      done({});
    }
  });
}

void Node::Inspect(absl::AnyInvocable<void(ClusterStatus)> done) {
  context_->loops.front()->Post(
      [this, done = std::move(done)]() mutable { stop_gate_->Inspect(std::move(done)); });
}

MemberCounts Node::CountMembers() const {
  MemberCounts counts;
  Membership* membership = coordinator_->membership();
  if (membership == nullptr) return counts;
  const proto::Roster& roster = hosts_.front()->context().roster();
  for (const proto::Member& member : roster.members()) {
    if (catalog::FindMember(roster, member.profile().name()) != &member) continue;
    ++counts.all;
    const bool is_reachable = membership->mesh().IsReachable(catalog::IdOf(member));
    if (is_reachable) ++counts.reachable;
    if (catalog::IdOf(member) != context_->self)
      counts.reaches[member.profile().name()] = is_reachable;
  }
  return counts;
}

void Node::RemoveMember(std::string name, absl::AnyInvocable<void(absl::Status)> done) {
  context_->loops.front()->Post([this, name = std::move(name), done = std::move(done)]() mutable {
    if (Membership* membership = coordinator_->membership()) {
      membership->admin().RemoveMember(std::move(name), std::move(done));
    } else {
      done(absl::UnavailableError("this node is not in a cluster yet"));
    }
  });
}

void Node::RebuildShards(std::vector<GroupStatus> groups,
                         absl::AnyInvocable<void(absl::Status)> done) {
  context_->loops.front()->Post(
      [this, groups = std::move(groups), done = std::move(done)]() mutable {
        // A node that has described a group belongs to a cluster.
        CHECK(coordinator_->membership() != nullptr);
        coordinator_->membership()->admin().RebuildShards(groups, std::move(done));
      });
}

void Node::Ask(std::string question, Duration limit,
               absl::AnyInvocable<void(std::vector<MemberAnswer>)> done, Subject subject) {
  question.insert(question.begin(), static_cast<char>(subject));
  context_->loops.front()->Post(
      [this, bytes = SharedBytes(std::move(question)), limit, done = std::move(done)]() mutable {
        if (Membership* membership = coordinator_->membership()) {
          membership->poll().Ask(bytes, limit, std::move(done));
        } else {
          done({});
        }
      });
}

void Node::SetResponder(Responder responder, Subject subject) {
  context_->responders[subject] = std::move(responder);
}

void Node::VisitGroups(size_t loop, absl::FunctionRef<void(const GroupView&)> visit) const {
  LoopHost& host = *hosts_[loop];
  for (const auto& [id, group] : host.context().groups) {
    GroupView view{.id = id, .shard = host.shards().Find(id), .leading = group->leading()};
    if (const Replica* replica = group->replica()) replica->Describe(view);
    visit(view);
  }
}

queue::ShardActivity Node::Activity(size_t loop) const { return hosts_[loop]->context().activity; }

Duration Node::LongestStall(size_t loop) const { return hosts_[loop]->longest_stall(); }

std::vector<ReplicaDigest> Node::Digests(size_t loop) const {
  std::vector<ReplicaDigest> digests = hosts_[loop]->shards().Digests();
  const LoopContext& context = hosts_[loop]->context();
  if (context.roster().revision() == 0) return digests;
  const bool leading = loop == 0 && context.groups.at(kCatalogGroup)->leading();
  digests.push_back({kCatalogGroup, context.catalog_applied, context.catalog.Hash(), leading,
                     static_cast<bool>(context.catalog.diverged_at())});
  return digests;
}

void Node::OnPackets(std::vector<raft::Packet> packets) {
  if (context_->network == nullptr) return;
  const uint64_t cluster = context_->cluster;
  const Instant now = context_->loops.front()->Now();
  std::vector<PeerMessage> messages;
  messages.reserve(packets.size());
  for (raft::Packet& packet : packets) {
    PeerMessage message{.payloads = std::move(packet.payloads)};
    proto::Envelope& envelope = message.envelope;
    const std::string_view header = packet.header.view();
    if (!envelope.ParseFromArray(header.data(), static_cast<int>(header.size()))) {
      LogWarning("ignoring a malformed packet from a peer");
      continue;
    }
    // No group hears from outside its cluster.
    const bool is_from_member = cluster != 0 && envelope.cluster() == cluster;
    const bool is_to_relay = envelope.to() != 0 && MemberId(envelope.to()) != context_->self;
    if (is_from_member && !is_to_relay && !context_->witness.Admits(envelope, now)) continue;
    if (is_from_member || envelope.destination_case() == proto::Envelope::DESTINATION_NOT_SET) {
      messages.push_back(std::move(message));
    }
  }
  context_->Deliver(std::move(messages));
}

void Node::OnLinkEvent(const std::string& address, raft::LinkEvent event) {
  context_->loops.front()->Post(
      [this, address, event] { coordinator_->OnLinkEvent(address, event); });
}

}  // namespace quorate::cluster
