#include "simulation/world/world.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace quorate::simulation {
namespace {

World* current_world = nullptr;

double Seconds(Micros time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

World::World(uint64_t seed) : seed_(seed), random_(seed) { current_world = this; }

World::~World() { current_world = nullptr; }

World& World::current() { return *current_world; }

void World::After(Micros delay, Task event) {
  if (free_slots_.empty()) {
    free_slots_.push_back(events_.size());
    events_.emplace_back();
  }
  const size_t slot = free_slots_.back();
  free_slots_.pop_back();
  events_[slot] = std::move(event);
  agenda_.push({now_ + std::max(delay, Micros::zero()), ++scheduled_, slot});
}

void World::Every(Micros period, std::function<void()> event) {
  After(period, [this, period, event = std::move(event)]() mutable {
    event();
    Every(period, std::move(event));
  });
}

void World::RunFor(Micros duration) {
  const Micros end = now_ + duration;
  while (!agenda_.empty() && agenda_.top().time <= end) {
    const Due due = agenda_.top();
    agenda_.pop();
    now_ = due.time;
    Task event = std::move(events_[due.slot]);
    free_slots_.push_back(due.slot);
    event();
    actor_ = {};
  }
  now_ = end;
}

Micros World::AnyScale(Micros low, Micros high) {
  const uint64_t scales = std::bit_width(static_cast<uint64_t>(high / low));
  const Micros floor = low * (int64_t{1} << Below(scales));
  return Between(floor, std::min(2 * floor, high));
}

void World::Count(std::string_view what, uint64_t times) {
  auto entry = tally_.find(what);
  if (entry == tally_.end()) entry = tally_.emplace(what, 0).first;
  entry->second += times;
}

void World::Note(uint64_t value) {
  fingerprint_ = (std::rotl(fingerprint_, 5) ^ value) * 0x9e3779b97f4a7c15 + now_.count();
}

void World::Print(std::string_view text) const {
  std::printf("%10.6f %-3s %s\n", Seconds(now_), std::string(actor_).c_str(),
              std::string(text).c_str());
}

void World::FailWith(const std::string& reason) const {
  std::printf("seed %" PRIu64 " failed at %.6f s%s: %s\n", seed_, Seconds(now_),
              actor_.empty() ? "" : Text(" on ", actor_).c_str(), reason.c_str());
  std::fflush(stdout);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace quorate::simulation
