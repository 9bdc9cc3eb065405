#include "broker/catalog/topology/directory_sessions.h"

#include <algorithm>

#include "base/log.h"
#include "broker/catalog/access/ended_sessions.h"
#include "broker/catalog/topology/topology_records.h"

namespace quorate::catalog {
namespace {

StateRecord RecordOfSessions(const proto::DirectorySessions& sessions) {
  return {Text(kDirectorySessionsKeyPrefix, sessions.user()), sessions.SerializeAsString()};
}

}  // namespace

bool DirectorySessions::HasEnded(const proto::TopologyCommand::EndSession& session) const {
  const auto found = by_user_.find(session.user());
  return found != by_user_.end() && catalog::HasEnded(found->second.ended(), session.session());
}

void DirectorySessions::End(const proto::TopologyCommand::EndSession& session) {
  proto::DirectorySessions sessions;
  if (const auto earlier = by_user_.extract(session.user())) {
    sessions = earlier.mapped();
    tracker_.Remove(RecordOfSessions(sessions));
  } else if (by_user_.size() >= kMostUsers) {
    const auto oldest = std::ranges::min_element(by_user_, {}, [](const auto& entry) {
      return entry.second.ended().sessions().rbegin()->expires_at();
    });
    tracker_.Remove(RecordOfSessions(by_user_.extract(oldest).mapped()));
  }
  sessions.set_user(session.user());
  catalog::End(session.session(), *sessions.mutable_ended());
  Put(std::move(sessions));
}

void DirectorySessions::Put(proto::DirectorySessions sessions) {
  tracker_.Add(RecordOfSessions(sessions));
  proto::DirectorySessions& kept = by_user_[sessions.user()];
  kept = std::move(sessions);
}

void DirectorySessions::AppendRecords(std::vector<StateRecord>& records) const {
  for (const auto& [user, sessions] : by_user_) records.push_back(RecordOfSessions(sessions));
}

}  // namespace quorate::catalog
