#include "broker/server/handshake.h"

#include "base/log.h"
#include "broker/amqp/method_codec.h"
#include "broker/catalog/topology.h"
#include "broker/server/login.h"
#include "broker/server/protocol_errors.h"

namespace quorate::server {
namespace {

using amqp::Error;
using amqp::FieldValue;
using amqp::FieldView;
using amqp::ReplyCode;

// RabbitMQ's, which applications are used to.
constexpr amqp::ConnectionTune kOffer{.channel_max = 2047, .frame_max = 131072, .heartbeat = 60};

// The library under Kombu's AMQP transport.
constexpr std::string_view kKombuProduct = "py-amqp";

amqp::Table ServerProperties() {
  amqp::Table capabilities;
  for (const char* name : {"publisher_confirms", "exchange_exchange_bindings", "basic.nack",
                           "consumer_cancel_notify", "connection.blocked", "consumer_priorities",
                           "authentication_failure_close", "per_consumer_qos", "direct_reply_to"}) {
    capabilities.Set(name, FieldValue::Bool(true));
  }
  amqp::Table properties;
  properties.Set("capabilities", FieldValue::Nested(capabilities.view()))
      .Set("product", FieldValue::String("Quorate"))
      .Set("version", FieldValue::String(QUORATE_VERSION))
      .Set("platform", FieldValue::String("C++"));
  return properties;
}

// Void if there is none.
FieldView Lookup(amqp::TableView table, std::string_view name) {
  return table.Find(name).value_or(FieldView());
}

std::optional<Error> CheckRange(std::string_view name, uint32_t value, uint32_t least,
                                uint32_t most) {
  if (value >= least && value <= most) return std::nullopt;
  return Error(ReplyCode::kNotAllowed, Text("negotiated ", name, " = ", value,
                                            " is outside the allowed range ", least, " to ", most));
}

}  // namespace

void Handshake::Start() {
  static const amqp::Table properties = ServerProperties();
  amqp::AppendMethod(out_, 0,
                     amqp::ConnectionStart{.version_major = 0,
                                           .version_minor = 9,
                                           .server_properties = properties.view(),
                                           .mechanisms = {kLoginMechanisms},
                                           .locales = {"en_US"}});
}

std::optional<Error> Handshake::Handle(std::string_view payload,
                                       const catalog::Topology& topology) {
  const amqp::MethodId id = amqp::IdOf(payload);
  if (id != expected_) return UnexpectedMethod(id);
  if (const auto login = amqp::ParseMethod<amqp::ConnectionStartOk>(payload)) return LogIn(*login);
  if (const auto tune = amqp::ParseMethod<amqp::ConnectionTuneOk>(payload)) return Tune(*tune);
  if (const auto open = amqp::ParseMethod<amqp::ConnectionOpen>(payload)) {
    return Open(*open, topology);
  }
  return MalformedMethod(id);
}

std::optional<Error> Handshake::LogIn(const amqp::ConnectionStartOk& method) {
  const amqp::TableView capabilities =
      Lookup(method.client_properties, "capabilities").AsTable().value_or(amqp::TableView());
  const auto has = [&](std::string_view name) {
    return Lookup(capabilities, name).AsBool().value_or(false);
  };
  client_.understands_login_refusal = has("authentication_failure_close");
  client_.understands_cancel = has("consumer_cancel_notify");
  client_.understands_blocked = has("connection.blocked");
  client_.qos_reaches_running_consumers =
      Lookup(method.client_properties, "product").AsString() == kKombuProduct;

  const auto credentials = ReadCredentials(method.mechanism, method.response.bytes);
  if (!credentials || !MayLogIn(*credentials, client_.peer)) {
    return Error(ReplyCode::kAccessRefused,
                 Text("Login was refused using authentication mechanism ", method.mechanism,
                      credentials ? Text(" for user '", credentials->user, "'")
                                  : ": it is not offered, or the response is malformed"));
  }
  client_.user = credentials->user;
  amqp::AppendMethod(out_, 0, kOffer);
  expected_ = amqp::ConnectionTuneOk::kId;
  return std::nullopt;
}

std::optional<Error> Handshake::Tune(const amqp::ConnectionTuneOk& method) {
  if (auto error =
          CheckRange("frame_max", method.frame_max, amqp::kMinFrameMax, kOffer.frame_max)) {
    return error;
  }
  if (auto error = CheckRange("channel_max", method.channel_max, 1, kOffer.channel_max)) {
    return error;
  }
  client_.frame_max = method.frame_max;
  client_.channel_max = method.channel_max;
  client_.heartbeat_seconds = method.heartbeat;
  expected_ = amqp::ConnectionOpen::kId;
  return std::nullopt;
}

std::optional<Error> Handshake::Open(const amqp::ConnectionOpen& method,
                                     const catalog::Topology& topology) {
  if (!topology.HasVhost(method.virtual_host)) {
    return Error(ReplyCode::kNotAllowed, Text("vhost ", method.virtual_host, " not found"));
  }
  client_.vhost = method.virtual_host;
  amqp::AppendMethod(out_, 0, amqp::ConnectionOpenOk{});
  expected_ = 0;
  return std::nullopt;
}

}  // namespace quorate::server
