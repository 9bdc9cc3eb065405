#include <array>
#include <map>
#include <variant>

#include "absl/strings/str_split.h"
#include "broker/management/routes/browsing_routes.h"
#include "broker/management/routes/message_cursor.h"
#include "broker/management/routes/routes.h"
#include "broker/message/death_history.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::management {
namespace {

// A step only chooses messages. The shard takes them out in one entry, and from its outbox each
// reaches its queue exactly once. So a step may be cut short, or repeated, at any point.

using proto::BrowseAnswer;
using Places = std::vector<session::Session::MessagePlace>;
using Replayed = session::Session::Replayed;

constexpr uint32_t kStepMessages = 1000;
// Messages in the outbox cannot be browsed or called back, so a replay does not run far ahead.
constexpr uint64_t kMostUnderWay = uint64_t{2} * kStepMessages;
constexpr Duration kOutboxPatience = std::chrono::seconds(5);
constexpr Duration kOutboxRetryDelay{20};
constexpr Duration kArrivalPatience = std::chrono::seconds(2);
constexpr char kNotReady[] = "not a ready message of this queue any more";

struct Errand {
  // "replayed", "moved" or "deleted".
  std::string_view done;
  session::Session::Fate fate;
  // Then an x-death header counts even if this cluster has not written it.
  bool trusts_headers = false;
};

// It runs on the session's loop, and what it waits for keeps it alive.
class Step : public std::enable_shared_from_this<Step> {
 public:
  Step(std::shared_ptr<Call> call, ChosenMessages chosen, Errand errand)
      : call_(std::move(call)),
        loop_(call_->broker().clients.loop()),
        among_(std::move(chosen.among)),
        expected_(chosen.expected),
        errand_(std::move(errand)),
        deadline_(loop_.Now() + kOutboxPatience) {}

  void Look() { Browse(kStepMessages, &Step::OnLooked); }

 private:
  void Browse(uint32_t count, void (Step::*then)(const BrowseAnswer&)) {
    proto::BrowseQuestion question;
    *question.mutable_among() = among_;
    question.set_count(count);
    BrowseQueue(call_, question, [self = shared_from_this(), then](BrowseAnswer answer) mutable {
      Loop& loop = self->loop_;
      loop.Post([self = std::move(self), then, answer = std::move(answer)] {
        std::invoke(then, self, answer);
      });
    });
  }

