#include "broker/catalog/arguments/policy_set.h"

#include <algorithm>
#include <tuple>

#include "base/work.h"

namespace quorate::catalog {
namespace {

bool IsWorse(const PolicyNode* left, const PolicyNode* right) {
  return std::tie(left->priority, right->name) < std::tie(right->priority, left->name);
}

}  // namespace

void PolicyChoice::Step() {
  if (finished()) return;
  const PolicyKind kind = untried_[0].empty() ? PolicyKind::kOperator : PolicyKind::kUser;
  std::vector<Candidate>& untried = untried_[static_cast<size_t>(kind)];
  const auth::Pattern& pattern = untried.back().pattern;
  if (is_at_any_cost_ ? pattern.MatchesAtAnyCost(target_) : pattern.Matches(target_)) {
    ChosenOf(kind) = untried.back().name;
    untried.clear();
  } else {
    untried.pop_back();
  }
}

std::string& PolicyChoice::ChosenOf(PolicyKind kind) {
  return kind == PolicyKind::kUser ? *chosen_.mutable_policy() : *chosen_.mutable_operator_policy();
}

const PolicyNode* PolicySet::Find(PolicyKind kind, std::string_view name) const {
  const auto found = of(kind).find(name);
  return found == of(kind).end() ? nullptr : &found->second;
}

PolicyChoice PolicySet::Choose(PolicyTarget target) const {
  PolicyChoice choice;
  Nominate(PolicyKind::kUser, target, nullptr, choice);
  Nominate(PolicyKind::kOperator, target, nullptr, choice);
  return choice;
}

PolicyChoice PolicySet::ChooseAgain(PolicyTarget target, const AppliedPolicies& before,
                                    const Changes& changes) const {
  PolicyChoice choice;
  if (!before.policy.empty()) choice.chosen_.set_policy(before.policy);
  if (!before.operator_policy.empty()) choice.chosen_.set_operator_policy(before.operator_policy);
  Nominate(PolicyKind::kUser, target, &changes, choice);
  Nominate(PolicyKind::kOperator, target, &changes, choice);
  return choice;
}

void PolicySet::Nominate(PolicyKind kind, PolicyTarget target, const Changes* changes,
                         PolicyChoice& choice) const {
  const bool is_operator = kind == PolicyKind::kOperator;
  const std::string& held =
      is_operator ? choice.chosen_.operator_policy() : choice.chosen_.policy();
  const auto is_holder = [&](const proto::PolicyProgress::Change& change) {
    return change.is_operator() == is_operator && change.name() == held;
  };

  std::vector<const PolicyNode*> candidates;
  if (changes == nullptr || std::ranges::any_of(*changes, is_holder)) {
    if (!held.empty()) choice.ChosenOf(kind).clear();
    for (const auto& [name, policy] : of(kind)) {
      if (MayApply(policy, target)) candidates.push_back(&policy);
    }
    ChargeWork(std::chrono::nanoseconds(20 * of(kind).size()));
  } else {
    const PolicyNode* holder = Find(kind, held);
    for (const proto::PolicyProgress::Change& change : *changes) {
      const PolicyNode* policy =
          change.is_operator() == is_operator ? Find(kind, change.name()) : nullptr;
      if (policy != nullptr && MayApply(*policy, target) &&
          (holder == nullptr || IsWorse(holder, policy))) {
        candidates.push_back(policy);
      }
    }
  }
  if (candidates.empty()) return;

  choice.target_ = target.name;
  std::ranges::sort(candidates, IsWorse);
  for (const PolicyNode* policy : candidates) {
    choice.untried_[static_cast<size_t>(kind)].push_back({policy->name, policy->pattern});
  }
}

AppliedPolicies PolicySet::Apply(const proto::ChosenPolicies& chosen) const {
  return Merge(Find(PolicyKind::kUser, chosen.policy()),
               Find(PolicyKind::kOperator, chosen.operator_policy()));
}

AppliedPolicies PolicySet::ApplyAtAnyCost(PolicyChoice choice) const {
  choice.is_at_any_cost_ = true;
  while (!choice.finished()) choice.Step();
  return Apply(choice.chosen());
}

}  // namespace quorate::catalog
