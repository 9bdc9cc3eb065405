#include "broker/stomp/connection.h"

#include <algorithm>
#include <utility>

#include "base/client_log.h"
#include "broker/auth/token.h"
#include "broker/fields/field_table.h"
#include "broker/stomp/conversation.h"
#include "proto/clients.pb.h"

namespace quorate::stomp {

namespace {

constexpr Duration kTick = session::LoopClients::kTick;
// Before the login, a frame needs room only for a token and a few headers.
constexpr size_t kLargestConnectFrame = auth::kLargestToken + (8 << 10);

}  // namespace

void Connection::Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                        const Options& options, std::unique_ptr<net::Socket> socket,
                        net::Link link) {
  if (!clients.takes_connections()) return;
  auto connection = std::make_unique<Connection>(clients, gatekeeper, options, std::move(socket),
                                                 std::move(link));
  connection->Start();
  clients.AddConnection(std::move(connection));
}

Connection::Connection(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                       const Options& options, std::unique_ptr<net::Socket> socket, net::Link link)
    : Host(clients, options, std::move(socket), std::move(link)), gatekeeper_(gatekeeper) {}

Connection::~Connection() = default;

void Connection::Enter(State state) {
  state_ = state;
  // The whole handshake has one deadline.
  if (state >= State::kOpen) time_in_state_ = Duration(0);
  Wake();
}

void Connection::DescribeProtocol(proto::ConnectionReport& report) const {
  report.set_protocol(Text(info().link.is_web ? "Web " : "", "STOMP ", NameOf(version())));
  report.set_frame_max(static_cast<uint32_t>(options().max_frame_size));
  report.set_heartbeat_seconds(static_cast<uint32_t>(heart_beats_.of_client.count() / 1000));
  report.set_bytes_received(bytes_received_);
  if (!MayHandleRequests() || holds_publish()) report.set_state(proto::ConnectionReport::FLOW);
}

Connection::Next Connection::TakeTurn() {
  is_woken_ = false;
  slice_.Begin();
  NoticeChangedRights();
  Unblock();
  if (conversation_) conversation_->Advance();
  ResumeInput();
  if (conversation_) conversation_->AfterInput(closing() ? 0 : input_.size());
  AdvanceClosing();
  Flush();
  OnWritten();
  if (state_ == State::kLingering && (!socket_ || (!fault_ && output_.empty())))
    return Next::kDestroy;
  CountMemory();
  return UpdateReading() || is_woken_ ? Next::kAnotherTurn : Next::kWait;
}

// Input.

bool Connection::MayRead() const {
  if (closing()) return true;
  return state_ != State::kLoggingIn && !holds_publish() &&
         (!conversation_ || conversation_->work().takes_frame()) && MayHandleRequests();
}

size_t Connection::Parse(std::string_view bytes) {
  std::string_view rest = bytes;
  while (!closing()) {
    rest.remove_prefix(Scanner::CountFiller(rest));
    if (rest.empty()) break;
    has_frames_waiting_ = !MayRead() || slice_.over();
    if (has_frames_waiting_) break;
    if (!scanner_.Scan(rest,
                       state_ == State::kOpen ? options().max_frame_size : kLargestConnectFrame)) {
      if (const Refusal& refusal = scanner_.refusal())
        Refuse(refusal->text, Frame(rest.substr(0, scanner_.head_size()), "", version()));
      break;
    }
    has_frames_waiting_ = !HandleFrame(rest.substr(0, scanner_.head_size()), scanner_.BodyIn(rest));
    if (has_frames_waiting_) break;
    rest.remove_prefix(std::exchange(scanner_, {}).size());
    slice_.CountFrame();
  }
  return closing() ? bytes.size() : bytes.size() - rest.size();
}

bool Connection::HandleFrame(std::string_view head, std::string_view body) {
  if (state_ == State::kAwaitingConnect) {
    Connect(head);
    return true;
  }
  const Frame frame(head, body, version());
  if (frame.refusal()) {
    Refuse(frame.refusal()->text, frame);
  } else if (frame.command() == "DISCONNECT") {
    receipt_ = frame.Find("receipt");
    Close();
  } else {
    return conversation_->Handle(frame);
  }
  return true;
}

void Connection::Refuse(std::string_view reason, const Frame& frame) {
  Fail({std::string(reason), std::optional<std::string>(frame.Find("receipt"))});
}

// Logging in.

