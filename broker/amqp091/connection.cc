#include "broker/amqp091/connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/client_log.h"
#include "base/log.h"
#include "broker/amqp091/codec/methods.h"

namespace quorate::amqp091 {
namespace {

using session::kMaxStalledOutput;
using FrameStatus = ParsedFrame::Status;

constexpr Duration kTick = session::LoopClients::kTick;
// How long a closing client has to hang up after our last byte.
constexpr Duration kLingerTimeout = std::chrono::seconds(1);
// How long a client may go without reading, when it is closing or has much to read.
constexpr Duration kDrainTimeout = std::chrono::seconds(30);

}  // namespace

void Connection::Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                        const Options& options, std::unique_ptr<net::Socket> socket, net::Link link,
                        HandOver hand_over) {
  if (!clients.takes_connections()) return;
  auto connection = std::make_unique<Connection>(clients, &gatekeeper, options, std::move(socket),
                                                 std::move(link));
  connection->hand_over_ = std::move(hand_over);
  connection->socket_->Start(*connection);
  clients.AddConnection(std::move(connection));
}

void Connection::AcceptAs(session::Principal principal, session::LoopClients& clients,
                          const Options& options, std::unique_ptr<net::Socket> socket,
                          net::Link link) {
  if (!clients.takes_connections()) return;
  auto connection =
      std::make_unique<Connection>(clients, nullptr, options, std::move(socket), std::move(link));
  connection->identification().ActAs(std::move(principal));
  connection->socket_->Start(*connection);
  clients.AddConnection(std::move(connection));
}

Connection::Connection(session::LoopClients& clients, auth::Gatekeeper* gatekeeper,
                       const Options& options, std::unique_ptr<net::Socket> socket, net::Link link)
    : ChannelHost(clients, options, std::move(link)),
      socket_(std::move(socket)),
      handshake_(*this, gatekeeper, agreed_, [this] { Enter(State::kOpen); }) {}

Connection::~Connection() = default;

void Connection::Enter(State state) {
  state_ = state;
  time_in_state_ = Duration(0);
  RequestTurn();
}

void Connection::DescribeProtocol(proto::ConnectionReport& report) const {
  report.set_frame_max(agreed_.frame_max);
  report.set_channel_max(agreed_.channel_max);
  report.set_heartbeat_seconds(agreed_.heartbeat_seconds);
  report.set_bytes_received(bytes_received_);
  if (!MayRead()) report.set_state(proto::ConnectionReport::FLOW);
}

// Turns.

void Connection::Wake(uint16_t number) {
  if (!std::exchange(channels_.at(number)->woken, true)) woken_.push_back(number);
  RequestTurn();
}

Connection::Next Connection::TakeTurn() {
  slice().Begin();
  NoticeChangedRights();
  if (Unblock() && agreed_.understands_blocked) Send(0, ConnectionUnblocked{});
  AdvanceChannels();
  if (input_held_back_ && MayRead()) ParseBuffered();
  if (speaks_amqp10_ && socket_ && state_ == State::kAwaitingHeader) {
    hand_over_(std::move(socket_), info().link, input_.view());
    return Next::kDestroy;
  }
  AdvanceClosing();
  Flush();
  if (state_ == State::kLingering && (!socket_ || (hang_up_ && output().size() == 0))) {
    return Next::kDestroy;
  }
  CountMemory();

  const bool may_read = MayRead();
  const bool wants_more = may_read && !input_held_back_;
  if (socket_ && wants_more != std::exchange(reading_, wants_more)) socket_->SetReading(wants_more);
  const bool has_more = !woken_.empty() || (input_held_back_ && may_read) ||
                        (!stalled_.empty() && MayHandleRequests());
  return has_more ? Next::kAnotherTurn : Next::kWait;
}

