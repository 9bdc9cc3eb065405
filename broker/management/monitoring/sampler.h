#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

#include "broker/cluster/node.h"
#include "broker/management/monitoring/history.h"
#include "broker/management/monitoring/trouble_watch.h"
#include "broker/session/clients.h"
#include "proto/survey.pb.h"

namespace quorate::management {

// Samples this node's replicas and clients, for their history and to find queues in trouble. A
// replica that has applied nothing since the last sample is not looked at.
//
// Make it before the loops run, and destroy it after they have stopped.
class Sampler {
 public:
  Sampler(cluster::Node& node, size_t loops, session::Clients& clients);

  // Adds what `question` asks of that loop's shards. Use it only from that loop.
  void ReportShards(size_t loop, const proto::SurveyQuestion& question,
                    proto::SurveyAnswer& answer) const;
  // Thread-safe.
  void ReportTraffic(const proto::SurveyQuestion& question, proto::SurveyAnswer& answer) const;

 private:
  struct Watched {
    Index applied;
    History depths{History::Kind::kLevels};
    TroubleWatch troubles;
  };

  void Sample(size_t loop, bool is_first);
  void SampleShard(size_t loop, const cluster::GroupView& group, bool is_first, Watched& watched);
  void SampleTraffic(int64_t number);

  cluster::Node& node_;
  session::Clients& clients_;
  // By loop. Followers sample too, so that nothing is lost with a leader.
  std::vector<std::map<GroupId, Watched>> shards_;
  mutable std::mutex traffic_mutex_;
  History traffic_{History::Kind::kTotals};
};

}  // namespace quorate::management
