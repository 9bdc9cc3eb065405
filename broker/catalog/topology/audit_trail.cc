#include "broker/catalog/topology/audit_trail.h"

#include <algorithm>

#include "base/coding.h"
#include "broker/catalog/topology/topology_records.h"

namespace quorate::catalog {
namespace {

StateRecord RecordOfAct(const proto::Act& act) {
  std::string key(kActKeyPrefix);
  PutFixed(key, act.number());
  return {std::move(key), act.SerializeAsString()};
}

}  // namespace

void AuditTrail::Add(proto::Act act) {
  auto& acts = by_kind_.at(act.is_routine() ? 1 : 0);
  act.set_number(last_number_ + 1);
  Put(std::move(act));
  if (acts.size() <= kKept) return;
  std::map<std::string_view, size_t> counts;
  size_t most = 0;
  for (const auto& [number, kept] : acts) most = std::max(most, ++counts[kept.user()]);
  const auto going = std::ranges::find_if(
      acts, [&](const auto& entry) { return counts[entry.second.user()] == most; });
  tracker_.Remove(RecordOfAct(acts.extract(going).mapped()));
}

void AuditTrail::Put(proto::Act act) {
  const uint64_t number = act.number();
  last_number_ = std::max(last_number_, number);
  tracker_.Add(RecordOfAct(act));
  auto& acts = by_kind_.at(act.is_routine() ? 1 : 0);
  acts[number] = std::move(act);
}

std::vector<proto::Act> AuditTrail::Acts() const {
  std::vector<proto::Act> all;
  for (const auto& acts : by_kind_) {
    for (const auto& [number, act] : acts) all.push_back(act);
  }
  std::ranges::sort(all, std::greater(), &proto::Act::number);
  return all;
}

void AuditTrail::AppendRecords(std::vector<StateRecord>& records) const {
  for (const proto::Act& act : Acts()) records.push_back(RecordOfAct(act));
}

}  // namespace quorate::catalog