void Connection::AdvanceChannels() {
  std::vector<uint16_t> numbers = std::exchange(stalled_, {});
  numbers.insert(numbers.end(), woken_.begin(), woken_.end());
  woken_.clear();
  for (const uint16_t number : numbers) {
    const auto found = channels_.find(number);
    if (found == channels_.end()) continue;
    Channel& channel = *found->second;
    // What wakes it from within is seen to before Advance() returns.
    channel.woken = true;
    const bool stalled = !channel.Advance(MayHandleRequests());
    channel.woken = false;
    if (stalled && std::ranges::find(stalled_, number) == stalled_.end()) {
      stalled_.push_back(number);
    }
    if (channel.finished()) channels_.erase(found);
  }
}

// Output.

void Connection::Flush() {
  if (!socket_) return output().Discard();
  if (socket_full_) return;
  if (output().WriteTo(*socket_) > 0) time_since_write_ = Duration(0);
  socket_full_ = output().size() > 0;
  OnWritten();
}

void Connection::OnWritable() {
  socket_full_ = false;
  RequestTurn();
}

// Input.

bool Connection::MayRead() const {
  return closing() || (!holds_publish() && !handshake_.waiting() &&
                       deferred_bytes_ < kMaxDeferredBytes && MayHandleRequests());
}

void Connection::OnRead(std::string_view bytes) {
  time_since_read_ = Duration(0);
  bytes_received_ += bytes.size();
  slice().Begin();
  RequestTurn();
  NoticeChangedRights();
  input_held_back_ = input_held_back_ || !MayRead();
  // Only a frame that straddles two reads is copied.
  while (!input_.empty() && !bytes.empty() && !input_held_back_) {
    const size_t whole = state_ == State::kAwaitingHeader
                             ? kProtocolHeader.size()
                             : ParseFrame(input_.view(), SIZE_MAX).size;
    const std::string_view part = bytes.substr(0, whole - input_.size());
    input_.back().append(part);
    bytes.remove_prefix(part.size());
    ParseBuffered();
  }
  if (!input_held_back_) bytes.remove_prefix(Parse(bytes));
  input_.back().append(bytes);
}

void Connection::ParseBuffered() {
  input_held_back_ = false;
  input_.Consume(Parse(input_.view()));
}

size_t Connection::Parse(std::string_view bytes) {
  size_t used = 0;
  if (state_ == State::kAwaitingHeader) {
    used = ParseProtocolHeader(bytes);
    if (used == 0) return 0;
  }
  while (!input_garbled_) {
    // Like RabbitMQ, it forgives clients that take frame_max for the size of the payload.
    const ParsedFrame parsed = ParseFrame(bytes.substr(used), agreed_.frame_max + kFrameOverhead);
    if (parsed.status == FrameStatus::kIncomplete) return used;
    if (handshake_.waiting() || slice().over() || (IsTooFarAhead() && !closing())) {
      input_held_back_ = true;
      return used;
    }
    if (parsed.status != FrameStatus::kOk) {
      RefuseFrame(parsed);
    } else if (BlocksOn(parsed.frame)) {
      return used;
    } else {
      HandleFrame(parsed.frame);
      used += parsed.size;
      slice().CountFrame();
    }
  }
  return bytes.size();
}

size_t Connection::ParseProtocolHeader(std::string_view bytes) {
  if (bytes.size() < kProtocolHeader.size()) return 0;
  // Its fifth byte says which layer comes first.
  speaks_amqp10_ = hand_over_ && bytes.starts_with("AMQP") &&
                   bytes.substr(5, 3) == std::string_view("\1\0\0", 3);
  if (speaks_amqp10_) {
    input_held_back_ = true;
    return 0;
  }
  if (bytes.starts_with(kProtocolHeader) || bytes.starts_with(kOlderProtocolHeader)) {
    if (socket_) set_tls(socket_->DescribeTls());
    handshake_.Start();
    state_ = State::kHandshake;
  } else {
    LogOfClient(LogLevel::kInfo, "connection ", info().name(), " does not speak AMQP 0-9-1");
    output().buffer().append(kProtocolHeader);
    input_garbled_ = true;
    hang_up_ = true;
    Enter(State::kLingering);
  }
  return kProtocolHeader.size();
}

