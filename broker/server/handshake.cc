#include "broker/server/handshake.h"

#include <algorithm>

#include "base/log.h"
#include "broker/amqp/method_codec.h"
#include "broker/catalog/cluster_name.h"
#include "broker/catalog/topology.h"
#include "broker/server/login.h"
#include "broker/server/protocol_errors.h"

namespace quorate::server {
namespace {

using amqp::Error;
using amqp::FieldValue;
using amqp::FieldView;
using amqp::ReplyCode;

// The library under Kombu's AMQP transport.
constexpr std::string_view kKombuProduct = "py-amqp";

amqp::Table ServerProperties(const catalog::Topology& topology) {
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
      .Set("platform", FieldValue::String("C++"))
      .Set("cluster_name", FieldValue::String(catalog::ClusterName(topology)))
      .Set("copyright", FieldValue::String("Copyright the Quorate authors"))
      .Set("information", FieldValue::String("Licensed under the Apache License, Version 2.0"));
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
  const amqp::Table properties = ServerProperties(topology());
  host_.Send(0, amqp::ConnectionStart{.version_major = 0,
                                      .version_minor = 9,
                                      .server_properties = properties.view(),
                                      .mechanisms = {MechanismsFor(client_)},
                                      .locales = {"en_US"}});
}

void Handshake::Handle(std::string_view payload) {
  const amqp::MethodId id = amqp::IdOf(payload);
  if (id != expected_) return host_.Fail({UnexpectedMethod(id), id});
  if (const auto login = amqp::ParseMethod<amqp::ConnectionStartOk>(payload)) return LogIn(*login);
  if (const auto tune = amqp::ParseMethod<amqp::ConnectionTuneOk>(payload)) return Tune(*tune);
  if (const auto open = amqp::ParseMethod<amqp::ConnectionOpen>(payload)) return Open(*open);
  Fail(MalformedMethod(id));
}

void Handshake::End() {
  lifetime_.Reset();
  waiting_ = false;
  seat_.reset();
}

void Handshake::LogIn(const amqp::ConnectionStartOk& method) {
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
  client_.properties = method.client_properties.bytes();
  client_.mechanism = method.mechanism;

  const auto credentials =
      ReadCredentials(method.mechanism, method.response.bytes, client_, host_.services().options);
  if (!credentials) return RefuseLogin(": it is not offered, or the response is malformed");
  client_.user = credentials->user;
  const catalog::User* user = topology().FindUser(client_.user);
  if (user != nullptr) user_serial_ = user->serial;
  if (credentials->password) return CheckPassword(user, *credentials->password);
  const bool accepted = user != nullptr && auth::MayConnectFrom(user->name, client_.link.loopback);
  OnVerdict(accepted ? auth::Verdict::kAccepted : auth::Verdict::kRefused);
}

void Handshake::CheckPassword(const catalog::User* user, std::string_view password) {
  waiting_ = true;
  host_.services().authenticator.Check(
      {client_.user, password, client_.link.loopback, client_.link.peer.host},
      user != nullptr ? std::optional(user->password) : std::nullopt,
      [&loop = host_.services().gateway.loop(),
       resume = lifetime_.Guard([this](auth::Verdict given) { OnVerdict(given); })](
          auth::Verdict verdict) {
        loop.Post([then = resume, verdict]() mutable { then(verdict); });
      });
}

void Handshake::OnVerdict(auth::Verdict verdict) {
  waiting_ = false;
  if (verdict != auth::Verdict::kAccepted) {
    std::string reason = Explain(verdict);
    if (!auth::MayConnectFrom(client_.user, client_.link.loopback)) {
      reason = "that user can only connect via localhost";
    }
    return RefuseLogin(Text(" for user '", client_.user, reason.empty() ? "'" : "': ", reason));
  }
  const Options& options = host_.services().options;
  host_.Send(0, amqp::ConnectionTune{.channel_max = options.channel_max,
                                     .frame_max = options.frame_max,
                                     .heartbeat = options.heartbeat_seconds});
  expected_ = amqp::ConnectionTuneOk::kId;
}

void Handshake::RefuseLogin(std::string_view detail) {
  host_.services().tallies.CountRefusedLogin();
  Fail({ReplyCode::kAccessRefused,
        Text("Login was refused using authentication mechanism ", client_.mechanism, detail)});
}

void Handshake::Tune(const amqp::ConnectionTuneOk& method) {
  const Options& options = host_.services().options;
  auto error = CheckRange("frame_max", method.frame_max, amqp::kMinFrameMax, options.frame_max);
  if (!error) error = CheckRange("channel_max", method.channel_max, 1, options.channel_max);
  if (error) return Fail(*std::move(error));
  client_.frame_max = method.frame_max;
  client_.channel_max = method.channel_max;
  client_.heartbeat_seconds = method.heartbeat;
  expected_ = amqp::ConnectionOpen::kId;
}

void Handshake::Open(const amqp::ConnectionOpen& method) {
  client_.vhost = method.virtual_host;
  // Nothing is counted yet, so this finds only what has nothing to do with limits.
  if (auto obstacle = FindObstacle({})) return Fail({ReplyCode::kNotAllowed, *obstacle});

  Services& services = host_.services();
  const Census::Seat& seat =
      seat_.emplace(services.census, Census::Seat::Kind::kConnection, client_.user, client_.vhost);
  size_t limit = MaxConnections();
  if (const size_t set = services.options.max_connections; set != 0) limit = std::min(limit, set);
  if (seat.node_connections() > limit) {
    return Fail({ReplyCode::kNotAllowed,
                 Text("connection refused: node connection limit (", limit, ") is reached")});
  }
  if (!topology().FindUser(client_.user)->limits.max_connections &&
      !topology().FindVhost(client_.vhost)->limits.max_connections) {
    return Admit({});
  }
  waiting_ = true;
  seat.CountCluster(services.gateway.loop(),
                    lifetime_.Guard([this](const proto::CensusAnswer& counts) { Admit(counts); }));
}

void Handshake::Admit(const proto::CensusAnswer& counts) {
  waiting_ = false;
  if (auto obstacle = FindObstacle(counts)) return Fail({ReplyCode::kNotAllowed, *obstacle});
  host_.Send(0, amqp::ConnectionOpenOk{});
  on_open_();
}

std::optional<std::string> Handshake::FindObstacle(const proto::CensusAnswer& counts) {
  const catalog::Vhost* vhost = topology().FindVhost(client_.vhost);
  if (vhost == nullptr) return Text("vhost ", client_.vhost, " not found");
  const auto refused = [&](const auto&... reason) {
    return Text("access to vhost '", client_.vhost, "' refused for user '", client_.user, "'",
                reason...);
  };
  const catalog::User* user = topology().FindUser(client_.user);
  if (user == nullptr || user->serial != user_serial_ ||
      user->FindPermission(client_.vhost) == nullptr) {
    return refused();
  }
  if (const auto limit = vhost->limits.max_connections;
      limit && counts.vhost_connections() > *limit) {
    return refused(": connection limit (", *limit, ") is reached");
  }
  if (const auto limit = user->limits.max_connections;
      limit && counts.user_connections() > *limit) {
    return Text("connection refused for user '", client_.user, "': user connection limit (", *limit,
                ") is reached");
  }
  return std::nullopt;
}

}  // namespace quorate::server
