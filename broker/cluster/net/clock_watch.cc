#include "broker/cluster/net/clock_watch.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/options.h"

namespace quorate::cluster {
namespace {

// Far more than a ping takes to arrive.
constexpr Duration kClockTolerance{5000};
// A node that wakes from a freeze first reads pings that have waited for it.
constexpr Duration kClockPatience{1000};

}  // namespace

void ClockWatch::HandlePing(const PeerMessage& message) {
  const proto::Ping& ping = message.envelope.ping();
  if (!ping.has_wall_ms()) return;
  Clock& clock = clocks_[message.from()];
  clock.heard_at = context_.loop.Now();
  clock.offset = Duration(ping.wall_ms()) - clock.heard_at.time_since_epoch();
}

void ClockWatch::Tick() {
  const Instant now = context_.loop.Now();
  const Duration own = context_.loop.WallNow().time_since_epoch() - now.time_since_epoch();
  clocks_[context_.node.self].offset = own;
  clocks_[context_.node.self].heard_at = now;
  absl::erase_if(clocks_, [&](const auto& entry) { return now - entry.second.heard_at > kLease; });

  std::vector<Duration> offsets;
  for (const auto& [member, clock] : clocks_) offsets.push_back(clock.offset);
  std::ranges::sort(offsets);
  // Of two that differ, each believes itself.
  const Duration median =
      std::clamp(own, offsets[(offsets.size() - 1) / 2], offsets[offsets.size() / 2]);
  context_.node.wall_offset = std::chrono::abs(own - median) > kClockTolerance ? median : own;
  for (auto& [member, clock] : clocks_) Judge(member, clock, clock.offset - median, now);
  context_.node.clock_error = ErrorOf(context_.node.self);
}

void ClockWatch::Judge(MemberId member, Clock& clock, Duration error, Instant now) {
  const auto name = [&] { return catalog::NameOf(context_.roster(), member); };
  const bool was_wrong = clock.error != Duration::zero();
  if (std::chrono::abs(error) <= kClockTolerance) {
    if (was_wrong) LogInfo("the wall clock of ", name(), " agrees with the others again");
    clock.differs_since.reset();
    clock.error = {};
    return;
  }
  if (!clock.differs_since) clock.differs_since = now;
  if (now - *clock.differs_since < kClockPatience) return;
  clock.error = error;
  if (!was_wrong) LogWarning(ClockErrorText(name(), error), ". Check its time service");
}

Duration ClockWatch::ErrorOf(MemberId member) const {
  const auto found = clocks_.find(member);
  return found == clocks_.end() ? Duration::zero() : found->second.error;
}

}  // namespace quorate::cluster
