#include "broker/links/carriers/translation.h"
#include "broker/links/client/amqp10_client.h"
#include "broker/links/client/client.h"
#include "broker/message/amqp10/sections.h"
#include "broker/message/properties.h"
#include "broker/net/pipe.h"
#include "broker/session/testing/doubles.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {

namespace {

// Consumes on one channel, and gives each message straight back.
struct Echo final : links::ChannelObserver {
  void OnCargo(links::Cargo cargo) override {
    if (client->Fit(channel, cargo).empty()) client->Publish(channel, cargo, /*mandatory=*/true);
    client->Release(cargo.cost);
  }
  void OnClosed(const links::Answer& /*reason*/) override {}

  links::Client* client = nullptr;
  uint16_t channel = 0;
};

// The same in AMQP 1.0, with a channel for each way. It also converts each message.
struct Relay final : links::ChannelObserver {
  struct Outlet final : links::ChannelObserver {
    void OnCargo(links::Cargo /*cargo*/) override { CHECK(false); }
    void OnClosed(const links::Answer& /*reason*/) override { channel = 0; }

    uint16_t channel = 0;
  };

  void OnCargo(links::Cargo cargo) override {
    links::Cargo converted = cargo;
    links::TranslateToAmqp091(converted);
    CHECK(message::Properties::Parse(converted.properties).ok());
    links::TranslateToAmqp10(converted);
    for (links::Cargo* each : {&cargo, &converted}) {
      links::Forward(*each, {}, "");
      CHECK(message::amqp10::Sections::Split(each->body).has_value());
    }
    if (outlet.channel != 0 && peer->HasCredit(outlet.channel) &&
        peer->Fit(outlet.channel, cargo).empty())
      peer->Publish(outlet.channel, cargo, /*mandatory=*/false);
    peer->Acknowledge(channel, cargo.tag);
    peer->Release(cargo.cost);
  }
  void OnClosed(const links::Answer& /*reason*/) override {}

