#include "broker/management/browser.h"

#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/log.h"

namespace quorate::management {
namespace {

using proto::BrowseAnswer;

// Longer than an election takes.
constexpr Duration kPatience = std::chrono::seconds(5);
constexpr Duration kRetryDelay{50};

struct Inquiry {
  std::shared_ptr<Call> call;
  std::string question;
  Instant deadline;
  absl::AnyInvocable<void(BrowseAnswer)> done;
};

// A leader that has been replaced may not know it yet.
auto Authority(const BrowseAnswer& answer) {
  return std::tuple(answer.term(), answer.leading(), answer.applied());
}

std::optional<BrowseAnswer> BestOf(const std::vector<cluster::MemberAnswer>& answers) {
  std::optional<BrowseAnswer> best;
  for (const auto& [member, bytes] : answers) {
    BrowseAnswer answer;
    if (bytes && !bytes->empty() &&
        answer.ParseFromArray(bytes->view().data(), static_cast<int>(bytes->size())) &&
        (!best || Authority(answer) > Authority(*best))) {
      best = std::move(answer);
    }
  }
  return best;
}

void Ask(std::unique_ptr<Inquiry> inquiry);

void Conclude(std::unique_ptr<Inquiry> inquiry, std::optional<BrowseAnswer> answer) {
  Call& call = *inquiry->call;
  Loop& loop = call.broker().background;
  // A replica without a leader may not have heard of the queue yet.
  if (!answer || (!answer->has_queue() && !answer->leading())) {
    if (loop.Now() >= inquiry->deadline) {
      return call.Answer(Unavailable("the nodes that hold this queue are down or busy"));
    }
    return loop.PostAfter(kRetryDelay,
                          [inquiry = std::move(inquiry)]() mutable { Ask(std::move(inquiry)); });
  }
  if (!answer->has_queue()) return call.Answer(NoSuchObject());
  if (!answer->error().empty()) return call.Answer(Unavailable(answer->error()));
  inquiry->done(*std::move(answer));
}

void Ask(std::unique_ptr<Inquiry> inquiry) {
  Broker& broker = inquiry->call->broker();
  std::string question = inquiry->question;
  broker.node.Ask(
      std::move(question), kPatience,
      [&broker, inquiry = std::move(inquiry)](std::vector<cluster::MemberAnswer> answers) mutable {
        broker.background.Post(
            [inquiry = std::move(inquiry), answers = std::move(answers)]() mutable {
              Conclude(std::move(inquiry), BestOf(answers));
            });
      },
      cluster::Subject::kBrowsing);
}

}  // namespace

void BrowseQueue(std::shared_ptr<Call> call, const proto::BrowseQuestion& question,
                 absl::AnyInvocable<void(BrowseAnswer)> done) {
  const Instant deadline = call->broker().background.Now() + kPatience;
  Ask(std::make_unique<Inquiry>(
      Inquiry{std::move(call), question.SerializeAsString(), deadline, std::move(done)}));
}

queue::Record RecordOf(const proto::BrowsedMessage& message) {
  ByteReader reader(message.record());
  return queue::ReadRecord(reader);
}

std::string IdOf(const proto::MessageRanges& among) {
  return Text(among.shard(), "-", among.queue());
}

std::string IdOf(const proto::BrowsedMessage& message) {
  return Text(message.lane(), "-", message.id());
}

std::optional<proto::MessageRanges::Range> ParseMessageId(std::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(ToAbsl(text), absl::MaxSplits('-', 1));
  uint32_t lane = 0;
  uint64_t id = 0;
  if (!absl::SimpleAtoi(parts.first, &lane) || !absl::SimpleAtoi(parts.second, &id) ||
      id == UINT64_MAX) {
    return std::nullopt;
  }
  proto::MessageRanges::Range range;
  range.set_lane(lane);
  range.set_begin(id);
  range.set_end(id + 1);
  return range;
}

}  // namespace quorate::management
