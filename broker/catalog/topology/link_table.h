#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/state_record.h"
#include "broker/catalog/model/change_tracker.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

struct LinkKey {
  std::string vhost;
  proto::LinkDefinition::Component component = proto::LinkDefinition::SHOVEL;
  std::string name;

  // Of a definition or a change.
  template <typename Link>
  static LinkKey Of(const Link& link) {
    return {link.vhost(), link.component(), link.name()};
  }
  // A virtual host has at most one.
  static LinkKey OfBridge(std::string_view vhost) {
    return {std::string(vhost), proto::LinkDefinition::BRIDGE, "migration"};
  }

  auto operator<=>(const LinkKey&) const = default;
};

using Links = std::map<LinkKey, proto::LinkDefinition>;

// RabbitMQ's name for it: "shovel".
std::string_view NameOf(proto::LinkDefinition::Component component);
// A bridge is no parameter, and is not found.
std::optional<proto::LinkDefinition::Component> FindComponent(std::string_view name);

// Those of one component in one virtual host, by name.
std::vector<const proto::LinkDefinition*> LinksIn(const Links& links, std::string_view vhost,
                                                  proto::LinkDefinition::Component component);

// The caller says what kind of change it is.
proto::LinkChange ChangeOf(const LinkKey& key);
proto::TopologyCommand CommandOf(proto::LinkChange change);

// The shovels, upstreams and bridges, in step with their records. What their values mean is not the
// catalog's concern.
class LinkTable {
 public:
  static constexpr size_t kMostLinks = 10'000;
  static constexpr size_t kLargestLink = 64 << 10;

  explicit LinkTable(ChangeTracker& tracker) : tracker_(tracker) {}

  const Links& all() const { return links_; }
  // Null if there is none.
  const proto::LinkDefinition* Find(const LinkKey& key) const;

  proto::TopologyResult Judge(const proto::LinkDefinition& put) const;
  proto::TopologyResult Judge(const proto::LinkChange& change) const;
  // After those. `serial` is higher than any revision so far.
  void Put(const proto::LinkDefinition& put, uint64_t serial);
  void Change(const proto::LinkChange& change, uint64_t serial);

  // For a saved one.
  void Store(proto::LinkDefinition link);
  void Remove(const LinkKey& key);
  void RemoveAllIn(const std::string& vhost);
  // As if this cluster had never run any.
  void PauseAll();
  void AppendRecords(std::vector<StateRecord>& records) const;

 private:
  ChangeTracker& tracker_;
  Links links_;
};

}  // namespace quorate::catalog
