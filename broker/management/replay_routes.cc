#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/refusal.h"
#include "broker/management/browser.h"
#include "broker/management/replayer.h"
#include "broker/management/routes.h"

namespace quorate::management {
namespace {

using Range = proto::MessageRanges::Range;

// In the order of delivery, each once.
std::vector<Range> ReadIds(JsonObject& body, amqp::ArrayView ids) {
  std::vector<Range> ranges;
  for (const amqp::FieldView id : ids) {
    std::optional<Range> range = ParseMessageId(id.AsString().value_or(""));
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

Outcome Replay(Call& call) {
  const auto found = call.broker().admin.FindQueue(call.vhost(), call["name"], /*connection=*/0);
  if (const auto* error = std::get_if<amqp::Error>(&found)) return Refused(*error);
  // What it would take to get each message and publish it to its queue.
  server::Access rights = call.Rights();
  auto refusal = rights.CheckRead(catalog::Resource::OfQueue(call.vhost(), call["name"]));
  if (!refusal) refusal = rights.CheckPublish("");
  if (refusal) return Refused(*refusal);

  const QueueRef queue = std::get<const catalog::Queue*>(found)->ref;
  JsonObject& body = call.body();
  proto::MessageRanges among;
  std::optional<size_t> expected;
  if (const auto cursor = body.String("cursor")) {
    among = ParseCursor(*cursor).value_or(proto::MessageRanges());
    if (QueueRef{GroupId(among.shard()), QueueId(among.queue())} != queue) {
      body.Refuse("cursor", "is not from a replay of this queue");
    }
  } else if (const auto ids = body.Array("ids")) {
    for (Range& range : ReadIds(body, *ids)) *among.add_ranges() = std::move(range);
    expected = among.ranges_size();
  }
  if (!body.status().ok()) return BadRequest(body.status());
  among.set_shard(queue.shard.value());
  among.set_queue(queue.id.value());
  ReplayStep(call.shared_from_this(), std::move(among), expected);
  return kLater;
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "queues/{vhost}/{name}/replay", Role::kManagement, Replay},
});

}  // namespace

std::span<const Route> ReplayRoutes() { return kRoutes; }

}  // namespace quorate::management
