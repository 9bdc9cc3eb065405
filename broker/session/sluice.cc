#include "broker/session/sluice.h"

#include <utility>

#include "broker/cluster/client/gateway.h"

namespace quorate::session {
namespace {

// What a shard without a majority has been sent reaches no disk, and must not keep others out.
constexpr uint32_t kStuckTicks = 6;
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

void Sluice::Tick() {
  idle_ticks_ = usage_.unapplied > 0 ? idle_ticks_ + 1 : 0;
  if (idle_ticks_ == kStuckTicks) pump_.Schedule();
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
  const size_t in_flight = idle_ticks_ < kStuckTicks ? usage_.unapplied : 0;
  // A loan for the last one would never be repaid while it waits for the next.
  if (bytes > 0 && !claim_.waiting()) claim_.Report({in_flight, in_flight});
  return claim_.Ask({in_flight + bytes, in_flight}) == MemoryPool::Answer::kGranted;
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
