#include "simulation/workload/client.h"

#include <chrono>
#include <variant>

#include "broker/auth/authenticator.h"
#include "broker/queue/model/shard_types.h"
#include "simulation/machine.h"

namespace quorate::simulation {

Client::Client(Stage& stage, ClientHost& host, Role role, Micros pace)
    : session::Connection(host.loop_clients(), {.loopback = true}),
      stage_(stage),
      world_(stage.world),
      host_(host),
      serial_(++stage.last_number),
      role_(role),
      pace_(pace) {}

std::string Client::ToText() const {
  const bool waits = channel_ && channel_->waiting();
  return Text("client ", serial_, " on ", host_.machine().name(), waits ? " awaits " : "",
              waits ? awaited_ : "", AwaitsConfirms() ? " awaits a confirm" : "",
              clients().serving() ? "" : ", which does not serve");
}

void Client::Start() {
  identification().ActAs({topology(), std::string(auth::kGuest)});
  OpenSession(kVhost, [this](const Refusal& refusal) {
    ExpectSuccess("connect", {refusal});
    state_ = State::kOpen;
    channel_.emplace(session(), /*number=*/1, static_cast<session::Channel::Observer&>(*this))
        .Admit([] {});
  });
  ScheduleStep();
}

void Client::ScheduleStep() {
  const Micros wait = world_.OneIn(3) ? world_.Between(0ms, 2ms) : world_.Between(0us, 3 * pace_);
  clients().loop().PostAfter(std::chrono::floor<Duration>(wait), lifetime_.Guard([this] {
    if (!connected_ || state_ != State::kOpen) return;
    ScheduleStep();
    TryStep();
  }));
}

void Client::StepAfter(Duration wait) {
  clients().loop().PostAfter(wait, lifetime_.Guard([this] {
    if (connected_ && state_ == State::kOpen) TryStep();
  }));
}

void Client::TryStep() {
  output_.written += std::exchange(output_.unwritten, 0);
  OnWritten();
  CountMemory();
  if (memory().waits_to_publish()) world_.Count("steps spent waiting for memory");
  if (channel_->waiting() || !MayHandleRequests()) return;
  if (!close_requested_) return Step();
  if (AwaitsConfirms()) return;
  OnClosing();
  state_ = State::kReleasing;
  awaited_ = "its release";
  BeginClosing();
  channel_->Release();
  RequestTurn();
}

Client::Next Client::TakeTurn() {
  if (state_ == State::kFinished) return Next::kDestroy;
  if (!connected_ || !channel_) return Next::kWait;
  if (state_ == State::kOpen) OnTurn();
  is_in_turn_ = true;
  channel_->Advance();
  is_in_turn_ = false;
  CountMemory();
  if (state_ != State::kReleasing || channel_->waiting()) return Next::kWait;
  state_ = State::kDeletingQueues;
  channel_.reset();
  ReleaseSession([this] {
    if (connected_) OnClosed();
    Finish();
  });
  return Next::kWait;
}

void Client::Abort(std::string_view /*reason*/) { Finish(); }

void Client::Finish() {
  state_ = State::kFinished;
  Disconnect();
  channel_.reset();
  DropSession();
  host_.Remove(*this);
  RequestTurn();
}

void Client::Expel(std::string_view reason) {
  // It may have sat on a transaction.
  if (stage_.scenario.is_short_of_memory() && role_ == Role::kPublisher) return RequestClose();
  world_.Fail("client ", serial_, " was expelled: ", reason);
}

void Client::OnFailed(const Error& error, bool /*prompted*/) {
  if (connected_ && !Expects(error)) world_.Fail("client ", serial_, " failed: ", error.text);
  RequestClose();
}

bool Client::Prepare(const QueueSpec& spec) {
  if (spec.needs_safe_moves() && host_.gateway().version() < queue::kSafeMovesVersion) {
    RequestClose();
    return false;
  }
  if (setup_.empty()) setup_ = SetupOf(spec);
  if (setup_done_ == setup_.size()) return true;
  const SetupStep& step = setup_[setup_done_++];
  if (const auto* queue = std::get_if<const QueueSpec*>(&step)) {
    Declare(**queue);
    return false;
  }
  auto done = Request("an exchange or a binding", [this, &spec](const AdminResult& result) {
    if (spec.lasting) ExpectSuccess("set up its queue", result);
  });
  if (const auto* exchange = std::get_if<proto::ExchangeDefinition>(&step)) {
    session().DeclareExchange(*exchange, /*passive=*/false, std::move(done));
  } else {
    session().Bind(std::get<proto::BindingDefinition>(step), std::move(done));
  }
  return false;
}

void Client::Declare(const QueueSpec& spec) {
  session().DeclareQueue(
      spec.declaration, Request("a queue", [this, &spec](const AdminResult& result) {
        LogDebug("client ", serial_, " declared ", spec.name());
        const bool is_locked = result.error && result.error->kind == Error::Kind::kLocked;
        if (!(is_locked && spec.declaration.exclusive)) ExpectSuccess("declare", result);
      }));
}

void Client::Route(session::Publication& publication) {
  ExpectSuccess("publish", {session().Route(publication, channel().consumers().reply_to())});
}

void Client::ExpectSuccess(std::string_view what, const AdminResult& result) const {
  if (result.error) world_.Fail("client ", serial_, " could not ", what, ": ", result.error->text);
}

}  // namespace quorate::simulation
