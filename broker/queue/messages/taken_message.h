#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/segment.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// A message that has left its lane's backlog. It carries its own meta, so that what happens to it
// next needs no index.
struct TakenMessage {
  MessageMeta meta;
  uint32_t lane = 0;
  // How often it was given back, and how many of those count toward the delivery limit.
  uint32_t returns = 0;
  uint32_t failures = 0;
  // Someone may have seen it before.
  bool redelivered = false;

  IdRange ids() const { return {meta.id, meta.id + 1}; }
};

void SaveMessage(uint64_t tag, const TakenMessage& message, proto::SavedMessages& page);

// Returns false if the page is malformed, or as soon as `restore` does.
bool RestoreMessages(const proto::SavedMessages& page,
                     absl::FunctionRef<bool(uint64_t tag, const TakenMessage&)> restore);

}  // namespace quorate::queue
