#include "broker/session/sluice.h"

#include <algorithm>
#include <utility>

#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/gateway.h"

namespace quorate::session {
namespace {

// What a shard without a majority has been sent reaches no disk, and must not keep others out.
constexpr Duration kStuckPeriod{2000};
constexpr Duration kAlarmCheckPeriod{100};

}  // namespace

Sluice::Sluice(LoopClients& clients, const Usage& usage, Task on_room)
    : clients_(clients),
      usage_(usage),
      on_room_(std::move(on_room)),
      claim_(clients.memory().sending, [&loop = clients.loop(), resume = lifetime_.Guard([this] {
               Pump();
             })] { loop.Post(resume); }),
      pump_(clients.loop(), [this] { Pump(); }) {}

bool Sluice::Admits(size_t bytes, size_t shards, Cargo cargo) {
  const MemoryPool& pool = clients_.memory().sending;
  if (bytes < 2 * pool.unit()) return true;
  return waiters_.empty() && (shards == 1 || bytes <= pool.size() / 4) && !IsShut(cargo) &&
         Ask(bytes);
}

void Sluice::Await(size_t bytes, Cargo cargo, const Lifetime& waiter, Callback done) {
  waiters_.push_back({bytes, cargo, waiter.Refer(waiter), std::move(done)});
  pump_.Schedule();
}

void Sluice::Update() {
  if (waiters_.empty()) {
    Ask(0);
  } else {
    pump_.Schedule();
  }
}

void Sluice::OnApplied() {
  least_unapplied_ = std::min(least_unapplied_, usage_.unapplied);
  stuck_ = std::min(stuck_, usage_.unapplied);
  TimeShards();
}

void Sluice::TimeShards() {
  if (!backoff_.is_timing() && usage_.unapplied < clients_.memory().sending.unit()) return;
  // Waiting for a queue that is being handed over is no sign of overload.
  if (!clients_.gateway().topology().FrozenQueues().empty()) {
    backoff_ = {};
    return;
  }
  const Backoff::Rest rest = backoff_.Update(usage_.unapplied, clients_.loop().Now());
  if (rest.bytes == 0) return;
  resting_ += rest.bytes;
  clients_.loop().PostAfter(rest.time, lifetime_.Guard([this, bytes = rest.bytes] {
    resting_ -= bytes;
    Pump();
  }));
}

void Sluice::Hurry() {
  if (!std::exchange(is_hurried_, true)) Update();
}

bool Sluice::IsShut(Cargo cargo) const {
  const bool is_urgent = cargo == Cargo::kCommit || is_hurried_;
  return clients_.gateway().disk_shortage() >=
         (is_urgent ? cluster::DiskShortage::kSevere : cluster::DiskShortage::kBelowLimit);
}

bool Sluice::Ask(size_t bytes) {
  TimeShards();
  const size_t whole_units = ~(clients_.memory().sending.unit() - 1);
  const size_t wanted = bytes & whole_units;
  size_t in_flight = usage_.unapplied - std::min(stuck_, usage_.unapplied);
  if ((in_flight & whole_units) > 0 || stuck_ > 0) WatchForStuckBytes();
  in_flight = (in_flight + resting_) & whole_units;
  // A loan is repaid only by sending or giving up. Whoever asked for more than it had been lent
  // would wait for ever, and everyone else with it.
  if (wanted > 0 && claim_.waiting() && wanted <= asked_.awaiting_client()) {
    in_flight = std::min(in_flight, asked_.in_flight);
  } else if (wanted > 0) {
    claim_.Report({in_flight, in_flight});
  }
  asked_ = {in_flight + wanted, in_flight};
  return claim_.Ask(asked_) == MemoryPool::Answer::kGranted;
}

void Sluice::WatchForStuckBytes() {
  if (std::exchange(is_watching_, true)) return;
  least_unapplied_ = usage_.unapplied;
  clients_.loop().PostAfter(kStuckPeriod, lifetime_.Guard([this] {
    is_watching_ = false;
    stuck_ = least_unapplied_;
    Pump();
  }));
}

// One at a time, since each is copied.
void Sluice::Pump() {
  const bool was_waiting = waits();
  waiters_.remove_if([](const Waiter& each) { return each.owner.get() == nullptr; });
  const bool is_shut = !waiters_.empty() && IsShut(waiters_.front().cargo);
  if (waiters_.empty() || (is_shut && !is_hurried_)) {
    Ask(0);
    if (is_shut) RetryLater();
  } else if (is_shut || Ask(waiters_.front().bytes)) {
    Callback done = std::move(waiters_.front().done);
    waiters_.pop_front();
    done(/*is_admitted=*/!is_shut);
    pump_.Schedule();
  }
  if (was_waiting && !waits()) on_room_();
}

void Sluice::RetryLater() {
  if (std::exchange(will_retry_, true)) return;
  clients_.loop().PostAfter(kAlarmCheckPeriod, lifetime_.Guard([this] {
    will_retry_ = false;
    Pump();
  }));
}

}  // namespace quorate::session
