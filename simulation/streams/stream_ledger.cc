#include "simulation/streams/stream_ledger.h"

#include <charconv>

namespace quorate::simulation {

StreamLedger::Name StreamLedger::NameOf(std::string_view body) {
  Name name(body.at(0), 0);
  std::from_chars(body.begin() + 1, body.end(), name.second);
  return name;
}

std::optional<WallTime> StreamLedger::TimeAt(uint64_t offset) const {
  const auto found = seen_.lower_bound(offset);
  return found == seen_.end() ? std::nullopt : std::optional(found->second.time);
}

std::string StreamLedger::NewBody(char writer, uint64_t number) {
  return Text(std::string(1, writer), number, std::string(world_.Pick({1, 1, 40, 700}), '.'));
}

void StreamLedger::Confirm(std::string_view body) {
  if (confirmed_.insert(NameOf(body)).second) world_.Count("messages confirmed by streams");
}

void StreamLedger::See(uint64_t offset, WallTime time, std::string_view body) {
  const Seen& first = seen_.try_emplace(offset, Seen{time, std::string(body)}).first->second;
  if (first.body != body || first.time != time)
    world_.Fail("offset ", offset, " of ", name_, " has changed from ", first.body, " to ", body,
                ", or in its time");
  if (const uint64_t other = offsets_.try_emplace(NameOf(body), offset).first->second;
      other != offset)
    world_.Fail(name_, " has ", body, " at both ", other, " and ", offset);
  world_.Count("messages read from streams");
}

void StreamLedger::CheckSeek(WallTime time, uint64_t offset) const {
  const auto found = seen_.find(offset);
  const bool has_passed_one =
      !forgets_ && found != seen_.begin() && std::prev(found)->second.time >= time;
  if (found->second.time < time || has_passed_one)
    world_.Fail("a search by time in ", name_, " has wrongly found ", offset);
  world_.Count("times found in streams");
}

std::string StreamLedger::FindUnseen() const {
  for (const auto& [writer, number] : confirmed_) {
    // Others may be forgotten before anyone reads them, but the newest never is.
    if (!offsets_.contains({writer, number}) &&
        (!forgets_ || Name(writer, number) == *confirmed_.rbegin()))
      return Text("nobody has read message ", number, " of writer ", std::string(1, writer), " in ",
                  name_);
  }
  return "";
}

void StreamLedger::CheckOrder() const {
  uint64_t newest = 0;
  WallTime time;
  for (const auto& [offset, seen] : seen_) {
    const auto [writer, number] = NameOf(seen.body);
    if (std::exchange(time, seen.time) > seen.time)
      world_.Fail("the time of ", name_, " falls at ", offset);
    // What another writer sent on a broken connection may land after what it sent on the next.
    if (writer != kNamedWriter) continue;
    const uint64_t before = std::exchange(newest, number);
    if (number <= before || (!forgets_ && number != before + 1))
      world_.Fail(name_, " has message ", number, " after ", before, ", at ", offset);
  }
}

}  // namespace quorate::simulation
