#include "broker/session/lobby.h"

#include "broker/session/clients.h"

namespace quorate::session {

uint64_t Lobby::Join(WeakRef<Client> client) {
  waiting_.emplace(++last_ticket_, std::move(client));
  Admit();
  return last_ticket_;
}

void Lobby::Leave(uint64_t ticket) {
  if (waiting_.erase(ticket) == 0 && inside_.erase(ticket) > 0) Admit();
}

void Lobby::Admit() {
  const Instant now = loop_.Now();
  while (!inside_.empty() && now - inside_.begin()->second >= kLongestStay)
    inside_.erase(inside_.begin());
  while (!waiting_.empty() && inside_.size() < kPlaces) {
    const auto next = waiting_.extract(waiting_.begin());
    if (next.mapped().get() == nullptr) continue;
    inside_.emplace(next.key(), now);
    next.mapped().get()->RequestTurn();
  }
  if (waiting_.empty() || std::exchange(will_look_again_, true)) return;
  loop_.PostAfter(kLongestStay / 4, lifetime_.Guard([this] {
    will_look_again_ = false;
    Admit();
  }));
}

}  // namespace quorate::session
