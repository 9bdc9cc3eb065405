#include "broker/management/http/turnstile.h"

#include <algorithm>
#include <utility>

namespace quorate::management {

Turnstile::Pass::Pass(Turnstile& turnstile, size_t weight)
    : loop_(turnstile.loop_), turnstile_(turnstile.lifetime_.Refer(turnstile)), weight_(weight) {}

void Turnstile::Pass::ShrinkTo(size_t weight) {
  size_t before = weight_;
  while (weight < before && !weight_.compare_exchange_weak(before, weight)) {
  }
  if (weight >= before) return;
  loop_.Post([owner = turnstile_, freed = before - weight] {
    Turnstile* turnstile = owner.get();
    if (turnstile == nullptr) return;
    turnstile->used_ -= freed;
    turnstile->LetNextThrough();
  });
}

void Turnstile::Enter(Terms terms, Entrant entrant) {
  terms.weight = std::min(terms.weight, capacity_);
  const std::optional<Instant> deadline = terms.deadline;
  const uint64_t ahead = std::ranges::count_if(
      waiting_, [&](const auto& other) { return other.second.terms.user == terms.user; });
  const Place place{round_ + 1 + ahead, arrivals_++};
  waiting_.emplace(place, Waiter{std::move(terms), std::move(entrant)});
  LetNextThrough();
  if (!deadline || !waiting_.contains(place)) return;
  loop_.PostAfter(*deadline - loop_.Now(), lifetime_.Guard([this, place] {
    auto late = waiting_.extract(place);
    if (!late) return;
    late.mapped().entrant(nullptr);
    LetNextThrough();
  }));
}

void Turnstile::LetNextThrough() {
  if (is_resting_ || waiting_.empty()) return;
  const size_t weight = waiting_.begin()->second.terms.weight;
  // The heaviest need not wait for the last few light ones, which may be slow readers.
  if (used_ + weight > capacity_ && used_ > capacity_ / 4) return;
  auto next = waiting_.extract(waiting_.begin());
  round_ = next.key().first;
  used_ += weight;
  is_resting_ = true;
  const Instant began = loop_.Now();
  next.mapped().entrant(std::make_shared<Pass>(*this, weight));
  Task go_on = lifetime_.Guard([this] {
    is_resting_ = false;
    LetNextThrough();
  });
  const Duration took = loop_.Now() - began;
  took < kSlice ? loop_.Post(std::move(go_on)) : loop_.PostAfter(took, std::move(go_on));
}

}  // namespace quorate::management
