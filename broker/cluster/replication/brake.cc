#include "broker/cluster/replication/brake.h"

#include <algorithm>
#include <utility>

namespace quorate::cluster {
namespace {

// In multiples of the log that is kept for an absent replica.
constexpr uint64_t kFarBehind = 2;
// Once it is applied, it stays until the replica lacks no more than this part of that.
constexpr uint64_t kCaughtUpShare = 8;
// A replica that is slower than this is broken, and must not take the others down with it. It is
// the part of the kept log that senders get each second whatever happens: 1 MiB by default.
constexpr uint64_t kLeastRateShare = 256;
constexpr Duration kLongestStandstill{1000};
// What it makes up for sooner than this needs no help.
constexpr Duration kLongestBurst{1000};

constexpr uint64_t kSmallBatchBytes = 4 << 10;
constexpr uint64_t kOverdraftShare = 16;

uint64_t Rise(uint64_t before, uint64_t after) {
  return before == 0 ? 0 : after - std::min(before, after);
}

}  // namespace

void Brake::Tick(Instant now, std::span<const FollowerProgress> followers) {
  const auto elapsed_ms = static_cast<uint64_t>(
      std::min(now - std::exchange(ticked_at_, now), kLongestStandstill).count());
  absl::btree_map<MemberId, Known> known;
  const FollowerProgress* furthest = nullptr;
  uint64_t earned = 0;
  for (const FollowerProgress& follower : followers) {
    const auto found = known_.find(follower.member);
    const Known before = found != known_.end() ? found->second : Known{follower};
    const uint64_t taken = Rise(before.follower.log_bytes, follower.log_bytes) +
                           Rise(before.follower.snapshot_bytes, follower.snapshot_bytes);
    const uint64_t far =
        before.far_since ? retained_bytes_ / kCaughtUpShare : retained_bytes_ * kFarBehind;
    Known& after = known[follower.member] = {follower, taken > 0 ? now : before.advanced_at};
    // Each new snapshot lacks little at first.
    if (follower.lacking > far || (before.far_since && follower.needs_snapshot))
      after.far_since = before.far_since.value_or(now);
    if (after.far_since && now - *after.far_since >= kLongestBurst &&
        now - after.advanced_at < kLongestStandstill &&
        (furthest == nullptr || follower.lacking > furthest->lacking)) {
      furthest = &follower;
      earned = std::max(taken / 2, retained_bytes_ * elapsed_ms / 1000 / kLeastRateShare);
    }
  }
  known_ = std::move(known);
  straggler_ = furthest != nullptr ? furthest->member : MemberId();
  // What a quiet spell has saved up must not put the replica far behind again.
  credit_ = straggler_ ? std::min(credit_ + static_cast<int64_t>(earned),
                                  static_cast<int64_t>(retained_bytes_))
                       : 0;
}

bool Brake::Allows(uint64_t bytes) const {
  const uint64_t overdraft = bytes <= kSmallBatchBytes ? retained_bytes_ / kOverdraftShare : 0;
  return !straggler_ || credit_ + static_cast<int64_t>(overdraft) >= 0;
}

void Brake::Charge(uint64_t bytes) {
  if (straggler_) credit_ -= static_cast<int64_t>(bytes);
}

}  // namespace quorate::cluster
