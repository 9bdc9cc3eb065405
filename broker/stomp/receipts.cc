#include "broker/stomp/receipts.h"

#include <algorithm>

namespace quorate::stomp {

void Receipts::Add(Receipt receipt) {
  bytes_.Add(sizeof(Receipt) + receipt.id.size());
  waiting_.push_back(std::move(receipt));
}

void Receipts::Confirm(uint64_t last) {
  if (!has_refused_) confirmed_ = last;
}

std::optional<std::string> Receipts::Refuse() {
  if (std::exchange(has_refused_, true)) return std::nullopt;
  const Receipt* found = std::ranges::find_if(waiting_, [&](const Receipt& each) {
    return each.is_of_message && each.after_message == confirmed_ + 1;
  });
  return found == waiting_.end() ? std::nullopt : std::optional(found->id);
}

std::optional<std::string> Receipts::TakeDue() {
  if (waiting_.empty() || waiting_.front().after_message > confirmed_ ||
      waiting_.front().after_barrier > barriers_passed_)
    return std::nullopt;
  std::string id = std::move(waiting_.front().id);
  waiting_.pop_front();
  bytes_.Remove(sizeof(Receipt) + id.size());
  return id;
}

}  // namespace quorate::stomp
