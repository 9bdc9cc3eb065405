#pragma once

#include <prometheus/histogram.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "base/loop.h"
#include "broker/management/http/http.h"
#include "broker/management/monitoring/identity.h"

namespace quorate::cluster {
class Node;
}  // namespace quorate::cluster

namespace quorate::links {
class Keepers;
}
namespace quorate::session {
class Clients;
}  // namespace quorate::session

namespace quorate::management {

class Sampler;

// How long the disk's synced writes take. Thread-safe.
class SyncTimes {
 public:
  void Add(std::chrono::duration<double> time) { histogram_.Observe(time.count()); }
  prometheus::ClientMetric Collect() const { return histogram_.Collect(); }

 private:
  prometheus::Histogram histogram_{prometheus::Histogram::BucketBoundaries{
      0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5}};
};

// What only the process as a whole knows.
struct ProcessFacts {
  bool ready = false;
  Duration uptime{};
  Resources resources;
  // The epoch if there is no such certificate.
  WallTime client_certificate_expiry;
  WallTime cluster_certificate_expiry;
};

// The parts of a running node, which outlive every scrape.
struct MetricsSources {
  std::string node_name;
  std::string version;
  bool listens_for_streams = false;
  // For the MQTT clients of each virtual host.
  size_t most_session_bytes = 0;
  size_t most_retained_bytes = 0;
  cluster::Node* node = nullptr;
  std::vector<Loop*> loops;
  session::Clients* clients = nullptr;
  links::Keepers* links = nullptr;
  const SyncTimes* syncs = nullptr;
  const Sampler* sampler = nullptr;
  std::function<ProcessFacts()> process;
};

// Answers a request to the metrics port with this node's own figures; it asks no other node.
//
// It waits for each loop in turn, for a few seconds at most. So give it a server of its own, where
// scrapes then run one at a time and are formatted off the loops.
HttpResponse AnswerScrape(const MetricsSources& sources, const HttpRequest& request);

}  // namespace quorate::management
