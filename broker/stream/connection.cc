#include "broker/stream/connection.h"

#include "base/client_log.h"
#include "broker/auth/token.h"
#include "broker/stream/publishers.h"
#include "broker/stream/requests.h"
#include "broker/stream/subscriptions.h"
#include "proto/clients.pb.h"

namespace quorate::stream {

namespace {

constexpr Duration kTick = session::LoopClients::kTick;
// At this many unanswered queries, further frames wait.
constexpr size_t kMostWaits = 256;
// What a frame may have beside a message of the largest size, or beside a token.
constexpr size_t kFrameSlack = 8 << 10;
// A request can list thousands of names or partitions, so a turn takes only so many.
constexpr size_t kRequestsPerTurn = 32;

}  // namespace

struct Connection::Work {
  explicit Work(Connection& connection)
      : publishers(connection),
        subscriptions(connection),
        requests(connection, [&connection] { connection.Review(); }),
        unfinished(connection.session().usage().unfinished) {}

  Publishers publishers;
  Subscriptions subscriptions;
  Requests requests;
  // The whole of a large frame that has begun.
  session::Share unfinished;
  bool is_ending = false;
};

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
    : Host(clients, options, std::move(socket), std::move(link)),
      handshake_(*this, gatekeeper, [this] {
        work_ = std::make_unique<Work>(*this);
        was_opened_ = true;
        Enter(State::kOpen);
      }) {}

Connection::~Connection() = default;

void Connection::Enter(State state) {
  state_ = state;
  time_in_state_ = Duration(0);
  RequestTurn();
}

void Connection::DescribeProtocol(proto::ConnectionReport& report) const {
  report.set_speaks_streams(true);
  report.set_frame_max(handshake_.frame_max());
  report.set_heartbeat_seconds(handshake_.heartbeat_seconds());
  report.set_bytes_received(bytes_received_);
  if (!MayRead()) report.set_state(proto::ConnectionReport::FLOW);
  work_->publishers.Describe(report);
  work_->subscriptions.Describe(report);
}

bool Connection::ConsumesFrom(const absl::btree_set<QueueRef>& queues) const {
  return work_->subscriptions.ReadFrom(queues);
}

// Turns.

Connection::Next Connection::TakeTurn() {
  slice_.Begin();
  BeforeInput();
  Unblock();
  if (work_) work_->publishers.Advance();
  ResumeInput();
  AdvanceClosing();
  Flush();
  const bool has_deliveries =
      work_ &&
      work_->subscriptions.Deliver(open() && socket_ && !is_socket_full_ && clients().serving());
  if (state_ == State::kLingering && (!socket_ || (hangs_up_ && output_.empty())))
    return Next::kDestroy;

  if (work_)
    work_->unfinished.Set(open() && SizeOfFrame(input_.view()) > kOfferedFrameSize / 4 &&
                                  !has_frames_waiting_
                              ? SizeOfFrame(input_.view())
                              : 0);
  CountMemory();
  const bool has_more = UpdateReading() || has_deliveries ||
                        (work_ && work_->publishers.has_woken()) ||
                        (state_ == State::kFinishing && !work_->is_ending);
  return has_more ? Next::kAnotherTurn : Next::kWait;
}

void Connection::Review() {
  reviewed_rights_ = clients().topology().access_revision();
  NoticeChangedRights();
  if (!open() || !clients().serving()) return;
  absl::btree_set<std::string> gone;
  work_->publishers.Review(gone);
  work_->subscriptions.Review(gone);
  if (gone.empty()) return;
  // A client looks the stream up again at once, perhaps through another node.
  streams().AwaitAgreement(Await(Order::kStrict, [this, gone = std::move(gone)] {
    for (const std::string& stream : gone)
      Send(Key::kMetadataUpdate).Put(Code::kStreamNotAvailable).Put(stream);
  }));
}

// Input.

bool Connection::MayRead() const {
  if (state_ > State::kOpen) return true;
  return !holds_publish() && !handshake_.waiting() && strict_waits_ == 0 && waits_ < kMostWaits &&
         MayHandleRequests() && !(open() && session().has_messages_at_sluice());
}

void Connection::BeforeInput() {
  if (reviewed_rights_ != clients().topology().access_revision()) Review();
}

size_t Connection::SizeOfNextFrame(std::string_view start) const {
  return start.size() < sizeof(uint32_t) ? sizeof(uint32_t) : SizeOfFrame(start);
}

size_t Connection::Parse(std::string_view bytes) {
  std::string_view rest = bytes;
  while (!is_garbled_ && AdmitsFrame(rest) && SizeOfFrame(rest) <= rest.size()) {
    const size_t size = SizeOfFrame(rest);
    has_frames_waiting_ =
        slice_.over() || !MayRead() || !HandleFrame(FrameReader(rest.substr(0, size)));
    if (has_frames_waiting_) break;
    rest.remove_prefix(size);
    slice_.CountFrame();
  }
  if (work_) work_->publishers.Seal();
  return is_garbled_ ? bytes.size() : bytes.size() - rest.size();
}

// RabbitMQ lets a Publish pass the size that it has offered, and some clients count on that.
bool Connection::AdmitsFrame(std::string_view start) {
  size_t largest = auth::kLargestToken;
  if (was_opened_) {
    const FrameReader frame(start);
    largest = std::max<size_t>(kOfferedFrameSize, frame.ok() && frame.key() != Key::kPublish
                                                      ? 0
                                                      : clients().options().max_message_size);
  }
  is_garbled_ = SizeOfFrame(start) > largest + kFrameSlack;
  if (is_garbled_)
    Fail(Code::kFrameTooLarge, Text("a frame of ", SizeOfFrame(start),
                                    " bytes is larger than the limit of ", largest + kFrameSlack));
  return !is_garbled_;
}

bool Connection::HandleFrame(FrameReader frame) {
  if (frame.key() == Key::kClose) {
    const auto correlation = frame.Fixed<uint32_t>();
    if (!frame.is_response() && state_ != State::kLingering) close_correlation_ = correlation;
    hangs_up_ = hangs_up_ || state_ == State::kLingering;
    Close();
  }
  if (state_ > State::kOpen || !IsWhole(frame) || frame.key() == Key::kHeartbeat) return true;

  const bool is_known_version =
      frame.version() == 1 || (frame.version() == 2 && frame.key() == Key::kPublish);
  if (is_known_version && open() && frame.key() == Key::kPublish && !frame.is_response()) {
    FrameReader head = frame;
    head.Fixed<uint8_t>();
    // Each entry has twelve bytes at least.
    const size_t entries = std::min<size_t>(head.Fixed<uint32_t>(), frame.rest().size() / 12);
    if (HoldsPublish(entries)) return false;
    slice_.CountRouting(entries);
    work_->publishers.Publish(frame);
  } else if (!is_known_version || !(handshake_.Handle(frame) || (open() && HandleWork(frame)))) {
    Fail(Code::kUnknownFrame,
         Text("a frame with the key ", static_cast<int>(frame.key()), " and the version ",
              frame.version(), " is unknown, or comes out of turn"));
  }
  return true;
}

bool Connection::HandleWork(FrameReader& frame) {
  if (frame.is_response() != (frame.key() == Key::kConsumerUpdate)) return false;
  // What was published comes before what is asked or stored after it.
  work_->publishers.Seal();
  switch (frame.key()) {
    case Key::kCredit:
      work_->subscriptions.AddCredit(frame);
      return true;
    case Key::kConsumerUpdate:
      work_->subscriptions.TakeAnswer(frame);
      return true;
    case Key::kStoreOffset:
      return work_->requests.Handle(frame);
    case Key::kRoute:
    case Key::kPartitions:
      // These go through all the bindings of an exchange.
      slice_.CountRouting(session::TimeSlice::kMostRoutingSteps);
      return work_->requests.Handle(frame);
    case Key::kDeclarePublisher:
      work_->publishers.Declare(frame);
      break;
    case Key::kDeletePublisher:
      work_->publishers.Delete(frame);
      break;
    case Key::kSubscribe:
      work_->subscriptions.Subscribe(frame, handshake_.takes_deliver_2());
      break;
    case Key::kUnsubscribe:
      work_->subscriptions.Unsubscribe(frame);
      break;
    default:
      if (!work_->requests.Handle(frame)) return false;
  }
  slice_.CountRouting(session::TimeSlice::kMostRoutingSteps / kRequestsPerTurn);
  return true;
}

// Closing.

void Connection::Fail(Code code, std::string_view reason) {
  if (state_ > State::kOpen) return;
  LogOfClient(LogLevel::kWarning, "connection ", info().name(), ": closing: ", reason);
  failure_.emplace(code, reason);
  Close();
}

void Connection::Shutdown() {
  hangs_up_ = true;
  if (state_ <= State::kOpen) failure_.emplace(Code::kOk, "the node is shutting down");
  Close();
}

void Connection::Abort(std::string_view reason) {
  if (state_ == State::kLingering) return;
  // An answer would claim that everything before it was applied.
  close_correlation_.reset();
  failure_.emplace(Code::kInternalError, reason);
  handshake_.End();
  SayLastWords();
}

// It may be called from within the parts, so they end in the next turn.
void Connection::Close() {
  RequestTurn();
  if (state_ > State::kOpen) return;
  BeginClosing();
  handshake_.End();
  work_ ? Enter(State::kFinishing) : SayLastWords();
}

void Connection::AdvanceClosing() {
  if (!socket_ && (!has_frames_waiting_ || blocked() || state_ != State::kOpen)) Close();
  if (state_ != State::kFinishing) return;
  if (!socket_ || failure_) GiveUpOnClient();
  work_->is_ending = true;
  work_->publishers.EndAll();
  work_->subscriptions.EndAll();
  if (waits_ + strict_waits_ == 0 && !work_->requests.is_storing()) SayLastWords();
}

void Connection::SayLastWords() {
  Enter(State::kLingering);
  awaiting_.Reset();
  work_.reset();
  DropSession();
  // Before the opening, the response has said it all.
  if (failure_ && was_opened_)
    Send(Key::kClose).Put(uint32_t{1}).Put(failure_->first).Put(failure_->second);
  if (close_correlation_) Respond(Key::kClose, *close_correlation_, Code::kOk);
  hangs_up_ = hangs_up_ || close_correlation_ || !was_opened_;
}

// Time.

void Connection::Tick() {
  Review();
  if (!CountTick()) return;
  time_in_state_ += kTick;
  if (time_since_read_ > kTick && work_) work_->publishers.Shrink();
  if (open() && reading_) work_->subscriptions.CountSilence();
  if (state_ == State::kLingering) return CheckLingering(time_in_state_, failure_.has_value());
  const Duration heartbeat = std::chrono::seconds(handshake_.heartbeat_seconds());
  if (CheckClient(state_ == State::kHandshake, time_in_state_, heartbeat) &&
      heartbeat > Duration(0) && 2 * time_since_write_ >= heartbeat && output_.empty()) {
    Send(Key::kHeartbeat);
  }
}

}  // namespace quorate::stream
