#include "broker/session/herald.h"

#include "broker/cluster/client/gateway.h"
#include "broker/fields/strings.h"
#include "broker/message/conversion.h"
#include "broker/session/connection.h"
#include "broker/session/publication.h"

namespace quorate::session {
namespace {

using fields::FieldValue;

constexpr size_t kMaxWaitingLines = 10'000;
constexpr size_t kMostHeraldBytes = 64 * kMebibyte;
constexpr uint8_t kPersistent = 2;

fields::Table AboutClient(const ClientInfo& client) {
  fields::Table headers;
  headers.Set("peer_host", FieldValue::String(client.link.peer.host))
      .Set("peer_port", FieldValue::Integer(client.link.peer.port))
      .Set("host", FieldValue::String(client.link.local.host))
      .Set("port", FieldValue::Integer(client.link.local.port))
      .Set("auth_mechanism", FieldValue::String(client.mechanism))
      .Set("ssl", FieldValue::Bool(client.tls != nullptr));
  return headers;
}

std::string ConnectionNameOf(const Session& session) {
  return session.connection() != nullptr ? session.connection()->info().name() : "<http>";
}

fields::Table AboutSession(const Session& session) {
  fields::Table headers;
  headers.Set("connection", FieldValue::String(ConnectionNameOf(session)))
      .Set("vhost", FieldValue::String(session.vhost()))
      .Set("user", FieldValue::String(session.rights().principal().name()));
  return headers;
}

fields::Table TableOf(const message::Properties& properties) {
  using Properties = message::Properties;
  fields::Table table;
  for (const auto& [name, member] :
       {std::pair("content_type", &Properties::content_type),
        std::pair("content_encoding", &Properties::content_encoding),
        std::pair("correlation_id", &Properties::correlation_id),
        std::pair("reply_to", &Properties::reply_to),
        std::pair("expiration", &Properties::expiration),
        std::pair("message_id", &Properties::message_id), std::pair("type", &Properties::type),
        std::pair("user_id", &Properties::user_id), std::pair("app_id", &Properties::app_id),
        std::pair("cluster_id", &Properties::cluster_id)}) {
    if (const auto& value = properties.*member) table.Set(name, FieldValue::String(*value));
  }
  if (properties.headers) table.Set("headers", FieldValue::Nested(*properties.headers));
  if (properties.delivery_mode)
    table.Set("delivery_mode", FieldValue::Integer(*properties.delivery_mode));
  if (properties.priority) table.Set("priority", FieldValue::Integer(*properties.priority));
  if (properties.timestamp)
    table.Set("timestamp", FieldValue::Integer(static_cast<int64_t>(*properties.timestamp)));
  return table;
}

std::string_view KeyOfLevel(LogLevel level) {
  if (level == LogLevel::kDebug) return "debug";
  if (level == LogLevel::kInfo) return "info";
  return level == LogLevel::kWarning ? "warning" : "error";
}

uint64_t SecondsOf(WallTime time) {
  return std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
}

}  // namespace

class Herald::Receiver final : public cluster::Publisher {
 public:
  void OnApplied(uint64_t /*first_tag*/, uint32_t /*count*/, size_t bytes,
                 bool /*refused*/) override {
    unapplied -= bytes;
  }

