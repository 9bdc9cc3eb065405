#include "broker/session/tenants.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace quorate::session {

void TenantAccount::SetRate(uint64_t rate, Instant now) {
  const std::scoped_lock lock(mutex_);
  if (rate_ == static_cast<double>(rate)) return;
  allowance_ = rate_ = static_cast<double>(rate);
  refilled_at_ = now;
}

Duration TenantAccount::Wait(Instant now) {
  const std::scoped_lock lock(mutex_);
  Refill(now);
  return WaitForNext();
}

Duration TenantAccount::Book(Instant now, uint64_t messages) {
  const std::scoped_lock lock(mutex_);
  Refill(now);
  const Duration wait = WaitForNext();
  allowance_ -= static_cast<double>(messages);
  published_ += messages;
  return wait;
}

void TenantAccount::Refill(Instant now) {
  // Another loop may have read the clock later, and got here sooner.
  if (now <= refilled_at_) return;
  const std::chrono::duration<double> passed = now - std::exchange(refilled_at_, now);
  allowance_ = std::min(allowance_ + (passed.count() * rate_), rate_);
}

Duration TenantAccount::WaitForNext() const {
  if (rate_ == 0 || allowance_ >= 1) return Duration(0);
  return Duration(static_cast<int64_t>(std::ceil(1000 * (1 - allowance_) / rate_)));
}

void TenantAccount::AddStored(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  sent_lately_ += bytes;
}

uint64_t TenantAccount::stored_bytes() const {
  const std::scoped_lock lock(mutex_);
  return measured_;
}

uint64_t TenantAccount::most_stored_bytes() const {
  const std::scoped_lock lock(mutex_);
  return is_measured_ ? measured_ + sent_lately_ + sent_before_ : UINT64_MAX;
}

std::shared_ptr<TenantAccount> Tenants::AccountOf(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  return FindOrAdd(key);
}

const std::shared_ptr<TenantAccount>& Tenants::FindOrAdd(const std::string& key) {
  std::shared_ptr<TenantAccount>& account = accounts_[key];
  if (account == nullptr) account = std::make_shared<TenantAccount>();
  return account;
}

void Tenants::WantMeasurement() {
  const std::scoped_lock lock(mutex_);
  is_measurement_wanted_ = true;
}

bool Tenants::TakeWish() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(is_measurement_wanted_, false);
}

proto::TenantReport Tenants::Report() const {
  proto::TenantReport report;
  report.set_node(node_);
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, account] : accounts_) {
    const std::scoped_lock account_lock(account->mutex_);
    if (account->published_ == 0) continue;
    proto::TenantReport::Amount& published = *report.add_published();
    published.set_tenant(key);
    published.set_amount(account->published_);
  }
  return report;
}

void Tenants::Learn(std::span<const proto::TenantReport> reports,
                    absl::FunctionRef<bool(GroupId)> exists, Instant now) {
  const std::scoped_lock lock(mutex_);
  // A node that is new to this one, or was silent, is charged only from now on.
  std::map<uint64_t, Amounts> published_before = std::exchange(published_by_node_, {});
  for (const proto::TenantReport& report : reports) {
    for (const proto::TenantReport::Shard& shard : report.shards()) {
      Amounts& stored = stored_by_shard_[GroupId(shard.id())] = {};
      for (const auto& each : shard.stored_bytes()) stored[each.tenant()] = each.amount();
    }
    if (report.node() == node_) continue;
    Amounts& published = published_by_node_[report.node()];
    const auto before = published_before.find(report.node());
    for (const auto& each : report.published()) {
      published[each.tenant()] = each.amount();
      if (before == published_before.end()) continue;
      TenantAccount& account = *FindOrAdd(each.tenant());
      const std::scoped_lock account_lock(account.mutex_);
      account.Refill(now);
      account.allowance_ -= static_cast<double>(
          each.amount() - std::min(each.amount(), before->second[each.tenant()]));
    }
  }

  std::erase_if(stored_by_shard_, [&](const auto& entry) { return !exists(entry.first); });
  Amounts stored;
  for (const auto& [shard, amounts] : stored_by_shard_) {
    for (const auto& [key, bytes] : amounts) stored[key] += bytes;
  }
  for (const auto& [key, bytes] : stored) FindOrAdd(key);
  for (const auto& [key, account] : accounts_) {
    const std::scoped_lock account_lock(account->mutex_);
    account->is_measured_ = true;
    account->measured_ = stored[key];
    account->sent_before_ = std::exchange(account->sent_lately_, 0);
  }
}

}  // namespace quorate::session
