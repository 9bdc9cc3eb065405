#include "broker/cluster/shard/move_attempt.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "broker/catalog/roster/roster.h"
#include "broker/cluster/shard/leader_duties.h"
#include "broker/queue/consumers/sender.h"
#include "broker/queue/shard/queue.h"

namespace quorate::cluster {
namespace {

using MoveStep = proto::TopologyCommand::MoveQueue;
using HandoverStep = proto::ShardCommand::Handover;

constexpr uint64_t kMostFreezes = 8;
constexpr Duration kPauseAfterFreeze{500};
constexpr Duration kParcelPollPeriod{3};
// Other moves and publishers may take the room that there was at the start.
constexpr uint64_t kLeastRoom = 256 << 20;
// Other queues of the shard may be waiting for their turn.
constexpr Duration kLongestHindrance{10'000};
// The destination keeps all that it is sent until the end, so a copy that gains no ground must
// stop.
constexpr uint64_t kMostCopiesOfBacklog = 4;
constexpr uint64_t kLeastCopyAllowance = uint64_t{1} << 30;

}  // namespace

uint64_t LeastDiskRoom(const LoopContext& context, GroupId shard) {
  uint64_t least = UINT64_MAX;
  const proto::Placement* placement = catalog::FindPlacement(context.roster(), shard);
  if (placement == nullptr) return least;
  for (const uint64_t holder : placement->holders()) {
    const auto peer = context.messenger.peers().find(MemberId(holder));
    if (peer != context.messenger.peers().end()) least = std::min(least, peer->second.disk_room);
    if (MemberId(holder) == context.node.self)
      least = std::min<uint64_t>(least, context.node.disk_room);
  }
  return least;
}

proto::ShardCommand HandoverCommand(HandoverStep::Step step, QueueId queue) {
  proto::ShardCommand command;
  command.mutable_handover()->set_queue(queue.value());
  command.mutable_handover()->set_step(step);
  return command;
}

MoveAttempt::MoveAttempt(LoopContext& context, LoopGateway& gateway, const queue::Shard& shard,
                         QueueRef queue, GroupId target, std::function<void()> on_progress)
    : context_(context),
      gateway_(gateway),
      shard_(shard),
      queue_(queue),
      on_progress_(std::move(on_progress)),
      most_bytes_(kLeastCopyAllowance +
                  (kMostCopiesOfBacklog * shard.FindQueue(queue.id)->StoredBytes())),
      unhindered_at_(context.loop.Now()) {
  proto::ShardCommand command;
  *command.mutable_create_queue()->mutable_config() = *shard.Config(queue.id);
  command.mutable_create_queue()->set_source_time_ms(
      queue::ToMilliseconds(context.groups.at(queue.shard)->Now()));
  // A destination that the catalog does not take must be deleted, even if this attempt has gone.
  gateway.CallShard(
      target, std::move(command),
      [&gateway, queue, target, attempt = lifetime_.Refer(*this)](const proto::ShardReply& reply) {
        const QueueRef made{target, QueueId(reply.queue())};
        gateway.ChangeTopology(catalog::MoveCommand(MoveStep::BEGIN, queue, {.to = made}),
                               [&gateway, made, attempt](const proto::TopologyResult& result) {
                                 if (!result.changed()) {
                                   proto::ShardCommand deletion;
                                   deletion.mutable_delete_queue();
                                   gateway.Call(made, std::move(deletion), nullptr);
                                 }
                                 if (MoveAttempt* waiting = attempt.get()) waiting->Begin(made);
                               });
      });
}

void MoveAttempt::Begin(QueueRef made) {
  move_.to = made;
  copier_.emplace(context_, gateway_, shard_, queue_, made, on_progress_);
  stage_ = Stage::kCopying;
  on_progress_();
}

void MoveAttempt::Fail(std::string_view why) {
  has_ended_ = true;
  failure_ = why;
}

bool MoveAttempt::Owns(QueueRef queue, const catalog::Move& move) const {
  return queue == queue_ && move.to == move_.to && move.freezes == move_.freezes &&
         stage_ >= Stage::kFreezing && stage_ < Stage::kWaiting && !has_ended_;
}

void MoveAttempt::HandleReleased(const proto::Released& released) {
  if (!Owns(queue_, {catalog::FromProto(released.to()), /*frozen=*/true, released.freeze()}))
    return;
  released_.insert(SenderOf(released));
  loops_[Incarnation(released.incarnation())] = released.loops();
}

void MoveAttempt::Advance(Group& group) {
  const Instant now = context_.loop.Now();
  const catalog::Queue* listed = context_.catalog.topology().FindQueue(queue_);
  const queue::Queue* queue = shard_.FindQueue(queue_.id);
  if (listed == nullptr || listed->hidden() || queue == nullptr ||
      queue->IsAt(proto::SavedTransit::DEPARTED)) {
    has_ended_ = true;
    return;
  }
  if (!copier_) {
    if (now - unhindered_at_ > kLongestHindrance) Fail("the other shard does not answer");
    return;
  }
  const catalog::Move move = listed->move().value_or(catalog::Move());
  if (move.to != move_.to) return Fail("the catalog has given it up");
  if (copier_->was_refused()) return Fail("the other shard has refused its messages");
  if (stage_ == Stage::kWaiting) {
    if (awaits_catalog_ || move.frozen || now < resumes_at_) return;
    if (move_.freezes >= kMostFreezes) return Fail("it could not be handed over in time");
    stage_ = Stage::kCopying;
    unhindered_at_ = now;
  }
  if (stage_ == Stage::kCopying) return Copy(*queue);
  now < deadline_ ? HandOver(group, *queue) : LetGo();
}

void MoveAttempt::Copy(const queue::Queue& queue) {
  const Instant now = context_.loop.Now();
  if (!HasRoom(context_, move_.to.shard, std::min(queue.StoredBytes(), kLeastRoom)))
    return Fail(kNoRoomForCopy);
  std::string_view obstacle = FindObstacle(queue);
  if (obstacle.empty()) {
    const bool is_copied = copier_->Advance(/*hurries=*/false);
    if (is_copied && now >= context_.freezes_resume_at) return Freeze();
    obstacle = is_copied ? "backups keep beginning" : "the other shard does not answer";
  }
  if (std::exchange(sent_bytes_seen_, copier_->sent_bytes()) != copier_->sent_bytes())
    unhindered_at_ = now;
  if (now - unhindered_at_ > kLongestHindrance) Fail(obstacle);
  if (sent_bytes_seen_ > most_bytes_) Fail("it grows as fast as it can be copied");
}

// A freeze that is bound to fail would only pause the queue's clients.
std::string_view MoveAttempt::FindObstacle(const queue::Queue& queue) {
  const Instant now = context_.loop.Now();
  const std::vector<queue::OutboxMessage> outbox = queue.ReadOutbox(0, 1);
  const uint64_t front = outbox.empty() ? 0 : outbox.front().number;
  if (std::exchange(outbox_front_, front) != front || front == 0) outbox_moved_at_ = now;
  if (now - outbox_moved_at_ > kFreezeLimit) return "its dead letters are blocked";
  if (context_.standing.alarm.disk != DiskShortage::kNone) return "a node is low on disk";
  const bool is_one_silent =
      std::ranges::any_of(context_.roster().members(), [&](const proto::Member& member) {
        return member.incarnation() != 0 && !context_.messenger.Reaches(catalog::IdOf(member));
      });
  return is_one_silent ? "a node cannot be reached" : "";
}

void MoveAttempt::Freeze() {
  if (!shard_.FitsParcel(queue_.id)) return Fail(kTooMuchForParcel);
  ++move_.freezes;
  stage_ = Stage::kFreezing;
  deadline_ = context_.loop.Now() + (kFreezeLimit * static_cast<int64_t>(move_.freezes));
  released_.clear();
  loops_.clear();
  awaits_catalog_ = true;
  gateway_.ChangeTopology(catalog::MoveCommand(MoveStep::FREEZE, queue_, move_),
                          lifetime_.Guard([this](const proto::TopologyResult& /*result*/) {
                            awaits_catalog_ = false;
                          }));
}

// An incarnation that this roster lacks has ended, or begins with a catalog that shows the freeze.
bool MoveAttempt::IsReleased() const {
  return context_.catalog.topology().FrozenQueues().contains(queue_) &&
         std::ranges::all_of(context_.roster().members(), [&](const proto::Member& member) {
           const Incarnation incarnation(member.incarnation());
           const auto loops = loops_.find(incarnation);
           return !incarnation ||
                  (loops != loops_.end() &&
                   std::cmp_equal(std::distance(released_.lower_bound({incarnation, 0}),
                                                released_.lower_bound({incarnation + 1, 0})),
                                  loops->second));
         });
}

void MoveAttempt::HandOver(Group& group, const queue::Queue& queue) {
  const bool is_all_sent = copier_->Advance(/*hurries=*/true);
  if (stage_ == Stage::kFreezing) {
    if (!IsReleased() || queue.outbox_size() > 0) return;
    queue::BatchBuilder batch;
    batch.AddCommand(EndIncarnationsCommand(context_.roster()));
    batch.AddCommand(HandoverCommand(HandoverStep::SEAL, queue_.id));
    sealed_at_ = group.Propose(batch.Finish({})).value_or(Index());
    if (sealed_at_) stage_ = Stage::kSealing;
    return;
  }
  if (group.applied() < sealed_at_) return;
  if (!queue.IsAt(proto::SavedTransit::SEALED)) {
    // Once it has a parcel, the destination may have been told of a state that is no more.
    if (stage_ == Stage::kLeavingParcel) return LetGo();
    stage_ = Stage::kFreezing;
    return on_progress_();
  }
  if (stage_ == Stage::kSealing && is_all_sent) return LeaveParcel(queue);
  if (stage_ == Stage::kLeavingParcel && is_parcel_everywhere_ && HaveSendersSeenAll()) {
    group.Propose(queue::BatchOf(HandoverCommand(HandoverStep::DEPART, queue_.id)));
    LetGo();
  }
}

void MoveAttempt::LeaveParcel(const queue::Queue& queue) {
  if (!shard_.FitsParcel(queue_.id)) return Fail(kTooMuchForParcel);
  stage_ = Stage::kLeavingParcel;
  is_parcel_everywhere_ = false;
  parcel_index_ = 0;
  parcel_inquiry_ = context_.random();
  event_ends_.clear();
  for (const queue::Consumer* consumer : queue.consumers().All()) {
    const SenderId sender = consumer->sender->id();
    event_ends_[sender] = shard_.FirstEvent(sender) + shard_.Events(sender, 0).size();
  }
  proto::ShardCommand command;
  command.mutable_leave_parcel()->set_queue(move_.to.id.value());
  *command.mutable_leave_parcel()->mutable_parcel() = shard_.Pack(queue_.id);
  gateway_.CallShard(move_.to.shard, std::move(command),
                     freeze_.Guard([this](const proto::ShardReply& reply) {
                       if (reply.status() == proto::ShardReply::OK) return AskWhoHasParcel();
                       Fail("the other shard has refused it");
                       on_progress_();
                     }));
}

// A majority would do, unless that is lost. A survivor without the parcel could use none of the
// copies.
void MoveAttempt::AskWhoHasParcel() {
  if (is_parcel_everywhere_) return;
  PeerMessage message = PeerMessage::ForGroup(move_.to.shard);
  message.envelope.mutable_report_request()->set_request(parcel_inquiry_);
  message.envelope.mutable_report_request()->set_asking_group(queue_.shard.value());
  context_.messenger.Send(gateway_.leaders().Of(context_.roster(), move_.to.shard),
                          std::move(message));
  context_.loop.PostAfter(kParcelPollPeriod, freeze_.Guard([this] { AskWhoHasParcel(); }));
}

void MoveAttempt::HandleReport(const proto::GroupReport& report) {
  if (report.request() != parcel_inquiry_ || is_parcel_everywhere_) return;
  if (parcel_index_ == 0) parcel_index_ = report.commit();
  is_parcel_everywhere_ =
      std::ranges::all_of(report.replicas(), [&](const proto::GroupReport::Replica& each) {
        return !each.voter() || !context_.messenger.Reaches(MemberId(each.member())) ||
               parcel_index_ + each.lag() <= report.commit();
      });
}

// A feed reads the bodies of its deliveries from the queue.
bool MoveAttempt::HaveSendersSeenAll() const {
  return std::ranges::all_of(
      event_ends_, [&](const auto& end) { return shard_.FirstEvent(end.first) >= end.second; });
}

void MoveAttempt::LetGo() {
  stage_ = Stage::kWaiting;
  resumes_at_ = context_.loop.Now() + kPauseAfterFreeze;
  freeze_.Reset();
}

}  // namespace quorate::cluster
