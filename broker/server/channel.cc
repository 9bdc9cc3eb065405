#include "broker/server/channel.h"

#include "base/log.h"
#include "broker/amqp/method_codec.h"
#include "broker/server/open_channel.h"

namespace quorate::server {

Channel::Channel(ChannelHost& host, uint16_t number)
    : host_(host), number_(number), deferred_bytes_(host.usage().deferred) {}

Channel::~Channel() = default;

bool Channel::ready_for_frame() const {
  return open_ == nullptr ||
         (state_ == State::kOpen && !open_->waiting() && !open_->should_close());
}

void Channel::Receive(const amqp::Frame& frame) {
  if (deferred_.empty() && ready_for_frame()) return Handle(frame);
  amqp::AppendFrame(deferred_.back(), frame);
  deferred_bytes_.Set(deferred_.size());
}

void Channel::End() {
  ending_ = true;
  host_.Wake(number_);
}

bool Channel::Advance(bool may_handle_input) {
  while (true) {
    if (open_) {
      open_->Advance();
      if (open_->waiting()) return true;
    }
    if (state_ == State::kReleasing) {
      FinishClosing();
    } else if (open_ && (open_->should_close() || (ending_ && deferred_.empty()))) {
      state_ = State::kReleasing;
      open_->Release();
    } else if (!deferred_.empty()) {
      if (!may_handle_input || host_.slice().over()) return false;
      HandleDeferred();
    } else {
      if (ending_) state_ = State::kClosed;
      return true;
    }
  }
}

void Channel::HandleDeferred() {
  while (!deferred_.empty() && ready_for_frame() && !host_.slice().over()) {
    const amqp::ParsedFrame parsed = amqp::ParseFrame(deferred_.view(), deferred_.size());
    Handle(parsed.frame);
    deferred_.Consume(parsed.size);
    host_.slice().CountFrame();
  }
  deferred_bytes_.Set(deferred_.size());
}

void Channel::Handle(const amqp::Frame& frame) {
  open_ ? open_->Handle(frame) : HandleWhileClosed(frame);
}

void Channel::HandleWhileClosed(const amqp::Frame& frame) {
  const amqp::MethodId id = frame.type == amqp::FrameType::kMethod ? amqp::IdOf(frame.payload) : 0;
  if (id == amqp::ChannelCloseOk::kId) {
    // When two closes cross, this comes after the channel has closed.
    state_ = State::kClosed;
  } else if (state_ == State::kAwaitingCloseOk) {
    if (id != amqp::ChannelClose::kId) return;
    host_.Send(number_, amqp::ChannelCloseOk{});
    state_ = State::kClosed;
  } else if (id == amqp::ChannelOpen::kId) {
    open_ = std::make_unique<OpenChannel>(host_, number_);
    state_ = State::kOpen;
    open_->Admit();
  } else if (id == amqp::ChannelClose::kId) {
    // A client that answers the broker's close before it has sent its own.
    host_.Send(number_, amqp::ChannelCloseOk{});
  } else {
    const auto code = frame.type == amqp::FrameType::kMethod ? amqp::ReplyCode::kChannelError
                                                             : amqp::ReplyCode::kUnexpectedFrame;
    host_.Fail({{code, "expected 'channel.open'"}, id});
    state_ = State::kAwaitingCloseOk;
  }
  host_.Wake(number_);
}

void Channel::FinishClosing() {
  state_ = State::kClosed;
  if (const std::optional<Failure>& failure = open_->failure(); !failure) {
    if (open_->should_close()) host_.Send(number_, amqp::ChannelCloseOk{});
  } else if (failure->error.closes_connection()) {
    deferred_.Clear();
    deferred_bytes_.Set(0);
  } else {
    LogInfo("connection ", host_.client().name, ": closing channel ", number_, ": ",
            failure->error.text);
    host_.Send(number_, failure->As<amqp::ChannelClose>());
    state_ = State::kAwaitingCloseOk;
  }
  open_.reset();
}

void Channel::CheckDeadlines(Instant now) {
  if (open()) open_->CheckDeadlines(now);
}

void Channel::CheckRights() {
  if (open()) open_->CheckRights();
}

bool Channel::ConsumesFrom(QueueRef queue) const { return open() && open_->ConsumesFrom(queue); }

void Channel::Describe(proto::ChannelReport& report) const {
  report.set_number(number_);
  open_->Describe(report);
}

void Channel::Shrink() {
  deferred_.Shrink();
  if (open_) open_->Shrink();
}

}  // namespace quorate::server
