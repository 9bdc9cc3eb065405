#include "broker/amqp10/connection.h"

#include <chrono>
#include <utility>

#include "base/client_log.h"
#include "broker/amqp10/session.h"
#include "broker/auth/token.h"

namespace quorate::amqp10 {

namespace {

constexpr Duration kTick = session::LoopClients::kTick;
// Before the open, a frame needs room only for a token and for the client's properties.
constexpr size_t kLargestHandshakeFrame = auth::kLargestToken + (8 << 10);

}  // namespace

void Connection::Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                        const Options& options, std::unique_ptr<net::Socket> socket, net::Link link,
                        std::string_view received) {
  if (!clients.takes_connections()) return;
  auto connection = std::make_unique<Connection>(clients, &gatekeeper, options, std::move(socket),
                                                 std::move(link));
  connection->Start(received);
  clients.AddConnection(std::move(connection));
}

void Connection::AcceptAs(session::Principal principal, session::LoopClients& clients,
                          const Options& options, std::unique_ptr<net::Socket> socket,
                          net::Link link) {
  if (!clients.takes_connections()) return;
  auto connection =
      std::make_unique<Connection>(clients, nullptr, options, std::move(socket), std::move(link));
  connection->identification().ActAs(std::move(principal));
  connection->Start();
  clients.AddConnection(std::move(connection));
}

Connection::Connection(session::LoopClients& clients, auth::Gatekeeper* gatekeeper,
                       const Options& options, std::unique_ptr<net::Socket> socket, net::Link link)
    : Host(clients, options, std::move(socket), std::move(link)),
      handshake_(*this, gatekeeper, [this] { Enter(State::kOpen); }) {}

Connection::~Connection() = default;

void Connection::Enter(State state) {
  state_ = state;
  time_in_state_ = Duration(0);
  RequestTurn();
}

void Connection::DescribeProtocol(proto::ConnectionReport& report) const {
  report.set_speaks_amqp10(true);
  report.set_container_id(handshake_.container_id());
  report.set_frame_max(frame_max());
  report.set_channel_max(handshake_.channel_max());
  report.set_heartbeat_seconds(static_cast<uint32_t>(handshake_.idle_time_out().count() / 1000));
  report.set_bytes_received(bytes_received_);
  if (!MayRead()) report.set_state(proto::ConnectionReport::FLOW);
  for (const auto& [channel, each] : sessions_) {
    if (each->is_open()) each->Describe(*report.add_sessions());
  }
}

// Turns.

Connection::Next Connection::TakeTurn() {
  slice_.Begin();
  NoticeChangedRights();
  Unblock();
  AdvanceParts();
  for (const uint16_t channel : std::exchange(finished_, {})) sessions_.erase(channel);
  awaits_parts_ = false;
  ResumeInput();
  AdvanceClosing();
  WriteOutput();
  if (state_ == State::kLingering && (!socket_ || (hangs_up_ && output_.empty())))
    return Next::kDestroy;
  CountMemory();
  return UpdateReading() || HasWork() ? Next::kAnotherTurn : Next::kWait;
}

// Input.

bool Connection::MayRead() const {
  if (state_ > State::kOpen) return true;
  // Only a flow can release what waits for a session's window, so that must not stop the reading.
  const size_t most_unread =
      is_socket_full_ ? session::kMaxUnwindowedOutput
                      : 2 * session::kMaxOutputForReplies + clients().options().max_message_size;
  return !handshake_.waiting() && !awaits_parts_ && parked_bytes_ < kMostParkedBytes &&
         MayTakeInput() && unwindowed_output() < most_unread;
}

size_t Connection::SizeOfNextFrame(std::string_view start) const {
  return handshake_.expects_header() ? kSaslHeader.size() : SizeOfFrame(start);
}

size_t Connection::Parse(std::string_view bytes) {
  std::string_view rest = bytes;
  bool may_read = MayRead();
  for (size_t size = SizeOfNextFrame(rest);
       !is_garbled_ && AdmitsFrame(size) && size <= rest.size(); size = SizeOfNextFrame(rest)) {
    has_frames_waiting_ = !may_read || slice_.over() || !HandleFrame(rest.substr(0, size));
    if (has_frames_waiting_) break;
    rest.remove_prefix(size);
    slice_.CountFrame();
    // Only this part of it can change with each frame.
    may_read = state_ > State::kOpen || (!IsTooFarAhead() && parked_bytes_ < kMostParkedBytes);
  }
  return is_garbled_ ? bytes.size() : bytes.size() - rest.size();
}

bool Connection::AdmitsFrame(size_t size) {
  // What follows a login or an open may be of another kind than is expected now.
  if (handshake_.waiting()) {
    has_frames_waiting_ = true;
    return false;
  }
  const size_t largest = state_ == State::kHandshake ? kLargestHandshakeFrame : options().frame_max;
  is_garbled_ = size < kFramePrefixSize || size > largest;
  if (is_garbled_)
    Fail({Fault::kFramingError, Text("a frame of ", size, " bytes is outside the limits of ",
                                     kFramePrefixSize, " and ", largest)});
  return !is_garbled_;
}

