#pragma once

#include "proto/raft.pb.h"
#include "raft/types.h"

namespace quorate::storage {

inline proto::RaftPosition ToProto(raft::Position position) {
  proto::RaftPosition stored;
  stored.set_term(position.term.value());
  stored.set_index(position.index.value());
  return stored;
}

inline raft::Position FromProto(const proto::RaftPosition& stored) {
  return {Term(stored.term()), Index(stored.index())};
}

}  // namespace quorate::storage
