#include "broker/session/credit.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/client/gateway.h"
#include "broker/session/stream_feed.h"

namespace quorate::session {

namespace {

// Changes beyond these are joined, so a client that sends nothing else costs the shard little.
constexpr uint32_t kMostUnanswered = 8;
// Before a drain that has made no progress is asked for again.
constexpr Duration kDrainPause{100};

}  // namespace

void Credit::Set(uint32_t credit) {
  left_ = credit;
  feed_ != nullptr ? feed_->Wake() : Tell(/*is_urgent=*/false);
}

void Credit::OnArrived(uint64_t number) {
  last_number_ = number;
  if (left_ > 0) Tell(/*is_urgent=*/false);
}

void Credit::Tell(bool is_urgent) {
  const uint64_t end = last_number_ + 1 + left_;
  // While the shard may be taking the credit away, nothing may give it back.
  const bool is_draining = done_ != nullptr && drains_;
  if (end == told_ || (!is_urgent && (unanswered_ >= kMostUnanswered || is_draining))) return;
  told_ = end;
  ++unanswered_;
  proto::ShardCommand command;
  command.mutable_set_limits()->set_consumer(consumer_.value());
  command.mutable_set_limits()->mutable_limits()->set_credit_end(end);
  gateway_.Call(queue_, std::move(command),
                lifetime_.Guard([this](const proto::ShardReply& /*reply*/) {
                  if (unanswered_-- >= kMostUnanswered) Tell(/*is_urgent=*/false);
                }));
}

void Credit::Query(bool drains, Callback done) {
  done_ = std::move(done);
  drains_ = drains;
  if (feed_ == nullptr) return Ask();
  proto::ShardCommand command;
  command.mutable_inspect_queue();
  gateway_.Call(queue_, std::move(command), lifetime_.Guard([this](const proto::ShardReply& reply) {
    offsets_ = {reply.bounds().first(), reply.bounds().next()};
    OnFed();
  }));
}

void Credit::Ask() {
  Tell(/*is_urgent=*/true);
  asked_after_ = last_number_;
  proto::ShardCommand command;
  command.mutable_query_credit()->set_consumer(consumer_.value());
  command.mutable_query_credit()->set_drains(drains_);
  gateway_.Call(queue_, std::move(command), lifetime_.Guard([this](const proto::ShardReply& reply) {
    // A delivery that was sent back has used the shard's credit, and not the client's.
    const bool was_short = drains_ && told_ < last_number_ + 1 + left_ && left_ > 0;
    if (reply.status() == proto::ShardReply::NOT_EMPTY || was_short) return OnHeldUp();
    if (drains_) told_ = last_number_ + 1;
    Finish(reply.messages());
  }));
}

void Credit::OnHeldUp() {
  asks_once_written_ = unwritten_.amount() > 0;
  if (asks_once_written_) return;
  gateway_.loop().PostAfter(last_number_ > asked_after_ ? Duration(0) : kDrainPause,
                            lifetime_.Guard([this] { Ask(); }));
}

void Credit::OnWritten() {
  if (done_ != nullptr && unwritten_.amount() == 0 && std::exchange(asks_once_written_, false))
    Ask();
}

void Credit::OnFed() {
  if (done_ == nullptr || !offsets_ || !feed_->is_placed()) return;
  const uint64_t available =
      offsets_->end - std::clamp(feed_->offset(), offsets_->begin, offsets_->end);
  if (drains_ && left_ > 0 && available > 0) return;
  offsets_.reset();
  Finish(available);
}

void Credit::Finish(uint64_t available) {
  if (drains_) left_ = 0;
  std::exchange(done_, nullptr)(available);
}

}  // namespace quorate::session
