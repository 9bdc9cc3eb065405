#include "broker/amqp091/channel.h"

#include "base/client_log.h"
#include "base/log.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/amqp091/open_channel.h"

namespace quorate::amqp091 {

Channel::Channel(ChannelHost& host, uint16_t number)
    : host_(host), number_(number), deferred_bytes_(host.deferred_bytes()) {}

Channel::~Channel() = default;

bool Channel::ready_for_frame() const {
  return open_ == nullptr ||
         (state_ == State::kOpen && !open_->waiting() && !open_->should_close());
}

void Channel::Receive(const Frame& frame) {
  if (deferred_.empty() && ready_for_frame()) return Handle(frame);
  AppendFrame(deferred_.back(), frame);
  deferred_bytes_.Set(deferred_.size());
}

void Channel::End() {
  ending_ = true;
  host_.Wake(number_);
}

bool Channel::Advance(bool may_handle_input) {
  while (true) {
    if (open_) {
      if (open_->should_close()) open_->work().consumers().BeginClosing();
      open_->work().Advance();
      if (open_->waiting()) return true;
    }
    if (state_ == State::kReleasing) {
      FinishClosing();
    } else if (open_ && (open_->should_close() || (ending_ && deferred_.empty()))) {
      state_ = State::kReleasing;
      // Deliveries that need no acknowledgement and fit the socket are not to be requeued.
      host_.Flush();
      open_->work().Release();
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
    const ParsedFrame parsed = ParseFrame(deferred_.view(), deferred_.size());
    Handle(parsed.frame);
    deferred_.Consume(parsed.size);
    host_.slice().CountFrame();
  }
  deferred_bytes_.Set(deferred_.size());
}

void Channel::Handle(const Frame& frame) {
  open_ ? open_->Handle(frame) : HandleWhileClosed(frame);
}

void Channel::HandleWhileClosed(const Frame& frame) {
  const MethodId id = frame.type == FrameType::kMethod ? IdOf(frame.payload) : 0;
  if (id == ChannelCloseOk::kId) {
    // When two closes cross, this comes after the channel has closed.
    state_ = State::kClosed;
  } else if (state_ == State::kAwaitingCloseOk) {
    if (id != ChannelClose::kId) return;
    host_.Send(number_, ChannelCloseOk{});
    state_ = State::kClosed;
  } else if (id == ChannelOpen::kId) {
    open_ = std::make_unique<OpenChannel>(host_, number_);
    state_ = State::kOpen;
  } else if (id == ChannelClose::kId) {
    // A client that answers the broker's close before it has sent its own.
    host_.Send(number_, ChannelCloseOk{});
  } else {
    const auto code =
        frame.type == FrameType::kMethod ? ReplyCode::kChannelError : ReplyCode::kUnexpectedFrame;
    host_.Fail({code, "expected 'channel.open'", id});
    state_ = State::kAwaitingCloseOk;
  }
  host_.Wake(number_);
}

void Channel::FinishClosing() {
  state_ = State::kClosed;
  if (const std::optional<Failure>& failure = open_->failure(); !failure) {
    if (open_->should_close()) host_.Send(number_, ChannelCloseOk{});
  } else if (failure->closes_connection()) {
    deferred_.Clear();
    deferred_bytes_.Set(0);
  } else {
    LogOfClient(LogLevel::kInfo, "connection ", host_.info().name(), ": closing channel ", number_,
                ": ", failure->text);
    host_.Send(number_, failure->As<ChannelClose>());
    state_ = State::kAwaitingCloseOk;
  }
  open_.reset();
}

void Channel::Shrink() {
  deferred_.Shrink();
  if (open_) open_->work().Shrink();
}

}  // namespace quorate::amqp091
