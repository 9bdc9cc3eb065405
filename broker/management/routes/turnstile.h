#pragma once

#include <memory>

#include "absl/functional/any_invocable.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "base/loop.h"

namespace quorate::management {

// Lets through one at a time the requests that each need much memory. Use it only from its loop.
class Turnstile {
 public:
  // The turn lasts as long as this does. It may end on any thread.
  using Turn = std::shared_ptr<void>;
  using Entrant = absl::AnyInvocable<void(Turn)>;

  explicit Turnstile(Loop& loop) : loop_(loop) {}

  // `entrant` may run inside the call.
  void Enter(Entrant entrant);

 private:
  void LetNextThrough();

  Loop& loop_;
  Fifo<Entrant> waiting_;
  bool is_taken_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::management
