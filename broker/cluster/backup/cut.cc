#include "broker/cluster/backup/cut.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {
namespace {

using proto::BackupMessage;

constexpr Duration kProbeLimit{1000};
constexpr Duration kSealLimit{5000};
// So attempts that fail keep clients waiting for a fifth of the time at most.
constexpr int kRestPerFence = 4;

}  // namespace

void Cut::Tick() {
  if (context_.loop.Now() < ends_at_) return;
  parts_.empty() ? Attempt() : Retry(DescribeSilence());
}

void Cut::Attempt() {
  id_ = context_.random();
  for (const proto::Placement& placement : context_.roster().placements()) {
    const GroupId group(placement.group());
    parts_[group].holder = leaders_.Of(context_.roster(), group);
  }
  if (parts_.empty()) {
    outcome_ = absl::UnavailableError("this node belongs to no cluster yet");
    return;
  }
  Enter(BackupMessage::PROBE, kProbeLimit);
}

void Cut::Enter(BackupMessage::Step step, Duration limit) {
  step_ = step;
  ends_at_ = context_.loop.Now() + limit;
  for (auto& [group, part] : parts_) part.has_answered = false;
  SendToAll(step);
}

void Cut::Handle(const PeerMessage& answer) {
  const BackupMessage& fields = answer.envelope.backup();
  const GroupId group(fields.group());
  const auto found = parts_.find(group);
  if (fields.cut() != id_ || fields.step() != step_ || found == parts_.end()) return;
  if (!fields.refusal().empty()) {
    // Nobody waits yet, and the answers of the others will show all that lack a leader.
    if (step_ == BackupMessage::PROBE) return;
    return Retry(Text(catalog::NameOf(context_.roster(), answer.from()), " could not give ",
                      catalog::NameOf(group), ": ", fields.refusal()));
  }
  // A shard goes only when another takes its place, with a higher id.
  if (group == kCatalogGroup && GroupId(fields.newest_group()) > parts_.rbegin()->first) {
    return Retry("the cluster has shards that this node has yet to learn of");
  }
  found->second.has_answered = true;
  found->second.bytes = fields.bytes();
  if (!std::ranges::all_of(parts_, [](const auto& part) { return part.second.has_answered; })) {
    return;
  }
  if (step_ == BackupMessage::PROBE) {
    Enter(BackupMessage::FENCE, fence_limit_);
  } else if (step_ == BackupMessage::FENCE) {
    Enter(BackupMessage::SEAL, kSealLimit);
  } else {
    outcome_ = absl::OkStatus();
  }
}

std::string Cut::DescribeSilence() const {
  std::vector<GroupId> silent;
  std::string advice = "Each group needs a majority of its replicas";
  for (const auto& [group, part] : parts_) {
    if (part.has_answered) continue;
    silent.push_back(group);
    const proto::Member* holder = catalog::FindMember(context_.roster(), part.holder);
    if (holder != nullptr &&
        holder->profile().supported_version() < context_.node.options.supported_version) {
      advice = Text(holder->profile().name(), " runs an older release: finish the upgrade first");
    }
  }
  return Text("no leader answered for ", NameSomeGroups(silent), ". ", advice);
}

void Cut::Retry(const std::string& cause) {
  LogDebug("a backup must try again: ", cause);
  Duration rest = kRetryPeriod;
  if (step_ != BackupMessage::PROBE) {
    SendToAll(BackupMessage::RELEASE);
    rest = kRestPerFence * fence_limit_;
    fence_limit_ *= 2;
  }
  parts_.clear();
  ends_at_ = context_.loop.Now() + rest;
  if (ends_at_ > gives_up_at_) outcome_ = absl::UnavailableError(cause);
}

void Cut::Send(GroupId group, BackupMessage::Step step, std::string position) const {
  PeerMessage message = PeerMessage::ForGroup(group);
  BackupMessage& fields = *message.envelope.mutable_backup();
  fields.set_step(step);
  fields.set_cut(id_);
  fields.set_group(group.value());
  fields.set_loop(context_.loop_index);
  fields.set_fence_ms(fence_limit_.count());
  fields.set_position(std::move(position));
  context_.messenger.Send(parts_.at(group).holder, std::move(message));
}

void Cut::SendToAll(BackupMessage::Step step) const {
  for (const auto& [group, part] : parts_) Send(group, step);
}

void Cut::Release(GroupId group) {
  Send(group, BackupMessage::RELEASE);
  parts_.erase(group);
}

}  // namespace quorate::cluster
