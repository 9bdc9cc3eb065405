#include "broker/queue/shard/entry_runner.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/work.h"

namespace quorate::queue {
namespace {

using ShardCommand = proto::ShardCommand;

// How many messages an entry may move beyond those that it brings: a few milliseconds of work.
constexpr uint64_t kBudget = 32768;
// Waking a queue counts as moving this many.
constexpr uint64_t kWakeupCost = 16;

uint64_t BudgetFor(const DecodedBatch& batch) { return kBudget + (2 * batch.targets.size()); }

// Queues are not advanced within a run of these. So the consumers of a closing channel are not
// handed each other's messages, and many acknowledgements make one event.
bool OnlyGivesBack(const ShardCommand& command) {
  return command.has_settle() || command.has_drained() || command.has_return_reserve() ||
         command.cancel().release();
}

}  // namespace

EntryRunner::EntryRunner(ShardState& state, Index index, SharedBytes bytes, DecodedBatch batch,
                         Sender* sender)
    : state_(state),
      context_(state.context),
      index_(index),
      bytes_(std::move(bytes)),
      batch_(std::move(batch)),
      sender_(sender) {
  context_.budget = BudgetFor(batch_);
}

bool EntryRunner::Run() {
  const auto& commands = batch_.header.commands();
  for (; command_ < commands.size(); ++command_, executed_ = false) {
    const Command& command = commands[command_];
    ChargeWork(std::chrono::nanoseconds(500));
    if (!executed_ && !Execute(command)) return false;
    executed_ = true;
    if (OnlyGivesBack(command) && command_ + 1 < commands.size() &&
        OnlyGivesBack(commands[command_ + 1])) {
      continue;
    }
    if (!AdvanceQueues()) return false;
    if (loan_open_) {
      CloseLoan(command.lend());
      if (!AdvanceQueues()) return false;
    }
  }
  // The sender is about to hear that all of the batch has been applied.
  CHECK(message_ == batch_.messages.size() && target_ == batch_.targets.size());
  CHECK(context_.delivered_to.empty());
  CHECK(!loan_open_ && !overflowed_ && limited_queue_ == nullptr);
  CHECK(context_.budget <= BudgetFor(batch_));
  if (sender_ != nullptr) {
    proto::ShardEvent::Applied& applied = *sender_->NewEvent().mutable_applied();
    applied.set_sequence(batch_.header.origin().sequence());
    applied.mutable_refused()->Assign(refused_.begin(), refused_.end());
  }
  return true;
}

bool EntryRunner::Execute(const Command& command) {
  switch (command.kind_case()) {
    // These reply for themselves.
    case Command::kCreateQueue:
      CreateQueue(command);
      return true;
    case Command::kConfigureQueue:
      ConfigureQueue(command);
      return true;
    case Command::kInspectQueue:
      InspectQueue(command);
      return true;
    case Command::kPurgeQueue:
      PurgeQueue(command);
      return true;
    case Command::kDeleteQueue:
      DeleteQueue(command);
      return true;
    case Command::kConsume:
      Consume(command);
      return true;
    case Command::kGet:
      return Get(command);
    case Command::kReplay:
      return Replay(command);
    case Command::kCancel:
      Cancel(command);
      return true;
    case Command::kReturnReserve:
      ReturnReserve(command);
      return true;
    case Command::kCopyIn:
      CopyIn(command);
      return true;
    case Command::kLeaveParcel:
      LeaveParcel(command);
      return true;

    case Command::kSetBookmark:
      SetBookmark(command);
      return true;
    case Command::kQueryCredit:
      QueryCredit(command);
      return true;

    case Command::kRegistry:
      UseRegistry(command);
      return true;
    case Command::kPublish:
    case Command::kForward:
      if (!Publish(command)) return false;
      break;
    case Command::kTrimOutbox:
      TrimOutbox(command.trim_outbox());
      break;
    case Command::kRetryKept:
      RetryKept(command.retry_kept());
      break;
    case Command::kSettle:
      Settle(command.settle());
      break;
    case Command::kDrained:
      Drained(command.drained());
      break;
    case Command::kSetLimits:
      SetLimits(command.set_limits());
      break;
    case Command::kLookAhead:
      LookAhead(command.look_ahead());
      break;
    case Command::kStepDown:
      StepDown(command.step_down());
      break;
    case Command::kLend:
      OpenLoan(command.lend());
      break;
    case Command::kTick:
      if (!Tick()) return false;
      break;
    case Command::kEndIncarnations:
      EndIncarnations(command.end_incarnations());
      break;
    case Command::kVerify:
      Verify(command.verify());
      break;
    case Command::kSetVersion:
      context_.version = std::max(context_.version, command.set_version().version());
      if (command.set_version().era() != 0) context_.era = command.set_version().era();
      break;
    case Command::kSetClock:
      SetClock(command.set_clock());
      break;
    case Command::kArrive:
      if (Queue* queue = state_.queues.Find(QueueId(command.arrive().queue()))) Arrive(*queue);
      break;
    case Command::kHandover:
      Handover(command.handover());
      break;
    case Command::kRepair:
      Repair(command.repair());
      break;
    case Command::kBarrier:
    case Command::KIND_NOT_SET:
      break;
  }
  Reply(command);
  return true;
}

bool EntryRunner::AdvanceQueues() {
  while (Queue* queue = state_.queues.NextChanged()) {
    if (!queue->Advance()) return false;
    state_.queues.OnAdvanced(*queue);
    AnnounceDeliveries();
    queue->SendRecalls();
    if (queue->has_ready()) {
      for (const Consumer* consumer : queue->consumers().TakeHungry()) {
        consumer->sender->Touch(*consumer);
        consumer->sender->NewEvent().mutable_hungry()->set_consumer(consumer->id.value());
      }
    }
    // Without budget, it may still have expired messages to dead-letter.
    if (queue->IsAbandoned() && context_.budget > 0) Delete(*queue);
  }
  return true;
}

void EntryRunner::AnnounceDeliveries() {
  for (Consumer* consumer : context_.delivered_to) {
    const uint32_t count = std::exchange(consumer->unannounced, 0);
    // Nothing is settled before it is announced.
    CHECK(count > 0 && count <= consumer->held.size());
    const uint64_t first = consumer->next_number - count;
    consumer->sender->Touch(*consumer, {first, consumer->next_number});
    proto::ShardEvent::Deliveries& deliveries = *consumer->sender->NewEvent().mutable_deliveries();
    deliveries.set_consumer(consumer->id.value());
    deliveries.set_first(first);
    deliveries.set_count(count);
    deliveries.set_reserved(std::min(count, consumer->reserve.size));
    deliveries.set_have_receipts(consumer->is_link);
    deliveries.set_have_history(consumer->credit_end != 0 || consumer->queue->has_annotations());
  }
  context_.delivered_to.clear();
}

proto::ShardReply& EntryRunner::Reply(const Command& command, Status status) {
  if (sender_ == nullptr || command.request() == 0) return unwanted_reply_;
  proto::ShardReply& reply = *sender_->NewEvent().mutable_reply();
  reply.set_request(command.request());
  reply.set_status(status);
  return reply;
}

bool EntryRunner::Tick() {
  while (AdvanceQueues()) {
    const Queue* queue = state_.queues.FirstDue(context_.now);
    if (queue == nullptr || context_.budget <= kWakeupCost) return true;
    context_.budget -= kWakeupCost;
    state_.queues.MarkChanged(*queue);
  }
  return false;
}

void EntryRunner::EndSender(SenderId id) {
  const Sender* sender = state_.senders.Find(id);
  while (Consumer* consumer = sender->FirstConsumer()) {
    state_.queues.MarkChanged(*consumer->queue);
    Unsubscribe(*consumer, /*release=*/true);
  }
  if (sender == sender_) sender_ = nullptr;
  state_.senders.Remove(id);
}

void EntryRunner::EndIncarnations(const Command::EndIncarnations& ended) {
  SenderTable& senders = state_.senders;
  senders.NoteEnded(ended);
  for (const SenderId id : senders.Ids()) {
    if (senders.HasEnded(id.incarnation)) EndSender(id);
  }
  state_.forward_marks.ForgetSenders([&](Incarnation each) { return senders.HasEnded(each); });
}

// The timers of x-expires stay as they are. Each wakes early, and is then set anew.
void EntryRunner::SetClock(const Command::SetClock& clock) {
  constexpr auto kLongest = static_cast<int64_t>(kLongestMilliseconds);
  if (clock.ends_pause()) context_.paused += std::exchange(state_.last_step, {});
  if (clock.era() != 0) context_.era = clock.era();
  context_.wall_offset = Duration(std::clamp(clock.wall_offset_ms(), -kLongest, kLongest));
}

void EntryRunner::Verify(const Command::Verify& verify) {
  Verification& last = state_.verification;
  if (last.index && last.index.value() == verify.index() && last.hash != verify.hash() &&
      !last.diverged_at) {
    last.diverged_at = last.index;
  }
  last.index = index_;
  last.hash = state_.RefreshTracker().hash();
}

}  // namespace quorate::queue
