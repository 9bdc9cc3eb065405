#include "broker/links/client/client.h"

#include <algorithm>

#include "base/log.h"
#include "broker/amqp091/header_fitting.h"
#include "broker/fields/strings.h"
#include "broker/message/properties.h"

namespace quorate::links {
namespace {

using amqp091::FrameType;
using amqp091::ReplyCode;

fields::FieldView FieldOf(fields::TableView table, std::string_view name) {
  return table.Find(name).value_or(fields::FieldView());
}

template <typename Close>
Answer ReasonIn(const Close& close) {
  return {static_cast<ReplyCode>(close.reply_code), std::string(close.reply_text)};
}

bool IsListOfKeys(fields::FieldView header) {
  const auto keys = header.AsArray();
  if (!keys) return false;
  size_t longest = 0;
  for (const fields::FieldView key : *keys)
    longest = std::max(longest, key.AsString().value_or("").size());
  return longest <= fields::kMaxShortString;
}

// In AMQP 1.0 a CC or a BCC is a property like any other. Here a broker would close the channel
// over one that is no list of routing keys.
void RenameFalseCopies(std::string& encoded) {
  if (encoded.find("CC") == std::string::npos) return;
  message::Properties properties =
      message::Properties::Parse(encoded).value_or(message::Properties());
  const fields::TableView original = properties.headers.value_or(fields::TableView());
  std::string headers;
  for (const auto& [name, value] : original) {
    const bool is_false = (name == "CC" || name == "BCC") && !IsListOfKeys(value);
    const std::string_view other = name == "CC" ? "x-original-cc" : "x-original-bcc";
    fields::PutShortString(headers, is_false ? other : name);
    value.AppendTo(headers);
  }
  if (headers == original.bytes()) return;
  properties.headers = fields::TableView(headers);
  encoded = properties.Encode();
}

}  // namespace

Client::Client(Loop& loop, CargoBudget& budget, Address address, std::string name,
               std::unique_ptr<net::Socket> socket, std::function<void()> wake)
    : Peer(loop, budget, std::move(address), std::move(name), std::move(socket), std::move(wake)),
      advance_jobs_(loop, [this] { AdvanceJobs(); }) {
  Output().append(amqp091::kProtocolHeader);
}

// The connection.

void Client::CheckTime(Instant now, bool was_deaf) {
  if (asked_at_ && (was_deaf || !alarm_.empty())) asked_at_ = now;
  if (is_greeting_overdue()) return End("it does not answer as an AMQP 0-9-1 broker");
  if (asked_at_ && now - *asked_at_ > kLongestAnswer)
    return End("a request has gone unanswered for a minute");
  if (heartbeat_ == Duration(0)) return;
  if (silence() > 2 * heartbeat_) return End("it has missed its heartbeats");
  if (2 * own_silence() >= heartbeat_)
    amqp091::AppendFrame(Output(), {.type = FrameType::kHeartbeat});
}

void Client::SendClose() {
  Send(0, amqp091::ConnectionClose{.reply_code = static_cast<uint16_t>(ReplyCode::kSuccess)});
}

void Client::EndChannels(const Answer& reason) {
  while (!channels_.empty()) EndChannel(channels_.begin()->first, reason);
}

void Client::HandleConnectionMethod(std::string_view payload) {
  using namespace amqp091;  // NOLINT(google-build-using-namespace)
  switch (IdOf(payload)) {
    case ConnectionStart::kId:
      return Read<ConnectionStart>(payload, [this](const auto& start) { Greet(start); });
    case ConnectionTune::kId:
      return Read<ConnectionTune>(payload, [this](const auto& offer) { Tune(offer); });
    case ConnectionOpenOk::kId:
      if (state_ == State::kGreeting) state_ = State::kOpen;
      return wake_();
    case ConnectionBlocked::kId:
      return Read<ConnectionBlocked>(payload, [this](const auto& blocked) {
        alarm_ = Text("it blocks publishers: ", blocked.reason);
      });
    case ConnectionUnblocked::kId:
      alarm_.clear();
      return wake_();
    case ConnectionClose::kId:
      return Read<ConnectionClose>(payload, [this](const auto& close) {
        Send(0, ConnectionCloseOk{});
        // RabbitMQ refuses some declarations so.
        if (asked_at_ && close.cause != 0) AnswerJob(ReasonIn(close));
        End(std::string(close.reply_text));
      });
    default:
      // After its own close, that is the answer.
      End("it sent a method that was not expected");
  }
}

void Client::Greet(const amqp091::ConnectionStart& start) {
  using fields::FieldValue;
  if (std::exchange(has_greeted_, true)) return End("it began a second handshake");
  cluster_name_ = fields::FitShortString(
      FieldOf(start.server_properties, "cluster_name").AsString().value_or(""));
  const auto offered = FieldOf(start.server_properties, "capabilities").AsTable();
  takes_receipts_ = FieldOf(offered.value_or(fields::TableView()), amqp091::kReceiptsCapability)
                        .AsBool()
                        .value_or(false);

  fields::Table capabilities;
  for (const std::string_view name :
       {std::string_view("authentication_failure_close"),
        std::string_view("consumer_cancel_notify"), std::string_view("connection.blocked"),
        std::string_view("basic.nack"), amqp091::kReceiptsCapability}) {
    capabilities.Set(name, FieldValue::Bool(true));
  }
  fields::Table properties;
  properties.Set("product", FieldValue::String("Quorate"))
      .Set("connection_name", FieldValue::String(name_))
      .Set("capabilities", FieldValue::Nested(capabilities.view()));
  const std::string response =
      address_.is_external ? "" : '\0' + address_.user + '\0' + address_.password;
  Send(0, amqp091::ConnectionStartOk{
              properties.view(), address_.is_external ? "EXTERNAL" : "PLAIN", {response}, "en_US"});
}

void Client::Tune(const amqp091::ConnectionTune& offer) {
  if (channel_max_ != 0) return End("it began a second handshake");
  frame_max_ = offer.frame_max == 0
                   ? kLargestFrame
                   : std::clamp<size_t>(offer.frame_max, amqp091::kMinFrameMax, kLargestFrame);
  channel_max_ = offer.channel_max == 0 ? UINT16_MAX : offer.channel_max;
  heartbeat_ = std::chrono::seconds(address_.heartbeat_seconds);
  Send(0, amqp091::ConnectionTuneOk{channel_max_, static_cast<uint32_t>(frame_max_),
                                    address_.heartbeat_seconds});
  Send(0, amqp091::ConnectionOpen{.virtual_host = address_.vhost});
}

// Output.

std::string Client::Fit(uint16_t /*channel*/, Cargo& cargo) const {
  RenameFalseCopies(cargo.properties);
  const bool fits = cargo.properties.size() <= amqp091::RoomForProperties(frame_max_);
  return fits ? "" : "a message's properties do not fit its frame_max";
}

void Client::Publish(uint16_t channel, const Cargo& cargo, bool mandatory) {
  if (const message::Receipt& receipt = cargo.receipt; receipt && takes_receipts_) {
    Send(channel, amqp091::BasicReceipt{receipt.series, receipt.number, receipt.floor});
  }
  Send(channel,
       amqp091::BasicPublish{
           .exchange = cargo.exchange, .routing_key = cargo.routing_key, .mandatory = mandatory});
  amqp091::AppendContent(Output(), channel, cargo.properties, cargo.body, frame_max_);
}

// Input.

size_t Client::Parse(std::string_view bytes) {
  size_t used = 0;
  is_held_back_ = false;
  while (!ended()) {
    // RabbitMQ sends a content header whole, whatever was agreed.
    const amqp091::ParsedFrame parsed =
        amqp091::ParseFrame(bytes.substr(used), kLargestFrame + amqp091::kFrameOverhead);
    if (parsed.status == amqp091::ParsedFrame::Status::kIncomplete) break;
    if (parsed.status != amqp091::ParsedFrame::Status::kOk) {
      End("it does not speak AMQP 0-9-1");
      break;
    }
    is_held_back_ = !HasRoomFor(parsed.frame);
    if (is_held_back_) break;
    Handle(parsed.frame);
    used += parsed.size;
  }
  return used;
}

// A message that has begun can always finish.
bool Client::HasRoomFor(const amqp091::Frame& frame) const {
  if (frame.type != FrameType::kHeader) return true;
  const auto header = amqp091::ContentHeader::Parse(frame.payload);
  const auto channel = channels_.find(frame.channel);
  // One that comes back is not kept, and the confirms behind it free memory.
  if (!header || channel == channels_.end() || channel->second->is_closing ||
      channel->second->is_returned)
    return true;
  return HasRoomForMessage(std::min<uint64_t>(header->body_size, UINT32_MAX) +
                           frame.payload.size());
}

template <typename Method, typename Use>
void Client::Read(std::string_view payload, Use use) {
  const std::optional<Method> method = amqp091::ParseMethod<Method>(payload);
  if (!method) return End("it sent a malformed method");
  use(*method);
}

void Client::Handle(const amqp091::Frame& frame) {
  if (frame.type == FrameType::kHeartbeat) return;
  if (frame.channel == 0) return HandleConnectionMethod(frame.payload);
  // When two closes cross, the answer to this side's comes after the channel has gone.
  const auto found = channels_.find(frame.channel);
  if (found == channels_.end()) return;
  Channel& channel = *found->second;
  if (frame.type != channel.expected) return End("it sent a frame that was not expected");
  frame.type == FrameType::kMethod ? HandleMethod(frame.channel, channel, frame.payload)
                                   : HandleContent(channel, frame);
}

void Client::HandleMethod(uint16_t number, Channel& channel, std::string_view payload) {
  using namespace amqp091;  // NOLINT(google-build-using-namespace)
  ChannelObserver* observer = channel.is_closing ? nullptr : channel.observer;
  const auto confirm = [&](uint64_t tag, bool multiple, bool refused) {
    if (observer != nullptr) observer->OnConfirmed(tag, multiple, refused);
  };
  switch (const MethodId id = IdOf(payload)) {
    case BasicReceipt::kId:
      return Read<BasicReceipt>(payload, [&](const auto& given) {
        channel.cargo.receipt = {given.series, given.number, given.floor};
      });
    case BasicDeliver::kId:
      return Read<BasicDeliver>(payload, [&](const auto& delivery) {
        channel.cargo.tag = delivery.delivery_tag;
        channel.cargo.redelivered = delivery.redelivered;
        channel.cargo.exchange = delivery.exchange;
        channel.cargo.routing_key = delivery.routing_key;
        channel.expected = FrameType::kHeader;
      });
    case BasicReturn::kId:
      channel.is_returned = true;
      channel.expected = FrameType::kHeader;
      if (observer != nullptr) observer->OnReturned();
      return;
    case BasicAck::kId:
      return Read<BasicAck>(
          payload, [&](const auto& ack) { confirm(ack.delivery_tag, ack.multiple, false); });
    case BasicNack::kId:
      return Read<BasicNack>(
          payload, [&](const auto& nack) { confirm(nack.delivery_tag, nack.multiple, true); });
    case ChannelOpenOk::kId:
      return;
    case ChannelCloseOk::kId:
      if (channel.is_closing) EndChannel(number, {});
      return;
    case ChannelClose::kId:
      return Read<ChannelClose>(payload, [&](const auto& close) {
        Send(number, ChannelCloseOk{});
        Answer reason = ReasonIn(close);
        if (reason.ok()) reason.code = ReplyCode::kChannelError;
        EndChannel(number, reason);
        if (number == Errand::kChannel) AnswerJob(reason);
      });
    default:
      if (observer != nullptr) {
        if (id == BasicConsumeOk::kId) observer->OnStarted();
        if (id == BasicCancelOk::kId) observer->OnStopped();
        observer->OnMethod(id);
      }
      if (number != Errand::kChannel) return;
      const QueueDeclareOk counts = ParseMethod<QueueDeclareOk>(payload).value_or(QueueDeclareOk());
      AnswerJob({.messages = counts.messages, .consumers = counts.consumers});
  }
}

void Client::HandleContent(Channel& channel, const amqp091::Frame& frame) {
  Cargo& cargo = channel.cargo;
  const bool is_wanted = channel.observer != nullptr && !channel.is_closing && !channel.is_returned;
  if (frame.type == FrameType::kHeader) {
    const auto header = amqp091::ContentHeader::Parse(frame.payload);
    if (!header) return End("it sent a malformed content header");
    if (header->body_size > budget_.largest_body) {
      return End(Text("it has a message of ", header->body_size,
                      " bytes, and a link of this node carries up to ", budget_.largest_body));
    }
    channel.body_size = header->body_size;
    channel.expected = FrameType::kBody;
    if (is_wanted) {
      cargo.properties = header->properties;
      cargo.body.reserve(header->body_size);
      cargo.cost = kCargoOverhead + cargo.properties.size() + header->body_size;
      Hold(cargo.cost);
    }
  } else {
    if (frame.payload.size() > channel.body_size)
      return End("it sent a body that is longer than its header says");
    channel.body_size -= frame.payload.size();
    if (is_wanted) cargo.body.append(frame.payload);
  }
  if (channel.body_size > 0) return;
  channel.expected = FrameType::kMethod;
  channel.is_returned = false;
  if (!is_wanted) return Release(std::exchange(cargo, {}).cost);
  channel.observer->OnCargo(std::exchange(cargo, {}));
}

// Channels.

uint16_t Client::OpenChannel(ChannelObserver& observer) {
  // A number is not used again at once, so that a late answer cannot reach its next user.
  for (size_t tries = 0; tries < channel_max_; ++tries) {
    last_channel_ = last_channel_ < channel_max_ ? last_channel_ + 1 : Errand::kChannel;
    if (last_channel_ == Errand::kChannel || channels_.contains(last_channel_)) continue;
    channels_[last_channel_] = std::make_unique<Channel>(Channel{&observer});
    Send(last_channel_, amqp091::ChannelOpen{});
    return last_channel_;
  }
  return 0;
}

uint16_t Client::Subscribe(ChannelObserver& observer, const FlowPlan& plan) {
  const uint16_t channel = OpenChannel(observer);
  if (channel == 0) return 0;
  Send(channel, amqp091::BasicQos{.prefetch_count = plan.prefetch});
  Send(channel, amqp091::BasicConsume{.queue = plan.queue,
                                      .consumer_tag = plan.consumer_tag,
                                      .arguments = fields::TableView(plan.consumer_arguments)});
  return channel;
}

uint16_t Client::StartPublishing(ChannelObserver& observer, const FlowPlan& plan) {
  const uint16_t channel = OpenChannel(observer);
  if (channel == 0) return 0;
  if (plan.awaits_confirms) Send(channel, amqp091::ConfirmSelect{});
  if (!plan.aim.empty()) Send(channel, amqp091::BasicAim{plan.aim});
  return channel;
}

void Client::Unsubscribe(uint16_t channel, const FlowPlan& plan) {
  Send(channel, amqp091::BasicCancel{.consumer_tag = plan.consumer_tag});
}

void Client::Acknowledge(uint16_t channel, uint64_t tag) {
  Send(channel, amqp091::BasicAck{.delivery_tag = tag, .multiple = true});
}

void Client::CloseChannel(uint16_t channel) {
  if (std::exchange(channels_.at(channel)->is_closing, true)) return;
  ResumeSoon();
  Send(channel, amqp091::ChannelClose{.reply_code = static_cast<uint16_t>(ReplyCode::kSuccess)});
}

void Client::AbandonChannel(uint16_t channel) {
  channels_.at(channel)->observer = nullptr;
  CloseChannel(channel);
}

void Client::EndChannel(uint16_t number, const Answer& reason) {
  const std::unique_ptr<Channel> channel = std::move(channels_.extract(number).mapped());
  Release(channel->cargo.cost);
  if (channel->observer != nullptr) channel->observer->OnClosed(reason);
}

// Errands.

void Client::Run(Errand errand, const Lifetime& owner,
                 absl::AnyInvocable<void(const Answer&)> done) {
  jobs_.push_back({std::move(errand), owner.Refer(owner), std::move(done)});
  advance_jobs_.Schedule();
}

void Client::AdvanceJobs() {
  while (open() && !asked_at_ && !jobs_.empty()) {
    Job& job = jobs_.front();
    const bool is_wanted = job.owner.get() != nullptr;
    if (const std::string* frame = is_wanted ? job.errand.NextFrame() : nullptr) {
      if (channels_.try_emplace(Errand::kChannel, std::make_unique<Channel>()).second)
        Send(Errand::kChannel, amqp091::ChannelOpen{});
      Output().append(*frame);
      asked_at_ = loop_.Now();
      return;
    }
    Job finished = std::move(job);
    jobs_.pop_front();
    if (is_wanted) finished.done(finished.errand.outcome());
  }
}

void Client::AnswerJob(const Answer& answer) {
  if (!std::exchange(asked_at_, std::nullopt)) return;
  if (jobs_.front().owner.get() != nullptr) jobs_.front().errand.OnAnswer(answer);
  AdvanceJobs();
}

}  // namespace quorate::links
