#include "broker/queue/forwarding/forward_marks.h"

#include <algorithm>

#include "base/log.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::queue {

bool ForwardMarks::Offer(QueueId target, const ForwardMark& message, SenderId sender, WallTime now,
                         absl::FunctionRef<bool()> enqueue) {
  Mark& mark = Use({RecordKind::kForwardMark, target.value(), message.source.shard.value(),
                    message.source.id.value()},
                   now);
  if (message.source.id == kLinkSource) return OfferOfLink(mark, message, enqueue);
  if (message.floor > mark.floor) {
    mark.floor = message.floor;
    mark.accepted.RemoveBelow(mark.floor);
  }
  const auto refusal = std::find_if(mark.refusals.begin(), mark.refusals.end(),
                                    [sender](const auto& each) { return each.first == sender; });
  if (refusal != mark.refusals.end()) {
    const bool started_again = message.number <= refusal->second || message.floor > refusal->second;
    if (!started_again) return mark.Has(message.number);
    mark.refusals.erase(refusal);
  }
  if (mark.Has(message.number)) return true;
  if (!enqueue()) {
    mark.refusals.emplace_back(sender, message.number);
    return false;
  }
  mark.accepted.Add({message.number, message.number + 1});
  return true;
}

bool ForwardMarks::OfferOfLink(Mark& mark, const ForwardMark& message,
                               absl::FunctionRef<bool()> enqueue) {
  runs_of_links_ -= mark.accepted.runs().size();
  // The message itself is not done with, whatever a client says.
  if (const uint64_t floor = std::min(message.floor, message.number); floor > mark.floor) {
    mark.floor = floor;
    mark.accepted.RemoveBelow(floor);
  }
  const bool is_new = !mark.Has(message.number);
  const bool is_taken = !is_new || enqueue();
  if (is_new && is_taken) mark.accepted.Add({message.number, message.number + 1});
  if (mark.accepted.runs().size() > kMostRunsOfLink)
    mark.accepted.RemoveBelow(mark.accepted.runs().begin()->second);
  runs_of_links_ += mark.accepted.runs().size();

  while (links_by_use_.size() > kMostOfLinks || runs_of_links_ > kMostRunsOfLinks)
    Erase(RecordKey(links_by_use_.begin()->second));
  return is_taken;
}

void ForwardMarks::ForgetTarget(QueueId target) {
  while (true) {
    const auto next = marks_.lower_bound({RecordKind::kForwardMark, target.value()});
    if (next == marks_.end() || next->first.owner != target.value()) return;
    Erase(RecordKey(next->first));
  }
}

void ForwardMarks::ForgetSenders(absl::FunctionRef<bool(Incarnation)> has_ended) {
  for (auto& [key, mark] : marks_) {
    const auto ended = [&](const auto& refusal) { return has_ended(refusal.first.incarnation); };
    if (std::erase_if(mark.refusals, ended) > 0) tracker_.Touch(key);
  }
}

bool ForwardMarks::Save(const RecordKey& key, proto::SavedForwardMark& saved) const {
  const auto found = marks_.find(key);
  if (found == marks_.end()) return false;
  uint64_t position = found->second.floor;
  saved.set_floor(position);
  for (const auto& [begin, end] : found->second.accepted.runs()) {
    saved.add_gap(begin - std::exchange(position, end));
    saved.add_count(end - begin);
  }
  saved.set_used_at(ToMilliseconds(found->second.used_at));
  for (const auto& [sender, number] : found->second.refusals) {
    proto::SavedForwardMark::Refusal& refusal = *saved.add_refusals();
    refusal.set_incarnation(sender.incarnation.value());
    refusal.set_loop(sender.loop);
    refusal.set_number(number);
  }
  return true;
}

bool ForwardMarks::Restore(const RecordKey& key, const proto::SavedForwardMark& saved) {
  if (saved.gap_size() != saved.count_size()) return false;
  Mark& mark = marks_[key];
  mark.floor = saved.floor();
  IdRange run{.end = mark.floor};
  for (int i = 0; i < saved.gap_size(); ++i) {
    run.begin = run.end + saved.gap(i);
    run.end = run.begin + saved.count(i);
    mark.accepted.Add(run);
  }
  mark.used_at = FromMilliseconds(saved.used_at());
  for (const proto::SavedForwardMark::Refusal& refusal : saved.refusals()) {
    mark.refusals.emplace_back(SenderId{Incarnation(refusal.incarnation()), refusal.loop()},
                               refusal.number());
  }
  ByUseOf(key).emplace(mark.used_at, key);
  if (IsOfLink(key)) runs_of_links_ += mark.accepted.runs().size();
  return true;
}

ForwardMarks::Mark& ForwardMarks::Use(const RecordKey& key, WallTime now) {
  tracker_.Touch(key);
  ByUse& by_use = ByUseOf(key);
  if (const auto found = marks_.find(key); found != marks_.end()) {
    Mark& mark = found->second;
    if (mark.used_at != now) {
      const size_t erased = by_use.erase({std::exchange(mark.used_at, now), key});
      CHECK(erased == 1);
      by_use.emplace(now, key);
    }
    return mark;
  }
  const size_t kept = IsOfLink(key) ? kAlwaysKeptOfLinks : kAlwaysKept;
  const Duration idle_time = IsOfLink(key) ? kIdleTimeOfLink : kIdleTime;
  // Two go for each that comes, so that a burst is undone.
  for (int i = 0; i < 2 && by_use.size() >= kept && by_use.begin()->first + idle_time <= now; ++i) {
    Erase(RecordKey(by_use.begin()->second));
  }
  by_use.emplace(now, key);
  return marks_.emplace(key, Mark{.used_at = now}).first->second;
}

void ForwardMarks::Erase(const RecordKey& key) {
  const auto found = marks_.find(key);
  const size_t erased = ByUseOf(key).erase({found->second.used_at, key});
  CHECK(erased == 1);
  if (IsOfLink(key)) runs_of_links_ -= found->second.accepted.runs().size();
  marks_.erase(found);
  tracker_.Touch(key);
}

}  // namespace quorate::queue
