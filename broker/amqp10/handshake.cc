#include "broker/amqp10/handshake.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "broker/message/conversion.h"

namespace quorate::amqp10 {

namespace {

constexpr std::string_view kVhostPrefix = "vhost:";
// As in RabbitMQ. Empty frames are sent in ticks.
constexpr Duration kShortestIdleTimeOut = 2 * session::LoopClients::kTick;

}  // namespace

void Handshake::HandleHeader(std::string_view header) {
  const bool is_first = step_ == Step::kFirstHeader;
  const std::string_view expected = is_first ? kSaslHeader : kAmqpHeader;
  host_.buffer().append(expected);
  if (header != expected)
    return host_.Fail({Fault::kNotAllowed, is_first ? "a client of AMQP 1.0 must log in with SASL"
                                                    : "the protocol header after SASL is wrong"});
  step_ = is_first ? Step::kInit : Step::kOpen;
  if (!is_first) return;
  std::vector<std::string_view> names;
  for (const absl::string_view name : absl::StrSplit(ToAbsl(host_.Mechanisms()), ' '))
    names.push_back(FromAbsl(name));
  std::string mechanisms;
  Writer(mechanisms).Texts(Code::kSymbol32, names);
  AppendFrame(host_.buffer(), 0, SaslMechanisms{Value::Of(mechanisms)}, FrameType::kSasl);
}

void Handshake::Handle(const Frame& frame) {
  const Value body =
      frame.performative.IsSound() && (frame.type == FrameType::kAmqp) == (step_ == Step::kOpen)
          ? frame.performative
          : Value();
  if (const auto init = Parse<SaslInit>(body); init && step_ == Step::kInit) {
    mechanism_ = fields::FitShortString(init->mechanism.text);
    if (init->initial_response || mechanism_ != "PLAIN")
      return LogIn(init->initial_response.value_or(Binary()).bytes);
    step_ = Step::kResponse;
    return AppendFrame(host_.buffer(), 0, SaslChallenge(), FrameType::kSasl);
  }
  if (const auto answer = Parse<SaslResponse>(body); answer && step_ == Step::kResponse)
    return LogIn(answer->response.bytes);
  if (const auto open = Parse<Open>(body); open && step_ == Step::kOpen) return TakeOpen(*open);
  host_.Fail({Fault::kDecodeError, "a frame of the handshake is malformed, or comes out of turn"});
}

void Handshake::LogIn(std::string_view response) {
  if (gatekeeper_ == nullptr) return Conclude(std::nullopt);
  waiting_ = true;
  host_.identification().LogIn(*gatekeeper_, mechanism_, response,
                               [this](const Refusal& refusal) { Conclude(refusal); });
}

void Handshake::Conclude(const Refusal& refusal) {
  waiting_ = false;
  AppendFrame(host_.buffer(), 0, SaslOutcome{static_cast<uint8_t>(refusal ? 1 : 0)},
              FrameType::kSasl);
  if (refusal) return host_.Fail(Fault::Of(*refusal));
  step_ = Step::kSecondHeader;
}

void Handshake::TakeOpen(const Open& open) {
  const Options& options = host_.options();
  container_id_ = fields::FitShortString(open.container_id);
  channel_max_ = std::min(open.channel_max.value_or(UINT16_MAX),
                          static_cast<uint16_t>(options.most_sessions - 1));
  idle_time_out_ = Duration(open.idle_time_out.value_or(0));
  host_.set_properties(message::TableOfMap(open.properties));
  if (open.max_frame_size.value_or(kMinFrameMax) < kMinFrameMax)
    return host_.Fail({Fault::kNotAllowed, Text("max-frame-size must be at least ", kMinFrameMax)});
  host_.set_frame_max(std::min(open.max_frame_size.value_or(UINT32_MAX), options.frame_max));
  if (idle_time_out_ > Duration(0) && idle_time_out_ < kShortestIdleTimeOut) {
    return host_.Fail({Fault::kNotAllowed, Text("idle-time-out must be at least ",
                                                kShortestIdleTimeOut.count(), " ms")});
  }
  // An older node could not read its messages in a shard's log.
  if (host_.clients().topology().version() < catalog::kAmqp10Version) {
    return host_.Fail({Fault::kForced,
                       "AMQP 1.0 needs every node to run this release; finish the upgrade first"});
  }
  const std::string_view hostname = open.hostname.value_or("");
  waiting_ = true;
  host_.OpenSession(
      std::string(hostname.starts_with(kVhostPrefix) ? hostname.substr(kVhostPrefix.size())
                                                     : catalog::kDefaultVhost),
      [this](const Refusal& refusal) {
        waiting_ = false;
        if (refusal) return host_.Fail({Fault::kNotAllowed, refusal->text});
        SendOpen(/*is_refusal=*/false);
        on_open_();
      });
}

void Handshake::SendOpen(bool is_refusal) {
  const session::LoopClients& clients = host_.clients();
  const std::string& node = clients.options().node_name;
  const std::string cluster = catalog::SiteName(clients.topology());
  std::string properties;
  Writer out(properties);
  out.Compound(Code::kMap32, [&] {
    const auto texts = std::to_array<std::pair<std::string_view, std::string_view>>(
        {{"product", clients.options().product},
         {"version", session::kRabbitMqVersion},
         {"quorate_version", QUORATE_VERSION},
         {"platform", "C++"},
         {"node", node},
         {"cluster_name", cluster}});
    for (const auto& [key, text] : texts) {
      out.Symbol(key);
      out.String(text);
    }
    if (!is_refusal) return 2 * texts.size();
    // By this a client knows that a close follows.
    out.Symbol("amqp:connection-establishment-failed");
    out.Bool(true);
    return 2 * (texts.size() + 1);
  });
  std::string capabilities;
  Writer(capabilities)
      .Texts(Code::kSymbol32,
             std::to_array<std::string_view>({"LINK_PAIR_V1_0", "ANONYMOUS-RELAY"}));
  Open open{.container_id = node,
            .max_frame_size = host_.options().frame_max,
            .channel_max = channel_max_,
            .offered_capabilities = Value::Of(capabilities),
            .properties = Value::Of(properties)};
  if (host_.options().heartbeat_seconds > 0)
    open.idle_time_out = uint32_t{host_.options().heartbeat_seconds} * 1000 / 2;
  step_ = Step::kDone;
  host_.Send(0, open);
}

bool Handshake::PrepareToClose() {
  if (step_ == Step::kOpen) SendOpen(/*is_refusal=*/true);
  return step_ == Step::kDone;
}

}  // namespace quorate::amqp10
