#include "broker/management/routes/browsing_routes.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/fields/strings.h"
#include "broker/management/http/target.h"
#include "broker/management/json/message_json.h"
#include "broker/management/routes/routes.h"
#include "broker/message/death_history.h"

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

message::Record RecordOf(const proto::BrowsedMessage& message) {
  ByteReader reader(message.record());
  return message::ReadRecord(reader);
}

void PointAt(const Call& call, QueueRef queue, proto::MessageRanges& among) {
  const QueueRef origin = call.topology().FindQueue(queue)->origin();
  among.set_shard(queue.shard.value());
  among.set_queue(queue.id.value());
  among.set_queue_id(Text(origin.shard, "-", origin.id));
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

namespace {

using proto::BrowseQuestion;

constexpr int64_t kUsualCount = 20;
constexpr int64_t kUsualBodyBytes = 64 << 10;
// What a replica answers with, at most.
constexpr size_t kMostPageBytes = 16 << 20;
// By BrowseQuestion::State.
constexpr std::array kStates = {"ready", "delayed", "unacknowledged"};

void WriteMessage(JsonWriter& out, const proto::BrowsedMessage& message, std::string_view queue,
                  bool always_base64) {
  const message::Record record = RecordOf(message);
  out.Member("id", IdOf(message));
  out.Member("exchange", LosslessText(record.exchange));
  out.Member("routing_key", LosslessText(record.routing_key));
  out.Member("redelivered", message.redelivered());
  out.Member("delivery_count", message.delivery_count());
  if (message.has_due_at()) out.Member("due_at", message.due_at());
  if (message.has_expires_at()) out.Member("expires_at", message.expires_at());
  // One that is back where it died has been replayed.
  if (const auto origin = message::ClaimedOriginOf(record); origin && origin->queue != queue) {
    out.Member("dead_letter", [&] {
      out.Member("queue", LosslessText(origin->queue));
      out.Member("exchange", LosslessText(origin->exchange));
      out.Member("routing_key", LosslessText(origin->routing_key));
      out.Member("by_this_cluster", record.dead_lettered);
    });
  }
  out.Member("properties", [&] { WriteProperties(out, record.properties); });
  WritePayloadStart(out, record.body, message.body_size(), always_base64);
}

HttpResponse Render(const BrowseQuestion& question, const proto::BrowseAnswer& answer,
                    std::string_view queue, bool always_base64) {
  return ObjectResponse([&](JsonWriter& out) {
    out.Reserve(2 * answer.ByteSizeLong());
    out.Member("queue_id", question.among().queue_id());
    out.Member("state", kStates[question.state()]);
    out.Member("offset", question.offset());
    out.Member("total", answer.total());
    out.Member("counts", [&] {
      out.Member("ready", answer.ready());
      out.Member("delayed", answer.delayed());
      out.Member("unacknowledged", answer.unacknowledged());
    });
    out.ArrayMember("items", [&] {
      for (uint64_t position = question.offset(); const auto& message : answer.messages()) {
        out.Value([&] {
          out.Member("position", position++);
          WriteMessage(out, message, queue, always_base64);
        });
      }
    });
  });
}

Outcome Browse(Call& call, QueueRef queue, BrowseQuestion::State usual_state) {
  const fields::Table parameters =
      ParametersOf(call.target(), {"state", "offset", "count", "truncate", "encoding"});
  JsonObject query(parameters.view());
  BrowseQuestion question;
  PointAt(call, queue, *question.mutable_among());
  question.set_state(static_cast<BrowseQuestion::State>(
      query.Choice("state", {kStates[0], kStates[1], kStates[2]}).value_or(usual_state)));
  question.set_offset(query.Integer("offset", 0).value_or(0));
  question.set_count(query.Integer("count", 1, Listing::kMaxPageSize).value_or(kUsualCount));
  question.set_body_bytes(query.Integer("truncate", 0).value_or(kUsualBodyBytes));
  const bool always_base64 = query.Choice("encoding", {"auto", "base64"}) == 1;
  if (!query.status().ok()) return BadRequest(query.status());
  // As the node's answer, as messages and as text.
  const size_t needed =
      3 *
      std::min<size_t>(question.count() * std::min<size_t>(question.body_bytes(), kMostPageBytes),
                       kMostPageBytes);
  if (!call.HasRoom(needed)) return call.RetryWithRoom(needed);
  BrowseQueue(call.shared_from_this(), question,
              [&call, question, always_base64](const proto::BrowseAnswer& answer) {
                call.Answer(Render(question, answer, call["name"], always_base64));
              });
  return kLater;
}

Outcome BrowseOwnMessages(Call& call) {
  const auto found = call.FindQueueToRead();
  if (const auto* error = std::get_if<Error>(&found)) return Refused(*error);
  return Browse(call, std::get<const catalog::Queue*>(found)->ref, BrowseQuestion::READY);
}

Outcome BrowseDelayedMessages(Call& call) {
  const std::string name = ExchangeName(call["name"]);
  const auto resource = catalog::Resource::OfExchange(call.vhost(), name);
  const catalog::Exchange* exchange = call.topology().FindExchange(call.vhost(), name);
  if (exchange == nullptr) return Refused(catalog::NotFound(resource));
  if (const auto refusal = call.OpenSession().rights().CheckRead(resource))
    return Refused(*refusal);
  if (!exchange->delayed_queue) {
    return BadRequest(
        Text("only an exchange of the type ", catalog::kDelayedExchangeType, " holds messages"));
  }
  return Browse(call, *exchange->delayed_queue, BrowseQuestion::DELAYED);
}

constexpr auto kBrowsingRoutes = std::to_array<Route>({
    InTurn({"GET", "queues/{vhost}/{name}/messages", Role::kManagement, BrowseOwnMessages}),
    InTurn({"GET", "exchanges/{vhost}/{name}/messages", Role::kManagement, BrowseDelayedMessages}),
});

}  // namespace

std::span<const Route> BrowsingRoutes() { return kBrowsingRoutes; }

}  // namespace quorate::management
