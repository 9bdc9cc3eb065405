#include "broker/management/http/turnstile.h"

#include <algorithm>
#include <utility>

namespace quorate::management {

namespace {

// A longer turn was dear, or found the node busy. Either way, a user who asks again and again must
// leave the processors to the messages for most of the time.
constexpr Duration kShortTurn{50};
constexpr int kRestPerExcess = 3;
constexpr Duration kLongestUserRest{1000};

}  // namespace

Turnstile::Pass::Pass(Turnstile& turnstile, size_t weight, std::string user)
    : loop_(turnstile.loop_),
      turnstile_(turnstile.lifetime_.Refer(turnstile)),
      user_(std::move(user)),
      began_(loop_.Now()),
      weight_(weight) {}

void Turnstile::Pass::ShrinkTo(size_t weight) {
  size_t before = weight_;
  while (weight < before && !weight_.compare_exchange_weak(before, weight)) {
  }
  if (weight >= before) return;
  loop_.Post([owner = turnstile_, freed = before - weight, has_ended = weight == 0, user = user_,
              began = began_] {
    Turnstile* turnstile = owner.get();
    if (turnstile == nullptr) return;
    turnstile->used_ -= freed;
    if (has_ended) turnstile->OnTurnEnded(user, turnstile->loop_.Now() - began);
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

void Turnstile::OnTurnEnded(const std::string& user, Duration length) {
  if (user.empty() || length <= kShortTurn) return;
  ++resting_users_[user];
  loop_.PostAfter(std::min(kRestPerExcess * (length - kShortTurn), kLongestUserRest),
                  lifetime_.Guard([this, user] {
                    if (--resting_users_[user] == 0) resting_users_.erase(user);
                    LetNextThrough();
                  }));
}

void Turnstile::LetNextThrough() {
  if (is_resting_) return;
  const auto first = std::ranges::find_if(
      waiting_, [&](const auto& each) { return !resting_users_.contains(each.second.terms.user); });
  if (first == waiting_.end()) return;
  const size_t weight = first->second.terms.weight;
  const size_t room = is_tight_ != nullptr && *is_tight_ ? capacity_ / 4 : capacity_;
  // The heaviest need not wait for the last few light ones, which may be slow readers.
  if (used_ + weight > room && used_ > room / 4) return;
  auto next = waiting_.extract(first);
  round_ = std::max(round_, next.key().first);
  used_ += weight;
  is_resting_ = true;
  const Instant began = loop_.Now();
  next.mapped().entrant(std::make_shared<Pass>(*this, weight, next.mapped().terms.user));
  Task go_on = lifetime_.Guard([this] {
    is_resting_ = false;
    LetNextThrough();
  });
  const Duration took = loop_.Now() - began;
  took < kSlice ? loop_.Post(std::move(go_on)) : loop_.PostAfter(took, std::move(go_on));
}

}  // namespace quorate::management
