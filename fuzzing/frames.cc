#include <tuple>

#include "base/log.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/message/properties.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {
namespace {

// NOLINTNEXTLINE(google-build-using-namespace): it names dozens of methods.
using namespace amqp091;

// Those with arguments that a client may send.
using Methods = std::tuple<ConnectionStartOk, ConnectionTuneOk, ConnectionOpen, ConnectionClose,
                           ConnectionUpdateSecret, ChannelOpen, ChannelFlow, ChannelClose,
                           AccessRequest, ExchangeDeclare, ExchangeDelete, ExchangeBind,
                           ExchangeUnbind, QueueDeclare, QueueBind, QueuePurge, QueueDelete,
                           QueueUnbind, BasicQos, BasicConsume, BasicCancel, BasicPublish, BasicGet,
                           BasicAck, BasicReject, BasicRecover, BasicNack, ConfirmSelect>;

template <typename Method>
std::string FrameOf(const Method& method) {
  std::string frame;
  AppendMethod(frame, 1, method);
  return frame;
}

// Unused bits are not kept, so it is the second encoding that must equal the first.
template <typename Method>
bool ParsesAs(std::string_view payload) {
  const std::optional<Method> method = ParseMethod<Method>(payload);
  if (!method) return false;
  const std::string frame = FrameOf(*method);
  CHECK(frame.size() == payload.size() + kFrameOverhead);
  const auto again = ParseMethod<Method>(ParseFrame(frame, SIZE_MAX).frame.payload);
  CHECK(again && FrameOf(*again) == frame);
  return HasUtf8Names(*method);
}

bool IsValid(const Frame& frame) {
  if (frame.type == FrameType::kMethod) {
    return std::apply(
        [&](auto... kinds) { return (ParsesAs<decltype(kinds)>(frame.payload) || ...); },
        Methods());
  }
  if (frame.type != FrameType::kHeader) return true;
  const std::optional<ContentHeader> header = ContentHeader::Parse(frame.payload);
  if (!header) return false;
  const absl::StatusOr<message::Properties> properties =
      message::Properties::Parse(header->properties);
  CHECK(!properties.ok() || properties->Encode() == header->properties);
  return properties.ok();
}

bool RunFrames(std::string_view input) {
  bool valid = true;
  while (!input.empty()) {
    const ParsedFrame parsed = ParseFrame(input, kMinFrameMax);
    if (parsed.status != ParsedFrame::Status::kOk) return false;
    std::string again;
    AppendFrame(again, parsed.frame);
    CHECK(again == input.substr(0, parsed.size));
    valid = IsValid(parsed.frame) && valid;
    input.remove_prefix(parsed.size);
  }
  return valid;
}

std::vector<std::string> FramesSeeds() {
  auto seeds = std::apply([](auto... kinds) { return std::vector{FrameOf(kinds)...}; }, Methods());
  const std::string table = SampleTable();
  seeds.push_back(FrameOf(QueueDeclare{.queue = "é", .arguments = TableView(table)}));
  const message::Properties properties{
      .content_type = "a/b", .headers = TableView(table), .priority = 1, .timestamp = 1};
  AppendContent(seeds.emplace_back(), 1, properties.Encode(), "body", kMinFrameMax);
  return seeds;
}

}  // namespace

const Target kFrames{"frames", RunFrames, FramesSeeds};

}  // namespace quorate::fuzzing
