#include "broker/management/routes/message_cursor.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "broker/management/routes/browsing_routes.h"
#include "broker/queue/shard/browsing.h"

namespace quorate::management {
namespace {

using Range = proto::MessageRanges::Range;

static_assert(std::cmp_less_equal(queue::kMostExactRanges, Listing::kMaxPageSize),
              "a cursor must hold them");

// The order of delivery.
bool GoesBefore(const Range& left, const Range& right) {
  return left.lane() != right.lane() ? left.lane() > right.lane() : left.end() <= right.begin();
}

// Nothing unless a step could have made it.
std::optional<proto::MessageRanges> ParseCursor(std::string_view cursor) {
  std::string bytes;
  proto::MessageRanges among;
  if (!absl::WebSafeBase64Unescape(ToAbsl(cursor), &bytes) || !among.ParseFromString(bytes)) {
    return std::nullopt;
  }
  const auto& ranges = among.ranges();
  if (ranges.empty() || std::cmp_greater(ranges.size(), Listing::kMaxPageSize)) return std::nullopt;
  for (int i = 0; i < ranges.size(); ++i) {
    if (ranges[i].begin() > ranges[i].end() || (i > 0 && !GoesBefore(ranges[i - 1], ranges[i]))) {
      return std::nullopt;
    }
  }
  return among;
}

}  // namespace

std::string CursorOf(const proto::MessageRanges& among) {
  return absl::WebSafeBase64Escape(among.SerializeAsString());
}

std::vector<Range> ReadIds(JsonObject& body, const std::vector<std::string_view>& ids) {
  std::vector<Range> ranges;
  for (const std::string_view id : ids) {
    std::optional<Range> range = ParseMessageId(id);
    if (!range) body.Refuse("ids", R"(must hold ids as browsing gives them, such as "0-17")");
    if (!range || ranges.size() > Listing::kMaxPageSize) break;
    ranges.push_back(*std::move(range));
  }
  if (ranges.empty() || ranges.size() > Listing::kMaxPageSize) {
    body.Refuse("ids", Text("must hold 1 to ", Listing::kMaxPageSize, " ids, or be left out"));
  }
  std::ranges::sort(ranges, GoesBefore);
  const auto repeats = std::ranges::unique(
      ranges, [](const Range& left, const Range& right) { return !GoesBefore(left, right); });
  ranges.erase(repeats.begin(), repeats.end());
  return ranges;
}

ChosenMessages ReadSelection(Call& call, QueueRef queue) {
  JsonObject& body = call.body();
  ChosenMessages selection;
  proto::MessageRanges& among = selection.among;
  PointAt(call, queue, among);
  if (body.String("queue_id").value_or(among.queue_id()) != among.queue_id())
    body.Refuse("queue_id", "is that of an earlier queue of this name");
  if (const auto cursor = body.String("cursor")) {
    const proto::MessageRanges rest = ParseCursor(*cursor).value_or(proto::MessageRanges());
    if (rest.queue_id() != among.queue_id())
      body.Refuse("cursor", "is not from a replay of this queue");
    *among.mutable_ranges() = rest.ranges();
  } else if (const auto list = body.Array("ids")) {
    std::vector<std::string_view> ids;
    for (const fields::FieldView id : *list) {
      if (ids.size() <= Listing::kMaxPageSize) ids.push_back(id.AsString().value_or(""));
    }
    for (Range& range : ReadIds(body, ids)) *among.add_ranges() = std::move(range);
    selection.expected = among.ranges_size();
  }
  return selection;
}

const catalog::Queue* ReadDestination(Call& call) {
  JsonObject& body = call.body();
  body.Require({"to"});
  const std::string_view name = body.Name("to").value_or("");
  const session::Session::FoundQueue found = call.OpenSession().FindQueue(name);
  if (const auto* error = std::get_if<Error>(&found))
    body.Refuse("to", Text("is of no use: ", error->text));
  if (name == call["name"]) body.Refuse("to", "must be another queue");
  return body.status().ok() ? std::get<const catalog::Queue*>(found) : nullptr;
}

uint64_t MovePast(const proto::BrowseAnswer& answer, proto::MessageRanges& among) {
  auto& ranges = *among.mutable_ranges();
  if (ranges.empty()) ranges = answer.ready_ranges();
  if (answer.messages().empty()) return answer.total();
  const proto::BrowsedMessage& last = *answer.messages().rbegin();
  const auto holder = std::ranges::find_if(ranges, [&](const Range& range) {
    return range.lane() == last.lane() && last.id() < range.end();
  });
  if (holder != ranges.end()) {
    holder->set_begin(last.id() + 1);
    ranges.erase(ranges.begin(), holder);
  }
  return answer.total() - answer.messages_size();
}

void WriteRest(JsonWriter& out, uint64_t remaining, const proto::MessageRanges& among) {
  out.Member("remaining", remaining);
  out.Member("cursor", remaining > 0 ? std::optional(CursorOf(among)) : std::nullopt);
}

}  // namespace quorate::management
