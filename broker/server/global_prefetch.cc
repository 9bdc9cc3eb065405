#include "broker/server/global_prefetch.h"

#include <algorithm>

namespace quorate::server {

void GlobalPrefetch::OnHungry(ConsumerId consumer, bool counts) {
  std::vector<ConsumerId>& hungry = counts ? hungry_ : hungry_uncounted_;
  if (std::ranges::find(hungry, consumer) == hungry.end()) hungry.push_back(consumer);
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
  std::erase(hungry_uncounted_, consumer);
}

std::vector<GlobalPrefetch::Loan> GlobalPrefetch::Lend() {
  uint64_t used = unsettled_;
  for (const auto& [consumer, credit] : lent_) used += credit;

  if (used >= limit_) return {};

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
  for (const ConsumerId consumer : hungry_uncounted_) loans.push_back({consumer, UINT32_MAX});
  hungry_uncounted_.clear();
  return loans;
}

}  // namespace quorate::server
