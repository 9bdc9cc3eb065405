#include "broker/server/global_prefetch.h"

#include <algorithm>

namespace quorate::server {

void GlobalPrefetch::OnHungry(ConsumerId consumer) {
  if (std::ranges::find(hungry_, consumer) == hungry_.end()) hungry_.push_back(consumer);
}

void GlobalPrefetch::OnLoanEnded(ConsumerId consumer, uint32_t credit) {
  const auto loan = lent_.find(consumer);
  if (loan == lent_.end()) return;
  loan->second -= std::min<uint64_t>(loan->second, credit);
  if (loan->second == 0) lent_.erase(loan);
}

void GlobalPrefetch::Forget(ConsumerId consumer) {
  lent_.erase(consumer);
  std::erase(hungry_, consumer);
}

std::vector<GlobalPrefetch::Loan> GlobalPrefetch::Lend() {
  uint64_t used = unsettled_;
  for (const auto& [consumer, credit] : lent_) used += credit;

  std::vector<Loan> loans;
  while (used < limit_ && loans.size() < hungry_.size()) {
    const ConsumerId consumer = hungry_[loans.size()];
    const uint64_t credit =
        std::max<uint64_t>(1, (limit_ - used) / (hungry_.size() - loans.size()));
    loans.push_back({consumer, static_cast<uint32_t>(credit)});
    lent_[consumer] += credit;
    used += credit;
  }
  hungry_.erase(hungry_.begin(), hungry_.begin() + std::ssize(loans));
  return loans;
}

}  // namespace quorate::server
