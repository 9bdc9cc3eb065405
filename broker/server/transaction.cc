#include "broker/server/transaction.h"

#include <span>
#include <string_view>
#include <utility>

#include "absl/container/btree_set.h"
#include "base/log.h"
#include "broker/amqp/strings.h"
#include "broker/catalog/refusal.h"

namespace quorate::server {

void Transaction::Add(const Message& message) {
  queue::AppendRecord(message.record, messages_.records);
  for (const std::string_view caller : message.callers)
    amqp::PutShortString(messages_.records, caller);
  messages_.queues.insert(messages_.queues.end(), message.queues.begin(), message.queues.end());
  messages_.routings.push_back(
      {message.queues.size(), static_cast<uint8_t>(message.callers.size()), message.mandatory});
  size_.Set(messages_.records.size() + std::span(messages_.queues).size_bytes() +
            std::span(messages_.routings).size_bytes());
  if (size_.amount() > kMaxTransactionSize) {
    return context_.Fail(catalog::PreconditionFailed(
        Text("the transaction is larger than ", kMaxTransactionSize, " bytes")));
  }
  context_.CheckUnfinishedBytes();
}

void Transaction::Describe(proto::ChannelReport& report) const {
  report.set_transactional(true);
  report.set_uncommitted_messages(messages_.routings.size());
  for (const auto& [run, outcome] : settlements_) {
    report.set_uncommitted_acks(report.uncommitted_acks() + run.count);
  }
}

Transaction::Messages Transaction::TakeMessages() {
  size_.Set(0);
  return std::exchange(messages_, {});
}

void Transaction::Commit() {
  const Messages messages = TakeMessages();
  context_.gateway().Atomically([&] {
    ByteReader records(messages.records);
    std::span<const QueueRef> queues = messages.queues;
    const catalog::Topology& topology = context_.gateway().topology();
    std::vector<QueueRef> remaining;
    std::vector<std::string_view> callers;
    for (const auto& [queue_count, caller_count, mandatory] : messages.routings) {
      const queue::Record record = queue::ReadRecord(records);
      callers.resize(caller_count);
      for (std::string_view& caller : callers) caller = amqp::ReadShortString(records);
      // A mandatory message is returned if its queues have been deleted since it was routed.
      // One that has ended with its node refuses it instead.
      remaining.clear();
      for (const QueueRef queue : queues.first(queue_count)) {
        if (topology.FindQueue(queue) != nullptr || context_.gateway().HasEnded(queue.shard))
          remaining.push_back(queue);
      }
      publishing_.Publish({record, mandatory, remaining, callers});
      queues = queues.subspan(queue_count);
    }
  });
  publishing_.AwaitApplied();
  context_.AfterWaits([this] {
    if (!publishing_.TakeRefusal()) return CommitSettlements();
    context_.Fail(catalog::PreconditionFailed(
        "partial tx completion: a queue refused its messages or ended with its node"));
  });
}

void Transaction::CommitSettlements() {
  absl::btree_set<GroupId> shards;
  context_.gateway().Atomically([&] {
    for (const auto& [run, outcome] : std::exchange(settlements_, {})) {
      if (run.subscription != nullptr) shards.insert(run.subscription->terms().queue.shard);
      consuming_.Settle(run, outcome);
    }
  });
  for (const GroupId shard : shards) consuming_.AwaitShard(shard);
  context_.AfterWaits([this] { context_.Send(amqp::TxCommitOk{}); });
}

void Transaction::Rollback() {
  TakeMessages();
  for (const auto& [run, outcome] : std::exchange(settlements_, {})) consuming_.Restore(run);
  context_.Send(amqp::TxRollbackOk{});
}

}  // namespace quorate::server
