#pragma once

#include <cstddef>
#include <memory>

#include "broker/catalog/entities.h"
#include "broker/management/call.h"
#include "proto/shard.pb.h"

namespace quorate::management {

struct FetchTerms {
  size_t count = 0;
  proto::ShardCommand::Settle::Outcome outcome = proto::ShardCommand::Settle::PEEKED;
  // Bytes of each body.
  size_t truncate = 0;
  bool always_base64 = false;
};

// Takes messages from the head of a queue, settles them, and answers the call with them. It stops
// early once it has 64 MiB, or has taken 5 s. If the call has been given up, they all go back.
void FetchMessages(std::shared_ptr<Call> call, const catalog::Queue& queue, FetchTerms terms);

}  // namespace quorate::management
