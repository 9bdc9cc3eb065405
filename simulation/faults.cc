#include "simulation/faults.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "broker/cluster/context/options.h"
#include "simulation/disk_images.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {
namespace {

// Few clusters are founded with more, since they take long to simulate.
constexpr size_t kUsualMostMachines = 6;
constexpr size_t kMostMachines = 9;
constexpr uint32_t kNewestVersion = cluster::kSupportedVersion + 1;
// By the true time, on the slowest clock.
constexpr Micros kLongestLease = cluster::kLease + 30ms;

}  // namespace

Faults::Faults(World& world, const Scenario& scenario, Fleet& fleet)
    : world_(world),
      scenario_(scenario),
      fleet_(fleet),
      seizes_moments_(!scenario.gentle && world.OneIn(3)) {
  const Kind all[] = {
      {"kill", &Faults::Kill, Reach::kVictim, 250ms},
      {"power cut", &Faults::CutPower, Reach::kVictim, 2s},
      {"power cut during a write", &Faults::CutPowerInWrite, Reach::kEverybody},
      {"kill of all", &Faults::KillAll, Reach::kEverybody},
      {"power cut of all", &Faults::CutAllPower, Reach::kEverybody},
      {"clean stop", &Faults::Terminate, Reach::kVictim, 150ms},
      {"freeze", &Faults::Freeze, Reach::kVictim, 2s},
      {"frozen loop", &Faults::FreezeOneLoop, Reach::kVictim},
      {"stalled disk", &Faults::StallDisk, Reach::kVictim},
      {"full disk", &Faults::FillDisk, Reach::kVictim},
      {"alarm", &Faults::RaiseAlarm, Reach::kNobody, 150ms},
      {"clock step", &Faults::StepClock, Reach::kNobody, 150ms},
      {"isolation", &Faults::Isolate, Reach::kVictim, 2s},
      {"one-way isolation", &Faults::IsolateOneWay, Reach::kVictim, 2500ms},
      {"cut link", &Faults::CutLink, Reach::kNobody, 2500ms},
      {"split", &Faults::Split, Reach::kEverybody},
      {"broken streams", &Faults::BreakStreams, Reach::kNobody, 500ms},
      {"packet loss", &Faults::LosePackets, Reach::kEverybody},
      {"packet delay", &Faults::DelayPackets, Reach::kEverybody},
      {"slow links", &Faults::SlowLinks, Reach::kEverybody},
      {"wipe", &Faults::Wipe, Reach::kVictim, 500ms},
      {"old disk", &Faults::RestoreOldDisk, Reach::kVictim, 500ms},
      {"old disk in an outage", &Faults::RestoreOldDiskInOutage, Reach::kEverybody},
      {"corrupt replica", &Faults::CorruptReplica, Reach::kEverybody},
      {"growth", &Faults::Grow, Reach::kNobody, 150ms},
      {"removal of a live node", &Faults::Drain, Reach::kVictim, 150ms},
      {"removal of a dead node", &Faults::Scrap, Reach::kVictim, 2s},
      {"upgrade", &Faults::Upgrade, Reach::kVictim, 150ms},
      {"rollback", &Faults::RollBack, Reach::kVictim, 150ms},
  };
  while (kinds_.size() < 3) {
    for (const Kind& kind : all) {
      if (world.OneIn(3) && !(scenario.gentle && kind.reach == Reach::kEverybody)) {
        kinds_.push_back(kind);
      }
    }
  }
  Later(scenario.first_fault_at, [this] { StrikeNext(); });
  if (!scenario.has_wild_clock) return;
  wild_clock_ = world.Pick(fleet.machines());
  // Across a reboot, a lone node has no other witness.
  wild_clock_->keeps_uptime = scenario.founders == 1 || scenario.has_disaster;
  Later(world.AnyScale(1ms, 3s), [this] { JumpWildClock(); });
}

// It is no reason for any pause, and so goes on beside the other faults.
void Faults::JumpWildClock() {
  const Micros jump = world_.AnyScale(1s, std::chrono::years(10)) * world_.Pick({-1, 1});
  wild_clock_->ResetWallClock();
  if (!world_.OneIn(3)) {
    wild_clock_->JumpWallClock(jump);
    world_.Count("fault: clock jump");
    LogInfo("FAULT the clock of ", wild_clock_->name(), " is off by ", jump / 1s, " s");
  }
  Later(world_.AnyScale(100ms, 8s), [this] { JumpWildClock(); });
}

void Faults::Later(Micros delay, Task event) {
  world_.After(delay, [this, event = std::move(event)]() mutable {
    if (!stopped_) event();
  });
}

