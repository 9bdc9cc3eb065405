#include "broker/amqp10/wire/host.h"

#include <algorithm>

#include "broker/amqp10/wire/outbox.h"

namespace quorate::amqp10 {

std::string Host::ErrorOf(const std::optional<Fault>& fault) const {
  constexpr uint32_t kRoomyFrame = 4096;
  return fault ? fault->Encode(/*is_brief=*/frame_max_ < kRoomyFrame) : "";
}

void Host::Enlist(Part& part, std::vector<WeakRef<Part>>& list, bool Part::*is_listed) {
  if (!std::exchange(part.*is_listed, true)) list.push_back(part.presence_.Refer(part));
}

void Host::Wake(Part& part) {
  Enlist(part, woken_, &Part::is_woken_);
  RequestTurn();
}

void Host::Stall(Part& part) { Enlist(part, stalled_, &Part::is_stalled_); }

void Host::Defer(Part& part) { Enlist(part, deferred_, &Part::is_deferred_); }

void Host::WakeAll(std::vector<WeakRef<Part>>& list, bool Part::*is_listed) {
  for (const WeakRef<Part>& part : std::exchange(list, {})) {
    if (part.get() == nullptr) continue;
    part.get()->*is_listed = false;
    Wake(*part.get());
  }
}

void Host::AdvanceParts() {
  if (!stalled_.empty() && MayUnstall()) WakeAll(stalled_, &Part::is_stalled_);
  if (MayResume()) WakeAll(deferred_, &Part::is_deferred_);
  for (const WeakRef<Part>& woken : std::exchange(woken_, {})) {
    if (woken.get() == nullptr) continue;
    woken.get()->is_woken_ = false;
    woken.get()->Advance();
  }
}

bool Host::HasWork() const {
  return !woken_.empty() || can_frame_more_ || (!stalled_.empty() && MayUnstall()) || MayResume();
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
