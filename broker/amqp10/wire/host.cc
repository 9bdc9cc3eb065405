#include "broker/amqp10/wire/host.h"

#include <algorithm>

#include "broker/amqp10/wire/outbox.h"

namespace quorate::amqp10 {

std::string Host::ErrorOf(const std::optional<Fault>& fault) const {
  constexpr uint32_t kRoomyFrame = 4096;
  return fault ? fault->Encode(/*is_brief=*/frame_max_ < kRoomyFrame) : "";
}

void Host::Wake(Part& part) {
  if (!std::exchange(part.is_woken_, true)) woken_.push_back(part.presence_.Refer(part));
  RequestTurn();
}

void Host::Stall(Part& part) {
  if (!std::exchange(part.is_stalled_, true)) stalled_.push_back(part.presence_.Refer(part));
}

void Host::AdvanceParts() {
  if (!stalled_.empty() && MayUnstall()) {
    for (const WeakRef<Part>& stalled : std::exchange(stalled_, {})) {
      if (stalled.get() == nullptr) continue;
      stalled.get()->is_stalled_ = false;
      Wake(*stalled.get());
    }
  }
  for (const WeakRef<Part>& woken : std::exchange(woken_, {})) {
    if (woken.get() == nullptr) continue;
    woken.get()->is_woken_ = false;
    woken.get()->Advance();
  }
}

bool Host::HasWork() const {
  return !woken_.empty() || can_frame_more_ || (!stalled_.empty() && MayUnstall());
}

void Host::WriteOutput() {
  std::erase_if(outboxes_, [](const WeakRef<Outbox>& outbox) { return outbox.get() == nullptr; });
  const size_t held = held_bytes_;
  for (const WeakRef<Outbox>& outbox : outboxes_) outbox.get()->FrameHeld();
  // The first would otherwise take all the room.
  if (held_bytes_ < held) {
    ++held_progress_;
    std::ranges::rotate(outboxes_, outboxes_.begin() + 1);
  }
  Flush();
  can_frame_more_ = false;
  for (WeakRef<Outbox>& outbox : std::exchange(outboxes_, {})) {
    if (!outbox.get()->OnWritten(written_)) continue;
    can_frame_more_ = can_frame_more_ || outbox.get()->can_frame();
    outboxes_.push_back(std::move(outbox));
  }
}

uint16_t Host::TakeLinkNumber() {
  while (!link_numbers_.insert(++last_link_number_).second) {
  }
  return last_link_number_;
}

}  // namespace quorate::amqp10
