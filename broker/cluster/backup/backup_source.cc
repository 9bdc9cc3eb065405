#include "broker/cluster/backup/backup_source.h"

#include <algorithm>

#include "base/log.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/queue/model/batch.h"
#include "proto/catalog.pb.h"
#include "storage/backup.h"

namespace quorate::cluster {
namespace {

using proto::BackupMessage;

constexpr Duration kLongestFence{2000};
// It outlasts the rest before a cut's second attempt.
constexpr Duration kFreezePause{600};
constexpr Duration kSealPollPeriod{2};
constexpr size_t kChunksPerPage = 4;

SharedBytes EntryWithoutEffect(GroupId group) {
  if (group == kCatalogGroup) {
    proto::CatalogEntry entry;
    entry.mutable_batch();
    return SharedBytes(entry.SerializeAsString());
  }
  proto::ShardCommand command;
  command.mutable_barrier();
  return queue::BatchOf(std::move(command));
}

PeerMessage AnswerTo(const PeerMessage& request) {
  PeerMessage answer = PeerMessage::ForLoop(request.envelope.backup().loop());
  *answer.envelope.mutable_backup() = request.envelope.backup();
  return answer;
}

PeerMessage ReadPage(const storage::DiskView& view, const std::optional<proto::StoredClock>& clock,
                     const PeerMessage& request, size_t about_bytes) {
  PeerMessage answer = AnswerTo(request);
  BackupMessage& fields = *answer.envelope.mutable_backup();
  const GroupId group(request.envelope.group());
  absl::StatusOr<storage::GroupPiece> piece =
      storage::ReadGroupPiece(view, group, fields.position(), about_bytes);
  if (!piece.ok()) {
    fields.set_refusal(std::string(piece.status().message()));
    return answer;
  }
  if (clock && fields.position().empty()) PutClock(group, *clock, piece->changes);
  fields.set_next_position(piece->next);
  answer.payloads.emplace_back(storage::EncodeBackupPage(piece->changes, /*last=*/false));
  return answer;
}

}  // namespace

BackupSource::Key BackupSource::KeyOf(const PeerMessage& request) {
  return {request.envelope.backup().cut(), GroupId(request.envelope.group())};
}

Replica* BackupSource::Leader(GroupId group) const {
  const auto found = context_.groups.find(group);
  if (found == context_.groups.end() || !found->second->leading()) return nullptr;
  return found->second->replica();
}

void BackupSource::Handle(const PeerMessage& request) {
  const Key key = KeyOf(request);
  const BackupMessage::Step step = request.envelope.backup().step();
  if (step == BackupMessage::PROBE || step == BackupMessage::FENCE) {
    Replica* replica = Leader(key.second);
    if (replica == nullptr || !replica->HasAppliedOwnTerm() || replica->is_outvoted() ||
        !replica->raft().AcceptsProposals()) {
      return Answer(request, "it does not lead it now");
    }
    context_.freezes_resume_at = context_.loop.Now() + kFreezePause;
    if (step == BackupMessage::FENCE) Fence(request, *replica);
    Answer(request);
  } else if (step == BackupMessage::SEAL) {
    Seal(request);
  } else if (step == BackupMessage::RELEASE) {
    Release(key);
  } else if (const auto found = parts_.find(key); found != parts_.end() && found->second.view) {
    found->second.ends_at = context_.loop.Now() + kIdleLimit;
    if (step == BackupMessage::READ) Read(request);
  } else if (step == BackupMessage::READ) {
    Answer(request, "it has restarted, or was cut off, since the backup began");
  }
}

void BackupSource::Fence(const PeerMessage& request, Replica& replica) {
  const Duration limit = std::min(Duration(request.envelope.backup().fence_ms()), kLongestFence);
  const Part part{.term = replica.term(),
                  .last = replica.raft().last_index(),
                  .ends_at = context_.loop.Now() + limit};
  if (!parts_.emplace(KeyOf(request), part).second) return;
  replica.RaiseFence();
  ReleaseWhenDue(KeyOf(request));
}

void BackupSource::Seal(const PeerMessage& request) {
  const Key key = KeyOf(request);
  const auto found = parts_.find(key);
  if (found == parts_.end()) return Answer(request, "its disk or the network was too slow");
  Part& part = found->second;
  Replica* replica = Leader(key.second);
  if (replica == nullptr || replica->term() != part.term) {
    Release(key);
    return Answer(request, "it has stopped leading it");
  }
  const bool is_catalog = key.second == kCatalogGroup;
  if (part.view == nullptr && replica->raft().durable() >= part.last &&
      (!is_catalog || replica->applied() >= part.last)) {
    // Its messages would be at neither end for those who read the backup.
    if (is_catalog && !context_.catalog.topology().FrozenQueues().empty()) {
      Release(key);
      return Answer(request, "a queue is changing shards");
    }
    TakeView(part, *replica);
  }
  if (part.view != nullptr && replica->raft().last_index() == part.last) {
    replica->Propose(EntryWithoutEffect(key.second));
  }
  // An entry that commits behind the fence shows that no later leader had taken over by then.
  if (part.view == nullptr || replica->applied() <= part.last) {
    context_.loop.PostAfter(kSealPollPeriod, lifetime_.Guard([this, request] { Seal(request); }));
    return;
  }
  PeerMessage answer = AnswerTo(request);
  BackupMessage& fields = *answer.envelope.mutable_backup();
  fields.set_newest_group(context_.roster().placements().rbegin()->group());
  if (const queue::Shard* shard = host_.shards().Find(key.second)) {
    shard->VisitStoredBytes(
        [&](QueueId /*queue*/, uint64_t bytes) { fields.set_bytes(fields.bytes() + bytes); });
  }
  context_.messenger.Send(request.from(), std::move(answer));
}

void BackupSource::TakeView(Part& part, Replica& replica) {
  part.view = context_.node.disk->View();
  // A change of members may have passed the fence.
  part.last = replica.raft().last_index();
  part.ends_at = context_.loop.Now() + kIdleLimit;
  if (replica.keeps_own_time()) {
    // The stored one has this machine's own clocks, which may be wrong.
    proto::StoredClock& clock = part.clock.emplace();
    clock.mutable_reading()->set_time(replica.Now().time_since_epoch().count());
    clock.mutable_reading()->set_term(part.term.value());
    clock.set_wall(context_.node.WallNow().time_since_epoch().count());
  }
  replica.LowerFence();
}

void BackupSource::Read(const PeerMessage& request) {
  const Part& part = parts_.at(KeyOf(request));
  context_.Read(
      lifetime_,
      [view = part.view, clock = part.clock, request,
       bytes = kChunksPerPage * context_.node.options.snapshot_chunk_bytes](
          const storage::DiskView& /*newest*/) { return ReadPage(*view, clock, request, bytes); },
      [this, asker = request.from()](PeerMessage answer) {
        context_.messenger.Send(asker, std::move(answer), raft::Traffic::kSnapshot);
      });
}

void BackupSource::ReleaseWhenDue(Key key) {
  const auto found = parts_.find(key);
  if (found == parts_.end()) return;
  const Duration left = found->second.ends_at - context_.loop.Now();
  if (left <= Duration::zero()) return Release(key);
  context_.loop.PostAfter(left, lifetime_.Guard([this, key] { ReleaseWhenDue(key); }));
}

void BackupSource::Release(Key key) {
  const auto part = parts_.extract(key);
  if (!part || part.mapped().view != nullptr) return;
  // A fence ends with the leadership that raised it.
  Replica* replica = Leader(key.second);
  if (replica != nullptr && replica->term() == part.mapped().term) replica->LowerFence();
}

void BackupSource::Answer(const PeerMessage& request, std::string refusal) {
  PeerMessage answer = AnswerTo(request);
  answer.envelope.mutable_backup()->set_refusal(std::move(refusal));
  context_.messenger.Send(request.from(), std::move(answer));
}

}  // namespace quorate::cluster
