#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/btree_set.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/shard/shard_state.h"
#include "proto/shard.pb.h"

namespace quorate::queue {

// Applies the commands of one entry, and remembers its place when that stalls for an index.
//
// Each command first makes its own changes and marks the queues concerned. Those queues are then
// advanced, which is where deliveries are made. A function that returns bool returns false to
// stall, and is called again with the same arguments.
class EntryRunner {
 public:
  // `batch` views `bytes`. `sender` is null for a batch outside any sender.
  EntryRunner(ShardState& state, Index index, SharedBytes bytes, DecodedBatch batch,
              Sender* sender);

  // Returns whether the entry is finished.
  [[nodiscard]] bool Run();

 private:
  using Command = proto::ShardCommand;
  using Status = proto::ShardReply::Status;

  bool Execute(const Command& command);
  bool AdvanceQueues();
  void AnnounceDeliveries();
  // Returns the reply to fill in at once, which goes nowhere if none was asked for.
  proto::ShardReply& Reply(const Command& command, Status status = proto::ShardReply::OK);

  // In queue_commands.cc.
  Queue* FindQueueOrRefuse(const Command& command, uint64_t id);
  // Refuses, and returns false, while some of the queue's ready messages are reserved.
  bool GatherOrRefuse(const Command& command, Queue& queue);
  void CreateQueue(const Command& command);
  void ConfigureQueue(const Command& command);
  void InspectQueue(const Command& command);
  void PurgeQueue(const Command& command);
  void DeleteQueue(const Command& command);
  void Delete(Queue& queue);
  // With all that they hold, and all that other queues have forwarded to it.
  void DropConsumersAndMarks(Queue& queue);
  void TrimOutbox(const Command::TrimOutbox& trim);
  void RetryKept(const Command::RetryKept& retry);
  bool Publish(const Command& command);
  // Before the first of its targets.
  void BeginMessage(const DecodedBatch::BatchMessage& message);
  // Returns whether the sender may count the message as taken.
  bool Offer(const Command& command, Queue& queue, const message::Record& record);

  // In queue_commands.cc. The queues that lack room for their share of the messages from here to
  // `end`.
  absl::btree_set<QueueId> FindOverflowedQueues(size_t end);

  // In stream_commands.cc.
  static void DescribeStream(const Stream& stream, const Command::InspectQueue& request,
                             proto::ShardReply& reply);
  void SetBookmark(const Command& command);
  void StepDown(const Command::StepDown& step_down);

  // In registry_commands.cc.
  void UseRegistry(const Command& command);
  Status Claim(const proto::RegistryCommand& command, Queue& queue, proto::RegistryReply& reply);

  // In queue_moves.cc.
  bool Replay(const Command& command);

  // In queue_transit.cc.
  void CopyIn(const Command& command);
  void LeaveParcel(const Command& command);
  void Arrive(Queue& queue);
  void Handover(const Command::Handover& handover);
  void Repair(const Command::Repair& repair);

  // In consumer_commands.cc.
  // Marks it and its queue as changed. Null if the sender has no such consumer.
  Consumer* FindConsumerToChange(uint64_t id);
  Queue* FindQueueForNewConsumer(const Command& command, uint64_t queue, uint64_t consumer);
  void Consume(const Command& command);
  bool Get(const Command& command);
  void Cancel(const Command& command);
  // Returns whether its queue went with it.
  bool Unsubscribe(Consumer& consumer, bool release);
  // Cancels it unasked, and requeues what it holds.
  void Displace(Consumer& consumer);
  void Settle(const Command::Settle& settle);
  void RefreshOrForget(Consumer& consumer);
  void Drained(const Command::Drained& drained);
  void SetLimits(const Command::SetLimits& command);
  void QueryCredit(const Command& command);
  void LookAhead(const Command::LookAhead& command);
  void ReturnReserve(const Command& command);
  void OpenLoan(const Command::Lend& lend);
  void CloseLoan(const Command::Lend& lend);

  bool Tick();
  void EndSender(SenderId id);
  void EndIncarnations(const Command::EndIncarnations& ended);
  void SetClock(const Command::SetClock& clock);
  void Verify(const Command::Verify& verify);

  ShardState& state_;
  QueueContext& context_;
  Index index_;
  SharedBytes bytes_;
  DecodedBatch batch_;
  Sender* sender_;

  int command_ = 0;
  bool executed_ = false;
  // Positions in the batch: the current command's first message, the next message, the next target.
  size_t first_message_ = 0;
  size_t message_ = 0;
  size_t target_ = 0;
  // That of the message which is being offered to its targets.
  SharedId shared_;
  // Must be advanced before it is offered another message.
  Queue* limited_queue_ = nullptr;
  // Set while a commit is being applied.
  std::optional<absl::btree_set<QueueId>> overflowed_;
  bool loan_open_ = false;
  SearchBudget search_budget_;
  std::vector<uint32_t> refused_;
  proto::ShardReply unwanted_reply_;
};

}  // namespace quorate::queue
