#include "broker/session/memory_pool.h"

#include <algorithm>
#include <bit>

#include "base/log.h"

namespace quorate::session {
namespace {

constexpr size_t kLargestUnit = size_t{128} << 10;

size_t Excess(size_t amount, size_t over) { return amount - std::min(amount, over); }

// What needs no new grant. Room that has served one message is not the claim's to use for the next.
MemoryPool::Holding WithinGrant(MemoryPool::Holding wanted, MemoryPool::Holding granted) {
  const size_t in_flight = std::min(wanted.in_flight, granted.total);
  const size_t awaiting =
      std::min({wanted.awaiting_client(), granted.awaiting_client(), granted.total - in_flight});
  return {awaiting + in_flight, in_flight};
}

}  // namespace

MemoryPool::Answer MemoryPool::Claim::Update(Holding holding, bool is_taken) {
  const size_t whole_units = ~(pool_.unit_ - 1);
  holding = {holding.total & whole_units, holding.in_flight & whole_units};
  if (holding != wanted_ || answer_ != Answer::kGranted) {
    answer_ = pool_.Update(*this, holding, is_taken);
  }
  return answer_;
}

bool MemoryPool::Claim::Crowds() const {
  const std::scoped_lock lock(pool_.mutex_);
  return pool_.IsCrowdedBy(*this);
}

bool MemoryPool::Claim::HoldsOthersUp() const {
  if (wanted_.awaiting_client() == 0) return false;
  const std::scoped_lock lock(pool_.mutex_);
  const bool others_wait = pool_.queue_.size() > (ticket_ != 0 ? 1 : 0);
  return others_wait && pool_.IsCrowdedBy(*this) &&
         (pool_.borrower_ == this || granted_.awaiting_client() >= pool_.room_ / 64);
}

MemoryPool::MemoryPool(size_t size, size_t overdraft, size_t units)
    : size_(size),
      overdraft_(overdraft),
      unit_(std::bit_floor(std::clamp<size_t>(size / units, 1, kLargestUnit))) {}

void MemoryPool::SetTight(bool is_tight) {
  const std::scoped_lock lock(mutex_);
  room_ = is_tight ? size_ / 4 : size_;
  ServeQueue(nullptr);
}

size_t MemoryPool::used() const {
  const std::scoped_lock lock(mutex_);
  return used_.total;
}

size_t MemoryPool::waiting() const {
  const std::scoped_lock lock(mutex_);
  return queue_.size();
}

bool MemoryPool::IsCrowdedBy(const Claim& claim) const {
  return claim.granted_.awaiting_client() > 0 && used_.awaiting_client() > room_ / 2;
}

MemoryPool::Answer MemoryPool::Update(Claim& claim, Holding wanted, bool is_taken) {
  CHECK(wanted.in_flight <= wanted.total);
  const std::scoped_lock lock(mutex_);
  if (borrower_ == &claim) Repay(claim.wanted_, wanted);
  claim.wanted_ = wanted;

  const Holding kept = WithinGrant(wanted, claim.granted_);
  const bool borrows_more = borrower_ == &claim && overdraft_ > 0;
  if (borrows_more) debt_ += Excess(wanted.awaiting_client(), claim.granted_.awaiting_client());
  if (kept == wanted || is_taken || borrows_more) {
    Grant(claim, wanted);
    LeaveQueue(claim);
  } else {
    Grant(claim, kept);
    if (claim.ticket_ == 0) {
      claim.ticket_ = ++last_ticket_;
      queue_.emplace(claim.ticket_, &claim);
    }
  }
  ServeQueue(&claim);

  if (claim.ticket_ != 0) return Answer::kWait;
  const bool is_too_deep =
      borrower_ == &claim && overdraft_ > 0 && used_.awaiting_client() > size_ + overdraft_;
  return is_too_deep ? Answer::kRefused : Answer::kGranted;
}

// A client that finishes one message and begins the next holds as much as before, so what has gone
// into flight counts too.
void MemoryPool::Repay(Holding before, Holding after) {
  const size_t finished = std::max(Excess(before.awaiting_client(), after.awaiting_client()),
                                   Excess(after.in_flight, before.in_flight));
  debt_ = Excess(debt_, finished);
  if (debt_ == 0 || after.awaiting_client() == 0) borrower_ = nullptr;
}

void MemoryPool::Grant(Claim& claim, Holding holding) {
  used_.total += holding.total - claim.granted_.total;
  used_.in_flight += holding.in_flight - claim.granted_.in_flight;
  claim.granted_ = holding;
}

void MemoryPool::LeaveQueue(Claim& claim) {
  if (claim.ticket_ != 0) queue_.erase(std::exchange(claim.ticket_, 0));
}

void MemoryPool::ServeQueue(const Claim* caller) {
  while (!queue_.empty()) {
    Claim& first = *queue_.begin()->second;
    const size_t growth = first.wanted_.total - first.granted_.total;
    if (used_.total + growth > room_) {
      // What is in flight will make room soon enough.
      if (borrower_ != nullptr || used_.in_flight > room_ / 8) return;
      if (first.wanted_.awaiting_client() > 0) borrower_ = &first;
      debt_ = growth;
    }
    Grant(first, first.wanted_);
    LeaveQueue(first);
    if (&first != caller) first.wake_();
  }
}

}  // namespace quorate::session
