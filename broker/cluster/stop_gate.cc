#include "broker/cluster/stop_gate.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/container/btree_map.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/context/status.h"

namespace quorate::cluster {
namespace {

// A replica is current if within this time it stores all that was committed at the start. That
// needs no measure of lag, in entries or in bytes.
constexpr Duration kCatchUpLimit{1000};
constexpr Duration kMeasuringPause{50};
constexpr Duration kIntentLimit{500};
constexpr Duration kCompanyMemory{5000};
// Older releases do not answer, and hold no stop.
constexpr uint32_t kStopGateVersion = 2;

}  // namespace

struct StopGate::Inspection {
  bool wants_to_stop = false;
  Instant deadline;
  absl::AnyInvocable<void(Inspection&)> done;
  // The commit index that each leader first reported.
  absl::btree_map<std::pair<GroupId, Term>, Index> goals;
  ClusterStatus status;
  std::vector<MemberAnswer> intents;
};

void StopGate::Inspect(StatusCallback done) {
  if (coordinator_.membership() == nullptr) return done({});
  Measure(std::make_unique<Inspection>(
      Inspection{.deadline = context_.loop.Now() + kCatchUpLimit,
                 .done = [done = std::move(done)](Inspection& inspection) mutable {
                   done(std::move(inspection.status));
                 }}));
}

void StopGate::AskToStop(VerdictCallback done) {
  // With fewer than three members, no wait would let the others carry on.
  if (coordinator_.membership() == nullptr || context_.roster().members_size() < 3) {
    intent_ = Intent::kGoing;
  }
  if (intent_ == Intent::kGoing) return done("");
  intent_ = Intent::kWaiting;
  Measure(std::make_unique<Inspection>(
      Inspection{.wants_to_stop = true,
                 .deadline = context_.loop.Now() + kCatchUpLimit,
                 .done = [this, done = std::move(done)](Inspection& inspection) mutable {
                   std::string obstacle = FindObstacle(inspection);
                   if (!obstacle.empty()) intent_ = Intent::kWaiting;
                   done(std::move(obstacle));
                 }}));
}

std::string StopGate::Answer(const SharedBytes& question) {
  if (!question.empty() && static_cast<Intent>(question.view().front()) != Intent::kStaying &&
      question.view().substr(1) != context_.node.options.name) {
    company_at_ = context_.loop.Now();
  }
  return {static_cast<char>(context_.standing.stopping ? Intent::kGoing : intent_)};
}

std::optional<StopGate::Intent> StopGate::IntentOf(const std::vector<MemberAnswer>& answers,
                                                   const std::string& member) {
  const auto found = std::ranges::find(answers, member, &MemberAnswer::member);
  if (found == answers.end()) return std::nullopt;
  const SharedBytes answer = found->answer.value_or(SharedBytes());
  if (answer.empty()) return std::nullopt;
  return static_cast<Intent>(answer.view().front());
}

void StopGate::Measure(std::unique_ptr<Inspection> inspection) {
  coordinator_.membership()->admin().Describe(
      [this, inspection = std::move(inspection)](ClusterStatus status) mutable {
        bool is_worth_waiting = false;
        for (GroupStatus& group : status.groups) {
          if (group.leader.empty()) continue;
          const Index goal =
              inspection->goals.try_emplace({group.id, group.term}, group.commit).first->second;
          for (ReplicaStatus& replica : group.replicas) {
            replica.current = replica.ready && goal + replica.lag <= group.commit;
            is_worth_waiting |= replica.voter && replica.ready && !replica.current;
          }
        }
        inspection->status = std::move(status);
        if (!is_worth_waiting || context_.loop.Now() >= inspection->deadline) {
          return AskForIntents(std::move(inspection));
        }
        context_.loop.PostAfter(kMeasuringPause, [this, next = std::move(inspection)]() mutable {
          Measure(std::move(next));
        });
      });
}

void StopGate::AskForIntents(std::unique_ptr<Inspection> inspection) {
  if (inspection->wants_to_stop) intent_ = Intent::kGoing;
  const std::string head{static_cast<char>(Subject::kStopping), static_cast<char>(intent_)};
  coordinator_.membership()->poll().Ask(
      SharedBytes(head + context_.node.options.name), kIntentLimit,
      [inspection = std::move(inspection)](std::vector<MemberAnswer> answers) mutable {
        for (MemberStatus& member : inspection->status.members) {
          const std::optional<Intent> intent = IntentOf(answers, member.name);
          member.stopping = intent == Intent::kGoing;
          if (intent ? !member.stopping : member.supported_version < kStopGateVersion) continue;
          for (GroupStatus& group : inspection->status.groups) {
            for (ReplicaStatus& replica : group.replicas) {
              if (replica.member == member.name) replica.current = false;
            }
          }
        }
        inspection->intents = std::move(answers);
        inspection->done(*inspection);
      });
}

std::string StopGate::FindObstacle(const Inspection& inspection) {
  const Instant now = context_.loop.Now();
  const std::string& self = context_.node.options.name;

  // It serves nobody. Its restart may be the cure, as when no node can reach another.
  const bool has_lease = coordinator_.membership()->lease().IsHeld();
  unleased_since_ = has_lease ? std::nullopt : std::optional(unleased_since_.value_or(now));
  if (unleased_since_ && now - *unleased_since_ >= kIsolationLimit) return "";

  // When all are stopping, none may come back, and each would wait for the first.
  bool does_anyone_stay = false;
  for (const MemberStatus& member : inspection.status.members) {
    if (member.name == self || !member.reachable) continue;
    if (IntentOf(inspection.intents, member.name).value_or(Intent::kStaying) == Intent::kStaying) {
      does_anyone_stay = true;
    } else {
      company_at_ = now;
    }
  }
  if (!does_anyone_stay && company_at_ && now - *company_at_ < kCompanyMemory) return "";

  return FindGroupsAtRisk(inspection.status, self);
}

}  // namespace quorate::cluster
