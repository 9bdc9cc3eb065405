#include <array>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/log.h"
#include "broker/management/json/message_json.h"
#include "broker/management/routes/routes.h"
#include "broker/session/channel.h"

namespace quorate::management {
namespace {

// Publishes one message, and answers once every shard has applied it.
class PublishRequest final : public session::Request {
 public:
  explicit PublishRequest(Call& call)
      : Request(call.broker().clients, call.principal(), call.vhost()),
        call_(call.shared_from_this()) {}

  void Start(session::Publication publication) {
    if (!channel().Route(publication)) {
      call_->Answer(Refused(*failure()));
    } else if (const std::string why = channel().session().gate().AdmitAtOnce(); !why.empty()) {
      call_->Answer(Unavailable(Text("publishers are blocked: ", why)));
    } else if (call_->target().Flag("report")) {
      report_ = channel().producer().PublishWithReport(publication);
    } else {
      channel().Publish(publication);
    }
    Finish([this] { call_->Answer(Conclusion()); });
  }

 private:
  void OnReturned(const message::Record& /*record*/) override { routed_ = false; }

  HttpResponse Conclusion() {
    if (channel().producer().TakeRefusal()) {
      return BadRequest(
          "Unable to publish message. Check queue limits. A transient queue may also have ended "
          "with its node.");
    }
    return ObjectResponse([&](JsonWriter& out) {
      out.Member("routed", routed_);
      if (report_ == nullptr) return;
      const std::string_view why = report_->WhyNotQueued();
      out.Member("queued", why.empty());
      out.Member("reason", why.empty() ? "a queue took it" : why);
    });
  }

  const std::shared_ptr<Call> call_;
  std::shared_ptr<const session::PublishReport> report_;
  bool routed_ = true;
};

struct FetchTerms {
  size_t count = 0;
  session::Outcome outcome = session::Outcome::kPeeked;
  // Bytes of each body.
  size_t truncate = 0;
  bool always_base64 = false;
};

// Takes messages from the head of a queue, settles them, and answers with them. It stops early at
// its bounds. If the call has been given up or its client has gone, they all go back.
class GetRequest final : public session::Request, private session::Consumer::Observer {
 public:
  GetRequest(Call& call, QueueRef queue, FetchTerms terms)
      : Request(call.broker().clients, call.principal(), call.vhost()),
        call_(call.shared_from_this()),
        queue_(queue),
        terms_(terms),
        deadline_(clients().loop().Now() + kMaxTime) {}

  // One at a time, because nothing tells beforehand how large the next will be.
  void Continue() {
    // Another may have taken the name of a queue that has been deleted.
    const bool is_gone =
        clients().topology().FindQueue(clients().gateway().Locate(queue_)) == nullptr;
    if (is_empty_ || is_gone || failure() || messages_.size() >= terms_.count ||
        bytes_ >= call_->broker().shares.fetched() || call_->is_answered() ||
        clients().loop().Now() > deadline_) {
      return Conclude();
    }
    channel().consumers().Get((*call_)["name"], /*no_ack=*/false, *this,
                              [this] { is_empty_ = true; });
    channel().AfterWaits([this] { Continue(); });
  }

 private:
  static constexpr Duration kMaxTime = std::chrono::seconds(5);

  struct Fetched {
    bool redelivered = false;
    std::string exchange;
    std::string routing_key;
    std::string properties;
    std::string payload;
    size_t size = 0;
    // Ready messages behind it.
    uint64_t left = 0;
  };

  void OnDelivery(const session::Delivery& delivery) override {
    const message::Record& record = delivery.record;
    const Fetched& added = messages_.emplace_back(
        Fetched{.redelivered = delivery.redelivered,
                .exchange = std::string(record.exchange),
                .routing_key = std::string(record.routing_key),
                .properties = std::string(delivery.properties),
                .payload = std::string(record.body.substr(0, terms_.truncate)),
                .size = record.body.size(),
                .left = delivery.messages_left.value_or(0)});
    bytes_ += sizeof(Fetched) + added.properties.size() + added.payload.size();
  }

