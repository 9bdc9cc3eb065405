#include "broker/server/channel_context.h"

#include "base/log.h"
#include "broker/server/header_fitting.h"

namespace quorate::server {

void ChannelContext::SendContentHeader(std::string_view properties, size_t body_size) {
  std::string& out = host_.output().buffer();
  const size_t room = RoomForProperties(client().frame_max);
  if (properties.size() <= room)
    return amqp::AppendContentHeader(out, number_, properties, body_size);
  amqp::AppendContentHeader(out, number_, FitProperties(properties, room), body_size);
}

void ChannelContext::AfterWaits(Task then) {
  if (!waiting()) return then();
  after_waits_.push_back(std::move(then));
}

void ChannelContext::EndWait() {
  --waits_;
  Wake();
  while (!waiting() && !after_waits_.empty()) {
    Task then = std::move(after_waits_.front());
    after_waits_.pop_front();
    then();
  }
}

void ChannelContext::Fail(amqp::Error error) {
  if (failure_) return;
  failure_ = Failure{std::move(error), method_};
  if (failure_->error.closes_connection()) host_.Fail(*failure_);
  Wake();
}

void ChannelContext::FailUnprompted(amqp::Error error) {
  method_ = 0;
  Fail(std::move(error));
}

bool ChannelContext::Permits(std::optional<amqp::Error> refusal) {
  if (!refusal) return true;
  Fail(*std::move(refusal));
  return false;
}

bool ChannelContext::CheckUnfinishedBytes() {
  if (host_.usage().unfinished <= kMaxUnfinishedBytes) return true;
  Fail({amqp::ReplyCode::kResourceError,
        Text("unfinished messages and open transactions are larger than ", kMaxUnfinishedBytes,
             " bytes")});
  return false;
}

std::optional<std::string_view> ChannelContext::ResolveQueueName(std::string_view name) {
  if (!name.empty()) return name;
  if (!last_declared_queue_.empty()) return last_declared_queue_;
  Fail({amqp::ReplyCode::kNotFound, "no previously declared queue"});
  return std::nullopt;
}

}  // namespace quorate::server
