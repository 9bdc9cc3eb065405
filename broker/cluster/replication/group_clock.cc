#include "broker/cluster/replication/group_clock.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "broker/cluster/context/options.h"

namespace quorate::cluster {

using Reading = proto::ClockReading;

GroupClock::Setting GroupClock::SettingOf(const Reading& reading, Instant now) {
  return {Term(reading.term()), Duration(reading.time()) - now.time_since_epoch(),
          reading.by_wall_clock()};
}

Reading GroupClock::Read(Instant now) const {
  Reading reading;
  reading.set_time(At(now).time_since_epoch().count());
  reading.set_term(own_->term.value());
  reading.set_by_wall_clock(own_->by_wall_clock);
  return reading;
}

void GroupClock::Set(Term term, WallTime time, Instant now) {
  own_ = Setting{term, time.time_since_epoch() - now.time_since_epoch()};
}

void GroupClock::Follow(Term term, Term last_in_log, WallTime time, Instant now) {
  if (term == last_in_log) {
    Set(term, time, now);
  } else if (!own_) {
    Set(Term(), time, now);
  }
}

void GroupClock::OnVote(MemberId voter, const Reading& reading, Instant now) {
  votes_[voter] = SettingOf(reading, now);
}

void GroupClock::TakeOver(Term term, Term last_in_log, size_t voters, Instant now) {
  std::vector<Setting> settings;
  for (const auto& [voter, setting] : std::exchange(votes_, {})) settings.push_back(setting);
  if (own_) settings.push_back(*own_);
  if (settings.empty()) return;
  // A sole voter has had no other leader, but `quorate recover` gives its log a term of its own.
  std::erase_if(settings, [&](const Setting& each) {
    return !each.term || (each.term != last_in_log && voters > 1);
  });
  Set(term, WallTime(), now);
  if (settings.empty()) return;

  if (!std::ranges::all_of(settings, &Setting::by_wall_clock)) {
    std::erase_if(settings, [](const Setting& each) { return each.by_wall_clock; });
  } else if (2 * settings.size() <= voters) {
    // Any one wall clock may be ahead, so it takes a majority of them.
    return;
  }
  own_->offset = std::ranges::min(settings, {}, &Setting::offset).offset;
}

std::optional<proto::StoredClock> GroupClock::TakeChange(const Machine& machine) {
  if (!own_ || (stored_term_ == own_->term && machine.since_boot - stored_at_ < kStampPeriod)) {
    return std::nullopt;
  }
  stored_term_ = own_->term;
  stored_at_ = machine.since_boot;
  proto::StoredClock stored;
  *stored.mutable_reading() = Read(machine.since_boot);
  stored.set_boot_id(std::string(machine.boot_id));
  stored.set_since_boot(machine.since_boot.time_since_epoch().count());
  stored.set_wall(machine.wall.time_since_epoch().count());
  return stored;
}

void GroupClock::Restore(const proto::StoredClock& stored, const Machine& machine) {
  if (!stored.has_reading()) return;
  const Duration by_boot_clock = machine.since_boot - Instant(Duration(stored.since_boot()));
  const Duration by_wall_clock = machine.wall - WallTime(Duration(stored.wall()));
  const bool is_same_boot = !machine.boot_id.empty() && machine.boot_id == stored.boot_id();
  own_ = SettingOf(stored.reading(), machine.since_boot);
  own_->offset += std::max(is_same_boot ? by_boot_clock : by_wall_clock, Duration::zero());
  own_->by_wall_clock |= !is_same_boot;
}

}  // namespace quorate::cluster
