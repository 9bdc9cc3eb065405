#include "broker/queue/consumers/consumer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/log.h"

namespace quorate::queue {

size_t HeldMessages::Find(uint64_t number) const {
  const Fifo<Entry>& entries = list_->entries;
  if (entries.empty() || number <= entries.front().number) return 0;
  return std::partition_point(entries.begin(), entries.end(),
                              [number](const Entry& entry) { return entry.number < number; }) -
         entries.begin();
}

void HeldMessages::Remove(IdRange numbers) {
  if (!list_) return;
  auto& [entries, held, peak] = list_.Get();
  for (size_t i = Find(numbers.begin); i < entries.size() && entries[i].number < numbers.end; ++i) {
    if (!entries[i].held()) continue;
    entries[i].message.meta.id = 0;
    --held;
  }
  size_t leading = 0;
  while (leading < entries.size() && !entries[leading].held()) ++leading;
  entries.pop_front(leading);
  CHECK(held <= entries.size() && entries.empty() == (held == 0));

  constexpr size_t kGapsTolerated = 64;
  constexpr size_t kSpareTolerated = 1024;
  if (entries.size() <= (2 * held) + kGapsTolerated && peak <= (16 * held) + kSpareTolerated) {
    return;
  }
  Fifo<Entry> compact;
  for (const Entry& entry : entries) {
    if (entry.held()) compact.push_back(entry);
  }
  CHECK(compact.size() == held);
  entries = std::move(compact);
  peak = held;
}

namespace {

template <typename Set>
void SetMembership(Set& set, Consumer& consumer, bool member) {
  if (member) {
    set.insert(&consumer);
  } else {
    set.erase(&consumer);
  }
}

}  // namespace

std::vector<Consumer*> ConsumerSet::All() const { return {all_.begin(), all_.end()}; }

bool ConsumerSet::Admits(bool exclusive) const {
  if (exclusive) return subscribers_.empty() && !single_active_;
  return subscribers_.empty() || !(*subscribers_.begin())->exclusive;
}

void ConsumerSet::Add(Consumer& consumer) {
  consumer.arrival = consumer.turn = ++clock_;
  Restore(consumer);
}

void ConsumerSet::Unsubscribe(Consumer& consumer) {
  consumer.subscribed = false;
  subscribers_.erase(&consumer);
  Refresh(consumer);
  if (active_ == &consumer) {
    active_ = nullptr;
    active_arrival_ = 0;
  }
}

void ConsumerSet::Remove(Consumer& consumer) {
  Unsubscribe(consumer);
  all_.erase(&consumer);
}

void ConsumerSet::Refresh(Consumer& consumer) {
  SetMembership(ready_, consumer, consumer.HasCredit());
  SetMembership(borrowers_, consumer,
                consumer.needs_loans && !consumer.hungry && consumer.HasRoom());
}

std::vector<const Consumer*> ConsumerSet::Takers(size_t limit) {
  if (Next() == nullptr) return {};
  if (single_active_) return {Next()};
  return {ready_.begin(),
          std::next(ready_.begin(), static_cast<ptrdiff_t>(std::min(limit, ready_.size())))};
}

bool ConsumerSet::IsFavoured(const Consumer& consumer) const {
  if (!consumer.subscribed) return false;
  const Consumer* first = *subscribers_.begin();
  return single_active_ ? first == &consumer : first->priority == consumer.priority;
}

void ConsumerSet::EndTurn(Consumer& consumer) {
  const bool stays = consumer.HasCredit();
  const bool moves = !stays || ready_.size() > 1;
  if (moves) ready_.erase(&consumer);
  consumer.turn = ++clock_;
  if (moves && stays) ready_.insert(&consumer);
}

Consumer* ConsumerSet::Active() {
  if (subscribers_.empty()) return nullptr;
  // One of higher priority takes over once the active one has settled all that it holds.
  Consumer* first = *subscribers_.begin();
  if (active_ == nullptr || active_->held.empty()) {
    active_ = first;
    active_arrival_ = first->arrival;
  }
  return active_ == first ? first : nullptr;
}

const Consumer* ConsumerSet::ActiveOrNext() const {
  if (!single_active_ || subscribers_.empty()) return nullptr;
  return active_ == nullptr || active_->held.empty() ? *subscribers_.begin() : active_;
}

std::vector<Consumer*> ConsumerSet::TakeHungry() {
  std::vector<Consumer*> hungry;
  if (borrowers_.empty()) return hungry;
  if (!single_active_) {
    hungry.assign(borrowers_.begin(), borrowers_.end());
    borrowers_.clear();
  } else if (Consumer* active = Active(); active != nullptr && borrowers_.erase(active) > 0) {
    hungry.push_back(active);
  }
  for (Consumer* consumer : hungry) consumer->hungry = true;
  return hungry;
}

void ConsumerSet::Save(proto::SavedQueue& saved) const {
  saved.set_consumer_clock(clock_);
  saved.set_active_consumer(active_arrival_);
}

void ConsumerSet::Restore(const proto::SavedQueue& saved) {
  clock_ = saved.consumer_clock();
  active_arrival_ = saved.active_consumer();
}

void ConsumerSet::Restore(Consumer& consumer) {
  all_.insert(&consumer);
  if (consumer.subscribed) subscribers_.insert(&consumer);
  if (consumer.arrival == active_arrival_) active_ = &consumer;
  Refresh(consumer);
}

}  // namespace quorate::queue
