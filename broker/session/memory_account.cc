#include "broker/session/memory_account.h"

#include <utility>

#include "base/log.h"

namespace quorate::session {
namespace {

using Answer = MemoryPool::Answer;

// More than heartbeats and acknowledgements come to.
constexpr uint64_t kLeastProgress = 64 << 10;
constexpr uint32_t kPromiseTicks = 2;
// About what each takes, a consumer with its three replicas.
constexpr size_t kChannelBytes = 1536;
constexpr size_t kConsumerBytes = 2048;
constexpr size_t kFewObjectBytes = 64 << 10;
// A caller that reads its replies never has this much.
constexpr size_t kFewReplyBytes = kMebibyte;

}  // namespace

MemoryAccount::MemoryAccount(MemoryBudget& budget, Loop& loop, Task on_room)
    : budget_(budget),
      on_room_(std::move(on_room)),
      publishing_(budget.publishing, WakerOn(loop)),
      delivering_(budget.delivering, WakerOn(loop)) {}

Task MemoryAccount::WakerOn(Loop& loop) {
  return [&loop, resume = lifetime_.Guard([this] { on_room_(); })] { loop.Post(resume); };
}

void MemoryAccount::CountObjects(size_t channels, const Usage& usage) {
  const size_t bytes = (channels * kChannelBytes) + (usage.windows * kConsumerBytes) +
                       usage.consumer_arguments + usage.protocol_objects;
  if (bytes != object_bytes_) budget_.object_bytes += bytes - std::exchange(object_bytes_, bytes);
}

Refusal MemoryAccount::CheckRoomToGrow() const {
  if (object_bytes_ < kFewObjectBytes || budget_.object_bytes < budget_.most_object_bytes) {
    return std::nullopt;
  }
  return Error{Error::Kind::kTooMuchHeld,
               Text("the node's channels and consumers have reached their limit of ",
                    budget_.most_object_bytes, " bytes, a sixteenth of --memory-limit")};
}

std::optional<std::string> MemoryAccount::Update(const Usage& usage, size_t unwritten) {
  UpdateDeliveries(unwritten);
  const Answer answer = publishing_.Ask({usage.unfinished + usage.unapplied, usage.unapplied});
  const size_t before = std::exchange(unfinished_, usage.unfinished);
  if (answer == Answer::kWait || unfinished_ + budget_.publishing.unit() <= before) {
    held_up_ = idle_ = Duration(0);
  }
  if (answer != Answer::kRefused) return std::nullopt;
  return "the node has no memory left for unfinished messages and open transactions";
}

void MemoryAccount::UpdateDeliveries(size_t unwritten) {
  if (promised_ > 0 || turned_away_.empty()) return delivering_.Report({unwritten + promised_});
  if (!AskToDeliver(turned_away_.front().bytes, unwritten)) return;
  TurnedAway first = std::move(turned_away_.front());
  turned_away_.pop_front();
  promised_ = first.bytes;
  promise_ticks_ = kPromiseTicks;
  if (first.waiter.get() != nullptr) first.retry();
}

// What it no longer holds goes back first. A loan for that would never be repaid while it waits.
bool MemoryAccount::AskToDeliver(size_t bytes, size_t unwritten) {
  if (!delivering_.waiting()) delivering_.Report({unwritten});
  return delivering_.Ask({unwritten + bytes}) == Answer::kGranted;
}

bool MemoryAccount::AdmitDelivery(size_t bytes, size_t unwritten) {
  if (unwritten + bytes < budget_.delivering.unit()) return true;
  // It was granted, though the output may have grown since.
  if (std::exchange(promised_, 0) >= bytes) return true;
  return turned_away_.empty() && AskToDeliver(bytes, unwritten);
}

void MemoryAccount::AwaitRoom(size_t bytes, const Lifetime& waiter, Task retry) {
  turned_away_.push_back({bytes, waiter.Refer(waiter), std::move(retry)});
}

void MemoryAccount::StopWaiting() {
  for (TurnedAway& each : std::exchange(turned_away_, {})) {
    if (each.waiter.get() != nullptr) each.retry();
  }
}

bool MemoryAccount::HasRoomForReply(size_t unwritten) const {
  return unwritten < kFewReplyBytes || budget_.delivering.used() < budget_.delivering.size();
}

std::optional<std::string> MemoryAccount::Tick(Duration heard, uint64_t bytes_received) {
  turned_away_.remove_if([](const TurnedAway& each) { return each.waiter.get() == nullptr; });
  if (promised_ > 0 && promise_ticks_-- == 0) {
    promised_ = 0;
    on_room_();
  }
  if (waits_to_publish() || unfinished_ == 0 || !publishing_.HoldsOthersUp()) {
    held_up_ = idle_ = Duration(0);
    return std::nullopt;
  }
  held_up_ += heard;
  idle_ += heard;
  if (bytes_received >= received_when_busy_ + kLeastProgress) {
    received_when_busy_ = bytes_received;
    idle_ = Duration(0);
  }
  if (idle_ <= kMaxIdleWhileOthersWait && held_up_ <= kMaxUnfinishedWhileOthersWait) {
    return std::nullopt;
  }
  return Text("it has left ", unfinished_, " bytes of messages or transactions unfinished for ",
              held_up_.count() / 1000, " s, while other publishers wait for that memory");
}

bool MemoryAccount::MustDropReader(Duration silence) const {
  if (silence <= kMaxUnreadInAlarm) return false;
  return (budget_.is_node_full && delivering_.Crowds()) ||
         (silence > kMaxUnreadWhileOthersWait && delivering_.HoldsOthersUp());
}

}  // namespace quorate::session
