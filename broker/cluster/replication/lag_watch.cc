#include "broker/cluster/replication/lag_watch.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {
namespace {

// A lag of up to this long is ordinary, whatever its size.
constexpr Duration kOrdinaryLag{1000};
constexpr Duration kLongestLag{5000};
// Under a steady load, a replica that stands still is far behind after half of this.
constexpr Duration kPaceWindow{6000};
constexpr uint64_t kLeastShortfallBytes = 4 << 20;
// By then a heartbeat has replaced whatever waited in the sockets.
constexpr Duration kFreshNews{300};
// Longer than an election takes.
constexpr Duration kLeaderlessLimit{3000};

}  // namespace

void LagWatch::OnApplied(Index index, uint64_t bytes) {
  applied_ = index;
  applied_bytes_ += bytes;
}

void LagWatch::HandleShortfall(uint64_t bytes) {
  shortfall_ = bytes;
  shortfall_at_ = context_.loop.Now();
}

void LagWatch::Tick(bool is_taking_snapshot) {
  const Instant now = context_.loop.Now();
  const bool has_lease = now < context_.standing.lease_until;
  const bool has_lapsed = context_.standing.has_had_lease && !has_lease;
  const bool is_led = raft_.leader() && !has_lapsed;
  const bool is_leaderless = !raft_.leader() && has_lease;
  led_since_ = is_led ? std::optional(led_since_.value_or(now)) : std::nullopt;
  leaderless_since_ = is_leaderless ? std::optional(leaderless_since_.value_or(now)) : std::nullopt;

  if (sampling_.Beats(now) || samples_.empty()) {
    samples_.push_back({now, raft_.leader_commit(), applied_, applied_bytes_});
    while (samples_.size() > 1 && now - samples_[1].time >= kPaceWindow) samples_.pop_front();
    TellFollowers();
  }

  if (is_taking_snapshot || IsFarBehind(now)) {
    if (state_ == State::kStarting || std::exchange(state_, State::kFar) == State::kFar) return;
    LogWarning("this node is far behind in ", catalog::NameOf(group_));
  } else if (has_lapsed) {
    if (keeps_up()) state_ = State::kInDoubt;
  } else if (!keeps_up() && HasCaughtUp(now)) {
    if (state_ == State::kFar) LogInfo("this node has caught up in ", catalog::NameOf(group_));
    state_ = State::kKeepingUp;
  }
}

// What it has received counts, since a state that is slow to apply is as slow on every replica.
bool LagWatch::IsFarBehind(Instant now) const {
  const Sample* lacking = std::ranges::find_if(
      samples_, [&](const Sample& sample) { return sample.leader_commit > raft_.commit(); });
  // Without a leader it cannot catch up, and the fault is not this node's.
  if (lacking == samples_.end() || !raft_.leader()) return false;
  if (now - lacking->time >= kLongestLag) return true;
  // After a pause, the sample that first shows the lack is much later than its start.
  const Sample* whole = lacking == samples_.begin() ? lacking : lacking - 1;
  return now - whole->time >= kOrdinaryLag && now - shortfall_at_ < kSilence &&
         shortfall_ > applied_bytes_ - samples_.front().applied_bytes;
}

bool LagWatch::HasCaughtUp(Instant now) const {
  // Other nodes are down. This one has all that it knows of, and serves the other groups.
  if (leaderless_since_) {
    return now - *leaderless_since_ >= kLeaderlessLimit &&
           raft_.last_index() >= raft_.leader_commit();
  }
  if (!led_since_) return false;
  const bool cannot_be_deposed =
      state_ == State::kStarting || raft_.configuration().voters.size() == 1;
  if (cannot_be_deposed && raft_.HasCommittedInTerm()) return true;
  const Instant since = std::max(*led_since_ + kFreshNews, now - kOrdinaryLag);
  return std::ranges::any_of(samples_, [&](const Sample& sample) {
    return sample.time >= since && sample.leader_commit <= raft_.commit();
  });
}

void LagWatch::TellFollowers() {
  for (const raft::PeerProgress& peer : raft_.Progress()) {
    if (!peer.recently_active || !peer.match) continue;
    const Sample* stored = std::ranges::find_if(
        samples_, [&](const Sample& sample) { return sample.applied >= peer.match; });
    const uint64_t bytes = stored == samples_.end() ? 0 : applied_bytes_ - stored->applied_bytes;
    if (bytes < kLeastShortfallBytes) continue;
    PeerMessage message = PeerMessage::ForGroup(group_);
    message.envelope.set_shortfall(bytes);
    context_.messenger.Send(peer.member, std::move(message));
  }
}

}  // namespace quorate::cluster
