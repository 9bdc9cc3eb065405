#include "broker/links/client/client.h"
#include "broker/message/properties.h"
#include "broker/net/pipe.h"
#include "broker/session/testing/doubles.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {

namespace {

// Consumes on one channel, and gives each message straight back.
struct Echo final : links::ChannelObserver {
  void OnCargo(links::Cargo cargo) override {
    if (client->Fits(cargo)) client->Publish(channel, cargo, /*mandatory=*/true);
    client->Release(cargo.cost);
  }
  void OnClosed(const links::Answer& /*reason*/) override {}

  links::Client* client = nullptr;
  uint16_t channel = 0;
};

// An input's parts are what another broker sends to a link.
bool RunLinkClient(std::string_view input) {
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
  return {JoinParts({
      SaidOn(0, ConnectionStart{.server_properties = fields::TableView(table)}, ConnectionTune{},
             ConnectionOpenOk{}),
      SaidOn(1, ChannelOpenOk{}, ChannelClose{.reply_code = 404}),
      SaidOn(1, ChannelOpenOk{}, QueueDeclareOk{}),
      SaidOn(2, ChannelOpenOk{}, BasicReceipt{1, 2, 1}, BasicDeliver{.delivery_tag = 1}) + content,
      SaidOn(0, ConnectionBlocked{}, ConnectionUnblocked{}),
      SaidOn(2, BasicReturn{}) + content + SaidOn(2, BasicAck{1}, BasicCancel{}, ChannelClose{}),
  })};
}

}  // namespace

const Target kLinkClient{"link_client", RunLinkClient, LinkClientSeeds};

}  // namespace quorate::fuzzing