  void Conclude() {
    constexpr auto kPeeked = session::Outcome::kPeeked;
    if (call_->is_abandoned()) call_->Answer(HungUp());
    const bool removes = terms_.outcome != kPeeked && call_->CancelGivingUp();
    channel().Settle(/*tag=*/0, /*multiple=*/true, removes ? terms_.outcome : kPeeked);
    // What is being removed must reach the client, whether or not the shard answers again.
    if (removes) Answer();
    Finish([this] { Answer(); });
  }

  void Answer() {
    const std::shared_ptr<Call> call = std::exchange(call_, nullptr);
    if (call == nullptr || call->is_answered()) return;
    if (failure() && messages_.empty()) return call->Answer(Refused(*failure()));
    call->broker().background.Post(
        [call, messages = std::move(messages_), bytes = bytes_, terms = terms_]() mutable {
          call->Answer(Render(std::exchange(messages, {}), bytes, terms.always_base64));
        });
  }

  static HttpResponse Render(const std::vector<Fetched>& messages, size_t bytes,
                             bool always_base64) {
    return ArrayResponse([&](JsonWriter& out) {
      out.Reserve(2 * bytes);
      for (const Fetched& message : messages) {
        out.Value([&] {
          out.Member("exchange", LosslessText(message.exchange));
          out.Member("routing_key", LosslessText(message.routing_key));
          out.Member("redelivered", message.redelivered);
          out.Member("message_count", message.left);
          out.Member("properties", [&] { WriteProperties(out, message.properties); });
          out.Member("payload_bytes", message.size);
          WritePayload(out, message.payload, always_base64);
        });
      }
    });
  }

  // Null once it is being answered.
  std::shared_ptr<Call> call_;
  const QueueRef queue_;
  const FetchTerms terms_;
  const Instant deadline_;
  std::vector<Fetched> messages_;
  size_t bytes_ = 0;
  bool is_empty_ = false;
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
  session::LoopClients& clients = call.broker().clients;
  const std::string exchange = ExchangeName(call["name"]);
  if (call.topology().FindExchange(call.vhost(), exchange) == nullptr) {
    return Refused(catalog::NotFound(catalog::Resource::OfExchange(call.vhost(), exchange)));
  }
  JsonObject& body = call.body();
  body.Require({"routing_key", "payload", "payload_encoding"});
  const std::string payload = ReadPayload(body, clients.options().max_message_size);
  const std::string properties = ReadProperties(body, call.broker().amqp.frame_max);
  const message::Record record{exchange, body.Name("routing_key").value_or(""), properties,
                               payload};
  if (!body.status().ok()) return BadRequest(body.status());

  auto request = std::make_unique<PublishRequest>(call);
  request->Start({.record = record, .mandatory = true});
  clients.AddRequest(std::move(request));
  call.DropBody();
  // The batch stays until its shard has applied it, even if the call is given up.
  call.KeepOnlyRoom(2 * payload.size());
  return kLater;
}

Outcome Get(Call& call) {
  using enum session::Outcome;
  constexpr std::array kOutcomes = {kPeeked, kPeeked, kAcknowledged, kRejected};
  const auto found = call.FindQueueToRead();
  if (const auto* error = std::get_if<Error>(&found)) return Refused(*error);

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
  // Nothing tells beforehand how large the messages are. Each is held as a copy and as text.
  const size_t needed =
      2 * (call.broker().clients.options().max_message_size + call.broker().shares.fetched());
  if (!call.has_room() || !call.HasRoom(needed)) return call.RetryWithRoom(needed);

  auto request =
      std::make_unique<GetRequest>(call, std::get<const catalog::Queue*>(found)->ref, terms);
  request->Continue();
  call.broker().clients.AddRequest(std::move(request));
  return kLater;
}

constexpr auto kMessageRoutes = std::to_array<Route>({
    WithLargeBody({"POST", "exchanges/{vhost}/{name}/publish", Role::kManagement, Publish}),
    {"POST", "queues/{vhost}/{name}/get", Role::kManagement, Get},
});

}  // namespace

std::span<const Route> MessageRoutes() { return kMessageRoutes; }

}  // namespace quorate::management
