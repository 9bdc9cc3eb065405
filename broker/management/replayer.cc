#include "broker/management/replayer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/management/browser.h"
#include "broker/queue/replay.h"

namespace quorate::management {
namespace {

using proto::BrowseAnswer;
using proto::ShardReply;
using Range = proto::MessageRanges::Range;

constexpr uint32_t kStepMessages = 1000;
// Messages in the outbox cannot be browsed or called back, so a replay does not run far ahead.
constexpr uint64_t kMostUnderWay = uint64_t{2} * kStepMessages;
constexpr Duration kPatience = std::chrono::seconds(5);
constexpr Duration kRetryDelay{20};
constexpr char kNotReady[] = "not a ready message of this queue any more";

// It runs on the gateway's loop, and what it waits for keeps it alive.
class Step : public std::enable_shared_from_this<Step> {
 public:
  Step(std::shared_ptr<Call> call, proto::MessageRanges among, std::optional<size_t> expected)
      : call_(std::move(call)),
        gateway_(call_->broker().gateway),
        among_(std::move(among)),
        expected_(expected),
        deadline_(gateway_.loop().Now() + kPatience) {}

  void Look() {
    proto::BrowseQuestion question;
    *question.mutable_among() = among_;
    question.set_count(kStepMessages);
    BrowseQueue(call_, question, [self = shared_from_this()](BrowseAnswer answer) mutable {
      Loop& loop = self->gateway_.loop();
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

    for (auto& [target, command] : Choose(answer)) {
      ++unanswered_;
      const uint64_t sent = command.replay().messages_size() / 2;
      gateway_.Call(GroupId(among_.shard()), std::move(command),
                    [self = shared_from_this(), name = target, sent](const ShardReply& reply) {
                      self->OnReply(name, sent, reply);
                    });
    }
    if (unanswered_ == 0) Answer();
  }

  void AwaitOutbox(uint64_t size) {
    if (gateway_.loop().Now() < deadline_) {
      return gateway_.loop().PostAfter(kRetryDelay, [self = shared_from_this()] { self->Look(); });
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

  // A command for each queue that messages go back to, so that each has a count of its own.
  std::map<std::string, proto::ShardCommand> Choose(const BrowseAnswer& answer) {
    std::map<std::string, proto::ShardCommand> commands;
    for (const proto::BrowsedMessage& message : answer.messages()) {
      const std::optional<queue::Origin> origin = queue::OriginOf(RecordOf(message));
      if (!origin) {
        Skip("not dead-lettered by this cluster", 1);
      } else if (call_->topology().FindQueue(call_->vhost(), origin->queue) == nullptr) {
        Skip(Text("queue '", origin->queue, "' no longer exists"), 1);
      } else {
        auto& replay = *commands[std::string(origin->queue)].mutable_replay();
        replay.set_queue(among_.queue());
        replay.set_virtual_host(call_->vhost());
        replay.add_messages(message.lane());
        replay.add_messages(message.id());
      }
    }
    return commands;
  }

  void OnReply(const std::string& target, uint64_t sent, const ShardReply& reply) {
    if (reply.messages() > 0) replayed_[target] = reply.messages();
    Skip(reply.status() == ShardReply::TOO_DEEP
             ? Text("behind more than ", queue::kMostPassedOver, " messages that stay")
             : kNotReady,
         sent - reply.messages());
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
  cluster::Gateway& gateway_;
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

}  // namespace quorate::management
