#include "broker/stomp/work.h"

namespace quorate::stomp {

Work::Work(Host& host)
    : host_(host),
      receipts_(host.session().usage().protocol_objects),
      channel_(host.session(), /*number=*/1, *this) {
  channel_.CountAs("stomp");
  // Also a message without a receipt must not be refused in silence.
  channel_.StartConfirming();
}

void Work::Touch(GroupId shard) {
  if (receipt_) touched_shards_.insert(shard);
}

void Work::Finish() {
  if (!receipt_) return;
  receipts_.Add(*TakeReceipt(), /*awaits_barrier=*/!touched_shards_.empty());
  WriteReceipts();
}

void Work::FinishByPublishing(const session::Publication& publication) {
  receipts_.CountMessages(1);
  if (receipt_) receipts_.AddOfMessage(*TakeReceipt());
  channel_.Publish(publication);
}

void Work::BeginCommit(uint64_t messages) {
  receipts_.CountMessages(messages);
  is_committing_ = true;
}

void Work::FinishCommit(std::span<std::string> held) {
  is_committing_ = false;
  for (std::string& id : held) receipts_.Add(std::move(id), /*awaits_barrier=*/false);
  Finish();
  WriteReceipts();
}

void Work::AwaitTouchedShards() {
  if (touched_shards_.empty()) return;
  for (const GroupId shard : std::exchange(touched_shards_, {}))
    channel_.consumers().AwaitShard(shard);
  channel_.AfterWaits([this, barrier = receipts_.BeginBarrier()] {
    receipts_.PassBarrier(barrier);
    WriteReceipts();
  });
}

void Work::Shrink() {
  receipts_.Shrink();
  channel_.Shrink();
}

void Work::OnFailed(const Error& error, bool prompted) {
  host_.Fail({error.text, prompted ? TakeReceipt() : std::nullopt});
}

void Work::OnConfirmed(uint64_t last, uint64_t /*count*/, bool refused) {
  if (!refused) {
    receipts_.Confirm(last);
    return WriteReceipts();
  }
  std::optional<std::string> receipt = receipts_.Refuse();
  if (!receipt && is_committing_) receipt = TakeReceipt();
  host_.Fail({"a message was refused: its queue is at its length limit, or has ended with its node",
              std::move(receipt)});
}

void Work::WriteReceipts() {
  while (const std::optional<std::string> id = receipts_.TakeDue())
    host_.Write("RECEIPT").Add("receipt-id", *id).End();
}

}  // namespace quorate::stomp