void Connection::RefuseFrame(const ParsedFrame& parsed) {
  input_garbled_ = true;
  std::string detail = "a frame does not end with the byte 206";
  if (parsed.status == FrameStatus::kUnknownType) {
    detail = Text("unknown frame type ", static_cast<int>(parsed.frame.type));
  } else if (parsed.status == FrameStatus::kTooLarge) {
    detail =
        Text("a frame of ", parsed.size, " bytes is larger than frame_max, ", agreed_.frame_max);
  }
  Refuse({ReplyCode::kFrameError, detail});
}

void Connection::HandleFrame(const Frame& frame) {
  if (frame.type == FrameType::kHeartbeat) {
    if (frame.channel != 0) Refuse({ReplyCode::kUnexpectedFrame, "heartbeats belong on channel 0"});
  } else if (frame.channel == 0) {
    if (frame.type == FrameType::kMethod) return HandleConnectionMethod(frame.payload);
    Refuse({ReplyCode::kUnexpectedFrame, "content on channel 0"});
  } else if (state_ != State::kOpen) {
    Refuse({ReplyCode::kChannelError, "the connection is not open"});
  } else if (frame.channel > agreed_.channel_max) {
    Refuse({ReplyCode::kNotAllowed,
            Text("channel ", frame.channel, " is above the negotiated channel_max (",
                 agreed_.channel_max, ")")});
  } else {
    std::unique_ptr<Channel>& channel = channels_[frame.channel];
    if (channel == nullptr) channel = std::make_unique<Channel>(*this, frame.channel);
    channel->Receive(frame);
  }
}

void Connection::HandleConnectionMethod(std::string_view payload) {
  const MethodId id = IdOf(payload);
  if (id == ConnectionClose::kId) {
    if (std::exchange(close_requested_, true)) return;
    if (state_ == State::kLingering) Send(0, ConnectionCloseOk{});
    Close();
  } else if (closing()) {
    hang_up_ = hang_up_ || (id == ConnectionCloseOk::kId && state_ == State::kLingering);
  } else if (ClassOf(id) != ClassOf(ConnectionClose::kId)) {
    Refuse({ReplyCode::kChannelError, Text(DescribeMethod(id), " cannot use channel 0"), id});
  } else if (state_ == State::kHandshake) {
    handshake_.Handle(payload);
  } else if (id == ConnectionUpdateSecret::kId) {
    handshake_.UpdateSecret(payload);
  } else {
    Refuse({ReplyCode::kChannelError, Text(DescribeMethod(id), " on an open connection"), id});
  }
}

// Alarms.

bool Connection::BlocksOn(const Frame& frame) {
  if (state_ != State::kOpen || frame.type != FrameType::kMethod ||
      IdOf(frame.payload) != BasicPublish::kId || !HoldsPublish()) {
    return false;
  }
  input_held_back_ = true;
  if (blocked() && agreed_.understands_blocked) {
    Send(0, ConnectionBlocked{fields::FitShortString(block_reason())});
  }
  return true;
}

// Closing.

void Connection::Refuse(Failure failure) {
  if (!closing()) Fail(std::move(failure));
}

// Even while closing, since a frame that was deferred before the client's close may fail.
void Connection::Fail(Failure failure) {
  if (failure_) return;
  LogOfClient(LogLevel::kWarning, "connection ", info().name(), ": closing: ", failure.text);
  failure_ = std::move(failure);
  Close();
}

void Connection::Shutdown() {
  shutting_down_ = true;
  if (closing()) return;
  failure_ = Failure{ReplyCode::kConnectionForced, "the node is shutting down"};
  Close();
}

void Connection::Expel(std::string_view reason) { Refuse({ReplyCode::kConnectionForced, reason}); }

void Connection::Abort(std::string_view reason) {
  if (state_ >= State::kLingering) return;
  channels_.clear();
  handshake_.End();
  if (state_ == State::kAwaitingHeader) return Drop(reason);
  // A close-ok would claim that everything before it was applied.
  close_requested_ = false;
  failure_ = Failure{ReplyCode::kConnectionForced, reason};
  SayLastWords();
}