void Connection::Connect(std::string_view head) {
  const std::optional<Version> chosen = ChooseVersion(Frame(head, "", std::nullopt));
  // In 1.0 the values may be padded.
  const Frame frame(head, "", chosen == Version::k10 ? chosen : std::nullopt);
  if (frame.command() != "CONNECT" && frame.command() != "STOMP")
    return Refuse("the first frame must be CONNECT or STOMP", frame);
  if (!chosen) return Refuse(Text("the supported versions are ", kAllVersions), frame);
  set_version(*chosen);
  HeaderReader headers(frame);
  heart_beats_ = HeartBeats::Read(headers);
  const std::string vhost(headers.Name("host").value_or(options().vhost));
  const std::optional<std::string_view> user = headers.Name("login");
  if (const Refusal& refusal = frame.refusal() ? frame.refusal() : headers.refusal())
    return Refuse(refusal->text, frame);

  receipt_ = frame.Find("receipt");
  set_properties(
      fields::Table().Set("product", fields::FieldValue::String("STOMP client")).bytes());
  Enter(State::kLoggingIn);
  identification().LogInAs(gatekeeper_, user, frame.Find("passcode"),
                           [this, vhost](const Refusal& refusal) {
                             if (refusal) return Fail({refusal->text});
                             OpenSession(vhost, [this](const Refusal& obstacle) {
                               obstacle ? Fail({obstacle->text}) : OnSessionOpened();
                             });
                           });
}

void Connection::OnSessionOpened() {
  conversation_ = std::make_unique<Conversation>(*this);
  conversation_->work().channel().Admit([this] {
    if (closing()) return;
    WriteConnected(buffer(), version(), heart_beats_, session_name(),
                   Text(clients().options().product, "/", QUORATE_VERSION));
    receipt_.reset();
    Enter(State::kOpen);
  });
}

// Closing.

// Even after a DISCONNECT, since a message before it may be refused.
void Connection::Fail(Fault fault) {
  if (fault_ || state_ > State::kReleasing) return;
  LogOfClient(LogLevel::kWarning, "connection ", info().name(), ": closing: ", fault.text);
  fault_ = std::move(fault);
  Close();
}

void Connection::Expel(std::string_view reason) {
  if (!closing()) Fail({std::string(reason)});
}

void Connection::Shutdown() {
  if (!closing()) fault_ = {"the node is shutting down"};
  Close();
}

void Connection::Abort(std::string_view reason) {
  if (state_ == State::kLingering) return;
  conversation_.reset();
  // A receipt would claim that everything before it was applied.
  fault_ = {std::string(reason)};
  SayLastWords();
}

void Connection::Close() {
  Wake();
  if (closing()) return;
  BeginClosing();
  conversation_ ? Enter(State::kReleasing) : SayLastWords();
}

void Connection::AdvanceClosing() {
  // What a client that has gone has sent is still handled, unless an alarm holds it.
  if (!socket_ && !closing() && (!has_frames_waiting_ || blocked())) Close();
  if (state_ != State::kReleasing) return;
  if (!socket_ || fault_) GiveUpOnClient();
  if (!conversation_->AdvanceEnd()) return;
  conversation_.reset();
  Enter(State::kDeletingQueues);
  ReleaseSession([this] { SayLastWords(); });
}

void Connection::SayLastWords() {
  Enter(State::kLingering);
  DropSession();
  received_at_last_tick_ = bytes_received_;
  if (!fault_) {
    if (receipt_) Write("RECEIPT").Add("receipt-id", *receipt_).End();
    return;
  }
  // So that every version can express it.
  std::string message = fault_->text;
  std::ranges::replace_if(
      message, [](char byte) { return static_cast<uint8_t>(byte) < ' '; }, ' ');
  FrameWriter frame = Write("ERROR");
  frame.Add("message", message);
  if (const auto& receipt = fault_->receipt ? fault_->receipt : receipt_)
    frame.Add("receipt-id", *receipt);
  if (fault_->subscription) frame.Add("subscription", *fault_->subscription);
  frame.Add("version", kAllVersions).Add("content-type", "text/plain").End(message + "\n");
}

// Time.

void Connection::Tick() {
  NoticeChangedRights();
  if (!CountTick()) return;
  time_in_state_ += kTick;
  if (state_ == State::kLingering) return TickLingering();
  if (conversation_ && time_since_read_ > kTick) conversation_->work().Shrink();
  // A client that has said DISCONNECT need send no more.
  if (!CheckClient(state_ < State::kOpen, time_in_state_,
                   state_ == State::kOpen ? heart_beats_.of_client : Duration(0)))
    return;
  if (state_ >= State::kOpen && heart_beats_.of_broker > Duration(0) && output_.empty() &&
      2 * time_since_write_ >= heart_beats_.of_broker) {
    buffer().push_back('\n');
    RequestTurn();
  }
}

// Closing a socket that still receives would reset it, and the client might never see its ERROR.
void Connection::TickLingering() {
  const bool is_quiet = std::exchange(received_at_last_tick_, bytes_received_) == bytes_received_;
  if (!is_quiet || !output_.empty()) return CheckLingering(time_in_state_, fault_.has_value());
  socket_.reset();
  RequestTurn();
}

}  // namespace quorate::stomp
