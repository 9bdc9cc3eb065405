#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/state_record.h"
#include "broker/catalog/model/change_tracker.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// The browser sessions that the directory's users have signed out of, in step with their records.
class DirectorySessions {
 public:
  static constexpr size_t kMostUsers = 4096;

  explicit DirectorySessions(ChangeTracker& tracker) : tracker_(tracker) {}

  bool HasEnded(const proto::TopologyCommand::EndSession& session) const;
  // With too many users, it forgets the one whose sessions expire first.
  void End(const proto::TopologyCommand::EndSession& session);
  // For a saved one.
  void Put(proto::DirectorySessions sessions);
  void AppendRecords(std::vector<StateRecord>& records) const;

 private:
  ChangeTracker& tracker_;
  std::map<std::string, proto::DirectorySessions> by_user_;
};

}  // namespace quorate::catalog
