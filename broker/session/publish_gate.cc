#include "broker/session/publish_gate.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/session/tenant_survey.h"

namespace quorate::session {

void PublishGate::ReadLimits() {
  revision_ = clients_.topology().access_revision();
  const std::vector<Tenant> before = std::exchange(tenants_, {});
  const auto add = [&](const auto* subject, std::string_view kind, auto key_of) {
    if (subject == nullptr || !Tenants::AreCounted(subject->limits)) return;
    tenants_.push_back({Text(kind, " '", subject->name, "'"), subject->limits,
                        clients_.tenants().AccountOf(key_of(subject->name))});
    tenants_.back().account->SetRate(subject->limits.max_publish_rate.value_or(0),
                                     clients_.loop().Now());
  };
  const catalog::Vhost* vhost = clients_.topology().FindVhost(rights_.vhost());
  const bool is_bridged = vhost != nullptr && !is_bridge();
  is_diverted_ = is_bridged && catalog::IsDiverted(*vhost);
  is_held_ = is_bridged && vhost->bridge == proto::LinkDefinition::HOLDING;
  add(vhost, "vhost", Tenants::KeyOfVhost);
  add(rights_.principal().FindUser(), "user", Tenants::KeyOfUser);

  const auto rate = [](const Tenant& tenant) { return tenant.limits.max_publish_rate; };
  if (!std::ranges::equal(before, tenants_, {}, rate, rate)) booked_for_.reset();
}

std::string PublishGate::WhyBlocked() {
  if (const std::string_view alarm = clients_.alarm(); !alarm.empty()) return std::string(alarm);
  for (const auto& [name, limits, account] : FindTenants()) {
    if (limits.max_publish_rate == 0U) return Text(name, " has a max-publish-rate of 0");
    if (limits.max_stored_bytes && account->stored_bytes() >= *limits.max_stored_bytes) {
      return Text("max-stored-bytes (", *limits.max_stored_bytes, ") is reached for ", name);
    }
  }
  return "";
}

Duration PublishGate::Admit(uint64_t messages) {
  constexpr Duration kHeldRetry{10};
  FindTenants();
  if (is_held_) return kHeldRetry;
  if (tenants_.empty()) return Duration(0);
  for (const auto& [name, limits, account] : tenants_) {
    if (limits.max_stored_bytes && account->most_stored_bytes() >= *limits.max_stored_bytes) {
      clients_.tenants().WantMeasurement();
      return TenantSurvey::kShortestPeriod;
    }
  }

  const Instant now = clients_.loop().Now();
  if (!booked_for_) {
    Duration wait{0};
    for (const Tenant& tenant : tenants_)
      wait = std::max(wait, tenant.account->Book(now, messages));
    booked_for_ = now + wait;
  }
  if (now < *booked_for_) return *booked_for_ - now;
  booked_for_.reset();
  return Duration(0);
}

std::string PublishGate::AdmitAtOnce() {
  if (std::string reason = WhyBlocked(); !reason.empty()) return reason;
  const Instant now = clients_.loop().Now();
  for (const auto& [name, limits, account] : FindTenants()) {
    if (limits.max_publish_rate && account->Wait(now) > Duration(0)) {
      return Text("max-publish-rate (", *limits.max_publish_rate, ") is reached for ", name);
    }
  }
  for (const Tenant& tenant : tenants_) tenant.account->Book(now);
  return "";
}

void PublishGate::CountStored(uint64_t bytes) {
  for (const Tenant& tenant : tenants_) {
    if (tenant.limits.max_stored_bytes) tenant.account->AddStored(bytes);
  }
}

}  // namespace quorate::session
