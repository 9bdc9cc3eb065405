#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/catalog/refusal.h"
#include "broker/management/browser.h"
#include "broker/management/replayer.h"
#include "broker/management/routes.h"
#include "broker/queue/browsing.h"

namespace quorate::management {
namespace {

using Range = proto::MessageRanges::Range;

static_assert(std::cmp_less_equal(queue::kMostExactRanges, Listing::kMaxPageSize),
              "a cursor must hold them");

// In the order of delivery, each once.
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

// The queue, or the refusal.
std::variant<QueueRef, HttpResponse> FindSource(Call& call) {
  const auto found = call.broker().admin.FindQueue(call.vhost(), call["name"], /*connection=*/0);
  if (const auto* error = std::get_if<amqp::Error>(&found)) return Refused(*error);
  // What it would take to get each message and publish it to its queue.
  server::Access rights = call.Rights();
  auto refusal = rights.CheckRead(catalog::Resource::OfQueue(call.vhost(), call["name"]));
  if (!refusal) refusal = rights.CheckPublish("");
  if (refusal) return Refused(*refusal);
  return std::get<const catalog::Queue*>(found)->ref;
}

// Moves nothing. Its cursor lets the first step be repeated as safely as the others.
Outcome PlanReplay(Call& call) {
  const auto source = FindSource(call);
  if (const auto* refusal = std::get_if<HttpResponse>(&source)) return *refusal;
  proto::BrowseQuestion question;
  proto::MessageRanges& among = *question.mutable_among();
  among.set_shard(std::get<QueueRef>(source).shard.value());
  among.set_queue(std::get<QueueRef>(source).id.value());
  if (const auto list = call.target().Parameter("ids")) {
    std::vector<std::string_view> ids;
    for (const absl::string_view id : absl::StrSplit(ToAbsl(*list), ','))
      ids.push_back(FromAbsl(id));
    for (Range& range : ReadIds(call.body(), ids)) *among.add_ranges() = std::move(range);
  }
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  question.set_exact_ranges(among.ranges().empty());
  BrowseQueue(
      call.shared_from_this(), question, [&call, among](const proto::BrowseAnswer& answer) mutable {
        if (among.ranges().empty()) *among.mutable_ranges() = answer.ready_ranges();
        call.Answer(ObjectResponse([&](JsonWriter& out) {
          out.Member("queue_id", IdOf(among));
          out.Member("remaining", answer.total());
          out.Member("cursor", answer.total() > 0 ? std::optional(CursorOf(among)) : std::nullopt);
        }));
      });
  return kLater;
}

Outcome Replay(Call& call) {
  const auto source = FindSource(call);
  if (const auto* refusal = std::get_if<HttpResponse>(&source)) return *refusal;
  const QueueRef queue = std::get<QueueRef>(source);
  JsonObject& body = call.body();
  proto::MessageRanges among;
  std::optional<size_t> expected;
  if (const auto cursor = body.String("cursor")) {
    among = ParseCursor(*cursor).value_or(proto::MessageRanges());
    if (QueueRef{GroupId(among.shard()), QueueId(among.queue())} != queue) {
      body.Refuse("cursor", "is not from a replay of this queue");
    }
  } else if (const auto list = body.Array("ids")) {
    std::vector<std::string_view> ids;
    for (const amqp::FieldView id : *list) {
      if (ids.size() <= Listing::kMaxPageSize) ids.push_back(id.AsString().value_or(""));
    }
    for (Range& range : ReadIds(body, ids)) *among.add_ranges() = std::move(range);
    expected = among.ranges_size();
  }
  if (!body.status().ok()) return BadRequest(body.status());
  among.set_shard(queue.shard.value());
  among.set_queue(queue.id.value());
  ReplayStep(call.shared_from_this(), std::move(among), expected);
  return kLater;
}

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "queues/{vhost}/{name}/replay", Role::kManagement, PlanReplay},
    {"POST", "queues/{vhost}/{name}/replay", Role::kManagement, Replay},
});

}  // namespace

std::span<const Route> ReplayRoutes() { return kRoutes; }

}  // namespace quorate::management