  void OnLooked(const BrowseAnswer& answer) {
    if (answer.outbox() >= kMostUnderWay && answer.total() > 0 && !errand_.fate.drops)
      return AwaitOutbox(answer.outbox());
    if (expected_) Skip(kNotReady, *expected_ - std::min<uint64_t>(*expected_, answer.total()));
    remaining_ = MovePast(answer, among_);
    session::Session session = call_->OpenSession();
    for (const auto& [target, messages] : Choose(answer)) {
      ++unanswered_;
      session.Replay({GroupId(among_.shard()), QueueId(among_.queue())}, messages, errand_.fate,
                     [self = shared_from_this(), name = target, sent = messages.size()](
                         const Replayed& result) { self->OnReply(name, sent, result); });
    }
    if (unanswered_ == 0) Finish();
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

  // A list for each queue that messages go to, so that each has a count of its own.
  std::map<std::string, Places> Choose(const BrowseAnswer& answer) {
    std::map<std::string, Places> chosen;
    for (const proto::BrowsedMessage& message : answer.messages()) {
      if (const auto target = FindTarget(RecordOf(message)))
        chosen[std::string(*target)].push_back({message.lane(), message.id()});
    }
    return chosen;
  }

  // Otherwise it counts the message as skipped.
  std::optional<std::string_view> FindTarget(const message::Record& record) {
    if (errand_.fate.drops || !errand_.fate.destination.empty()) return errand_.fate.destination;
    const std::optional<message::Origin> origin = message::ClaimedOriginOf(record);
    if (!origin) {
      Skip("not dead-lettered by this cluster", 1);
    } else if (!record.dead_lettered && !errand_.trusts_headers) {
      Skip("not dead-lettered by this cluster; trust its x-death header if RabbitMQ wrote that", 1);
    } else if (call_->topology().FindQueue(call_->vhost(), origin->queue) == nullptr) {
      Skip(Text("queue '", origin->queue, "' no longer exists"), 1);
    } else {
      return origin->queue;
    }
    return std::nullopt;
  }

  void OnReply(const std::string& target, uint64_t sent, const Replayed& result) {
    if (result.messages > 0) replayed_[target] = result.messages;
    Skip(result.too_deep ? Text("behind more than ", queue::kMostPassedOver, " messages that stay")
                         : kNotReady,
         sent - result.messages);
    if (--unanswered_ == 0) Finish();
  }

  void Skip(const std::string& reason, uint64_t count) {
    if (count > 0) skipped_[reason] += count;
  }

  // The last step tells whether the messages have arrived.
  void Finish() {
    if (remaining_ > 0 || errand_.fate.drops) return Answer(std::nullopt);
    deadline_ = loop_.Now() + kArrivalPatience;
    Browse(0, &Step::AwaitArrival);
  }

  void AwaitArrival(const BrowseAnswer& answer) {
    if (answer.outbox() == 0 || loop_.Now() >= deadline_) return Answer(answer.outbox());
    loop_.PostAfter(kOutboxRetryDelay,
                    [self = shared_from_this()] { self->Browse(0, &Step::AwaitArrival); });
  }

  void Answer(std::optional<uint64_t> under_way) {
    call_->Answer(ObjectResponse([&](JsonWriter& out) {
      const uint64_t count = errand_.fate.drops
                                 ? replayed_[""]
                                 : WriteCounts(out, "targets", "queue", errand_.done, replayed_);
      call_->NoteMessages(count);
      if (count == 0) call_->NoteUnchanged();
      out.Member(errand_.done, count);
      out.Member("skipped", WriteCounts(out, "problems", "reason", "count", skipped_));
      WriteRest(out, remaining_, among_);
      if (under_way.value_or(0) > 0) out.Member("under_way", under_way);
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
  const Errand errand_;
  Instant deadline_;
  size_t unanswered_ = 0;
  uint64_t remaining_ = 0;
  // By queue, and by reason.
  std::map<std::string, uint64_t> replayed_;
  std::map<std::string, uint64_t> skipped_;
};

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
    for (auto& range : ReadIds(call.body(), ids)) *among.add_ranges() = std::move(range);
  }
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  question.set_exact_ranges(among.ranges().empty());
  BrowseQueue(call.shared_from_this(), question,
              [&call, among](const proto::BrowseAnswer& answer) mutable {
                if (among.ranges().empty()) *among.mutable_ranges() = answer.ready_ranges();
                call.Answer(ObjectResponse([&](JsonWriter& out) {
                  out.Member("queue_id", among.queue_id());
                  WriteRest(out, answer.total(), among);
                }));
              });
  return kLater;
}

Outcome TakeStep(Call& call, QueueRef queue, Errand errand) {
  ChosenMessages chosen = ReadSelection(call, queue);
  // A slip must not empty the queue.
  if (errand.fate.drops && chosen.among.ranges().empty()) call.body().Require({"ids"});
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  if ((errand.done != "replayed" || errand.trusts_headers) &&
      call.topology().version() < catalog::kAuditVersion) {
    return BadRequest("that needs every node to run this release; finish the upgrade first");
  }
  std::make_shared<Step>(call.shared_from_this(), std::move(chosen), std::move(errand))->Look();
  return kLater;
}

Outcome Replay(Call& call) {
  const auto source = FindSource(call);
  if (const auto* refusal = std::get_if<HttpResponse>(&source)) return *refusal;
  return TakeStep(
      call, std::get<QueueRef>(source),
      {.done = "replayed", .trusts_headers = call.body().Bool("trust_headers").value_or(false)});
}

Outcome MoveMessages(Call& call) {
  const auto source = FindSource(call);
  if (const auto* refusal = std::get_if<HttpResponse>(&source)) return *refusal;
  const catalog::Queue* destination = ReadDestination(call);
  if (destination == nullptr) return BadRequest(call.body().status());
  return TakeStep(call, std::get<QueueRef>(source), {.done = "moved", .fate = {destination->name}});
}

Outcome DeleteMessages(Call& call) {
  const auto found = call.FindQueueToRead();
  if (const auto* error = std::get_if<Error>(&found)) return Refused(*error);
  return TakeStep(call, std::get<const catalog::Queue*>(found)->ref,
                  {.done = "deleted", .fate = {.drops = true}});
}

constexpr auto kReplayRoutes = std::to_array<Route>({
    InTurn({"GET", "queues/{vhost}/{name}/replay", Role::kManagement, PlanReplay}),
    {"POST", "queues/{vhost}/{name}/replay", Role::kManagement, Replay},
    {"POST", "queues/{vhost}/{name}/messages/move", Role::kManagement, MoveMessages},
    {"POST", "queues/{vhost}/{name}/messages/delete", Role::kManagement, DeleteMessages},
});

}  // namespace

std::span<const Route> ReplayRoutes() { return kReplayRoutes; }

}  // namespace quorate::management
