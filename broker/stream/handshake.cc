#include "broker/stream/handshake.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "broker/catalog/topology/topology.h"
#include "broker/fields/strings.h"
#include "broker/session/login.h"

namespace quorate::stream {

namespace {

std::vector<std::string> MechanismsOf(const Host& host) {
  return absl::StrSplit(ToAbsl(host.Mechanisms()), ' ');
}

session::Credentials CredentialsIn(const Host& host, std::string_view mechanism,
                                   std::string_view response) {
  return session::ReadCredentials(mechanism, response, host.info().tls.get(),
                                  host.clients().options().certificate_login)
      .value_or(session::Credentials());
}

}  // namespace

bool Handshake::Handle(FrameReader& frame) {
  const Key key = frame.key();
  // Clients differ in whether their Tune is a response.
  if (frame.is_response() && key != Key::kTune) return false;
  if (key == Key::kPeerProperties && !is_logged_in_) {
    Greet(frame);
  } else if (key == Key::kSaslHandshake) {
    ListMechanisms(frame);
  } else if (key == Key::kSaslAuthenticate && is_logged_in_ == host_.open()) {
    Authenticate(frame);
  } else if (key == Key::kTune && is_logged_in_) {
    Tune(frame);
  } else if (key == Key::kOpen && is_logged_in_ && !host_.open()) {
    Open(frame);
  } else if (key == Key::kCommandVersions && is_logged_in_) {
    ExchangeVersions(frame);
  } else {
    return false;
  }
  return true;
}

void Handshake::Greet(FrameReader& frame) {
  constexpr size_t kMostProperties = 64;
  const auto correlation = frame.Fixed<uint32_t>();
  Pairs given = frame.StringPairs();
  if (!host_.IsWhole(frame)) return;
  given.resize(std::min(given.size(), kMostProperties));
  fields::Table properties;
  for (const auto& [name, value] : given)
    properties.Set(fields::FitShortString(name), fields::FieldValue::String(value));
  host_.set_properties(properties.bytes());

  const std::string cluster_name = catalog::SiteName(host_.clients().topology());
  host_.Respond(Key::kPeerProperties, correlation, Code::kOk)
      .Put(Pairs{{"product", host_.clients().options().product},
                 {"version", session::kRabbitMqVersion},
                 {"quorate_version", QUORATE_VERSION},
                 {"platform", "C++"},
                 {"cluster_name", cluster_name}});
}

void Handshake::ListMechanisms(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  if (!host_.IsWhole(frame)) return;
  const std::vector<std::string> mechanisms = MechanismsOf(host_);
  FrameWriter response = host_.Respond(Key::kSaslHandshake, correlation, Code::kOk);
  response.PutCount(mechanisms.size());
  for (const std::string& mechanism : mechanisms) response.Put(mechanism);
}

void Handshake::Authenticate(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const std::string_view mechanism = frame.String();
  const std::string_view response = frame.empty() ? "" : frame.Sized();
  if (!host_.IsWhole(frame)) return;
  if (std::ranges::count(MechanismsOf(host_), mechanism) == 0) {
    return RefuseLogin(
        correlation, Code::kMechanismNotSupported,
        Text("the mechanism '", fields::FitShortString(mechanism), "' is not offered"));
  }
  if (is_logged_in_) return Renew(correlation, mechanism, response);

  login_name_ = CredentialsIn(host_, mechanism, response).user;
  waiting_ = true;
  host_.identification().LogIn(
      gatekeeper_, mechanism, response, [this, correlation](const Refusal& refusal) {
        waiting_ = false;
        if (refusal) return RefuseLogin(correlation, Code::kAuthenticationFailure, refusal->text);
        is_logged_in_ = true;
        host_.Respond(Key::kSaslAuthenticate, correlation, Code::kOk);
        host_.Send(Key::kTune)
            .Put(kOfferedFrameSize)
            .Put(uint32_t{host_.options().heartbeat_seconds});
      });
}

void Handshake::Renew(uint32_t correlation, std::string_view mechanism, std::string_view response) {
  if (mechanism != host_.info().mechanism)
    return RefuseLogin(correlation, Code::kCannotChangeMechanism,
                       "a connection keeps its mechanism");
  const session::Credentials credentials = CredentialsIn(host_, mechanism, response);
  if (credentials.user != login_name_)
    return RefuseLogin(correlation, Code::kCannotChangeUsername, "a connection keeps its user");
  waiting_ = true;
  host_.identification().UpdateSecret(
      credentials.password.value_or(""), [this, correlation](const Refusal& refusal) {
        waiting_ = false;
        if (refusal) return RefuseLogin(correlation, Code::kAuthenticationFailure, refusal->text);
        host_.Respond(Key::kSaslAuthenticate, correlation, Code::kOk);
      });
}

void Handshake::RefuseLogin(uint32_t correlation, Code code, std::string_view reason) {
  host_.Respond(Key::kSaslAuthenticate, correlation, code);
  host_.Fail(code, reason);
}

void Handshake::Tune(FrameReader& frame) {
  frame_max_ = frame.Fixed<uint32_t>();
  heartbeat_seconds_ = frame.Fixed<uint32_t>();
  host_.IsWhole(frame);
}

void Handshake::Open(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const std::string_view vhost = frame.String();
  if (!host_.IsWhole(frame)) return;
  waiting_ = true;
  host_.OpenSession(std::string(vhost), [this, correlation](const Refusal& refusal) {
    waiting_ = false;
    if (refusal) {
      host_.Respond(Key::kOpen, correlation, Code::kVhostAccessFailure);
      return host_.Fail(Code::kVhostAccessFailure, refusal->text);
    }
    const net::Endpoint address = host_.advertised();
    const std::string port = Text(address.port);
    host_.Respond(Key::kOpen, correlation, Code::kOk)
        .Put(Pairs{{"advertised_host", address.host}, {"advertised_port", port}});
    on_open_();
  });
}

void Handshake::ExchangeVersions(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  for (auto left = frame.Fixed<uint32_t>(); left > 0 && frame.ok(); --left) {
    const auto key = static_cast<Key>(frame.Fixed<uint16_t>());
    frame.Fixed<uint16_t>();
    if (frame.Fixed<uint16_t>() >= 2 && key == Key::kDeliver) takes_deliver_2_ = true;
  }
  if (!host_.IsWhole(frame)) return;

  // One client finds Publish by its position, so every key is listed, in order.
  constexpr auto kLastKey = static_cast<uint16_t>(Key::kDeleteSuperStream);
  FrameWriter response = host_.Respond(Key::kCommandVersions, correlation, Code::kOk);
  response.PutCount(kLastKey);
  for (uint16_t key = 1; key <= kLastKey; ++key) {
    const bool has_second =
        static_cast<Key>(key) == Key::kPublish || static_cast<Key>(key) == Key::kDeliver;
    response.Put(key).Put(uint16_t{1}).Put(static_cast<uint16_t>(has_second ? 2 : 1));
  }
}

}  // namespace quorate::stream
