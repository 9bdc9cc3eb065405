#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/status.h"
#include "broker/cluster/coordinator.h"

namespace quorate::cluster {

// Finds out which members the cluster can spare, and lets this one stop when it is among them. It
// runs on the first loop.
//
// A node announces that it is about to stop before it asks the others whether they are. So of two
// that ask at once, at least one sees the other, and counts it as gone.
class StopGate {
 public:
  using StatusCallback = absl::AnyInvocable<void(ClusterStatus)>;
  using VerdictCallback = absl::AnyInvocable<void(std::string obstacle)>;

  StopGate(LoopContext& context, Coordinator& coordinator)
      : context_(context), coordinator_(coordinator) {}

  // As in Node.
  void Inspect(StatusCallback done);
  void AskToStop(VerdictCallback done);

  // Answers another member's question of Subject::kStopping.
  std::string Answer(const SharedBytes& question);

 private:
  // The values cross the wire. An answer is one, and a question is one and the asker's name.
  enum class Intent : char { kStaying = 's', kWaiting = 'w', kGoing = 'g' };
  struct Inspection;

  static std::optional<Intent> IntentOf(const std::vector<MemberAnswer>& answers,
                                        const std::string& member);

  void Measure(std::unique_ptr<Inspection> inspection);
  void AskForIntents(std::unique_ptr<Inspection> inspection);
  std::string FindObstacle(const Inspection& inspection);

  LoopContext& context_;
  Coordinator& coordinator_;
  Intent intent_ = Intent::kStaying;
  // When another member last said that it wants to stop.
  std::optional<Instant> company_at_;
  std::optional<Instant> unleased_since_;
};

}  // namespace quorate::cluster
