#include "broker/mqtt/connection.h"

#include <algorithm>

#include "base/client_log.h"
#include "broker/message/mqtt_topics.h"
#include "broker/message/properties.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/mqtt/handshake.h"
#include "broker/session/registries.h"
#include "proto/clients.pb.h"

namespace quorate::mqtt {

namespace {

// It has room for a token beside the largest will.
constexpr size_t kLargestConnect = 160 << 10;

struct Names {
  std::string_view in_reports;
  std::string_view in_metrics;
};

Names NamesOf(Version version) {
  if (version == Version::k5) return {"MQTT 5-0", "mqtt50"};
  return version == Version::k311 ? Names{"MQTT 3-1-1", "mqtt311"} : Names{"MQTT 3-1", "mqtt310"};
}

}  // namespace

void Connection::Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                        const Options& options, std::unique_ptr<net::Socket> socket,
                        net::Link link) {
  if (!clients.takes_connections()) return;
  auto connection = std::make_unique<Connection>(clients, &gatekeeper, options, std::move(socket),
                                                 std::move(link));
  connection->Start();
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
    : Host(clients, std::move(socket), std::move(link)),
      gatekeeper_(gatekeeper),
      options_(options) {}

Connection::~Connection() = default;

Intake& Connection::intake() { return flows_->intake.Get(*this, flows_->subscriptions); }

void Connection::Enter(State state) {
  // The handshake's timeout covers both of its states.
  if (state != State::kConnecting) time_in_state_ = Duration(0);
  state_ = state;
  RequestTurn();
}

session::OutputSize Connection::output_size() const {
  if (!flows_) return {written_, output_.size()};
  return {written_ + flows_->outflow.saved_bytes(), output_.size() + flows_->outflow.held_bytes()};
}

void Connection::DescribeProtocol(proto::ConnectionReport& report) const {
  report.set_protocol(Text(info().link.is_web ? "Web " : "", NamesOf(version()).in_reports));
  report.set_heartbeat_seconds(static_cast<uint32_t>(agreed_.keep_alive.count() / 1000));
  report.set_bytes_received(bytes_received_);
  if (!MayRead()) report.set_state(proto::ConnectionReport::FLOW);
}

// Turns.

Connection::Next Connection::TakeTurn() {
  needs_turn_ = false;
  slice_.Begin();
  NoticeChangedRights();
  Unblock();
  if (flows_) channel_->Advance();
  if (state_ == State::kConnecting && open() && !channel_) StartSession();
  AdvanceFlows();
  ResumeInput();
  AdvanceFlows();
  const bool has_output = !output_.empty();
  Flush();
  // Without a socket, deliveries that need no acknowledgement must not count as taken.
  if (socket_) OnWritten();
  if (has_output && output_.empty() && flows_ && flows_->copier.waiting() > 0) needs_turn_ = true;
  AdvanceClosing();
  if (state_ == State::kLingering) {
    Flush();
    if (!socket_ || output_.empty()) return Next::kDestroy;
  }
  CountMemory();
  return UpdateReading() || needs_turn_ ? Next::kAnotherTurn : Next::kWait;
}

void Connection::AdvanceFlows() {
  if (!flows_ || state_ > State::kDraining) return;
  if (flows_->intake) has_channel_failed_ ? flows_->intake->GiveUp() : flows_->intake->Advance();
  awaits_intake_ = awaits_intake_ && flows_->is_staging();
  const bool was_subscribing = flows_->subscriber.is_busy();
  flows_->subscriber.Advance();
  if (was_subscribing && !flows_->subscriber.is_busy()) LeavePlace();
  awaits_copier_ = awaits_copier_ && flows_->copier.is_copying();
  flows_->outflow.Advance();
}

bool Connection::HasPlace() {
  if (ticket_ == 0)
    ticket_ = clients().registries().lobby().Join(place_.Get().Refer<session::Client>(*this));
  return !AwaitsPlace();
}

bool Connection::AwaitsPlace() const {
  return ticket_ != 0 && !clients().registries().lobby().Admits(ticket_);
}

void Connection::LeavePlace() {
  if (ticket_ != 0) clients().registries().lobby().Leave(std::exchange(ticket_, 0));
  place_ = {};
}

// Input.

bool Connection::MayRead() const {
  if (state_ > State::kOpen) return true;
  if (state_ == State::kConnecting || AwaitsPlace()) return false;
  if (state_ == State::kAwaitingConnect) return clients().serving();
  return !channel_->waiting() && !flows_->subscriber.is_busy() && !awaits_intake_ &&
         !awaits_copier_ && flows_->has_room_to_stage() && !holds_publish() && MayHandleRequests();
}

size_t Connection::Parse(std::string_view bytes) {
  std::string_view rest = bytes;
  bool may_read = MayRead();
  size_t size = 0;
  while (state_ <= State::kOpen && !rest.empty()) {
    size = Packet::SizeOf(rest);
    has_frames_waiting_ = !may_read || slice_.over();
    if (has_frames_waiting_ || !AdmitsPacket(rest, size) || size > rest.size()) break;
    has_frames_waiting_ = !HandlePacket(rest.substr(0, size));
    if (has_frames_waiting_) break;
    rest.remove_prefix(std::exchange(size, 0));
    slice_.CountFrame();
    // Asking whether the node serves reads the clock, and one packet does not change that.
    may_read = state_ == State::kOpen && !channel_->waiting() && !flows_->subscriber.is_busy() &&
               flows_->has_room_to_stage() && !IsTooFarAhead();
  }
  if (state_ > State::kOpen) {
    has_frames_waiting_ = false;
    return bytes.size();
  }
  if (state_ == State::kOpen) channel_->Reserve(has_frames_waiting_ ? 0 : size);
  return bytes.size() - rest.size();
}

bool Connection::AdmitsPacket(std::string_view start, size_t size) {
  const bool is_first = state_ == State::kAwaitingConnect;
  if (is_first && static_cast<Kind>(static_cast<uint8_t>(start[0]) >> 4) != Kind::kConnect)
    return Passes(Fault{Reason::kProtocolError, "the first packet is no CONNECT"});
  if (size == Packet::kMalformedSize)
    return Passes(
        Fault{Reason::kMalformedPacket, "the length of a packet takes more than 4 bytes"});
  const size_t largest = is_first ? kLargestConnect : clients().options().max_message_size;
  return size <= largest ||
         Passes(Fault{Reason::kPacketTooLarge,
                      Text("a packet of ", size, " bytes is above the limit of ", largest)});
}

bool Connection::HandlePacket(std::string_view bytes) {
  if (state_ == State::kAwaitingConnect) {
    Enter(State::kConnecting);
    handshake_ = std::make_unique<Handshake>(*this, options_, bytes);
    handshake_->LogIn(gatekeeper_, [this] { OnWoken(); });
    return true;
  }
  switch (const Packet packet = Packet::Of(bytes); packet.kind) {
    case Kind::kPublish:
      return HandlePublish(packet);
    case Kind::kPuback:
    case Kind::kPubrec:
    case Kind::kPubrel:
    case Kind::kPubcomp: {
      Acknowledgement acknowledgement;
      if (!Passes(acknowledgement.Read(packet, version()))) break;
      packet.kind == Kind::kPubrel ? intake().Release(acknowledgement.id)
                                   : flows_->outflow.sent().Handle(packet.kind, acknowledgement);
      break;
    }
    case Kind::kSubscribe:
    case Kind::kUnsubscribe: {
      // Earlier messages are routed by the earlier subscriptions.
      awaits_intake_ = flows_->is_staging();
      if (awaits_intake_ || !HasPlace()) return false;
      Subscribe subscribe;
      if (Passes(subscribe.Read(packet, version())))
        flows_->subscriber.Handle(packet.kind, subscribe);
      break;
    }
    case Kind::kPingreq:
      packet.flags == 0 && packet.body.empty()
          ? AppendPingResponse(out())
          : Fail({Reason::kMalformedPacket, "PINGREQ is not empty"});
      break;
    case Kind::kDisconnect:
      HandleDisconnect(packet);
      break;
    default:
      Fail({Reason::kProtocolError,
            Text("a packet of type ", static_cast<int>(packet.kind), " is not expected")});
  }
  return true;
}

bool Connection::HandlePublish(const Packet& packet) {
  Publish publish;
  if (!Passes(publish.Read(packet, version()))) return true;
  // Its own message must not pass the retained ones of a subscription that it has made before.
  awaits_copier_ = flows_->copier.is_copying();
  if (awaits_copier_) return false;
  if (HoldsPublish()) return false;
  intake().Take(publish);
  return true;
}

void Connection::HandleDisconnect(const Packet& packet) {
  Disconnect disconnect;
  if (!Passes(disconnect.Read(packet, version()))) return;
  if (const auto seconds = disconnect.properties.session_expiry) {
    if (*seconds > 0 && !agreed_.is_lasting())
      return Fail(
          {Reason::kProtocolError, "DISCONNECT cannot give an expiry to a session that had none"});
    agreed_.session_expiry =
        std::min<Duration>(std::chrono::seconds(*seconds), options_.max_session_expiry);
    proto::RegistryCommand::Amend amend;
    amend.set_expiry_ms(agreed_.session_expiry.count());
    registration_->Amend(std::move(amend), nullptr);
  }
  if (disconnect.reason == Reason::kSuccess) DropWill();
  Close();
}

// Only a client that has logged in takes a place in the lobby.
void Connection::StartSession() {
  const bool has_waited = ticket_ != 0;
  if (!clients().serving() || !HasPlace()) return;
  // It may have given up and connected elsewhere, and this claim would displace that connection.
  if (has_waited && !has_frames_waiting_ && socket_ && socket_->IsPeerGone()) return Close();
  session().SetClientId(agreed_.client_id);
  channel_ = std::make_unique<session::Channel>(session(), /*number=*/1,
                                                static_cast<session::Channel::Observer&>(*this));
  channel_->CountAs(NamesOf(version()).in_metrics);
  channel_->StartConfirming();
  channel_->consumers().SetPrefetch(agreed_.prefetch, session::Consumers::Scope::kEachNewConsumer,
                                    [] {});
  registration_ = std::make_unique<session::Registration>(
      session(), [this] { FailForLoss("the session has been lost"); });
  flows_ = std::make_unique<Flows>(*this);
  channel_->Admit([] {});
  Then([this] {
    handshake_->TakeSession(*flows_, [this] {
      is_accepted_ = true;
      LeavePlace();
      handshake_.reset();
      Enter(State::kOpen);
    });
  });
}

void Connection::OnConfirmed(uint64_t last, uint64_t /*count*/, bool refused) {
  intake().OnConfirmed(last, refused);
}

// Closing.

void Connection::OnFailed(const Error& error, bool /*prompted*/) {
  has_channel_failed_ = true;
  Fail(Fault::Of(error));
}

void Connection::Fail(Fault fault) {
  if (state_ > State::kOpen) return;
  LogOfClient(fault.reason == Reason::kTakenOver ? LogLevel::kInfo : LogLevel::kWarning,
              "connection ", info().name(), ": closing: ", fault.text);
  End(std::move(fault));
}

void Connection::End(Fault fault) {
  if (state_ <= State::kOpen) fault_ = std::make_unique<Fault>(std::move(fault));
  Close();
}

void Connection::Abort(std::string_view reason) {
  if (state_ == State::kLingering) return;
  if (!fault_) fault_ = std::make_unique<Fault>(Fault{Reason::kUnspecified, std::string(reason)});
  SayLastWords();
}

// It may be called from within the flows, so they end in the next turn.
void Connection::Close() {
  if (state_ > State::kOpen) return;
  BeginClosing();
  Enter(State::kDraining);
  needs_turn_ = true;
  if (channel_) channel_->consumers().BeginClosing();
}

void Connection::DropWill() {
  if (std::exchange(agreed_.will_topic, {}).empty()) return;
  proto::RegistryCommand::Amend amend;
  amend.set_drops_will(true);
  registration_->Amend(std::move(amend), nullptr);
}

void Connection::AdvanceClosing() {
  // What a client that has gone has sent is still handled, unless it must wait for that client.
  if (!socket_ &&
      (!has_frames_waiting_ || blocked() || unwindowed_output() >= session::kMaxUnwindowedOutput))
    Close();
  if (is_released_ && state_ == State::kReleasing) return SayLastWords();
  if (state_ != State::kDraining) return;
  if (!channel_) return SayLastWords();
  if (!socket_ || fault_) GiveUpOnClient();
  if (channel_->waiting() || flows_->is_staging() || !HasPlace()) return;

  Enter(State::kReleasing);
  // While its consumers still keep the queues from expiring.
  if (registration_->is_held()) flows_->queues.FollowExpiry();
  channel_->AfterWaits([this] { channel_->Release(); });
  channel_->AfterWaits([this] { LeaveSession(); });
}

void Connection::LeaveSession() {
  // It gives the last acknowledgements, which may make the channel wait again.
  channel_->Advance();
  if (registration_->is_held()) {
    // A will is sent with the rights that its client has at the end.
    const std::string key = message::KeyOfTopic(agreed_.will_topic);
    session::Publication will{{.exchange = message::kMqttExchange,
                               .routing_key = key,
                               .properties = message::kNoProperties}};
    if (!key.empty() && (!is_accepted_ || session().Route(will))) DropWill();
    if (is_accepted_ && !agreed_.is_lasting()) flows_->queues.EndSession();
  }
  channel_->AfterWaits([this] { registration_->Leave(channel_->Await()); });
  channel_->AfterWaits([this] {
    ReleaseSession([this] {
      is_released_ = true;
      RequestTurn();
    });
  });
}

void Connection::SayLastWords() {
  Enter(State::kLingering);
  LeavePlace();
  const bool can_refuse = handshake_ && handshake_->can_answer();
  handshake_.reset();
  flows_.reset();
  registration_.reset();
  channel_.reset();
  DropSession();
  if (!fault_) return;
  const Reason reason = fault_->reason;
  const std::string properties = Explain(fault_->text, agreed_.largest_packet);
  if (is_accepted_) {
    if (version() == Version::k5) AppendDisconnect(out(), reason, properties);
  } else if (can_refuse && (version() == Version::k5 || (reason != Reason::kMalformedPacket &&
                                                         reason != Reason::kInvalidTopic))) {
    // A CONNACK lacks the reasons that are about a connection's end.
    const bool is_of_end = reason == Reason::kShuttingDown || reason == Reason::kTakenOver ||
                           reason == Reason::kAdministrativeAction;
    AppendConnack(out(), version(), /*has_session=*/false,
                  is_of_end ? Reason::kServerUnavailable : reason, properties);
  }
}

// Time.

void Connection::Tick() {
  NoticeChangedRights();
  if (!CountTick()) return;
  if (!AwaitsPlace()) time_in_state_ += session::LoopClients::kTick;
  if (state_ == State::kLingering) return CheckLingering(time_in_state_, fault_ != nullptr);
  if (!CheckClient(state_ < State::kOpen, time_in_state_, /*heartbeat=*/Duration(0)) ||
      state_ != State::kOpen)
    return;
  if (agreed_.keep_alive > Duration(0) && time_since_read_ > agreed_.keep_alive * 3 / 2)
    return Fail({Reason::kKeepAliveTimeout,
                 Text("no packet has come for one and a half times the keep-alive of ",
                      agreed_.keep_alive.count() / 1000, " s")});
  if (MustDropReader(time_since_write_) && flows_->outflow.held_bytes() > 0)
    return Drop("the client has stopped acknowledging, and others need the memory of its messages");
  if (has_rested()) return;
  if (flows_->copier.waiting() > 0) RequestTurn();
  if (flows_->intake) flows_->intake->Shrink();
  flows_->outflow.Shrink();
  channel_->Shrink();
}

}  // namespace quorate::mqtt
