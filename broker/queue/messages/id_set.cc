#include "broker/queue/messages/id_set.h"

#include <iterator>

namespace quorate::queue {

bool IdSet::Add(IdRange ids) {
  if (ids.begin >= ids.end) return true;
  auto next = runs_.upper_bound(ids.begin);
  const bool are_new = (next == runs_.end() || next->first >= ids.end) &&
                       (next == runs_.begin() || std::prev(next)->second <= ids.begin);
  if (next != runs_.end() && next->first == ids.end) {
    ids.end = next->second;
    next = runs_.erase(next);
  }
  if (next != runs_.begin()) {
    if (const auto previous = std::prev(next); previous->second == ids.begin) {
      previous->second = ids.end;
      return are_new;
    }
  }
  runs_.emplace_hint(next, ids.begin, ids.end);
  return are_new;
}

bool IdSet::Remove(IdRange ids) {
  const IdRange run = RunAround(ids.begin);
  if (ids.begin >= ids.end || ids.end > run.end) return false;
  if (run.begin < ids.begin) {
    runs_[run.begin] = ids.begin;
  } else {
    runs_.erase(run.begin);
  }
  if (ids.end < run.end) runs_[ids.end] = run.end;
  return true;
}

void IdSet::RemoveBelow(uint64_t id) {
  const IdRange straddling = RunAround(id);
  runs_.erase(runs_.begin(), runs_.lower_bound(id));
  if (id < straddling.end) runs_[id] = straddling.end;
}

IdRange IdSet::RunAround(uint64_t id) const {
  auto run = runs_.upper_bound(id);
  if (run == runs_.begin()) return {};
  --run;
  return id < run->second ? IdRange{run->first, run->second} : IdRange{};
}

}  // namespace quorate::queue
