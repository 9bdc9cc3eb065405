#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/json/json_writer.h"
#include "proto/survey.pb.h"

// What a change of policies would cost the queues that exist.

namespace quorate::management {

class ClusterView;

// A queue that will let go of messages sooner.
struct EndangeredQueue {
  QueueRef ref;
  std::string vhost;
  std::string name;
  // The new values, by policy key.
  std::map<std::string_view, uint64_t> limits;
};

// Changes policies in a copy of the topology, and leaves its queues with those that they had. So it
// can tell what each would lose, and a change costs nothing until that is asked.
class PolicyTrial {
 public:
  // For the put or deletion of a policy.
  proto::TopologyResult Apply(catalog::Topology& copy, const proto::TopologyCommand& command);

  // After the last of those, looks at one more queue. Returns false if none is left.
  bool Step(const catalog::Topology& copy, std::vector<EndangeredQueue>& found);

 private:
  struct Changes {
    std::set<std::pair<catalog::PolicyKind, std::string>> names;
    std::vector<auth::Pattern> patterns;
  };

  static bool MayAffect(const Changes& changes, const catalog::Queue& queue);

  // By virtual host, until its queues have been looked at.
  std::map<std::string, Changes> changes_;
  // Those left of the first, with the next last.
  std::optional<std::vector<const catalog::Queue*>> queues_;
};

// Asks how many messages they hold.
proto::SurveyQuestion QuestionAbout(std::span<const EndangeredQueue> queues);
// The member `endangered_queues`, with the worst first. `view` answers that question.
void WriteEndangeredQueues(JsonWriter& out, std::span<const EndangeredQueue> queues,
                           const ClusterView& view);

}  // namespace quorate::management
