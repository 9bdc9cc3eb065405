#include "broker/links/client/amqp10_client.h"

#include <algorithm>

#include "base/log.h"
#include "broker/message/amqp10/sections.h"

namespace quorate::links {
namespace {

constexpr std::string_view kNotAmqp10 = "it does not speak AMQP 1.0 with SASL";
// A busy broker withholds credit for less than this.
constexpr Duration kLongestWaitForCredit = std::chrono::seconds(1);

}  // namespace

Amqp10Client::Amqp10Client(Loop& loop, CargoBudget& budget, Address address, std::string name,
                           std::unique_ptr<net::Socket> socket, std::function<void()> wake)
    : Peer(loop, budget, std::move(address), std::move(name), std::move(socket), std::move(wake)) {
  Output().append(amqp10::kSaslHeader);
}

// The connection.

void Amqp10Client::CheckTime(Instant now, bool was_deaf) {
  if (is_greeting_overdue()) return End("it does not answer as an AMQP 1.0 broker");
  if (step_ != Step::kSessions) return;
  bool is_starved = false;
  bool is_unanswered = false;
  for (auto& [number, channel] : channels_) {
    const bool awaits_answer = channel.link().awaits_answer();
    if (was_deaf || !awaits_answer) channel.answered_at = now;
    if (awaits_answer || !channel.sender || channel.sender->has_credit()) channel.credited_at = now;
    is_unanswered = is_unanswered || now - channel.answered_at > kLongestAnswer;
    is_starved = is_starved || now - channel.credited_at > kLongestWaitForCredit;
  }
  alarm_ = is_starved ? "it gives no credit" : "";
  if (is_unanswered) return End("a request has gone unanswered for a minute");
  const Duration asked = address_.amqp10.idle_time_out;
  if (asked > Duration(0) && silence() > 2 * asked)
    return End("it has been silent for twice the idle time-out");
  if (open() && idle_time_out_ > Duration(0) && 2 * own_silence() >= idle_time_out_) {
    std::string& out = Output();
    amqp10::EndFrame(out, amqp10::BeginFrame(out, 0));
  }
}

void Amqp10Client::SendClose() { amqp10::AppendFrame(Output(), 0, amqp10::Close{}); }

void Amqp10Client::HandleHeader(std::string_view header) {
  const bool is_first = step_ == Step::kSaslHeader;
  if (header != (is_first ? amqp10::kSaslHeader : amqp10::kAmqpHeader))
    return End(std::string(kNotAmqp10));
  step_ = is_first ? Step::kMechanisms : Step::kOpen;
}

void Amqp10Client::HandleGreeting(const amqp10::Frame& frame) {
  const amqp10::Value& body = frame.performative;
  if (const auto offer = amqp10::Parse<amqp10::SaslMechanisms>(body);
      offer && step_ == Step::kMechanisms && body.IsSound())
    return LogIn(*offer);
  if (const auto outcome = amqp10::Parse<amqp10::SaslOutcome>(body);
      outcome && step_ == Step::kOutcome) {
    if (outcome->code == 0) return SendOpen();
    return End(Text("it has refused the login, with SASL code ", int{outcome->code}));
  }
  if (const auto open = amqp10::Parse<amqp10::Open>(body); open && step_ == Step::kOpen)
    return TakeOpen(*open);
  End("it sent a frame of the handshake that is malformed, or comes out of turn");
}

void Amqp10Client::LogIn(const amqp10::SaslMechanisms& offer) {
  std::string_view mechanism = "PLAIN";
  if (address_.amqp10.is_anonymous) mechanism = "ANONYMOUS";
  if (address_.is_external) mechanism = "EXTERNAL";
  if (!address_.is_local() && !offer.mechanisms.Lists(mechanism))
    return End(Text("it does not offer the SASL mechanism ", mechanism));
  const std::string response =
      mechanism == "PLAIN" ? '\0' + address_.user + '\0' + address_.password : "";
  amqp10::AppendFrame(Output(), 0, amqp10::SaslInit{{mechanism}, amqp10::Binary{response}},
                      amqp10::FrameType::kSasl);
  step_ = Step::kOutcome;
}

void Amqp10Client::SendOpen() {
  const Address::Amqp10& given = address_.amqp10;
  amqp10::Open open{.container_id = given.container_id.empty() ? name_ : given.container_id,
                    .hostname = given.hostname,
                    .max_frame_size = given.max_frame_size};
  if (given.idle_time_out > Duration(0))
    open.idle_time_out = static_cast<uint32_t>(given.idle_time_out.count());
  amqp10::AppendFrame(Output().append(amqp10::kAmqpHeader), 0, open);
  step_ = Step::kAmqpHeader;
}

void Amqp10Client::TakeOpen(const amqp10::Open& open) {
  frame_max_ = std::min(open.max_frame_size.value_or(UINT32_MAX), address_.amqp10.max_frame_size);
  if (frame_max_ < amqp10::kMinFrameMax)
    return End(Text("its max-frame-size is below ", amqp10::kMinFrameMax));
  channel_max_ = open.channel_max.value_or(UINT16_MAX);
  idle_time_out_ = Duration(open.idle_time_out.value_or(0));
  step_ = Step::kSessions;
  // Then a close follows, with the reason.
  if (open.properties.Find("amqp:connection-establishment-failed").AsBool() == true) return;
  state_ = State::kOpen;
  wake_();
}

// Input.

size_t Amqp10Client::Parse(std::string_view bytes) {
  std::string_view rest = bytes;
  is_held_back_ = false;
  while (!ended()) {
    const bool is_header = step_ == Step::kSaslHeader || step_ == Step::kAmqpHeader;
    const size_t size = is_header ? amqp10::kSaslHeader.size() : amqp10::SizeOfFrame(rest);
    if (size < amqp10::kFramePrefixSize || size > kLargestFrame) {
      End(Text("it sent a frame of ", size, " bytes, outside the limits of ",
               amqp10::kFramePrefixSize, " and ", kLargestFrame));
      break;
    }
    if (size > rest.size()) break;
    if (is_header) {
      HandleHeader(rest.substr(0, size));
    } else if (const auto frame = amqp10::Frame::Read(rest.substr(0, size))) {
      is_held_back_ = !frame->empty() && !HandleFrame(*frame);
      if (is_held_back_) break;
    } else {
      End("it sent a malformed frame");
    }
    rest.remove_prefix(size);
  }
  return bytes.size() - rest.size();
}

bool Amqp10Client::HandleFrame(const amqp10::Frame& frame) {
  const amqp10::Value& body = frame.performative;
  const auto channel = FindRemote(frame.channel);
  if (const auto close = amqp10::Parse<amqp10::Close>(body)) {
    if (state_ != State::kClosing) SendClose();
    End(TextOfError(close->error, "it has closed the connection"));
  } else if (step_ != Step::kSessions) {
    HandleGreeting(frame);
  } else if (state_ == State::kClosing) {
    // Nothing may follow its own close.
  } else if (const auto begin = amqp10::Parse<amqp10::Begin>(body)) {
    HandleBegin(frame.channel, *begin);
  } else if (channel == channels_.end()) {
    End("it sent a frame on a channel that has no session");
  } else {
    Amqp10Link& link = channel->second.link();
    // A message that has begun can always finish. Only its last frame tells its size.
    if (const auto transfer =
            link.awaits_message() ? amqp10::Parse<amqp10::Transfer>(body) : std::nullopt;
        transfer && !HasRoomForMessage(transfer->more ? UINT32_MAX : frame.payload.size()))
      return false;
    if (Amqp10Link::Violation violation = link.Handle(frame); !violation.empty()) {
      End(std::move(violation));
    } else if (link.finished()) {
      EndChannel(channel, Answer(link.outcome()));
    }
  }
  return true;
}

void Amqp10Client::HandleBegin(uint16_t remote_channel, const amqp10::Begin& begin) {
  const auto channel =
      channels_.find(static_cast<uint16_t>(begin.remote_channel.value_or(UINT16_MAX) + 1));
  if (channel == channels_.end() || channel->second.link().remote_channel() ||
      FindRemote(remote_channel) != channels_.end())
    return End("it began a session that was not asked for");
  channel->second.link().OnBegin(remote_channel, begin);
}

void Amqp10Client::CountHeld(size_t added, size_t removed) {
  Hold(added);
  if (removed > 0) Release(removed);
}

// Channels.

Amqp10Client::Channels::iterator Amqp10Client::FindRemote(uint16_t remote_channel) {
  return std::find_if(channels_.begin(), channels_.end(), [&](const auto& each) {
    return each.second.link().remote_channel() == remote_channel;
  });
}

uint16_t Amqp10Client::AddChannel() {
  uint16_t number = 1;
  while (channels_.contains(number)) ++number;
  if (number - 1 > channel_max_) return 0;
  channels_[number] = {.answered_at = loop_.Now(), .credited_at = loop_.Now()};
  return number;
}

uint16_t Amqp10Client::Subscribe(ChannelObserver& observer, const FlowPlan& plan) {
  const uint16_t number = AddChannel();
  if (number == 0) return 0;
  Host& host = *this;
  channels_[number].receiver = std::make_unique<Amqp10Receiver>(
      host, number - 1, observer, plan, budget_.largest_body + message::amqp10::kMostMetadataBytes,
      kCargoOverhead);
  return number;
}

uint16_t Amqp10Client::StartPublishing(ChannelObserver& observer, const FlowPlan& plan) {
  const uint16_t number = AddChannel();
  if (number == 0) return 0;
  Host& host = *this;
  channels_[number].sender =
      std::make_unique<Amqp10Sender>(host, number - 1, observer, plan, frame_max_);
  return number;
}

void Amqp10Client::CloseChannel(uint16_t channel) {
  channels_.at(channel).link().Close();
  ResumeSoon();
}

void Amqp10Client::AbandonChannel(uint16_t channel) {
  channels_.at(channel).link().Abandon();
  ResumeSoon();
}

void Amqp10Client::EndChannel(Channels::iterator channel, const Answer& reason) {
  const Channel gone = std::move(channels_.extract(channel).mapped());
  if (gone.receiver) Release(gone.receiver->TakeArrival().cost);
  if (ChannelObserver* observer = gone.link().observer()) observer->OnClosed(reason);
}

void Amqp10Client::EndChannels(const Answer& reason) {
  while (!channels_.empty()) EndChannel(channels_.begin(), reason);
}

void Amqp10Client::Unsubscribe(uint16_t channel, const FlowPlan& /*plan*/) {
  channels_.at(channel).receiver->Stop();
}

void Amqp10Client::Acknowledge(uint16_t channel, uint64_t tag) {
  channels_.at(channel).receiver->Acknowledge(tag);
}

// Publishing.

void Amqp10Client::Wake() {
  for (auto& [number, channel] : channels_) {
    if (!channel.sender || !channel.sender->has_credit()) continue;
    channel.credited_at = loop_.Now();
    alarm_.clear();
    wake_();
  }
}

bool Amqp10Client::HasCredit(uint16_t channel) const {
  return channels_.at(channel).sender->has_credit();
}

std::string Amqp10Client::Fit(uint16_t channel, Cargo& cargo) const {
  const uint64_t limit = channels_.at(channel).sender->largest_message();
  if (limit == 0 || cargo.body.size() <= limit) return "";
  return Text("a message of ", cargo.body.size(), " bytes is above its max-message-size of ",
              limit);
}

void Amqp10Client::Publish(uint16_t channel, const Cargo& cargo, bool /*mandatory*/) {
  channels_.at(channel).sender->Publish(cargo.body);
}

}  // namespace quorate::links
