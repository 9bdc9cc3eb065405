#include "broker/cluster/client/batch_sender.h"

#include <utility>

#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/options.h"

namespace quorate::cluster {
namespace {

// This also bounds what a sender can add to a leader's uncommitted log.
constexpr size_t kWindowBytes = size_t{8} << 20;

}  // namespace

bool Leaders::Learn(MemberId from, const proto::LeaderNotice& notice, Instant now) {
  const GroupId group(notice.group());
  if (IsLocalShard(group)) return false;
  Known& known = known_[group];
  const Term term(notice.term());
  if (term < known.term) return false;
  return std::exchange(known, {term, from, now}).term < term;
}

bool Leaders::IsLed(GroupId group, Instant now) const {
  const auto found = known_.find(group);
  return found != known_.end() && now - found->second.heard_at < 3 * kAnnouncePeriod;
}

MemberId Leaders::Of(const proto::Roster& roster, GroupId group) const {
  if (IsLocalShard(group)) {
    const proto::Member* owner = catalog::FindMember(roster, OwnerOf(group).incarnation);
    return owner != nullptr ? catalog::IdOf(*owner) : MemberId();
  }
  const auto found = known_.find(group);
  return found != known_.end() ? found->second.member : MemberId();
}

proto::BatchOrigin BatchSender::NextOrigin() const {
  proto::BatchOrigin origin;
  SetSender(origin, context_.sender());
  origin.set_sequence(first_unanswered_ + batches_.size());
  return origin;
}

void BatchSender::Send(SharedBytes batch) {
  const bool was_idle = batches_.empty();
  if (was_idle) last_progress_ = context_.loop.Now();
  batches_.push_back(std::move(batch));
  Transmit();
  if (was_idle && sent_ == 0) Ask();
}

void BatchSender::Answered() {
  if (sent_ > 0) {
    --sent_;
    sent_bytes_ -= batches_.front().size();
  }
  batches_.pop_front();
  ++first_unanswered_;
  last_progress_ = context_.loop.Now();
  Transmit();
}

// Questions pile up on a slow link, and each of them reports the same gap.
void BatchSender::OnGap(const proto::LeaderNotice& notice) {
  if (notice.attempt() == 0 || notice.attempt() == attempt_) ResendFrom(notice.resend_from());
}

void BatchSender::ResendFrom(uint64_t sequence) {
  ++attempt_;
  while (sent_ > 0 && first_unanswered_ + sent_ > sequence) sent_bytes_ -= batches_[--sent_].size();
  Transmit();
}

void BatchSender::Tick() {
  if (batches_.empty() || context_.loop.Now() - last_progress_ < kRetryPeriod) return;
  last_progress_ = context_.loop.Now();
  Transmit();
  Ask();
}

void BatchSender::Transmit() {
  if (sent_ == batches_.size()) return;
  const MemberId leader = leaders_.Of(context_.roster(), group_);
  for (; leader && sent_ < batches_.size() && sent_bytes_ < kWindowBytes; ++sent_) {
    PeerMessage message = Submission(first_unanswered_ + sent_);
    sent_bytes_ += message.payloads.emplace_back(batches_[sent_]).size();
    context_.messenger.Send(leader, std::move(message), raft::Traffic::kData);
  }
}

// Only a leader answers. The question travels behind the batches, so the answer is exact.
void BatchSender::Ask() {
  const PeerMessage question = Submission(first_unanswered_ + sent_);
  if (const proto::Placement* placement = catalog::FindPlacement(context_.roster(), group_)) {
    for (const uint64_t holder : placement->holders()) {
      context_.messenger.Send(MemberId(holder), question, raft::Traffic::kData);
    }
  } else if (const MemberId owner = leaders_.Of(context_.roster(), group_)) {
    context_.messenger.Send(owner, question, raft::Traffic::kData);
  }
}

PeerMessage BatchSender::Submission(uint64_t sequence) const {
  PeerMessage message = PeerMessage::ForGroup(group_);
  proto::Submit& submit = *message.envelope.mutable_submit();
  SetSender(submit, context_.sender());
  submit.set_sequence(sequence);
  submit.set_first_unanswered(first_unanswered_);
  submit.set_attempt(attempt_);
  return message;
}

}  // namespace quorate::cluster
