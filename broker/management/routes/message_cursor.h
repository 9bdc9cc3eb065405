#pragma once

#include <optional>
#include <string>

#include "broker/management/routes/call.h"
#include "proto/browsing.pb.h"

namespace quorate::management {

// Which of a queue's ready messages a request means. Long work goes in steps, each of which answers
// with a cursor for the next.

struct ChosenMessages {
  // Without ranges it means every message that is ready now.
  proto::MessageRanges among;
  // How many the caller has named, if it has.
  std::optional<size_t> expected;
};

// From `cursor` or `ids`. A fault goes to the call's body().
ChosenMessages ReadSelection(Call& call, QueueRef queue);
// The queue that `to` names. Null after a fault, which goes there too.
const catalog::Queue* ReadDestination(Call& call);
// In the order of delivery, each once.
std::vector<proto::MessageRanges::Range> ReadIds(JsonObject& body,
                                                 const std::vector<std::string_view>& ids);

// Leaves in `among` what comes after the answer's messages, and returns how many that is.
uint64_t MovePast(const proto::BrowseAnswer& answer, proto::MessageRanges& among);
std::string CursorOf(const proto::MessageRanges& among);
// `remaining` and `cursor`.
void WriteRest(JsonWriter& out, uint64_t remaining, const proto::MessageRanges& among);

}  // namespace quorate::management
