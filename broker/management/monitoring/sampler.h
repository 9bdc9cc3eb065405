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
  // The same for what only samples tell of a queue.
  void DescribeQueue(size_t loop, const cluster::GroupView& group, const queue::QueueStats& stats,
                     proto::QueueFigures& figures) const;
  proto::History ReadDepths(size_t loop, QueueRef queue,
                            const proto::SurveyQuestion::Period& period) const;
  // Thread-safe.
  void ReportTraffic(const proto::SurveyQuestion& question, proto::SurveyAnswer& answer) const;

 private:
  // A sum of a queue's counters, and since when it has stood.
  struct Activity {
    uint64_t count = 0;
    WallTime since;
  };

  struct Watched {
    Index applied;
    History depths{History::Kind::kLevels};
    TroubleWatch troubles;
    // By a queue's id.
    History queue_depths{History::Kind::kLevels};
    absl::flat_hash_map<QueueId, Activity> activity;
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
