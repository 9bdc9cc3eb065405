#pragma once

#include <map>
#include <string>

#include "broker/catalog/topology/topology.h"
#include "broker/links/carriers/link.h"

namespace quorate::links {

// What each link is to be. An upstream's value has the settings of its entry in a set.
using Assignments = std::map<LinkId, proto::LinkDefinition>;

// Finds the links that policies ask for in one virtual host. Use it only until the topology
// changes.
class FederationPlanner {
 public:
  using Filter = std::function<bool(const proto::LinkDefinition& upstream)>;

  FederationPlanner(const catalog::Topology& topology, std::string vhost, Filter filter)
      : topology_(topology), vhost_(std::move(vhost)), filter_(std::move(filter)) {}

  // Each adds only the links of upstreams that pass the filter, and stops once there are `most`.
  void AddOne(proto::LinkStatus::Kind kind, const std::string& name, size_t most,
              Assignments& assignments);
  void AddAll(size_t most, Assignments& assignments);

 private:
  const std::vector<proto::LinkDefinition>& UpstreamsOf(const fields::TableEntry& rule);
  void AddUpstream(std::string_view name, fields::TableView overrides,
                   std::vector<proto::LinkDefinition>& found) const;

  const catalog::Topology& topology_;
  const std::string vhost_;
  const Filter filter_;
  // By a policy's key and value.
  std::map<std::pair<std::string, std::string>, std::vector<proto::LinkDefinition>> upstreams_;
};

}  // namespace quorate::links
