#include "broker/session/transaction.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/btree_set.h"
#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/fields/strings.h"

namespace quorate::session {

void Transaction::Add(const Publication& publication) {
  const auto& [record, mandatory, queues, callers, extra_keys, steps, receipt, has_brokers_receipt,
               is_copy] = publication;
  message::AppendRecord(record, messages_.records);
  for (const std::string_view caller : callers) fields::PutShortString(messages_.records, caller);
  messages_.queues.insert(messages_.queues.end(), queues.begin(), queues.end());
  messages_.routings.push_back({queues.size(), static_cast<uint8_t>(callers.size()), mandatory});
  messages_.needs_bridge = messages_.needs_bridge || channel_.session().gate().IsDiverted();
  const size_t shards = Shipment::CountShards(queues);
  messages_.bytes_to_send += shards * Shipment::BytesOf(record);
  messages_.most_shards = std::max(messages_.most_shards, shards);
  size_.Set(messages_.records.size() + std::span(messages_.queues).size_bytes() +
            std::span(messages_.routings).size_bytes());
  if (size_.amount() > kMaxTransactionSize) {
    return channel_.Fail(
        PreconditionFailed(Text("the transaction is larger than ", kMaxTransactionSize, " bytes")));
  }
  if (messages_.queues.size() > kMaxTransactionCopies) {
    return channel_.Fail(
        PreconditionFailed(Text("the transaction has more than ", kMaxTransactionCopies,
                                " messages, counting each once for every queue that it goes to")));
  }
  channel_.CheckUnfinishedBytes();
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

void Transaction::Commit(Task done) {
  cluster::Gateway& gateway = channel_.session().clients().gateway();
  const Messages messages = TakeMessages();
  if (messages.needs_bridge &&
      gateway.topology().FindQueue(channel_.session().vhost(), catalog::kBridgeQueue) == nullptr)
    return channel_.Fail(PreconditionFailed(
        "a migration has ended during the transaction, so nothing was committed"));

  channel_.producer().Commit(messages.bytes_to_send, messages.most_shards, [&] {
    ByteReader records(messages.records);
    std::span<const QueueRef> queues = messages.queues;
    const catalog::Topology& topology = gateway.topology();
    std::vector<QueueRef> remaining;
    std::vector<std::string_view> callers;
    for (const auto& [queue_count, caller_count, mandatory] : messages.routings) {
      const message::Record record = message::ReadRecord(records);
      callers.resize(caller_count);
      for (std::string_view& caller : callers) caller = fields::ReadShortString(records);
      // A mandatory message is returned if its queues have been deleted since it was routed.
      // One that has ended with its node refuses it instead.
      remaining.clear();
      for (const QueueRef routed : queues.first(queue_count)) {
        const QueueRef queue = gateway.Locate(routed);
        if (topology.FindQueue(queue) != nullptr || gateway.HasEnded(queue.shard)) {
          remaining.push_back(queue);
        }
      }
      std::ranges::sort(remaining);
      channel_.producer().Publish({record, mandatory, remaining, callers});
      queues = queues.subspan(queue_count);
    }
  });
  channel_.producer().AwaitApplied();
  channel_.AfterWaits([this, done = std::move(done)]() mutable {
    if (!channel_.producer().TakeRefusal()) return CommitSettlements(std::move(done));
    channel_.Fail(PreconditionFailed(
        "partial tx completion: a queue refused its messages or ended with its node"));
  });
}

void Transaction::CommitSettlements(Task done) {
  Consumers& consumers = channel_.consumers();
  absl::btree_set<GroupId> shards;
  channel_.session().clients().gateway().Atomically([&] {
    for (const auto& [run, outcome] : std::exchange(settlements_, {})) {
      if (run.consumer != nullptr) shards.insert(run.consumer->queue().shard);
      consumers.Settle(run, outcome);
    }
  });
  for (const GroupId shard : shards) consumers.AwaitShard(shard);
  channel_.AfterWaits(std::move(done));
}

void Transaction::Rollback() {
  TakeMessages();
  for (const auto& [run, outcome] : std::exchange(settlements_, {})) {
    channel_.consumers().Restore(run);
  }
}

}  // namespace quorate::session
