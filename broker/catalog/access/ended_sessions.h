#pragma once

#include "proto/topology.pb.h"

// What the catalog remembers of signing out.

namespace quorate::catalog {

inline constexpr int kMostEndedSessions = 64;

bool HasEnded(const proto::EndedSessions& ended, const proto::EndedSessions::Session& session);

// Past kMostEndedSessions, the oldest is forgotten, and every session as old as that one ends.
void End(const proto::EndedSessions::Session& session, proto::EndedSessions& ended);

}  // namespace quorate::catalog
