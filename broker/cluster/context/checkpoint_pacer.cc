#include "broker/cluster/context/checkpoint_pacer.h"

namespace quorate::cluster {
namespace {

// These two are multiples of the usual interval. They bound a restart's replay, and memory.
constexpr uint64_t kLongestLog = 16;
constexpr uint64_t kMostAwaited = 4;
// A checkpoint is cheap if it adds at most this fraction to what the log has written.
constexpr uint64_t kCheapShare = 8;

// A checkpoint writes the unconsumed messages a second time. For a backlog that cannot be avoided,
// but those that consumers are about to take are worth waiting for.
bool IsDue(const Unsaved& unsaved, uint64_t usual_bytes) {
  const auto [awaited, backlog] = unsaved.messages;
  return backlog >= usual_bytes || awaited >= kMostAwaited * usual_bytes ||
         unsaved.log_bytes >= kLongestLog * usual_bytes ||
         (unsaved.log_bytes >= usual_bytes && kCheapShare * awaited <= unsaved.log_bytes);
}

}  // namespace

Unsaved& Unsaved::operator+=(const Unsaved& other) {
  log_bytes += other.log_bytes;
  messages.awaited += other.messages.awaited;
  messages.backlog += other.messages.backlog;
  return *this;
}

void CheckpointPacer::Report(uint32_t loop, const Unsaved& unsaved, uint64_t usual_bytes) {
  const std::scoped_lock lock(mutex_);
  by_loop_[loop] = unsaved;
  Unsaved total;
  for (const auto& [index, part] : by_loop_) total += part;
  if (!IsDue(total, usual_bytes)) return;
  by_loop_.clear();
  ++round_;
}

}  // namespace quorate::cluster
