#include "broker/management/routes/turnstile.h"

#include <utility>

namespace quorate::management {

void Turnstile::Enter(Entrant entrant) {
  waiting_.push_back(std::move(entrant));
  if (!is_taken_) LetNextThrough();
}

void Turnstile::LetNextThrough() {
  is_taken_ = !waiting_.empty();
  if (!is_taken_) return;
  Entrant next = std::move(waiting_.front());
  waiting_.pop_front();
  auto end = [&loop = loop_, then = lifetime_.Guard([this] { LetNextThrough(); })](void* /*self*/) {
    loop.Post(then);
  };
  next(Turn(this, std::move(end)));
}

}  // namespace quorate::management
