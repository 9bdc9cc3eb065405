#include "broker/server/connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"
#include "broker/amqp/method_codec.h"

namespace quorate::server {
namespace {

using amqp::FrameType;
using amqp::ReplyCode;
using FrameStatus = amqp::ParsedFrame::Status;

// How long a closing client has to hang up after our last byte.
constexpr Duration kLingerTimeout = std::chrono::seconds(1);
// How long a client may go without reading, when it is closing or has much to read.
constexpr Duration kDrainTimeout = std::chrono::seconds(30);

}  // namespace

Connection::Connection(Services& services, Scheduler& scheduler, Client client,
                       std::unique_ptr<Socket> socket)
    : ChannelHost(services, std::move(client)),
      scheduler_(scheduler),
      socket_(std::move(socket)),
      handshake_(*this, mutable_client(), [this] { Open(); }) {}

Connection::~Connection() = default;

void Connection::Enter(State state) {
  state_ = state;
  time_in_state_ = Duration(0);
  RequestTurn();
}

void Connection::Open() {
  LogDebug("connection ", client().name, " opened by user '", client().user, "' in vhost '",
           client().vhost, "'");
  BeginTenancy();
  access_revision_ = services().gateway.topology().access_revision();
  Enter(State::kOpen);
}

void Connection::NoticeChangedRights() {
  const uint64_t revision = services().gateway.topology().access_revision();
  if (!open() || std::exchange(access_revision_, revision) == revision) return;
  if (const auto deletion = tenancy().access.DescribeDeletion()) return Expel(*deletion);
  for (const auto& [number, channel] : channels_) channel->CheckRights();
}

bool Connection::ConsumesFrom(QueueRef queue) const {
  return std::ranges::any_of(channels_,
                             [&](const auto& entry) { return entry.second->ConsumesFrom(queue); });
}

void Connection::Describe(proto::ConnectionReport& report, bool with_channels) {
  server::Describe(client(), report);
  const cluster::Gateway& gateway = services().gateway;
  report.set_incarnation(gateway.stream().incarnation.value());
  report.set_loop(gateway.stream().loop);
  if (!gateway.alarm().empty()) {
    report.set_state(blocked_ ? proto::ConnectionReport::BLOCKED
                              : proto::ConnectionReport::BLOCKING);
  } else if (!MayRead()) {
    report.set_state(proto::ConnectionReport::FLOW);
  }
  report.set_bytes_received(bytes_received_);
  report.set_bytes_sent(output().written());
  for (const auto& [number, channel] : channels_) {
    if (!channel->open()) continue;
    report.set_channel_count(report.channel_count() + 1);
    if (with_channels) channel->Describe(*report.add_channels());
  }
}

// Turns.

void Connection::RequestTurn() {
  if (!std::exchange(turn_requested_, true)) scheduler_.Schedule(shared_from_this());
}

void Connection::Wake(uint16_t number) {
  if (!std::exchange(channels_.at(number)->woken, true)) woken_.push_back(number);
  RequestTurn();
}

void Connection::TakeTurn() {
  if (finished()) return;
  slice().Begin();
  NoticeChangedRights();
  UnblockIfClear();
  AdvanceChannels();
  if (input_held_back_ && MayRead()) ParseBuffered();
  AdvanceClosing();
  Flush();
  if (state_ == State::kLingering && (!socket_ || (hang_up_ && output().size() == 0))) {
    socket_.reset();
    state_ = State::kFinished;
    return;
  }

  const bool may_read = MayRead();
  const bool wants_more = may_read && !input_held_back_;
  if (socket_ && wants_more != std::exchange(reading_, wants_more)) socket_->SetReading(wants_more);
  turn_requested_ = false;
  if (!woken_.empty() || (input_held_back_ && may_read) ||
      (!stalled_.empty() && MayHandleFrames())) {
    RequestTurn();
  }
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
    const bool stalled = !channel.Advance(MayHandleFrames());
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
}

void Connection::OnWritable() {
  socket_full_ = false;
  RequestTurn();
}

// Input.

bool Connection::MayHandleFrames() {
  return usage().unapplied < kMaxUnappliedBytes && usage().pending_gets < kMaxPendingGets &&
         unwindowed_output() < kMaxUnwindowedOutput && services().gateway.serving();
}

bool Connection::MayRead() {
  return closing() || (!blocked_ && !handshake_.waiting() && usage().deferred < kMaxDeferredBytes &&
                       MayHandleFrames());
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
                             ? amqp::kProtocolHeader.size()
                             : amqp::ParseFrame(input_.view(), SIZE_MAX).size;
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
  const bool alarm = !closing() && !services().gateway.alarm().empty();
  while (!input_garbled_) {
    // Like RabbitMQ, it forgives clients that take frame_max for the size of the payload.
    const amqp::ParsedFrame parsed =
        amqp::ParseFrame(bytes.substr(used), client().frame_max + amqp::kFrameOverhead);
    if (parsed.status == FrameStatus::kIncomplete) return used;
    if (handshake_.waiting() || slice().over() ||
        (usage().pending_gets >= kMaxPendingGets && !closing())) {
      input_held_back_ = true;
      return used;
    }
    if (parsed.status != FrameStatus::kOk) {
      RefuseFrame(parsed);
    } else if (alarm && BlocksOn(parsed.frame)) {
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
  if (bytes.size() < amqp::kProtocolHeader.size()) return 0;
  if (bytes.starts_with(amqp::kProtocolHeader) || bytes.starts_with(amqp::kOlderProtocolHeader)) {
    if (socket_) mutable_client().tls = socket_->DescribeTls();
    handshake_.Start();
    state_ = State::kHandshake;
  } else {
    LogInfo("connection ", client().name, " does not speak AMQP 0-9-1");
    output().buffer().append(amqp::kProtocolHeader);
    input_garbled_ = true;
    hang_up_ = true;
    Enter(State::kLingering);
  }
  return amqp::kProtocolHeader.size();
}

void Connection::RefuseFrame(const amqp::ParsedFrame& parsed) {
  input_garbled_ = true;
  std::string detail = "a frame does not end with the byte 206";
  if (parsed.status == FrameStatus::kUnknownType) {
    detail = Text("unknown frame type ", static_cast<int>(parsed.frame.type));
  } else if (parsed.status == FrameStatus::kTooLarge) {
    detail =
        Text("a frame of ", parsed.size, " bytes is larger than frame_max, ", client().frame_max);
  }
  Refuse({{ReplyCode::kFrameError, detail}});
}

void Connection::HandleFrame(const amqp::Frame& frame) {
  if (frame.type == FrameType::kHeartbeat) {
    if (frame.channel != 0)
      Refuse({{ReplyCode::kUnexpectedFrame, "heartbeats belong on channel 0"}});
  } else if (frame.channel == 0) {
    if (frame.type == FrameType::kMethod) return HandleConnectionMethod(frame.payload);
    Refuse({{ReplyCode::kUnexpectedFrame, "content on channel 0"}});
  } else if (state_ != State::kOpen) {
    Refuse({{ReplyCode::kChannelError, "the connection is not open"}});
  } else if (frame.channel > client().channel_max) {
    Refuse({{ReplyCode::kNotAllowed,
             Text("channel ", frame.channel, " is above the negotiated channel_max (",
                  client().channel_max, ")")}});
  } else {
    std::unique_ptr<Channel>& channel = channels_[frame.channel];
    if (channel == nullptr) channel = std::make_unique<Channel>(*this, frame.channel);
    channel->Receive(frame);
  }
}

void Connection::HandleConnectionMethod(std::string_view payload) {
  const amqp::MethodId id = amqp::IdOf(payload);
  if (id == amqp::ConnectionClose::kId) {
    if (std::exchange(close_requested_, true)) return;
    if (state_ == State::kLingering) Send(0, amqp::ConnectionCloseOk{});
    BeginClosing();
  } else if (closing()) {
    hang_up_ = hang_up_ || (id == amqp::ConnectionCloseOk::kId && state_ == State::kLingering);
  } else if (amqp::ClassOf(id) != amqp::ClassOf(amqp::ConnectionClose::kId)) {
    Refuse({{ReplyCode::kChannelError, Text(DescribeMethod(id), " cannot use channel 0")}, id});
  } else if (state_ == State::kHandshake) {
    handshake_.Handle(payload);
  } else if (id == amqp::ConnectionUpdateSecret::kId) {
    // Passwords do not expire, so there is nothing to renew.
    Send(0, amqp::ConnectionUpdateSecretOk{});
  } else {
    Refuse({{ReplyCode::kChannelError, Text(DescribeMethod(id), " on an open connection")}, id});
  }
}

// Alarms.

bool Connection::BlocksOn(const amqp::Frame& frame) {
  if (state_ != State::kOpen || frame.type != FrameType::kMethod ||
      amqp::IdOf(frame.payload) != amqp::BasicPublish::kId) {
    return false;
  }
  blocked_ = true;
  input_held_back_ = true;
  if (client().understands_blocked) Send(0, amqp::ConnectionBlocked{services().gateway.alarm()});
  return true;
}

void Connection::UnblockIfClear() {
  if (!blocked_ || closing() || !services().gateway.alarm().empty()) return;
  blocked_ = false;
  if (client().understands_blocked) Send(0, amqp::ConnectionUnblocked{});
}

// Closing.

void Connection::Refuse(Failure failure) {
  if (!closing()) Fail(std::move(failure));
}

// Even while closing, since a frame that was deferred before the client's close may fail.
void Connection::Fail(Failure failure) {
  if (failure_) return;
  LogWarning("connection ", client().name, ": closing: ", failure.error.text);
  failure_ = std::move(failure);
  BeginClosing();
}

void Connection::Shutdown() {
  shutting_down_ = true;
  if (closing()) return;
  failure_ = Failure{{ReplyCode::kConnectionForced, "the node is shutting down"}};
  BeginClosing();
}

void Connection::Expel(std::string_view reason) {
  Refuse({{ReplyCode::kConnectionForced, reason}});
}

void Connection::Abort(std::string_view reason) {
  if (state_ >= State::kLingering) return;
  channels_.clear();
  handshake_.End();
  if (state_ == State::kAwaitingHeader) return Drop(reason);
  // A close-ok would claim that everything before it was applied.
  close_requested_ = false;
  failure_ = Failure{{ReplyCode::kConnectionForced, reason}};
  SayLastWords();
}

void Connection::OnDisconnected() {
  if (state_ == State::kOpen) {
    LogInfo("connection ", client().name, " ended without connection.close");
  }
  socket_.reset();
  RequestTurn();
}

void Connection::Drop(std::string_view reason) {
  LogWarning("connection ", client().name, ": dropped: ", reason);
  socket_.reset();
  BeginClosing();
  RequestTurn();
}

void Connection::BeginClosing() {
  if (closing()) return;
  handshake_.End();
  if (state_ == State::kAwaitingHeader) socket_.reset();
  if (state_ != State::kOpen) return SayLastWords();
  Enter(State::kClosingChannels);
  for (const auto& [number, channel] : channels_) channel->End();
}

void Connection::AdvanceClosing() {
  if (!socket_ && (!input_held_back_ || blocked_ || state_ != State::kOpen)) BeginClosing();
  if (state_ != State::kClosingChannels || !channels_.empty()) return;
  Enter(State::kDeletingQueues);
  services().admin.ReleaseConnection(client().number, [weak = weak_from_this()] {
    const std::shared_ptr<Connection> self = weak.lock();
    if (self && self->state_ == State::kDeletingQueues) self->SayLastWords();
  });
}

void Connection::SayLastWords() {
  Enter(State::kLingering);
  EndTenancy();
  if (failure_ && failure_->error.code == ReplyCode::kAccessRefused &&
      !client().understands_login_refusal) {
    hang_up_ = true;
  } else if (failure_) {
    Send(0, failure_->As<amqp::ConnectionClose>());
  }
  if (close_requested_) Send(0, amqp::ConnectionCloseOk{});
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
  // Acknowledgements may be waiting in the socket of a node that has only paused.
  const bool serving = state_ == State::kOpen && services().gateway.serving();
  const Instant now = services().gateway.loop().Now();
  const Duration passed = now - std::exchange(ticked_at_, now);
  Excuse(serving && reading_ ? std::max(passed - (2 * kTick), Duration(0)) : passed);
  for (const auto& [number, channel] : channels_) {
    if (serving) channel->CheckDeadlines(HeardTime());
    if (time_since_read_ > kTick) channel->Shrink();
  }

  if (state_ == State::kLingering) {
    CheckLingering();
  } else if (state_ < State::kOpen && time_in_state_ > services().options.handshake_timeout) {
    Drop(Text("the handshake took longer than ", services().options.handshake_timeout.count(),
              " ms"));
  } else if (output().size() > kMaxStalledOutput && time_since_write_ > kDrainTimeout) {
    Drop(Text("the client has stopped reading, with more than ", kMaxStalledOutput,
              " bytes to come"));
  } else if ((blocked_ || (socket_full_ && (!reading_ || closing()))) && socket_->IsPeerGone()) {
    // Other pauses end by themselves, and then the rest of the input is read.
    OnDisconnected();
  } else {
    CheckHeartbeats();
  }
}

void Connection::CheckHeartbeats() {
  const Duration interval = std::chrono::seconds(client().heartbeat_seconds);
  if (interval == Duration(0)) return;
  if (time_since_read_ > 2 * interval) {
    Drop(Text("missed heartbeats from client, timeout: ", client().heartbeat_seconds, "s"));
  } else if (2 * time_since_write_ >= interval && output().size() == 0) {
    amqp::AppendFrame(output().buffer(), {.type = FrameType::kHeartbeat});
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

}  // namespace quorate::server