  links::Peer* peer = nullptr;
  uint16_t channel = 0;
  Outlet outlet;
};

bool RunAmqp10Client(std::string_view input) {
  session::testing::ManualLoop loop;
  links::CargoBudget budget{1 << 20, 1 << 20};
  auto [own, broker] = net::NewPipe(loop, loop);
  Relay relay;
  links::Amqp10Client client(loop, budget, links::Address(), "link", std::move(own), [] {});
  relay.peer = &client;
  for (const std::string_view part : SplitParts(input)) {
    if (client.open() && relay.channel == 0) {
      relay.channel = client.Subscribe(relay, {.prefetch = 2});
      relay.outlet.channel = client.StartPublishing(relay.outlet, {});
    }
    broker->Write(part);
    loop.RunFor(Duration(50));
    client.Tick();
  }
  return client.open();
}

bool RunAmqp091Client(std::string_view input) {
  session::testing::ManualLoop loop;
  links::CargoBudget budget{1 << 20, 1 << 20};
  auto [own, broker] = net::NewPipe(loop, loop);
  Echo echo;
  const Lifetime lifetime;
  auto client = std::make_unique<links::Client>(loop, budget, links::Address(), "link",
                                                std::move(own), [] {});
  echo.client = client.get();
  links::Errand errand;
  errand.Ensure(amqp091::QueueDeclare{.queue = "q"});
  client->Run(std::move(errand), lifetime, [](const links::Answer& /*outcome*/) {});
  for (const std::string_view part : SplitParts(input)) {
    if (client->open() && echo.channel == 0) echo.channel = client->OpenChannel(echo);
    broker->Write(part);
    loop.RunFor(Duration(50));
    client->Tick();
  }
  const bool is_open = client->open();
  client.reset();
  CHECK(budget.bytes == 0);
  return is_open;
}

// An input's parts are what another broker sends to a link. Its start picks the protocol.
bool RunLinkClient(std::string_view input) {
  return input.starts_with("AMQP") ? RunAmqp10Client(input) : RunAmqp091Client(input);
}

template <typename... Performatives>
std::string FramesOn(uint16_t channel, const Performatives&... performatives) {
  std::string frames;
  (amqp10::AppendFrame(frames, channel, performatives), ...);
  return frames;
}

std::string TransferFrame(const amqp10::Transfer& transfer, std::string_view payload) {
  std::string frame = FramesOn(0, transfer).append(payload);
  amqp10::EndFrame(frame, 0);
  return frame;
}

std::string Amqp10ClientSeed() {
  using amqp10::Role;
  using amqp10::Value;
  const std::string table = SampleTable();
  links::Cargo cargo{
      .properties =
          message::Properties{.headers = fields::TableView(table), .message_id = "m"}.Encode(),
      .body = std::string(600, 'b')};
  links::TranslateToAmqp10(cargo);
  const std::string source = amqp10::Encode(amqp10::Source());
  const std::string target = amqp10::Encode(amqp10::Target());
  const std::string accepted = amqp10::Encode(amqp10::Accepted());
  const std::string error = amqp10::Encode(amqp10::Condition{{"amqp:not-found"}, "gone"});
  return JoinParts({
      std::string(amqp10::kSaslHeader) +
          FramesOn(0, amqp10::SaslMechanisms{}, amqp10::SaslOutcome{}),
      std::string(amqp10::kAmqpHeader) +
          FramesOn(0, amqp10::Open{.max_frame_size = amqp10::kMinFrameMax, .idle_time_out = 100}),
      FramesOn(0, amqp10::Begin{0}, amqp10::Attach{.source = Value::Of(source)}),
      FramesOn(1, amqp10::Begin{1},
               amqp10::Attach{.role = Role::kReceiver, .target = Value::Of(target)},
               amqp10::Flow{.incoming_window = 1, .handle = 0, .link_credit = 5, .echo = true}),
      TransferFrame({.delivery_id = 7, .more = true}, cargo.body.substr(0, 20)) +
          TransferFrame({}, cargo.body.substr(20)) +
          TransferFrame({.delivery_id = 8, .aborted = true}, ""),
      FramesOn(
          1, amqp10::Flow{.next_incoming_id = 1, .incoming_window = 9},
          amqp10::Disposition{.role = Role::kReceiver, .last = 3, .state = Value::Of(accepted)}),
      FramesOn(0, amqp10::Detach{.error = Value::Of(error)}, amqp10::End{}),
  });
}

template <typename... Methods>
std::string SaidOn(uint16_t channel, const Methods&... methods) {
  std::string frames;
  (amqp091::AppendMethod(frames, channel, methods), ...);
  return frames;
}

std::vector<std::string> LinkClientSeeds() {
  using namespace amqp091;  // NOLINT(google-build-using-namespace)
  const std::string table = SampleTable();
  std::string content;
  AppendContent(content, 2, message::kNoProperties, "body", kMinFrameMax);
  return {Amqp10ClientSeed(),
          JoinParts({
              SaidOn(0, ConnectionStart{.server_properties = fields::TableView(table)},
                     ConnectionTune{}, ConnectionOpenOk{}),
              SaidOn(1, ChannelOpenOk{}, ChannelClose{.reply_code = 404}),
              SaidOn(1, ChannelOpenOk{}, QueueDeclareOk{}),
              SaidOn(2, ChannelOpenOk{}, BasicReceipt{1, 2, 1}, BasicDeliver{.delivery_tag = 1}) +
                  content,
              SaidOn(0, ConnectionBlocked{}, ConnectionUnblocked{}),
              SaidOn(2, BasicReturn{}) + content +
                  SaidOn(2, BasicAck{1}, BasicCancel{}, ChannelClose{}),
          })};
}

}  // namespace

const Target kLinkClient{"link_client", RunLinkClient, LinkClientSeeds};

}  // namespace quorate::fuzzing
