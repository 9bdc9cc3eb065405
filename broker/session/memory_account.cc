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

MemoryAccount::Stake::Stake(MemoryAccount& account)
    : publishing(account.budget_.publishing, account.WakerFor(lifetime)),
      delivering(account.budget_.delivering, account.WakerFor(lifetime)) {}

Task MemoryAccount::WakerFor(const Lifetime& lifetime) {
  return [&loop = loop_, resume = lifetime.Guard([this] { on_room_(); })] { loop.Post(resume); };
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
  if (!stake_ && usage.unfinished + usage.unapplied < budget_.publishing.unit() &&
      unwritten < budget_.delivering.unit())
    return std::nullopt;
  stake_.Get(*this);
  UpdateDeliveries(unwritten);
  const Answer answer =
      stake_->publishing.Ask({usage.unfinished + usage.unapplied, usage.unapplied});
  const size_t before = std::exchange(stake_->unfinished, usage.unfinished);
  if (answer == Answer::kWait || stake_->unfinished + budget_.publishing.unit() <= before) {
    stake_->held_up = stake_->idle = Duration(0);
  }
  if (answer != Answer::kRefused) return std::nullopt;
  return "the node has no memory left for unfinished messages and open transactions";
}

void MemoryAccount::UpdateDeliveries(size_t unwritten) {
  if (stake_->promised > 0 || stake_->turned_away.empty())
    return stake_->delivering.Report({unwritten + stake_->promised});
  if (!AskToDeliver(stake_->turned_away.front().bytes, unwritten)) return;
  TurnedAway first = std::move(stake_->turned_away.front());
  stake_->turned_away.pop_front();
  stake_->promised = first.bytes;
  stake_->promise_ticks = kPromiseTicks;
  if (first.waiter.get() != nullptr) first.retry();
}

// What it no longer holds goes back first. A loan for that would never be repaid while it waits.
bool MemoryAccount::AskToDeliver(size_t bytes, size_t unwritten) {
  if (!stake_->delivering.waiting()) stake_->delivering.Report({unwritten});
  return stake_->delivering.Ask({unwritten + bytes}) == Answer::kGranted;
}

bool MemoryAccount::AdmitDelivery(size_t bytes, size_t unwritten) {
  if (unwritten + bytes < budget_.delivering.unit()) return true;
  stake_.Get(*this);
  // It was granted, though the output may have grown since.
  if (std::exchange(stake_->promised, 0) >= bytes) return true;
  return stake_->turned_away.empty() && AskToDeliver(bytes, unwritten);
}

void MemoryAccount::AwaitRoom(size_t bytes, const Lifetime& waiter, Task retry) {
  stake_.Get(*this).turned_away.push_back({bytes, waiter.Refer(waiter), std::move(retry)});
}

void MemoryAccount::StopWaiting() {
  if (!stake_) return;
  for (TurnedAway& each : std::exchange(stake_->turned_away, {})) {
    if (each.waiter.get() != nullptr) each.retry();
  }
}

bool MemoryAccount::HasRoomForReply(size_t unwritten) const {
  return unwritten < kFewReplyBytes || budget_.delivering.used() < budget_.delivering.size();
}

std::optional<std::string> MemoryAccount::Tick(Duration heard, uint64_t bytes_received) {
  if (!stake_) return std::nullopt;
  stake_->turned_away.remove_if(
      [](const TurnedAway& each) { return each.waiter.get() == nullptr; });
  if (stake_->promised > 0 && stake_->promise_ticks-- == 0) {
    stake_->promised = 0;
    on_room_();
  }
  if (waits_to_publish() || stake_->unfinished == 0 || !stake_->publishing.HoldsOthersUp()) {
    stake_->held_up = stake_->idle = Duration(0);
    return std::nullopt;
  }
  stake_->held_up += heard;
  stake_->idle += heard;
  if (bytes_received >= stake_->received_when_busy + kLeastProgress) {
    stake_->received_when_busy = bytes_received;
    stake_->idle = Duration(0);
  }
  if (stake_->idle <= kMaxIdleWhileOthersWait && stake_->held_up <= kMaxUnfinishedWhileOthersWait) {
    return std::nullopt;
  }
  return Text("it has left ", stake_->unfinished,
              " bytes of messages or transactions unfinished for ", stake_->held_up.count() / 1000,
              " s, while other publishers wait for that memory");
}

bool MemoryAccount::MustDropReader(Duration silence) const {
  if (!stake_ || silence <= kMaxUnreadInAlarm) return false;
  return (budget_.is_node_full && stake_->delivering.Crowds()) ||
         (silence > kMaxUnreadWhileOthersWait && stake_->delivering.HoldsOthersUp());
}

}  // namespace quorate::session