void Faults::StrikeNext() {
  Later(scenario_.gentle ? 200ms : world_.Between(0us, 2 * scenario_.time_between_faults),
        [this] { StrikeNext(); });
  if (scenario_.gentle && !HasRecovered()) return;
  const Kind kind = world_.Pick(kinds_);
  Machine& victim = *world_.Pick(fleet_.machines());
  // The long ones outlast a lease, an incarnation, and a node's patience.
  const Micros duration = world_.OneIn(6) ? world_.Between(5s, 12s) : world_.AnyScale(30ms, 4s);
  if (!(this->*kind.strike)(victim, duration)) return;
  if (kind.reach != Reach::kNobody) victim.spared_since = Micros::max();
  for (Machine* machine : fleet_.machines()) {
    machine->tolerable_pause = scenario_.brisk ? kind.pause : kLongestPause;
  }
  last_fault_ends_at_ = world_.now() + duration;
  has_doubted_ = false;
  world_.Count(Text("fault: ", kind.name));
  LogInfo("FAULT ", kind.name, " (", victim.name(), ", ", duration / 1ms, " ms)");
}

bool Faults::HasRecovered() {
  // A node takes a moment to learn what was decided about it.
  if (world_.now() < last_fault_ends_at_ + 1s) return false;
  if (!std::exchange(has_doubted_, true)) fleet_.Doubt();
  if (!fleet_.IsWhole()) return false;
  for (Machine* machine : fleet_.machines()) {
    machine->spared_since = std::min(machine->spared_since, world_.now());
  }
  return true;
}

void Faults::OnDelicateMoment(Machine& machine) {
  if (!seizes_moments_ || !world_.OneIn(25)) return;
  Later(world_.AnyScale(10us, 20ms), [this, &machine] {
    world_.Count("fault: power cut at a vote, in a snapshot or while looking ahead");
    LogInfo("FAULT power cut at a delicate moment (", machine.name(), ")");
    CutPower(machine, world_.AnyScale(1ms, 500ms));
  });
}

void Faults::Stop() {
  stopped_ = true;
  LogInfo("FAULTS END");
  fleet_.network().Heal();
  fleet_.Thaw();
  for (Machine* machine : fleet_.machines()) {
    machine->down_until = {};
    if (machine->node() != nullptr) machine->node()->SetAlarm({});
  }
}

void Faults::ExpectAlarmEverywhere() const {
  for (const Machine* machine : fleet_.machines()) {
    for (const auto& host : machine->client_hosts()) {
      if (host->gateway().alarm().empty()) world_.Fail(machine->name(), " ignores an alarm");
    }
  }
}

void Faults::ExpectRefusal(const Machine& cut_off) const {
  for (const auto& host : cut_off.client_hosts()) {
    if (host->gateway().serving()) world_.Fail(cut_off.name(), " serves in a minority");
  }
}

bool Faults::Kill(Machine& victim, Micros duration) {
  if (victim.node() == nullptr) return false;
  victim.Kill();
  victim.down_until = world_.now() + duration;
  return true;
}

bool Faults::CutPower(Machine& victim, Micros duration) {
  if (victim.node() == nullptr) return false;
  victim.CutPower();
  victim.down_until = world_.now() + duration;
  return true;
}

bool Faults::CutPowerInWrite(Machine& victim, Micros duration) {
  const Strike strike = world_.OneIn(2) ? &Faults::CutPower : &Faults::CutAllPower;
  victim.disk().DuringNextWrite([this, &victim, duration, strike] {
    if (stopped_) return;
    LogInfo("FAULT the power is cut now");
    (this->*strike)(victim, duration);
  });
  return true;
}

bool Faults::KillAll(Machine& /*victim*/, Micros duration) {
  for (Machine* machine : fleet_.machines()) Kill(*machine, world_.Between(0us, duration / 4));
  return true;
}

bool Faults::CutAllPower(Machine& /*victim*/, Micros duration) {
  for (Machine* machine : fleet_.machines()) CutPower(*machine, world_.Between(0us, duration / 4));
  return true;
}

bool Faults::Terminate(Machine& victim, Micros duration) {
  if (!victim.IsResponsive()) return false;
  victim.Terminate();
  victim.down_until = world_.now() + duration;
  return true;
}

bool Faults::Freeze(Machine& victim, Micros duration) {
  if (victim.node() == nullptr) return false;
  victim.SetFrozen(true);
  Later(duration, [&victim] { victim.SetFrozen(false); });
  return true;
}

bool Faults::FreezeOneLoop(Machine& victim, Micros duration) {
  if (victim.node() == nullptr) return false;
  victim.FreezeOneLoop();
  Later(duration, [&victim] { victim.SetFrozen(false); });
  return true;
}

bool Faults::StallDisk(Machine& victim, Micros duration) {
  victim.disk().Stall(duration);
  return true;
}

