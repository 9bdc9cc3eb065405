#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/ids.h"
#include "broker/cluster/node.h"
#include "broker/management/http/turnstile.h"
#include "broker/management/monitoring/history.h"
#include "broker/management/monitoring/identity.h"
#include "broker/management/monitoring/sampler.h"
#include "broker/session/clients.h"
#include "proto/survey.pb.h"

namespace quorate::links {
class Keepers;
}

namespace quorate::management {

// Answers the surveys of every member, this one included, and samples the counts for their rates.
//
// Make it before the loops run, and destroy it after they have stopped.
class Reporter {
 public:
  Reporter(const Identity& identity, ResourceSource resources, cluster::Node& node, size_t loops,
           session::Clients& clients, links::Keepers& links);

  const Sampler& sampler() const { return sampler_; }

 private:
  struct Inquiry;
  struct QueueMeter {
    RateMeter<QueueId, Figures::ACKNOWLEDGED + 1> rates;
    // The shard's, at the last sample.
    Index applied;
  };

  Loop& loop(size_t index) const;
  void SampleQueues(size_t index);
  void SampleClients();

  // The steps of an answer, in order.
  void DescribeNode(proto::NodeFigures& figures) const;
  void AddQueues(size_t index, std::unique_ptr<Inquiry> inquiry);
  void AddLinks(std::unique_ptr<Inquiry> inquiry);
  void AddClients(std::unique_ptr<Inquiry> inquiry);
  void CloseAndAnswer(std::unique_ptr<Inquiry> inquiry);
  void AddExchanges(const proto::ClientsReport& report, proto::SurveyAnswer& answer);

  void AddShard(size_t index, const cluster::GroupView& group, Inquiry& inquiry) const;

  const Identity& identity_;
  const ResourceSource resources_;
  cluster::Node& node_;
  session::Clients& clients_;
  links::Keepers& links_;
  const Instant started_;
  // By loop. Followers sample too, so that rates carry on through a change of leader.
  std::vector<std::map<GroupId, QueueMeter>> queue_meters_;
  // By loop. Visits of all its queues take turns, however many nodes ask.
  std::deque<Turnstile> visits_;
  std::mutex vhost_mutex_;
  RateMeter<std::string, Figures::Kind_ARRAYSIZE> vhost_meter_;
  // By virtual host and name. It counts what is routed as DELIVERED.
  RateMeter<std::pair<std::string, std::string>, Figures::DELIVERED + 1> exchange_meter_;
  Sampler sampler_;
};

}  // namespace quorate::management