void Connection::OnDisconnected() {
  if (state_ == State::kOpen) {
    LogOfClient(LogLevel::kInfo, "connection ", info().name(), " ended without connection.close");
  }
  socket_.reset();
  RequestTurn();
}

void Connection::Drop(std::string_view reason) {
  LogOfClient(LogLevel::kWarning, "connection ", info().name(), ": dropped: ", reason);
  socket_.reset();
  Close();
  RequestTurn();
}

void Connection::Close() {
  if (closing()) return;
  BeginClosing();
  handshake_.End();
  if (state_ == State::kAwaitingHeader) socket_.reset();
  if (state_ != State::kOpen) return SayLastWords();
  Enter(State::kClosingChannels);
  for (const auto& [number, channel] : channels_) channel->End();
}

void Connection::AdvanceClosing() {
  if (!socket_ && (!input_held_back_ || blocked() || state_ != State::kOpen)) Close();
  if (closing() && (!socket_ || failure_)) GiveUpOnClient();
  if (state_ != State::kClosingChannels || !channels_.empty()) return;
  Enter(State::kDeletingQueues);
  ReleaseSession([this] { SayLastWords(); });
}

void Connection::SayLastWords() {
  Enter(State::kLingering);
  DropSession();
  if (failure_ && failure_->code == ReplyCode::kAccessRefused &&
      !agreed_.understands_login_refusal) {
    hang_up_ = true;
  } else if (failure_) {
    Send(0, failure_->As<ConnectionClose>());
  }
  if (close_requested_) Send(0, ConnectionCloseOk{});
}

// Time.

void Connection::Tick() {
  if (!socket_ || !reading_ || !stalled_.empty()) RequestTurn();
  NoticeChangedRights();
  if (!socket_) return;
  time_in_state_ += kTick;
  time_since_write_ += kTick;
  time_since_read_ = reading_ ? time_since_read_ + kTick : Duration(0);

  if (time_since_write_ > kTick) output().Shrink();
  if (time_since_read_ > kTick) input_.Shrink();
  if (time_since_read_ > kTick) {
    for (const auto& [number, channel] : channels_) channel->Shrink();
  }
  TickSession(/*is_heard=*/reading_, bytes_received_);

  if (state_ == State::kLingering) {
    CheckLingering();
  } else if (state_ < State::kOpen && time_in_state_ > clients().options().handshake_timeout) {
    Drop(Text("the handshake took longer than ", clients().options().handshake_timeout.count(),
              " ms"));
  } else if (output().size() > kMaxStalledOutput && time_since_write_ > kDrainTimeout) {
    Drop(Text("the client has stopped reading, with more than ", kMaxStalledOutput,
              " bytes to come"));
  } else if (output().size() > 0 && MustDropReader(time_since_write_)) {
    Drop(Text("the client has stopped reading, and others need the memory of its ", output().size(),
              " bytes"));
  } else if ((blocked() || (socket_full_ && (!reading_ || closing()))) && socket_->IsPeerGone()) {
    // Other pauses end by themselves, and then the rest of the input is read.
    OnDisconnected();
  } else {
    CheckHeartbeats();
  }
}

void Connection::CheckHeartbeats() {
  const Duration interval = std::chrono::seconds(agreed_.heartbeat_seconds);
  if (interval == Duration(0)) return;
  if (time_since_read_ > 2 * interval) {
    Drop(Text("missed heartbeats from client, timeout: ", agreed_.heartbeat_seconds, "s"));
  } else if (2 * time_since_write_ >= interval && output().size() == 0) {
    AppendFrame(output().buffer(), {.type = FrameType::kHeartbeat});
    RequestTurn();
  }
}

void Connection::CheckLingering() {
  const Duration waited =
      shutting_down_ ? time_in_state_ : std::min(time_in_state_, time_since_write_);
  if (waited > (output().size() > 0 && !shutting_down_ ? kDrainTimeout : kLingerTimeout)) {
    OnDisconnected();
  }
}

}  // namespace quorate::amqp091
