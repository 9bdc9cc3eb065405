#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/session/session.h"

namespace quorate::session {

// A super stream is a direct exchange whose bindings lead to streams, its partitions.
struct SuperStream {
  struct Partition {
    std::string stream;
    std::string key;

    bool operator==(const Partition&) const = default;
  };

  // In order. Nothing if there is no such exchange.
  static std::optional<std::vector<Partition>> Find(const catalog::Topology& topology,
                                                    std::string_view vhost, std::string_view name);

  std::string name;
  std::vector<Partition> partitions;
  // For each stream, as fields of a table, without its type.
  std::string arguments;
};

// Both take many steps, for which the session must stay. If a failure has cut one short, asking
// again finishes it. The result has not `changed` if the super stream was there, or was not.
void CreateSuperStream(Session& session, SuperStream wanted, Session::Callback done);
void DeleteSuperStream(Session& session, std::string name, Session::Callback done);

}  // namespace quorate::session