  size_t unapplied = 0;
  Lifetime lifetime;
};

Herald::Herald(LoopClients& clients)
    : clients_(clients),
      receiver_(std::make_unique<Receiver>()),
      publish_events_(clients.loop(), [this] { PublishEvents(); }) {}

Herald::~Herald() = default;

void Herald::OnSenderEnded() { receiver_ = std::make_unique<Receiver>(); }

const catalog::Exchange* Herald::FindListeners(std::string_view vhost,
                                               std::string_view exchange) const {
  const catalog::Exchange* found = clients_.topology().FindExchange(vhost, exchange);
  return found != nullptr && catalog::Topology::HasBindingsFrom(*found) ? found : nullptr;
}

bool Herald::HasRoom() {
  if (receiver_->unapplied + event_bytes_ <
      std::min(kMostHeraldBytes, clients_.options().memory_limit / 64))
    return true;
  if (const Instant now = clients_.loop().Now(); now >= quiet_until_) {
    quiet_until_ = now + std::chrono::minutes(1);
    LogWarning("dropping events, log lines or traces: their queues do not take them fast enough");
  }
  return false;
}

void Herald::Publish(std::string_view vhost, std::string_view exchange, std::string_view key,
                     const message::Properties& properties, std::string_view body) {
  const catalog::Exchange* source = FindListeners(vhost, exchange);
  if (source == nullptr || !clients_.serving() || !clients_.alarm().empty() || !HasRoom()) return;
  // A client's headers may already be nested as deeply as is allowed.
  if (properties.headers && !properties.headers->Validate().ok()) return;
  const std::string encoded = properties.Encode();
  const message::Record record{.exchange = exchange,
                               .routing_key = fields::FitShortString(key),
                               .properties = encoded,
                               .body = body};
  const auto queues = clients_.topology().Route(
      *source, {.routing_key = record.routing_key, .properties = encoded}, scratch_);
  if (queues.empty()) return;
  receiver_->unapplied +=
      clients_.gateway()
          .Publish(queues, record, receiver_->lifetime.Refer<cluster::Publisher>(*receiver_),
                   ++last_tag_)
          .bytes;
}

void Herald::Announce(std::string key, fields::Table headers) {
  if (!HasRoom()) return;
  event_bytes_ += key.size() + headers.bytes().size();
  events_.emplace_back(std::move(key), std::move(headers));
  publish_events_.Schedule();
}

void Herald::PublishEvents() {
  const WallTime now = clients_.loop().WallNow();
  event_bytes_ = 0;
  for (auto& [key, headers] : std::exchange(events_, {})) {
    headers.Set("timestamp_in_ms", FieldValue::Integer(now.time_since_epoch().count()));
    Publish(catalog::kDefaultVhost, catalog::kEventExchange, key,
            {.headers = headers.view(), .delivery_mode = kPersistent, .timestamp = SecondsOf(now)},
            "");
  }
}

void Herald::AnnounceLogin(const ClientInfo& client, bool is_accepted) {
  if (!wants_events()) return;
  fields::Table headers = AboutClient(client);
  headers.Set("name", FieldValue::String(client.user))
      .Set("connection_name", FieldValue::String(client.name()))
      .Set("connection_type", FieldValue::String("network"));
  if (!is_accepted)
    headers.Set("error",
                FieldValue::String(Text("user '", client.user, "' - invalid credentials")));
  Announce(is_accepted ? "user.authentication.success" : "user.authentication.failure",
           std::move(headers));
}

void Herald::AnnounceConnection(const ClientInfo& client, std::string_view change) {
  if (!wants_events()) return;
  fields::Table headers = AboutClient(client);
  headers.Set("name", FieldValue::String(client.name()))
      .Set("node", FieldValue::String(clients_.options().node_name))
      .Set("type", FieldValue::String("network"))
      .Set("user", FieldValue::String(client.user))
      .Set("user_who_performed_action", FieldValue::String(client.user))
      .Set("vhost", FieldValue::String(client.vhost))
      .Set("connected_at", FieldValue::Integer(client.connected_at.time_since_epoch().count()))
      .Set("client_properties", FieldValue::Nested(fields::TableView(client.properties)));
  if (const auto name = fields::TableView(client.properties).Find("connection_name"))
    headers.Set("user_provided_name", *name);
  Announce(Text("connection.", change), std::move(headers));
}

void Herald::AnnounceChannel(const Session& session, uint16_t number, std::string_view change) {
  if (!wants_events()) return;
  fields::Table headers = AboutSession(session);
  headers.Set("name", FieldValue::String(Text(ConnectionNameOf(session), " (", number, ")")))
      .Set("number", FieldValue::Integer(number))
      .Set("user_who_performed_action", FieldValue::String(session.rights().principal().name()));
  Announce(Text("channel.", change), std::move(headers));
}

void Herald::AnnounceConsumer(const Session& session, uint16_t channel, const Consumer& consumer,
                              std::string_view change) {
  if (!wants_events()) return;
  const Consumer::Terms& terms = consumer.terms();
  fields::Table headers = AboutSession(session);
  headers.Set("channel", FieldValue::String(Text(ConnectionNameOf(session), " (", channel, ")")))
      .Set("consumer_tag", FieldValue::String(terms.tag))
      .Set("queue", FieldValue::String(terms.queue))
      .Set("exclusive", FieldValue::Bool(terms.exclusive))
      .Set("ack_required", FieldValue::Bool(!terms.no_ack))
      .Set("prefetch_count", FieldValue::Integer(consumer.prefetch()))
      .Set("arguments", FieldValue::Nested(fields::TableView(terms.arguments)))
      .Set("user_who_performed_action", FieldValue::String(session.rights().principal().name()));
  Announce(Text("consumer.", change), std::move(headers));
}

void Herald::AnnounceLogLine(LogLevel level, std::string_view line) {
  if (waiting_lines_ >= kMaxWaitingLines) return;
  ++waiting_lines_;
  clients_.loop().Post([this, level, line = std::string(line)] {
    --waiting_lines_;
    if (FindListeners(catalog::kDefaultVhost, catalog::kLogExchange) == nullptr) return;
    fields::Table headers;
    headers.Set("node", FieldValue::String(clients_.options().node_name));
    Publish(catalog::kDefaultVhost, catalog::kLogExchange, KeyOfLevel(level),
            {.content_type = "text/plain",
             .headers = headers.view(),
             .timestamp = SecondsOf(clients_.loop().WallNow())},
            line);
  });
}

void Herald::Trace(const Session& session, uint16_t channel, std::string_view key,
                   const message::Record& original, fields::Table headers) {
  message::ConversionScratch scratch;
  const message::Record record = message::AsAmqp091(original, scratch);
  const message::Properties properties =
      message::Properties::Parse(record.properties).value_or(message::Properties());
  std::vector<FieldValue> keys{FieldValue::String(record.routing_key)};
  if (const auto copies = properties.FindHeader("CC").value_or(fields::FieldView()).AsArray()) {
    for (const fields::FieldView copy : *copies) keys.emplace_back(copy);
  }
  headers.Set("exchange_name", FieldValue::String(record.exchange))
      .Set("routing_keys", FieldValue::Array(keys))
      .Set("properties", FieldValue::Nested(TableOf(properties).view()))
      .Set("node", FieldValue::String(clients_.options().node_name))
      .Set("channel", FieldValue::Integer(channel));
  Publish(session.vhost(), catalog::kTraceExchange, key, {.headers = headers.view()}, record.body);
}

void Herald::TracePublish(const Session& session, uint16_t channel,
                          const Publication& publication) {
  if (FindListeners(session.vhost(), catalog::kTraceExchange) == nullptr) return;
  std::vector<FieldValue> queues;
  for (const QueueRef ref : publication.queues) {
    const catalog::Queue* queue = clients_.topology().FindQueue(ref);
    if (queue != nullptr && !queue->hidden()) queues.push_back(FieldValue::String(queue->name));
  }
  Trace(session, channel, Text("publish.", publication.record.exchange), publication.record,
        AboutSession(session).Set("routed_queues", FieldValue::Array(queues)));
}

void Herald::TraceDelivery(const Session& session, uint16_t channel, std::string_view queue,
                           const Delivery& delivery) {
  // A trace of a trace would be delivered and traced in turn.
  if (delivery.record.exchange == catalog::kTraceExchange ||
      FindListeners(session.vhost(), catalog::kTraceExchange) == nullptr)
    return;
  Trace(
      session, channel, Text("deliver.", queue), delivery.record,
      AboutSession(session).Set("redelivered", FieldValue::Integer(delivery.redelivered ? 1 : 0)));
}

}  // namespace quorate::session
