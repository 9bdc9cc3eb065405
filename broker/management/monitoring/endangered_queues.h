#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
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

// Adds those of one virtual host to `found`.
void FindEndangeredQueues(const catalog::Topology& before, const catalog::Topology& after,
                          std::string_view vhost, std::vector<EndangeredQueue>& found);

// Asks how many messages they hold.
proto::SurveyQuestion QuestionAbout(std::span<const EndangeredQueue> queues);
// The member `endangered_queues`, with the worst first. `view` answers that question.
void WriteEndangeredQueues(JsonWriter& out, std::span<const EndangeredQueue> queues,
                           const ClusterView& view);

}  // namespace quorate::management
