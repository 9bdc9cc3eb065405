#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "broker/amqp/strings.h"
#include "broker/catalog/refusal.h"
#include "broker/management/browser.h"
#include "broker/management/message_json.h"
#include "broker/management/query.h"
#include "broker/management/routes.h"

namespace quorate::management {
namespace {

using proto::BrowseQuestion;

constexpr int64_t kUsualCount = 20;
constexpr int64_t kUsualBodyBytes = 64 << 10;
// By BrowseQuestion::State.
constexpr std::array kStates = {"ready", "delayed", "unacknowledged"};

// Text that was cut within a character should still show as text.
std::string_view WithoutCutCharacter(std::string_view start) {
  constexpr size_t kLongestCharacter = 4;
  for (size_t cut = 0; cut < std::min(kLongestCharacter, start.size()); ++cut) {
    if (amqp::IsUtf8(start.substr(0, start.size() - cut))) {
      return start.substr(0, start.size() - cut);
    }
  }
  return start;
}

void WriteMessage(JsonWriter& out, const proto::BrowsedMessage& message, bool always_base64) {
  const queue::Record record = RecordOf(message);
  out.Member("id", IdOf(message));
  out.Member("exchange", LosslessText(record.exchange));
  out.Member("routing_key", LosslessText(record.routing_key));
  out.Member("redelivered", message.redelivered());
  out.Member("delivery_count", message.delivery_count());
  if (message.has_due_at()) out.Member("due_at", message.due_at());
  if (message.has_expires_at()) out.Member("expires_at", message.expires_at());
  out.Member("properties", [&] { WriteProperties(out, record.properties); });
  out.Member("payload_bytes", message.body_size());
  const bool truncated = record.body.size() < message.body_size();
  out.Member("truncated", truncated);
  WritePayload(out, truncated && !always_base64 ? WithoutCutCharacter(record.body) : record.body,
               always_base64);
}

HttpResponse Render(const BrowseQuestion& question, const proto::BrowseAnswer& answer,
                    bool always_base64) {
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("queue_id", IdOf(question.among()));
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
          WriteMessage(out, message, always_base64);
        });
      }
    });
  });
}

Outcome Browse(Call& call, QueueRef queue, BrowseQuestion::State usual_state) {
  const amqp::Table parameters =
      ParametersOf(call.target(), {"state", "offset", "count", "truncate", "encoding"});
  JsonObject query(parameters.view());
  BrowseQuestion question;
  question.mutable_among()->set_shard(queue.shard.value());
  question.mutable_among()->set_queue(queue.id.value());
  question.set_state(static_cast<BrowseQuestion::State>(
      query.Choice("state", {kStates[0], kStates[1], kStates[2]}).value_or(usual_state)));
  question.set_offset(query.Integer("offset", 0).value_or(0));
  question.set_count(query.Integer("count", 1, Listing::kMaxPageSize).value_or(kUsualCount));
  question.set_body_bytes(query.Integer("truncate", 0).value_or(kUsualBodyBytes));
  const bool always_base64 = query.Choice("encoding", {"auto", "base64"}) == 1;
  if (!query.status().ok()) return BadRequest(query.status());
  BrowseQueue(call.shared_from_this(), question,
              [&call, question, always_base64](const proto::BrowseAnswer& answer) {
                call.Answer(Render(question, answer, always_base64));
              });
  return kLater;
}

Outcome BrowseOwnMessages(Call& call) {
  const auto found = call.broker().admin.FindQueue(call.vhost(), call["name"], /*connection=*/0);
  if (const auto* error = std::get_if<amqp::Error>(&found)) return Refused(*error);
  const auto resource = catalog::Resource::OfQueue(call.vhost(), call["name"]);
  if (const auto refusal = call.Rights().CheckRead(resource)) return Refused(*refusal);
  return Browse(call, std::get<const catalog::Queue*>(found)->ref, BrowseQuestion::READY);
}

Outcome BrowseDelayedMessages(Call& call) {
  const std::string name = ExchangeName(call["name"]);
  const auto resource = catalog::Resource::OfExchange(call.vhost(), name);
  const catalog::Exchange* exchange = call.topology().FindExchange(call.vhost(), name);
  if (exchange == nullptr) return Refused(catalog::NotFound(resource));
  if (const auto refusal = call.Rights().CheckRead(resource)) return Refused(*refusal);
  if (!exchange->delayed_queue) {
    return BadRequest(
        Text("only an exchange of the type ", catalog::kDelayedExchangeType, " holds messages"));
  }
  return Browse(call, *exchange->delayed_queue, BrowseQuestion::DELAYED);
}

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "queues/{vhost}/{name}/messages", Role::kManagement, BrowseOwnMessages},
    {"GET", "exchanges/{vhost}/{name}/messages", Role::kManagement, BrowseDelayedMessages},
});

}  // namespace

std::span<const Route> BrowsingRoutes() { return kRoutes; }

}  // namespace quorate::management
