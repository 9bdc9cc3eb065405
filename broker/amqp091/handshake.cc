#include "broker/amqp091/handshake.h"

#include <string>

#include "base/log.h"
#include "broker/auth/token.h"

namespace quorate::amqp091 {
namespace {

// The library under Kombu's AMQP transport.
constexpr std::string_view kKombuProduct = "py-amqp";

fields::Table ServerProperties(const session::LoopClients& clients) {
  const catalog::Topology& topology = clients.topology();
  using fields::FieldValue;
  fields::Table capabilities;
  for (const char* name : {"publisher_confirms", "exchange_exchange_bindings", "basic.nack",
                           "consumer_cancel_notify", "connection.blocked", "consumer_priorities",
                           "authentication_failure_close", "per_consumer_qos", "direct_reply_to"}) {
    capabilities.Set(name, FieldValue::Bool(true));
  }
  if (topology.version() >= catalog::kLinksVersion)
    capabilities.Set(kReceiptsCapability, FieldValue::Bool(true));
  fields::Table properties;
  properties.Set("capabilities", FieldValue::Nested(capabilities.view()))
      .Set("product", FieldValue::String(clients.options().product))
      .Set("version", FieldValue::String(session::kRabbitMqVersion))
      .Set("quorate_version", FieldValue::String(QUORATE_VERSION))
      .Set("platform", FieldValue::String("C++"))
      .Set("cluster_name", FieldValue::String(catalog::SiteName(topology)))
      .Set("copyright", FieldValue::String("Copyright the Quorate authors"))
      .Set("information", FieldValue::String("Licensed under the Apache License, Version 2.0"));
  return properties;
}

// Void if there is none.
fields::FieldView Lookup(fields::TableView table, std::string_view name) {
  return table.Find(name).value_or(fields::FieldView());
}

}  // namespace

void Handshake::Start() {
  if (gatekeeper_ != nullptr && gatekeeper_->takes_tokens())
    agreed_.frame_max += auth::kLargestToken;
  const fields::Table properties = ServerProperties(host_.clients());
  host_.Send(0, ConnectionStart{.version_major = 0,
                                .version_minor = 9,
                                .server_properties = properties.view(),
                                .mechanisms = {host_.Mechanisms()},
                                .locales = {"en_US"}});
}

void Handshake::Handle(std::string_view payload) {
  const MethodId id = IdOf(payload);
  if (id != expected_) return host_.Fail(UnexpectedMethod(id));
  if (const auto login = ParseMethod<ConnectionStartOk>(payload)) return LogIn(*login);
  if (const auto tune = ParseMethod<ConnectionTuneOk>(payload)) return Tune(*tune);
  if (const auto open = ParseMethod<ConnectionOpen>(payload)) return Open(*open);
  host_.Fail(MalformedMethod(id));
}

void Handshake::LogIn(const ConnectionStartOk& method) {
  const fields::TableView capabilities =
      Lookup(method.client_properties, "capabilities").AsTable().value_or(fields::TableView());
  const auto has = [&](std::string_view name) {
    return Lookup(capabilities, name).AsBool().value_or(false);
  };
  agreed_.understands_login_refusal = has("authentication_failure_close");
  agreed_.understands_cancel = has("consumer_cancel_notify");
  agreed_.understands_blocked = has("connection.blocked");
  agreed_.understands_receipts = has(kReceiptsCapability);
  agreed_.qos_reaches_running_consumers =
      Lookup(method.client_properties, "product").AsString() == kKombuProduct;
  host_.set_properties(method.client_properties.bytes());

  if (gatekeeper_ == nullptr) return OfferLimits();
  waiting_ = true;
  host_.identification().LogIn(*gatekeeper_, method.mechanism, method.response.bytes,
                               [this](const Refusal& refusal) {
                                 waiting_ = false;
                                 refusal ? host_.Fail(Failure(*refusal, expected_)) : OfferLimits();
                               });
}

void Handshake::OfferLimits() {
  const Options& options = host_.options();
  host_.Send(0, ConnectionTune{.channel_max = options.channel_max,
                               .frame_max = options.frame_max,
                               .heartbeat = options.heartbeat_seconds});
  expected_ = ConnectionTuneOk::kId;
}

void Handshake::UpdateSecret(std::string_view payload) {
  const auto method = ParseMethod<ConnectionUpdateSecret>(payload);
  if (!method) return host_.Fail(MalformedMethod(ConnectionUpdateSecret::kId));
  waiting_ = true;
  host_.identification().UpdateSecret(method->secret.bytes, [this](const Refusal& refusal) {
    waiting_ = false;
    host_.RequestTurn();
    if (refusal) return host_.Fail(Failure(*refusal, ConnectionUpdateSecret::kId));
    host_.Send(0, ConnectionUpdateSecretOk{});
  });
}

bool Handshake::CheckRange(std::string_view name, uint32_t value, uint32_t least, uint32_t most) {
  if (value >= least && value <= most) return true;
  host_.Fail({ReplyCode::kNotAllowed,
              Text("negotiated ", name, " = ", value, " is outside the allowed range ", least,
                   " to ", most),
              expected_});
  return false;
}

void Handshake::Tune(const ConnectionTuneOk& method) {
  const Options& options = host_.options();
  // Zero stands for no limit of one's own.
  const bool is_unlimited = options.channel_max == 0;
  if (!CheckRange("frame_max", method.frame_max, kMinFrameMax, options.frame_max) ||
      !CheckRange("channel_max", method.channel_max, is_unlimited ? 0 : 1,
                  is_unlimited ? UINT16_MAX : options.channel_max)) {
    return;
  }
  agreed_.frame_max = method.frame_max;
  agreed_.channel_max = method.channel_max == 0 ? UINT16_MAX : method.channel_max;
  agreed_.heartbeat_seconds = method.heartbeat;
  expected_ = ConnectionOpen::kId;
}

void Handshake::Open(const ConnectionOpen& method) {
  waiting_ = true;
  host_.OpenSession(std::string(method.virtual_host), [this](const Refusal& refusal) {
    waiting_ = false;
    if (refusal) return host_.Fail(Failure(*refusal, expected_));
    host_.Send(0, ConnectionOpenOk{});
    on_open_();
  });
}

}  // namespace quorate::amqp091
