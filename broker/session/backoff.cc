#include "broker/session/backoff.h"

#include <algorithm>

#include "broker/session/limits.h"

namespace quorate::session {
namespace {

// Beyond these, a message counts as late.
constexpr Duration kUsualDelay{30};
constexpr Duration kDelayPerMebibyte{2};
// Since a rest is longer than the delay that caused it, the queue empties.
constexpr int kRestPerDelay = 4;
constexpr Duration kLongestRest{1000};
// Such a delay comes from a failed node or link, and a rest would only lengthen the pause.
constexpr Duration kOutage{500};

}  // namespace

Backoff::Rest Backoff::Update(size_t unapplied, Instant now) {
  if (unapplied > timed_bytes_) {
    const size_t bytes = unapplied - timed_bytes_;
    const auto mebibytes = static_cast<int64_t>(bytes / kMebibyte);
    sent_.push_back({bytes, now + kUsualDelay + (kDelayPerMebibyte * mebibytes)});
    timed_bytes_ = unapplied;
  }
  Rest rest;
  while (timed_bytes_ > unapplied) {
    Sent& oldest = sent_.front();
    const size_t bytes = std::min(oldest.bytes, timed_bytes_ - unapplied);
    if (now > oldest.due && now < oldest.due + kOutage) {
      rest.bytes += bytes;
      rest.time = std::clamp(kRestPerDelay * (now - oldest.due), rest.time, kLongestRest);
    }
    timed_bytes_ -= bytes;
    oldest.bytes -= bytes;
    if (oldest.bytes == 0) sent_.pop_front();
  }
  return rest;
}

}  // namespace quorate::session