bool Connection::HandleFrame(std::string_view bytes) {
  if (handshake_.expects_header()) {
    if (state_ == State::kHandshake) handshake_.HandleHeader(bytes);
    return true;
  }
  const std::optional<Frame> frame = Frame::Read(bytes);
  if (!frame || (frame->type != FrameType::kAmqp && state_ == State::kOpen)) {
    Fail({Fault::kFramingError, "a frame is malformed, or of the wrong type"});
  } else if (frame->empty()) {
    return true;
  } else if (state_ == State::kHandshake) {
    handshake_.Handle(*frame);
  } else if (frame->performative.Is(amqp10::Close::kType)) {
    // Its messages come first.
    awaits_parts_ = state_ == State::kOpen && parked_bytes_ > 0;
    if (awaits_parts_) return false;
    client_has_closed_ = true;
    hangs_up_ = hangs_up_ || state_ == State::kLingering;
    Close();
  } else if (state_ == State::kOpen) {
    awaits_parts_ = !HandleOfSession(*frame);
  }
  return !awaits_parts_;
}

bool Connection::HandleOfSession(const Frame& frame) {
  const auto found = sessions_.find(frame.channel);
  if (found != sessions_.end() &&
      !(found->second->was_ended_by_client() && frame.performative.Is(Begin::kType)))
    return found->second->Handle(frame);
  if (found != sessions_.end()) return false;
  const std::optional<Begin> begin = amqp10::Parse<Begin>(frame.performative);
  if (frame.channel > handshake_.channel_max()) {
    Fail({Fault::kFramingError, Text("channel ", frame.channel, " is above the channel-max of ",
                                     handshake_.channel_max())});
  } else if (!begin || begin->remote_channel) {
    Fail({Fault::kIllegalState,
          Text("channel ", frame.channel, " has no session, and its frame begins none")});
  } else {
    sessions_[frame.channel] = std::make_unique<Session>(*this, frame.channel, *begin);
  }
  return true;
}

// Closing.

void Connection::Fail(Fault fault) {
  if (state_ > State::kOpen) return;
  LogOfClient(LogLevel::kWarning, "connection ", info().name(), ": closing: ", fault.description);
  fault_ = std::move(fault);
  Close();
}

void Connection::Shutdown() {
  if (state_ <= State::kOpen) fault_ = {Fault::kForced, "the node is shutting down"};
  Close();
}

void Connection::Abort(std::string_view reason) {
  if (state_ == State::kLingering) return;
  sessions_.clear();
  handshake_.End();
  // A close without an error would claim that everything before it was applied.
  fault_ = {Fault::kForced, std::string(reason)};
  SayLastWords();
}

// It may be called from within the parts, so they end in the next turn.
void Connection::Close() {
  RequestTurn();
  if (state_ > State::kOpen) return;
  BeginClosing();
  handshake_.End();
  awaits_parts_ = false;
  if (state_ == State::kHandshake) return SayLastWords();
  Enter(State::kEndingSessions);
  for (const auto& [channel, each] : sessions_) each->GiveUp();
}

void Connection::AdvanceClosing() {
  // What a client that has gone has sent is still handled, unless it must wait for that client.
  if (!socket_ && ((!has_frames_waiting_ && parked_bytes_ == 0) || blocked() ||
                   state_ != State::kOpen || unwindowed_output() >= session::kMaxUnwindowedOutput))
    Close();
  if (state_ != State::kEndingSessions) return;
  if (!socket_ || fault_) GiveUpOnClient();
  if (!sessions_.empty()) return;
  Enter(State::kDeletingQueues);
  ReleaseSession([this] { SayLastWords(); });
}

void Connection::SayLastWords() {
  Enter(State::kLingering);
  DropSession();
  const bool can_close = handshake_.PrepareToClose();
  const std::string error = ErrorOf(fault_);
  if (can_close) Send(0, amqp10::Close{Value::Of(error)});
  hangs_up_ = client_has_closed_ || !can_close;
}

// Time.

void Connection::Tick() {
  NoticeChangedRights();
  if (parked_bytes_ > 0) RequestTurn();
  if (!CountTick()) return;
  time_in_state_ += kTick;
  if (state_ == State::kLingering) return CheckLingering(time_in_state_, fault_.has_value());
  for (const auto& [channel, each] : sessions_) each->Tick();
  if (CheckClient(state_ == State::kHandshake, time_in_state_, /*heartbeat=*/Duration(0)))
    CheckIdleness();
}

void Connection::CheckIdleness() {
  const bool has_moved = std::exchange(progress_at_last_tick_, held_progress_) != held_progress_;
  time_held_ = held_bytes_ == 0 || has_moved ? Duration(0) : time_held_ + kTick;
  if (MustDropReader(time_held_)) {
    return Drop(Text("the client has stopped taking deliveries, and others need the memory of its ",
                     held_bytes_, " bytes"));
  }
  const Duration longest_silence = 2 * std::chrono::seconds(options().heartbeat_seconds);
  if (longest_silence > Duration(0) && time_since_read_ > longest_silence) {
    Fail({Fault::kLimitExceeded,
          Text("no frame has come from the client for ", longest_silence.count() / 1000, " s")});
  }
  const Duration wanted = handshake_.idle_time_out();
  if (state_ != State::kHandshake && wanted > Duration(0) &&
      2 * (time_since_write_ + kTick) > wanted && output_.empty()) {
    std::string& out = buffer();
    EndFrame(out, BeginFrame(out, 0));
  }
}

}  // namespace quorate::amqp10
