#include "broker/cluster/shard/outbox_progress.h"

#include <algorithm>

namespace quorate::cluster {
namespace {

constexpr Duration kShortestPause{10};
constexpr Duration kLongestPause{500};

}  // namespace

uint64_t OutboxProgress::floor_for_targets() const {
  if (!returning_.empty()) return returning_.front();
  return returns_.empty() ? floor_ : std::min(floor_, returns_.front().number);
}

size_t OutboxProgress::Room(Instant now) {
  if (refused_ && answers_awaited_ == 0) {
    refused_ = false;
    sent_.clear();
    // What lies beyond the floor is routed again.
    for (Return& each : std::exchange(returns_, {})) {
      if (each.number < floor_) {
        returns_.push_back(std::move(each));
      } else {
        bytes_in_flight_ -= each.cost();
      }
    }
    window_ = 1;
    pause_ = std::clamp(2 * pause_, kShortestPause, kLongestPause);
    resume_at_ = now + pause_;
  }
  if (refused_ || now < resume_at_ || bytes_in_flight_ >= kWindowBytes) return 0;
  return window_ - sent_.size();
}

void OutboxProgress::OnSent(Gateway::Ticket ticket) {
  sent_.push_back({.answers_awaited = ticket.shards});
  answers_awaited_ += ticket.shards;
  bytes_in_flight_ += ticket.bytes;
  RaiseFloor();
}

void OutboxProgress::OnStranded(SharedBytes record) {
  returns_.push_back({next(), std::move(record)});
  OnSent({.bytes = returns_.back().cost()});
}

std::vector<OutboxProgress::Return> OutboxProgress::TakeReturns() {
  std::vector<Return> passed;
  for (; !returns_.empty() && returns_.front().number < floor_; returns_.pop_front()) {
    passed.push_back(std::move(returns_.front()));
  }
  if (!passed.empty()) returning_.push_back(passed.front().number);
  return passed;
}

void OutboxProgress::OnReturned(size_t cost) {
  returning_.pop_front();
  bytes_in_flight_ -= cost;
  on_answer_();
}

void OutboxProgress::OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) {
  for (uint32_t i = 0; i < count; ++i) {
    Sent& sent = sent_[first_tag - floor_ + i];
    --sent.answers_awaited;
    sent.refused |= refused;
  }
  answers_awaited_ -= count;
  bytes_in_flight_ -= bytes;
  refused_ |= refused;
  RaiseFloor();
  on_answer_();
}

void OutboxProgress::RaiseFloor() {
  for (; !sent_.empty() && sent_.front().answers_awaited == 0 && !sent_.front().refused; ++floor_) {
    sent_.pop_front();
    window_ = std::min(window_ + 1, kWindowMessages);
    pause_ = Duration(0);
  }
}

}  // namespace quorate::cluster
