#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "base/lifetime.h"
#include "base/loop.h"

namespace quorate::management {

// Lets requests through while their weights fit its capacity. Those that wait go by turns among
// their users. After each it rests for as long as that one held the loop, and a user whose turn was
// long must rest before the next. Use it only from its loop.
class Turnstile {
 public:
  // Counts its weight for as long as it lasts. Thread-safe.
  class Pass {
   public:
    Pass(Turnstile& turnstile, size_t weight, std::string user);
    ~Pass() { ShrinkTo(0); }

    size_t weight() const { return weight_; }
    void ShrinkTo(size_t weight);

   private:
    Loop& loop_;
    const WeakRef<Turnstile> turnstile_;
    const std::string user_;
    const Instant began_;
    std::atomic<size_t> weight_;
  };

  using Turn = std::shared_ptr<Pass>;
  // It gets null if its deadline comes first.
  using Entrant = absl::AnyInvocable<void(Turn)>;

  struct Terms {
    std::string user;
    // No more than the capacity counts.
    size_t weight = 1;
    std::optional<Instant> deadline;
  };

  // While `is_tight` is set, only a quarter of the capacity is used.
  explicit Turnstile(Loop& loop, size_t capacity = 1, const std::atomic<bool>* is_tight = nullptr)
      : loop_(loop), capacity_(capacity), is_tight_(is_tight) {}

  size_t capacity() const { return capacity_; }

  // `entrant` may run inside the call.
  void Enter(Terms terms, Entrant entrant);
  void Enter(Entrant entrant) { Enter(Terms(), std::move(entrant)); }

 private:
  // A round, in which each user has one turn, and then the order of arrival.
  using Place = std::pair<uint64_t, uint64_t>;

  struct Waiter {
    Terms terms;
    Entrant entrant;
  };

  void OnTurnEnded(const std::string& user, Duration length);
  void LetNextThrough();

  Loop& loop_;
  const size_t capacity_;
  const std::atomic<bool>* const is_tight_;
  size_t used_ = 0;
  std::map<Place, Waiter> waiting_;
  // How many rests each user is taking.
  std::map<std::string, int> resting_users_;
  uint64_t round_ = 0;
  uint64_t arrivals_ = 0;
  bool is_resting_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::management
