#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "broker/auth/pattern.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/model/entities.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// The search for the policies of one target, which can be put aside between any two patterns. It
// refers to nothing outside itself.
class PolicyChoice {
 public:
  bool finished() const { return untried_[0].empty() && untried_[1].empty(); }
  // Tries one pattern, unless it is finished.
  void Step();
  // Once it is finished.
  const proto::ChosenPolicies& chosen() const { return chosen_; }

 private:
  friend class PolicySet;

  struct Candidate {
    std::string name;
    auth::Pattern pattern;
  };

  std::string& ChosenOf(PolicyKind kind);

  std::string target_;
  // By kind, with the best last. Each is better than the one in `chosen_`.
  std::array<std::vector<Candidate>, 2> untried_;
  proto::ChosenPolicies chosen_;
  bool is_at_any_cost_ = false;
};

// The policies and operator policies of one virtual host.
//
// Of each kind, one applies to a target: of those that match, the one with the highest priority,
// and then with the first name.
class PolicySet {
 public:
  using ByName = std::map<std::string, PolicyNode, std::less<>>;
  using Changes = google::protobuf::RepeatedPtrField<proto::PolicyProgress::Change>;

  const ByName& of(PolicyKind kind) const { return kinds_[static_cast<size_t>(kind)]; }
  ByName& of(PolicyKind kind) { return kinds_[static_cast<size_t>(kind)]; }
  const PolicyNode* Find(PolicyKind kind, std::string_view name) const;

  PolicyChoice Choose(PolicyTarget target) const;
  // The same with fewer patterns to try, given what applied before some policies changed.
  PolicyChoice ChooseAgain(PolicyTarget target, const AppliedPolicies& before,
                           const Changes& changes) const;

  // A name that no policy has counts as none.
  AppliedPolicies Apply(const proto::ChosenPolicies& chosen) const;
  // Finishes the choice, as entries from before version 3 do.
  AppliedPolicies ApplyAtAnyCost(PolicyChoice choice) const;

 private:
  // With `changes`, tries only those if that is enough.
  void Nominate(PolicyKind kind, PolicyTarget target, const Changes* changes,
                PolicyChoice& choice) const;

  std::array<ByName, 2> kinds_;
};

}  // namespace quorate::catalog
