#include "broker/management/routes/replay_routes.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/management/routes/browsing_routes.h"
#include "broker/management/routes/routes.h"
#include "broker/message/death_history.h"
#include "broker/queue/model/shard_types.h"
#include "broker/queue/shard/browsing.h"

namespace quorate::management {
namespace {

using proto::BrowseAnswer;
using Places = std::vector<session::Session::MessagePlace>;
using Replayed = session::Session::Replayed;
using Range = proto::MessageRanges::Range;

constexpr uint32_t kStepMessages = 1000;
// Messages in the outbox cannot be browsed or called back, so a replay does not run far ahead.
constexpr uint64_t kMostUnderWay = uint64_t{2} * kStepMessages;
constexpr Duration kOutboxPatience = std::chrono::seconds(5);
constexpr Duration kOutboxRetryDelay{20};
constexpr char kNotReady[] = "not a ready message of this queue any more";

// It runs on the session's loop, and what it waits for keeps it alive.
class Step : public std::enable_shared_from_this<Step> {
 public:
  Step(std::shared_ptr<Call> call, proto::MessageRanges among, std::optional<size_t> expected)
      : call_(std::move(call)),
        loop_(call_->broker().clients.loop()),
        among_(std::move(among)),
        expected_(expected),
        deadline_(loop_.Now() + kOutboxPatience) {}

  void Look() {
    proto::BrowseQuestion question;
    *question.mutable_among() = among_;
    question.set_count(kStepMessages);
    BrowseQueue(call_, question, [self = shared_from_this()](BrowseAnswer answer) mutable {
      Loop& loop = self->loop_;
      loop.Post([self = std::move(self), answer = std::move(answer)] { self->OnLooked(answer); });
    });
  }

 private:
  void OnLooked(const BrowseAnswer& answer) {
    if (answer.outbox() >= kMostUnderWay && answer.total() > 0) return AwaitOutbox(answer.outbox());
    if (expected_) Skip(kNotReady, *expected_ - std::min<uint64_t>(*expected_, answer.total()));
    if (among_.ranges().empty()) *among_.mutable_ranges() = answer.ready_ranges();
    remaining_ = answer.total() - answer.messages_size();
    if (!answer.messages().empty()) MoveCursorPast(*answer.messages().rbegin());

    session::Session session = call_->OpenSession();
    for (const auto& [target, messages] : Choose(answer)) {
      ++unanswered_;
      session.Replay({GroupId(among_.shard()), QueueId(among_.queue())}, messages,
                     [self = shared_from_this(), name = target, sent = messages.size()](
                         const Replayed& result) { self->OnReply(name, sent, result); });
    }
    if (unanswered_ == 0) Answer();
  }

  void AwaitOutbox(uint64_t size) {
    if (loop_.Now() < deadline_) {
      return loop_.PostAfter(kOutboxRetryDelay, [self = shared_from_this()] { self->Look(); });
    }
    call_->Answer(ErrorResponse(409, "refused",
                                Text(size,
                                     " messages are still on their way out of this queue, "
                                     "to a queue that is full or has no leader; repeat the "
                                     "request once they have arrived")));
  }

  void MoveCursorPast(const proto::BrowsedMessage& last) {
    auto& ranges = *among_.mutable_ranges();
    const auto holder = std::ranges::find_if(ranges, [&](const Range& range) {
      return range.lane() == last.lane() && last.id() < range.end();
    });
    if (holder == ranges.end()) return;
    holder->set_begin(last.id() + 1);
    ranges.erase(ranges.begin(), holder);
  }

  // A list for each queue that messages go back to, so that each has a count of its own.
  std::map<std::string, Places> Choose(const BrowseAnswer& answer) {
    std::map<std::string, Places> chosen;
    for (const proto::BrowsedMessage& message : answer.messages()) {
      const std::optional<message::Origin> origin = message::OriginOf(RecordOf(message));
      if (!origin) {
        Skip("not dead-lettered by this cluster", 1);
      } else if (call_->topology().FindQueue(call_->vhost(), origin->queue) == nullptr) {
        Skip(Text("queue '", origin->queue, "' no longer exists"), 1);
      } else {
        chosen[std::string(origin->queue)].push_back({message.lane(), message.id()});
      }
    }
    return chosen;
  }

