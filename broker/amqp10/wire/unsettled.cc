#include "broker/amqp10/wire/unsettled.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace quorate::amqp10 {

uint32_t Unsettled::Add(const WeakRef<Holder>& holder, uint64_t tag) {
  const uint64_t id = next_id_++;
  if (holder.get() == nullptr) return static_cast<uint32_t>(id);
  Run* last = runs_.empty() ? nullptr : &runs_.rbegin()->second;
  if (last != nullptr && last->ids.end == id && last->holder == holder &&
      last->first_tag + (id - last->ids.begin) == tag) {
    ++last->ids.end;
  } else {
    runs_.emplace_hint(runs_.end(), id, Run{{id, id + 1}, tag, holder});
  }
  return static_cast<uint32_t>(id);
}

void Unsettled::Settle(uint32_t first, uint32_t last, session::Outcome outcome,
                       std::string_view annotations) {
  const uint64_t count = uint64_t{last - first} + 1;
  const uint64_t ago = static_cast<uint32_t>(next_id_) - first;
  if (count > INT32_MAX || next_id_ + count <= ago) return;
  const IdRange wanted{next_id_ - std::min(ago, next_id_), next_id_ + count - ago};
  auto place = runs_.upper_bound(wanted.begin);
  if (place != runs_.begin() && std::prev(place)->second.ids.end > wanted.begin) --place;
  while (place != runs_.end() && place->second.ids.begin < wanted.end) {
    if (Run rest = place->second; rest.ids.begin < wanted.begin) {
      place->second.ids.end = wanted.begin;
      rest.first_tag += wanted.begin - std::exchange(rest.ids.begin, wanted.begin);
      place = runs_.emplace(wanted.begin, std::move(rest)).first;
    }
    Run& run = place->second;
    const uint64_t taken = std::min(run.ids.end, wanted.end) - run.ids.begin;
    if (Holder* holder = run.holder.get())
      holder->Settle({run.first_tag, run.first_tag + taken}, outcome, annotations);
    run.ids.begin += taken;
    run.first_tag += taken;
    place = run.ids.begin == run.ids.end ? runs_.erase(place) : runs_.end();
  }
}

void Unsettled::Forget(uint64_t count) {
  forgotten_ += count;
  if (2 * forgotten_ <= runs_.size()) return;
  absl::erase_if(runs_, [](const auto& entry) { return entry.second.holder.get() == nullptr; });
  forgotten_ = 0;
}

}  // namespace quorate::amqp10
