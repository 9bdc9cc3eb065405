#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "broker/management/routes/call.h"
#include "proto/browsing.pb.h"

namespace quorate::management {

// Takes one step of a replay, and answers the call with what it did and a cursor for the next.
// `among` names the queue; without ranges it means every message that is ready now. `expected` is
// how many the caller has named, if it has.
//
// It only chooses messages. The shard moves them to its outbox in one entry, from where each
// reaches its queue exactly once. So a step may be cut short, or repeated, at any point.
void ReplayStep(std::shared_ptr<Call> call, proto::MessageRanges among,
                std::optional<size_t> expected);

// The order of delivery.
bool GoesBefore(const proto::MessageRanges::Range& left, const proto::MessageRanges::Range& right);

std::string CursorOf(const proto::MessageRanges& among);
// Nothing unless a replay could have made it.
std::optional<proto::MessageRanges> ParseCursor(std::string_view cursor);

}  // namespace quorate::management
