#include "broker/catalog/access/ended_sessions.h"

#include <algorithm>

namespace quorate::catalog {

using Session = proto::EndedSessions::Session;

bool HasEnded(const proto::EndedSessions& ended, const Session& session) {
  return session.expires_at() <= ended.through() ||
         std::ranges::count(ended.sessions(), session.id(), &Session::id) > 0;
}

void End(const Session& session, proto::EndedSessions& ended) {
  auto& sessions = *ended.mutable_sessions();
  *sessions.Add() = session;
  for (int i = sessions.size() - 1; i > 0 && sessions[i - 1].expires_at() > session.expires_at();
       --i) {
    sessions.SwapElements(i - 1, i);
  }
  if (sessions.size() <= kMostEndedSessions) return;
  ended.set_through(sessions[0].expires_at());
  sessions.DeleteSubrange(0, 1);
}

}  // namespace quorate::catalog
