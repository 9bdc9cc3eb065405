#pragma once

#include <string_view>
#include <vector>

#include "simulation/fleet.h"

namespace quorate::simulation {

// Strikes the fleet at random until Stop(). Each seed leaves out some kinds of fault, so that the
// others come often enough to meet in unusual ways.
class Faults {
 public:
  Faults(World& world, const Scenario& scenario, Fleet& fleet);

  // A moment at which a crash of `machine` would be awkward, and so sometimes comes.
  void OnDelicateMoment(Machine& machine);

  // Ends every fault that is in progress.
  void Stop();

 private:
  // Noticing a stalled disk and then electing a leader takes the longest.
  static constexpr Micros kLongestPause = 5s;

  // Returns false if it cannot be done now.
  using Strike = bool (Faults::*)(Machine& victim, Micros duration);
  enum class Reach : uint8_t {
    kNobody,  // every client is to be spared
    kVictim,
    kEverybody,
  };
  struct Kind {
    std::string_view name;
    Strike strike;
    Reach reach;
    // The longest that the other nodes of a brisk cluster may take to confirm.
    Micros pause = kLongestPause;
  };

  void StrikeNext();
  // Whether the cluster has recovered from the last fault, and if so expects it to spare everyone.
  bool HasRecovered();
  void Later(Micros delay, Task event);
  void JumpWildClock();
  void WipeOnceJoined(Machine& victim);
  void RestoreIfWitnessed(Machine& victim, const storage::MemoryImage& copy, Micros downtime);
  void ExpectAlarmEverywhere() const;
  void ExpectRefusal(const Machine& cut_off) const;

  bool Kill(Machine& victim, Micros duration);
  bool CutPower(Machine& victim, Micros duration);
  bool CutPowerInWrite(Machine& victim, Micros duration);
  bool KillAll(Machine& victim, Micros duration);
  bool CutAllPower(Machine& victim, Micros duration);
  bool Terminate(Machine& victim, Micros duration);
  bool Freeze(Machine& victim, Micros duration);
  bool FreezeOneLoop(Machine& victim, Micros duration);
  bool StallDisk(Machine& victim, Micros duration);
  bool FillDisk(Machine& victim, Micros duration);
  bool RaiseAlarm(Machine& victim, Micros duration);
  bool StepClock(Machine& victim, Micros duration);
  bool Isolate(Machine& victim, Micros duration);
  bool IsolateOneWay(Machine& victim, Micros duration);
  bool CutLink(Machine& victim, Micros duration);
  bool Split(Machine& victim, Micros duration);
  bool BreakStreams(Machine& victim, Micros duration);
  bool LosePackets(Machine& victim, Micros duration);
  bool DelayPackets(Machine& victim, Micros duration);
  bool SlowLinks(Machine& victim, Micros duration);
  bool Wipe(Machine& victim, Micros duration);
  bool RestoreOldDisk(Machine& victim, Micros duration);
  bool RestoreOldDiskInOutage(Machine& victim, Micros duration);
  bool CorruptReplica(Machine& victim, Micros duration);
  bool Grow(Machine& victim, Micros duration);
  bool Drain(Machine& victim, Micros duration);
  bool Scrap(Machine& victim, Micros duration);
  bool Upgrade(Machine& victim, Micros duration);
  bool RollBack(Machine& victim, Micros duration);

  World& world_;
  const Scenario& scenario_;
  Fleet& fleet_;
  std::vector<Kind> kinds_;
  bool seizes_moments_;
  Machine* wild_clock_ = nullptr;
  Micros last_fault_ends_at_{};
  bool has_doubted_ = false;
  bool stopped_ = false;
};

}  // namespace quorate::simulation
