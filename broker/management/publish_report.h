#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "broker/catalog/topology.h"
#include "broker/cluster/gateway.h"
#include "broker/management/json_writer.h"
#include "broker/queue/record.h"

namespace quorate::management {

// Finds out whether a queue holds a published message, which its confirm does not say: a delayed
// exchange confirms too, and so does a queue that drops it at once.
class PublishReport : public std::enable_shared_from_this<PublishReport> {
 public:
  PublishReport(const catalog::Topology& topology, std::span<const QueueRef> queues,
                const queue::Record& record, bool replied);

  // Call it before and after the publish, all within one Gateway::Atomically().
  void CountArrivals(cluster::Gateway& gateway);
  // The members `queued` and `reason`, once the publish has been applied.
  void Write(JsonWriter& out) const;

 private:
  struct Candidate {
    QueueRef queue;
    bool may_be_duplicate = false;
    bool exists = true;
    // Empty if its shard is too old to tell.
    std::vector<uint64_t> arrivals;
  };

  // Empty if a queue holds it.
  std::string_view WhyNotQueued() const;

  std::vector<Candidate> candidates_;
  // What became of it if there is no candidate.
  std::string_view otherwise_;
};

}  // namespace quorate::management
