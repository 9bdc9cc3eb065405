#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "base/ids.h"
#include "base/time.h"
#include "proto/clock.pb.h"

namespace quorate::cluster {

// One replica's idea of its group's time. That advances with the leader's monotonic clock and is
// handed from leader to leader, so no wall clock moves it. It may fall behind, and never runs
// ahead: between two entries, it grows by no more than the time that really passed.
//
// A leader may have had to set it back, so a reading is only good with a log that ends in the term
// of the leader that it came from.
class GroupClock {
 public:
  // The clocks of this machine at one moment.
  struct Machine {
    // Empty if it is unknown.
    std::string_view boot_id;
    Instant since_boot;
    WallTime wall;
  };

  // False until some leader has started it. Version 1 stamps entries with the wall clock.
  bool is_started() const { return own_.has_value(); }
  WallTime At(Instant now) const { return WallTime(now.time_since_epoch() + own_->offset); }
  proto::ClockReading Read(Instant now) const;

  void Set(Term term, WallTime time, Instant now);
  // Takes the time of the leader of `term`, if the log ends in that term.
  void Follow(Term term, Term last_in_log, WallTime time, Instant now);
  void OnVote(MemberId voter, const proto::ClockReading& reading, Instant now);
  // Goes on from the readings of this replica and its electors, or else from the epoch.
  void TakeOver(Term term, Term last_in_log, size_t voters, Instant now);

  // What to store with the next write to the log, if anything.
  std::optional<proto::StoredClock> TakeChange(const Machine& machine);
  void Restore(const proto::StoredClock& stored, const Machine& machine);

 private:
  struct Setting {
    Term term;
    // From the monotonic clock to the group's time.
    Duration offset{};
    bool by_wall_clock = false;
  };

  static Setting SettingOf(const proto::ClockReading& reading, Instant now);

  std::optional<Setting> own_;
  absl::btree_map<MemberId, Setting> votes_;
  std::optional<Term> stored_term_;
  Instant stored_at_;
};

}  // namespace quorate::cluster