bool Faults::FillDisk(Machine& victim, Micros duration) {
  const auto room = world_.Pick<uint64_t>({0, 500, 5000, 50'000});
  victim.disk().Fill(room, duration);
  if (scenario_.gentle || !world_.OneIn(3)) return true;
  // Disks of one size fill together.
  for (Machine* machine : fleet_.machines()) machine->disk().Fill(room, duration);
  return true;
}

bool Faults::RaiseAlarm(Machine& victim, Micros duration) {
  if (victim.node() == nullptr) return false;
  victim.node()->SetAlarm({"low on disk", world_.Pick({cluster::DiskShortage::kBelowLimit,
                                                       cluster::DiskShortage::kSevere})});
  if (scenario_.gentle && duration > 1s) Later(1s, [this] { ExpectAlarmEverywhere(); });
  Later(duration, [&victim] {
    if (victim.node() != nullptr) victim.node()->SetAlarm({});
  });
  return true;
}

bool Faults::StepClock(Machine& victim, Micros /*duration*/) {
  victim.ResetWallClock();
  return scenario_.wall_skew > 0us;
}

bool Faults::Isolate(Machine& victim, Micros duration) {
  for (Machine* other : fleet_.machines()) {
    fleet_.network().Cut(victim.port(), other->port(), duration);
    fleet_.network().Cut(other->port(), victim.port(), duration);
  }
  const std::vector<Machine*> machines = fleet_.machines();
  if (fleet_.IsWhole() && machines.size() > 1 && duration > kLongestLease) {
    Later(kLongestLease, [this, &victim, machines] {
      // A new machine is not cut off from it, and may relay.
      if (fleet_.machines() == machines) ExpectRefusal(victim);
    });
  }
  return machines.size() > 1;
}

bool Faults::IsolateOneWay(Machine& victim, Micros duration) {
  const bool deaf = world_.OneIn(2);
  LogInfo(victim.name(), deaf ? " hears nobody" : " reaches nobody");
  for (Machine* other : fleet_.machines()) {
    fleet_.network().Cut((deaf ? *other : victim).port(), (deaf ? victim : *other).port(),
                         duration);
  }
  return fleet_.machines().size() > 1;
}

bool Faults::CutLink(Machine& victim, Micros duration) {
  Machine& other = *world_.Pick(fleet_.machines());
  if (&other == &victim) return false;
  const bool both_ways = !world_.OneIn(3);
  LogInfo("cut ", victim.name(), both_ways ? " <-> " : " -> ", other.name());
  fleet_.network().Cut(victim.port(), other.port(), duration);
  if (both_ways) fleet_.network().Cut(other.port(), victim.port(), duration);
  return true;
}

bool Faults::Split(Machine& /*victim*/, Micros duration) {
  std::vector<Machine*> sides[2];
  for (Machine* machine : fleet_.machines()) sides[world_.Below(2)].push_back(machine);
  for (Machine* one : sides[0]) {
    for (Machine* other : sides[1]) {
      LogInfo("cut ", one->name(), " <-> ", other->name());
      fleet_.network().Cut(one->port(), other->port(), duration);
      fleet_.network().Cut(other->port(), one->port(), duration);
    }
  }
  return !sides[0].empty() && !sides[1].empty();
}

bool Faults::BreakStreams(Machine& victim, Micros /*duration*/) {
  victim.port().BreakStreams();
  return fleet_.machines().size() > 1;
}

bool Faults::LosePackets(Machine& /*victim*/, Micros duration) {
  fleet_.network().LosePackets(world_.Pick({3, 10, 50}), duration);
  return fleet_.machines().size() > 1;
}

bool Faults::DelayPackets(Machine& /*victim*/, Micros duration) {
  fleet_.network().Delay(world_.AnyScale(20ms, 2500ms), duration);
  return fleet_.machines().size() > 1;
}

bool Faults::SlowLinks(Machine& victim, Micros duration) {
  const uint64_t bytes_per_second = uint64_t{500} << world_.Below(11);
  const bool both_ways = world_.OneIn(2);
  LogInfo(bytes_per_second, " bytes a second to ", both_ways ? "and from " : "", victim.name());
  for (Machine* other : fleet_.machines()) {
    fleet_.network().Throttle(other->port(), victim.port(), bytes_per_second, duration);
    if (both_ways)
      fleet_.network().Throttle(victim.port(), other->port(), bytes_per_second, duration);
  }
  return fleet_.machines().size() > 1;
}

bool Faults::Wipe(Machine& victim, Micros duration) {
  if (!fleet_.CanLoseDisk(victim) || !victim.is_wanted()) return false;
  fleet_.Wipe(victim);
  victim.down_until = world_.now() + duration;
  if (!scenario_.gentle && !world_.OneIn(3)) WipeOnceJoined(victim);
  return true;
}

// It falls silent about when it is promoted, so that its leaders take it for alive.
void Faults::WipeOnceJoined(Machine& victim) {
  if (victim.node() == nullptr || victim.node()->ClusterVersion() == 0) {
    return Later(20ms, [this, &victim] { WipeOnceJoined(victim); });
  }
  Later(world_.Between(0us, 400ms), [this, &victim] {
    if (!fleet_.CanLoseDisk(victim) || !victim.is_wanted()) return;
    LogInfo("FAULT ", victim.name(), " loses power and its disk again");
    victim.CutPower();
    Wipe(victim, world_.AnyScale(1ms, 1s));
  });
}

// Without a witness the cluster would rightly stop, and wait for its operator.
void Faults::RestoreIfWitnessed(Machine& victim, const storage::MemoryImage& copy,
                                Micros downtime) {
  if (!fleet_.IsWhole() || !fleet_.CanLoseDisk(victim) ||
      !IsSameMember(copy, victim.disk().contents())) {
    return;
  }
  for (Machine* other : fleet_.machines()) {
    if (other != &victim && !WouldExpose(other->disk().synced(), copy)) return;
  }
  LogInfo("FAULT ", victim.name(), " is put back on an old copy of its disk");
  world_.Count("old disks put back");
  fleet_.Restore(victim, copy);
  victim.down_until = world_.now() + downtime;
}

bool Faults::RestoreOldDisk(Machine& victim, Micros duration) {
  if (!fleet_.IsWhole() || !fleet_.CanLoseDisk(victim)) return false;
  Later(duration, [this, &victim, copy = victim.disk().synced()] {
    RestoreIfWitnessed(victim, copy, world_.AnyScale(1ms, 500ms));
  });
  return true;
}

// One machine misses the last entries, and then meets the old disk before the others are back.
bool Faults::RestoreOldDiskInOutage(Machine& victim, Micros duration) {
  Machine& lagging = *world_.Pick(fleet_.machines());
  if (&lagging == &victim || !fleet_.IsWhole() || !fleet_.CanLoseDisk(victim)) return false;
  const Micros lag = world_.AnyScale(50ms, 1s);
  const Micros age = world_.Between(200ms, 1500ms);
  Later(age, [this, &lagging, lag] { Kill(lagging, lag + 1ms); });
  Later(age + lag, [this, &victim, &lagging, duration, copy = victim.disk().synced()] {
    for (Machine* machine : fleet_.machines()) {
      if (machine != &lagging) Kill(*machine, machine == &victim ? 0us : duration + 1s);
    }
    RestoreIfWitnessed(victim, copy, 0us);
  });
  return true;
}

bool Faults::CorruptReplica(Machine& victim, Micros duration) {
  if (scenario_.has_disaster || !fleet_.IsWhole() || !fleet_.CanLoseDisk(victim) ||
      !fleet_.Corrupt(victim)) {
    return false;
  }
  victim.down_until = world_.now() + duration;
  return true;
}

bool Faults::Grow(Machine& /*victim*/, Micros /*duration*/) {
  const size_t count = 1 + world_.Below(2);
  const size_t most = scenario_.founders > kUsualMostMachines ? kMostMachines : kUsualMostMachines;
  if (!fleet_.has_formed() || fleet_.machines().size() + count > most) return false;
  fleet_.Grow(count);
  return true;
}

bool Faults::Drain(Machine& victim, Micros /*duration*/) {
  const auto staying = std::ranges::count_if(fleet_.machines(), [&](const Machine* machine) {
    return machine != &victim && machine->is_wanted() && machine->has_been_ready;
  });
  const int fewest = scenario_.gentle ? 3 : 1 + static_cast<int>(scenario_.has_wild_clock);
  if (!fleet_.has_formed() || staying < fewest) return false;
  fleet_.Drain(victim);
  return true;
}

bool Faults::Scrap(Machine& victim, Micros /*duration*/) {
  if (!fleet_.CanLoseDisk(victim) || (scenario_.gentle && fleet_.machines().size() == 3)) {
    return false;
  }
  fleet_.Scrap(victim);
  return true;
}

bool Faults::Upgrade(Machine& victim, Micros duration) {
  if (victim.version == kNewestVersion || !Terminate(victim, duration / 4)) return false;
  victim.newest_version = std::max(victim.newest_version, ++victim.version);
  return true;
}

bool Faults::RollBack(Machine& victim, Micros duration) {
  if (victim.version <= scenario_.oldest_version || !Terminate(victim, duration / 4)) return false;
  --victim.version;
  return true;
}

}  // namespace quorate::simulation
