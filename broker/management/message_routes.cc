#include <array>
#include <memory>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/management/fetcher.h"
#include "broker/management/message_json.h"
#include "broker/management/publish_report.h"
#include "broker/management/routes.h"
#include "broker/server/connection_set.h"
#include "broker/server/message_router.h"

namespace quorate::management {
namespace {

// `report` is null unless one was asked for.
HttpResponse Routed(bool routed, const PublishReport* report) {
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("routed", routed);
    if (report != nullptr) report->Write(out);
  });
}

// Answers once every shard has applied the message.
class Publication final : public cluster::Publisher {
 public:
  Publication(std::shared_ptr<Call> call, std::shared_ptr<PublishReport> report)
      : call_(std::move(call)), report_(std::move(report)) {}

  void Expect(uint32_t shards) { shards_ = shards; }

  void OnApplied(uint64_t /*first_tag*/, uint32_t /*count*/, size_t /*bytes*/,
                 bool refused) override {
    refused_ = refused_ || refused;
    if (--shards_ > 0) return;
    std::exchange(call_, nullptr)
        ->Answer(refused_ ? BadRequest("Unable to publish message. Check queue limits. A transient "
                                       "queue may also have ended with its node.")
                          : Routed(true, report_.get()));
  }

 private:
  std::shared_ptr<Call> call_;
  std::shared_ptr<PublishReport> report_;
  uint32_t shards_ = 0;
  bool refused_ = false;
};

std::string ReadPayload(JsonObject& body, size_t max_size) {
  const std::string_view text = body.String("payload").value_or("");
  std::string payload;
  if (body.Choice("payload_encoding", {"string", "base64"}) != 1) {
    payload = text;
  } else if (!absl::Base64Unescape(ToAbsl(text), &payload)) {
    body.Refuse("payload", "is not valid base64");
  }
  if (payload.size() > max_size)
    body.Refuse("payload", Text("is larger than ", max_size, " bytes"));
  return payload;
}

Outcome Publish(Call& call) {
  Broker& broker = call.broker();
  const std::string exchange = ExchangeName(call["name"]);
  if (call.topology().FindExchange(call.vhost(), exchange) == nullptr) {
    return Refused(catalog::NotFound(catalog::Resource::OfExchange(call.vhost(), exchange)));
  }
  JsonObject& body = call.body();
  body.Require({"routing_key", "payload", "payload_encoding"});
  const std::string payload = ReadPayload(body, broker.amqp.max_message_size);
  const std::string properties = ReadProperties(body, broker.amqp.frame_max);
  server::Message message{
      .record = {exchange, body.Name("routing_key").value_or(""), properties, payload}};
  if (!body.status().ok()) return BadRequest(body.status());

  server::Access rights = call.Rights();
  server::MessageRouter router;
  if (const auto error = router.Route(rights, /*reply_to=*/"", message)) return Refused(*error);
  if (const std::string_view alarm = broker.gateway.alarm(); !alarm.empty()) {
    return Unavailable(Text("publishers are blocked: ", alarm));
  }
  server::MessageTally& tally = broker.connections.tallies().ForVhost(call.vhost())->messages;
  ++tally.received;
  tally.routed += message.queues.size();
  broker.connections.tallies().CountBody(payload.size());
  bool replied = false;
  for (const std::string_view caller : message.callers) {
    replied = broker.gateway.SendReply(caller, message.record) || replied;
  }
  const auto report = call.target().Flag("report")
                          ? std::make_shared<PublishReport>(call.topology(), message.queues,
                                                            message.record, replied)
                          : nullptr;
  if (message.queues.empty()) {
    if (!replied) ++tally.unroutable_returned;
    return Routed(replied, report.get());
  }
  const auto publication = std::make_shared<Publication>(call.shared_from_this(), report);
  broker.gateway.Atomically([&] {
    if (report) report->CountArrivals(broker.gateway);
    publication->Expect(
        broker.gateway.Publish(message.queues, message.record, publication, 1).shards);
    if (report) report->CountArrivals(broker.gateway);
  });
  return kLater;
}

Outcome Get(Call& call) {
  using Settle = proto::ShardCommand::Settle;
  constexpr std::array kOutcomes = {Settle::PEEKED, Settle::PEEKED, Settle::ACKNOWLEDGED,
                                    Settle::REJECTED};
  const auto resource = catalog::Resource::OfQueue(call.vhost(), call["name"]);
  const auto found = call.broker().admin.FindQueue(call.vhost(), call["name"], /*connection=*/0);
  if (const auto* error = std::get_if<amqp::Error>(&found)) return Refused(*error);
  if (const auto refusal = call.Rights().CheckRead(resource)) return Refused(*refusal);

  JsonObject& body = call.body();
  body.Require({"count", "ackmode", "encoding"});
  const std::optional<int> mode = body.Choice(
      "ackmode",
      {"ack_requeue_true", "reject_requeue_true", "ack_requeue_false", "reject_requeue_false"});
  const FetchTerms terms{
      .count = static_cast<size_t>(body.Integer("count", 0).value_or(0)),
      .outcome = kOutcomes[mode.value_or(0)],
      .truncate = static_cast<size_t>(body.Integer("truncate", 0).value_or(INT64_MAX)),
      .always_base64 = body.Choice("encoding", {"auto", "base64"}) == 1};
  if (!body.status().ok()) return BadRequest(body.status());
  FetchMessages(call.shared_from_this(), *std::get<const catalog::Queue*>(found), terms);
  return kLater;
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "exchanges/{vhost}/{name}/publish", Role::kManagement, Publish},
    {"POST", "queues/{vhost}/{name}/get", Role::kManagement, Get},
});

}  // namespace

std::span<const Route> MessageRoutes() { return kRoutes; }

}  // namespace quorate::management
