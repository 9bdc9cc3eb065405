#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "broker/management/routes/call.h"
#include "broker/message/record.h"
#include "proto/browsing.pb.h"

namespace quorate::management {

// Asks the shard's leader, or while it has none the most advanced replica. `done` runs in the
// background. If the queue is gone or nobody answers for some seconds, it answers the call instead.
void BrowseQueue(std::shared_ptr<Call> call, const proto::BrowseQuestion& question,
                 absl::AnyInvocable<void(proto::BrowseAnswer)> done);

// It views `message`.
message::Record RecordOf(const proto::BrowsedMessage& message);

// Gives it the queue's address, and the id that tells it from others that have had its name.
void PointAt(const Call& call, QueueRef queue, proto::MessageRanges& among);
// What names a message within its queue.
std::string IdOf(const proto::BrowsedMessage& message);
// The range that holds only that message.
std::optional<proto::MessageRanges::Range> ParseMessageId(std::string_view text);

}  // namespace quorate::management