  void OnReply(const std::string& target, uint64_t sent, const Replayed& result) {
    if (result.messages > 0) replayed_[target] = result.messages;
    Skip(result.too_deep ? Text("behind more than ", queue::kMostPassedOver, " messages that stay")
                         : kNotReady,
         sent - result.messages);
    if (--unanswered_ == 0) Answer();
  }

  void Skip(const std::string& reason, uint64_t count) {
    if (count > 0) skipped_[reason] += count;
  }

  void Answer() {
    std::optional<std::string> cursor;
    if (remaining_ > 0) cursor = CursorOf(among_);
    call_->Answer(ObjectResponse([&](JsonWriter& out) {
      out.Member("replayed", WriteCounts(out, "targets", "queue", "replayed", replayed_));
      out.Member("skipped", WriteCounts(out, "problems", "reason", "count", skipped_));
      out.Member("remaining", remaining_);
      out.Member("cursor", cursor);
    }));
  }

  // Returns their sum.
  static uint64_t WriteCounts(JsonWriter& out, std::string_view list, std::string_view key,
                              std::string_view value,
                              const std::map<std::string, uint64_t>& counts) {
    uint64_t sum = 0;
    out.ArrayMember(list, [&] {
      for (const auto& entry : counts) {
        out.Value([&] {
          out.Member(key, entry.first);
          out.Member(value, entry.second);
        });
        sum += entry.second;
      }
    });
    return sum;
  }

  const std::shared_ptr<Call> call_;
  Loop& loop_;
  proto::MessageRanges among_;
  const std::optional<size_t> expected_;
  const Instant deadline_;
  size_t unanswered_ = 0;
  uint64_t remaining_ = 0;
  // By queue, and by reason.
  std::map<std::string, uint64_t> replayed_;
  std::map<std::string, uint64_t> skipped_;
};

}  // namespace

void ReplayStep(std::shared_ptr<Call> call, proto::MessageRanges among,
                std::optional<size_t> expected) {
  std::make_shared<Step>(std::move(call), std::move(among), expected)->Look();
}

bool GoesBefore(const Range& left, const Range& right) {
  return left.lane() != right.lane() ? left.lane() > right.lane() : left.end() <= right.begin();
}

std::string CursorOf(const proto::MessageRanges& among) {
  return absl::WebSafeBase64Escape(among.SerializeAsString());
}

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

namespace {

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
  session::Session session = call.OpenSession();
  const auto found = session.FindQueue(call["name"]);
  if (const auto* error = std::get_if<Error>(&found)) return Refused(*error);
  if (const Refusal refusal = session.CheckReplay(call["name"])) return Refused(*refusal);
  return std::get<const catalog::Queue*>(found)->ref;
}

// Moves nothing. Its cursor lets the first step be repeated as safely as the others.
Outcome PlanReplay(Call& call) {
  const auto source = FindSource(call);
  if (const auto* refusal = std::get_if<HttpResponse>(&source)) return *refusal;
  proto::BrowseQuestion question;
  proto::MessageRanges& among = *question.mutable_among();
  PointAt(call, std::get<QueueRef>(source), among);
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
          out.Member("queue_id", among.queue_id());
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
  PointAt(call, queue, among);
  std::optional<size_t> expected;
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
    expected = among.ranges_size();
  }
  if (!body.status().ok()) return BadRequest(body.status());
  ReplayStep(call.shared_from_this(), std::move(among), expected);
  return kLater;
}

constexpr auto kReplayRoutes = std::to_array<Route>({
    InTurn({"GET", "queues/{vhost}/{name}/replay", Role::kManagement, PlanReplay}),
    {"POST", "queues/{vhost}/{name}/replay", Role::kManagement, Replay},
});

}  // namespace

std::span<const Route> ReplayRoutes() { return kReplayRoutes; }

}  // namespace quorate::management
